//! The SQLite cache of what the journals say. It takes in only their new tails.

mod digressed;
mod entry;
mod progress;
pub(super) mod prose;
pub(super) mod spending;

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use rusqlite::{Connection, OptionalExtension, TransactionBehavior};

use crate::os::files::{self, Stamp};
pub use entry::Entry;
pub use progress::OnProgress;
use progress::Progress;

const VERSION: i64 = 3;
const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS sessions (
        key INTEGER PRIMARY KEY, id TEXT UNIQUE, inode, size, modified, listed_to, searchable_to,
        name, title, first_prompt, model, project, updated, favorite, space, is_child, messages, preview,
        digressed, is_paid_by_parent);
    CREATE TABLE IF NOT EXISTS spending (
        key, quarter, model, input, cached, output, paid, requests, unpriced, estimated,
        PRIMARY KEY (key, quarter, model)) WITHOUT ROWID;
    CREATE VIRTUAL TABLE IF NOT EXISTS prose USING fts5(text, tokenize = 'unicode61 remove_diacritics 2', columnsize = 0);";
/// A lost write costs only a rebuild, deleted text is overwritten, and no text goes to a temporary file.
///
/// A common word's snippets come from nearly every page of text. Reading large pages is quicker for that than
/// reading small ones, or than mapping the file. An index keeps the page size that it was made with.
const SETTINGS: &str =
    "PRAGMA synchronous = OFF; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY; PRAGMA page_size = 32768";
/// Another process may be building the whole index.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

pub struct Index {
    pub(super) db: Connection,
    folder: PathBuf,
}

/// How the index differs from the journals.
pub(super) struct Comparison {
    /// The entries that are up to date.
    pub current: Vec<Entry>,
    pub backlog: Backlog,
}

/// The journals that are new, changed or gone.
#[derive(Default)]
pub(super) struct Backlog {
    ids: BTreeSet<String>,
    unread_bytes: i64,
}

impl Index {
    /// With no `file`, the index lives in memory.
    pub fn open(file: Option<&Path>, folder: PathBuf) -> Result<Self> {
        let db = match file {
            Some(file) => open_private(file)?,
            None => Connection::open_in_memory()?,
        };
        db.busy_timeout(LONGEST_WAIT)?;
        db.execute_batch(SETTINGS)?;
        let version: i64 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
        if version == 0 {
            db.execute_batch(&format!("BEGIN IMMEDIATE; {SCHEMA} PRAGMA user_version = {VERSION}; COMMIT"))?;
        } else {
            ensure!(version == VERSION, "the index is from another version of digress");
        }
        Ok(Self { db, folder })
    }

    /// Catches up with the journals, and returns every session, last used first. The text of
    /// messages is taken in only `with_text`, so that listing never pays for search.
    pub fn refresh(&mut self, with_text: bool, progress: OnProgress) -> Result<Vec<Entry>> {
        let Comparison { current: mut entries, backlog } = self.compare_with_journals(with_text, |_| Ok(()))?;
        entries.extend(self.catch_up(backlog, with_text, progress)?);
        entries.retain(is_shown);
        entries.sort_by_cached_key(last_used_first);
        Ok(entries)
    }

    /// Looking at each journal is slow, and is done on the side. `meanwhile` may work on the stored entries.
    pub(super) fn compare_with_journals(
        &self,
        with_text: bool,
        meanwhile: impl FnOnce(&[Entry]) -> Result<()>,
    ) -> Result<Comparison> {
        let folder = &self.folder;
        let mut entries = Vec::new();
        let backlog = std::thread::scope(|scope| {
            let scan = scope.spawn(|| journals(folder).map(|(id, file)| (id, Stamp::from(file))).collect());
            entries = self.stored_entries()?;
            let stored = &entries;
            let comparison = scope.spawn(move || {
                let stamps = scan.join().expect("listing a folder does not panic");
                Backlog::between(stored, stamps, with_text)
            });
            meanwhile(stored)?;
            anyhow::Ok(comparison.join().expect("comparing does not panic"))
        })?;
        entries.retain(|entry| !backlog.ids.contains(&entry.id));
        Ok(Comparison { current: entries, backlog })
    }

    fn stored_entries(&self) -> Result<Vec<Entry>> {
        Ok(self.db.prepare("SELECT * FROM sessions")?.query_map([], Entry::from_row)?.collect::<Result<_, _>>()?)
    }

    /// Returns the new entries of those journals that still exist.
    pub(super) fn catch_up(&mut self, backlog: Backlog, with_text: bool, report: OnProgress) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        if backlog.ids.is_empty() {
            return Ok(entries);
        }
        let mut progress = Progress::new(backlog.unread_bytes as usize, report);
        let mut has_deleted_text = false;
        let db = self.db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for id in backlog.ids {
            // Both are read again under the write lock, in case another process got there first.
            let path = self.folder.join(format!("{id}.jsonl"));
            let stamp = Stamp::of(&path);
            let mut stored = stored_entry(&db, &id)?;
            if let Some(outdated) = stored.take_if(|entry| !stamp.is_some_and(|stamp| entry.is_continued_by(stamp))) {
                db.execute("DELETE FROM sessions WHERE key = ?", [outdated.key])?;
                db.execute("DELETE FROM spending WHERE key = ?", [outdated.key])?;
                has_deleted_text |= prose::delete_session(&db, outdated.key)?;
            }
            let Some(stamp) = stamp else { continue };
            let mut entry = match stored {
                Some(entry) => entry,
                None => Entry::empty(unused_key(&db)?, id),
            };
            entry.stamp = stamp;
            entry.read_new_lines(&path, &db, with_text, &mut progress)?;
            entry.store(&db)?;
            entries.push(entry);
        }
        if has_deleted_text {
            prose::erase_deleted(&db)?;
        }
        db.commit()?;
        Ok(entries)
    }
}

/// SQLite would let others read a file that it creates.
fn open_private(file: &Path) -> Result<Connection> {
    if !file.exists() {
        files::private_folder(files::folder_of(file))?;
        files::private().append(true).create(true).open(file)?;
    }
    Ok(Connection::open(file)?)
}

impl Backlog {
    fn between(entries: &[Entry], mut stamps: HashMap<String, Stamp>, with_text: bool) -> Self {
        let mut backlog = Self::default();
        for entry in entries {
            match stamps.remove(&entry.id) {
                Some(stamp) if entry.is_current(stamp, with_text) => {}
                Some(stamp) => backlog.add(entry.id.clone(), entry.unread_bytes(stamp, with_text)),
                None => backlog.add(entry.id.clone(), 0),
            }
        }
        for (id, stamp) in stamps {
            backlog.add(id, stamp.size);
        }
        backlog
    }

    fn add(&mut self, id: String, unread_bytes: i64) {
        self.ids.insert(id);
        self.unread_bytes += unread_bytes;
    }
}

fn stored_entry(db: &Connection, id: &str) -> Result<Option<Entry>> {
    Ok(db.prepare_cached("SELECT * FROM sessions WHERE id = ?")?.query_row([id], Entry::from_row).optional()?)
}

fn unused_key(db: &Connection) -> Result<i64> {
    Ok(db.prepare_cached("SELECT coalesce(max(key), 0) + 1 FROM sessions")?.query_row([], |row| row.get(0))?)
}

/// A file with nothing readable in it has an entry too, so that it is not read again, but is not shown.
pub(super) fn is_shown(entry: &Entry) -> bool {
    entry.updated > 0
}

/// A key to sort by.
pub(super) fn last_used_first(entry: &Entry) -> impl Ord + use<> {
    Reverse((entry.updated, entry.stamp.modified))
}

/// The id and metadata of each journal in a folder.
pub fn journals(folder: &Path) -> impl Iterator<Item = (String, Metadata)> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|file| {
        let mut id = file.file_name().into_string().ok()?;
        id.truncate(id.strip_suffix(".jsonl")?.len());
        Some((id, file.metadata().ok().filter(Metadata::is_file)?))
    })
}
