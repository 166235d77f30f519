//! The SQLite cache of what the journals say. It takes in only their new tails.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rusqlite::{Connection, OptionalExtension, Row, TransactionBehavior, params};

use super::journal;
use super::search::separate_ideographs;
use crate::files::Stamp;
use crate::session::{Change, Labels, Listing, Record, Role, Session, one_line};

const VERSION: i64 = 1;
const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS sessions (
        key INTEGER PRIMARY KEY, id TEXT UNIQUE, inode, size, modified, listed_to, searchable_to,
        name, title, first_prompt, model, project, updated, favorite, space, is_child, messages, preview);
    CREATE VIRTUAL TABLE IF NOT EXISTS prose USING fts5(text, tokenize = 'unicode61 remove_diacritics 2', columnsize = 0);";

/// A stored session, as lists show it.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub id: String,
    pub name: String,
    pub model: String,
    pub project: String,
    pub updated: u64,
    pub favorite: bool,
    pub space: Option<String>,
    pub is_child: bool,
    pub messages: u32,
    /// The start of the latest message.
    pub preview: String,
    title: Option<String>,
    first_prompt: Option<String>,
    /// A row of `prose` has this in the high half of its rowid, and a node id in the low half.
    pub(super) key: i64,
    stamp: Stamp,
    listed_to: i64,
    searchable_to: i64,
}

impl Entry {
    pub fn title(&self) -> &str {
        self.title.as_deref().or(self.first_prompt.as_deref()).unwrap_or_default()
    }

    /// For a session that has no journal to list.
    pub fn of(session: &Session) -> Self {
        let Listing { labels: Labels { name, favorite, space, .. }, model } = session.listing();
        let (id, project, messages) =
            (session.header.id.clone(), session.header.project.clone(), session.tree.nodes().len() as u32);
        Self {
            id,
            name,
            model,
            project,
            updated: session.updated,
            favorite,
            space,
            messages,
            title: Some(session.title().into()),
            ..Self::default()
        }
    }

    fn from_row(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self {
            key: row.get(0)?,
            id: row.get(1)?,
            stamp: Stamp { inode: row.get(2)?, size: row.get(3)?, modified: row.get(4)? },
            listed_to: row.get(5)?,
            searchable_to: row.get(6)?,
            name: row.get(7)?,
            title: row.get(8)?,
            first_prompt: row.get(9)?,
            model: row.get(10)?,
            project: row.get(11)?,
            updated: row.get::<_, i64>(12)? as u64,
            favorite: row.get(13)?,
            space: row.get(14)?,
            is_child: row.get(15)?,
            messages: row.get(16)?,
            preview: row.get(17)?,
        })
    }

    fn store(&self, db: &Connection) -> Result<()> {
        let Stamp { inode, size, modified } = self.stamp;
        db.prepare_cached("INSERT OR REPLACE INTO sessions VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)")?.execute(
            params![
                self.key,
                self.id,
                inode,
                size,
                modified,
                self.listed_to,
                self.searchable_to,
                self.name,
                self.title,
                self.first_prompt,
                self.model,
                self.project,
                self.updated as i64,
                self.favorite,
                self.space,
                self.is_child,
                self.messages,
                self.preview
            ],
        )?;
        Ok(())
    }

    fn is_current(&self, stamp: Stamp, with_text: bool) -> bool {
        self.stamp == stamp && (!with_text || self.searchable_to == self.listed_to)
    }

    /// Reads the whole lines that are new to this entry. A damaged line is passed over here; opening
    /// the session reports it.
    fn take_in(&mut self, path: &Path, db: &Connection, with_text: bool) -> Result<()> {
        let Ok(mut file) = File::open(path) else { return Ok(()) };
        let mut offset = if with_text { self.searchable_to } else { self.listed_to };
        file.seek(SeekFrom::Start(offset as u64))?;
        let mut reader = BufReader::with_capacity(1 << 16, file);
        let mut insert = with_text
            .then(|| db.prepare_cached("INSERT OR REPLACE INTO prose(rowid, text) VALUES (?, ?)"))
            .transpose()?;
        let (mut line, mut latest) = (Vec::new(), None);
        while reader.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
            let is_new = offset >= self.listed_to;
            if offset == 0
                && is_new
                && let Ok(header) = journal::parse_header(&line)
            {
                (self.name, self.model, self.project) = (header.name, header.model.id, header.project);
                (self.updated, self.is_child) = (header.created, header.parent.is_some());
            }
            let record = serde_json::from_slice::<Record>(&line).ok();
            self.updated = self.updated.max(record.as_ref().map_or(0, |record| record.at));
            for change in record.into_iter().flat_map(|record| record.changes) {
                match change {
                    Change::Say { id, message, .. }
                        if matches!(message.role, Role::User | Role::Assistant) && message.has_text() =>
                    {
                        if let Some(insert) = &mut insert {
                            insert.execute(params![
                                self.key << 32 | i64::from(id),
                                separate_ideographs(&message.text())
                            ])?;
                        }
                        if is_new {
                            self.messages += 1;
                            self.first_prompt = self.first_prompt.take().or_else(|| message.as_title());
                            latest = Some(message);
                        }
                    }
                    Change::Listing(listing) if is_new => {
                        let labels = listing.labels;
                        (self.name, self.title, self.favorite, self.space) =
                            (labels.name, labels.title, labels.favorite, labels.space);
                        self.model = listing.model;
                    }
                    _ => {}
                }
            }
            offset += line.len() as i64;
            line.clear();
        }
        if let Some(message) = latest {
            self.preview = one_line(&message.text(), 160);
        }
        self.listed_to = offset;
        if with_text {
            self.searchable_to = offset;
        }
        Ok(())
    }
}

pub struct Index {
    pub(super) db: Connection,
    folder: PathBuf,
}

impl Index {
    /// With no `file`, the index lives in memory.
    pub fn open(file: Option<&Path>, folder: PathBuf) -> Result<Self> {
        if let Some(file) = file.filter(|file| !file.exists()) {
            crate::files::private_folder(crate::files::folder_of(file))?;
            crate::files::private().append(true).create(true).open(file)?;
        }
        let db = file.map_or_else(Connection::open_in_memory, Connection::open)?;
        db.busy_timeout(std::time::Duration::from_secs(30))?;
        db.execute_batch("PRAGMA synchronous = OFF; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY; PRAGMA mmap_size = 1073741824")?;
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
    pub fn refresh(&mut self, with_text: bool) -> Result<Vec<Entry>> {
        let (mut stamps, known) = std::thread::scope(|scope| {
            let folder = &self.folder;
            let scan =
                scope.spawn(|| journals(folder).map(|(id, file)| (id, Stamp::from(file))).collect::<HashMap<_, _>>());
            let known = self.entries();
            (scan.join().expect("listing a folder does not panic"), known)
        });
        let (mut entries, mut stale) = (known?, Vec::new());
        entries.retain(|entry| {
            let is_current = stamps.remove(&entry.id).is_some_and(|stamp| entry.is_current(stamp, with_text));
            stale.extend((!is_current).then(|| entry.id.clone()));
            is_current
        });
        stale.extend(stamps.into_keys());
        if !stale.is_empty() {
            let transaction = self.db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let mut has_erased = false;
            for id in stale {
                entries.extend(catch_up(
                    &transaction,
                    &self.folder.join(format!("{id}.jsonl")),
                    id,
                    with_text,
                    &mut has_erased,
                )?);
            }
            // Deleted words stay in the index until it is merged. FTS5's own secure-delete takes minutes on a long session.
            if has_erased {
                transaction.execute("INSERT INTO prose(prose) VALUES ('optimize')", [])?;
            }
            transaction.commit()?;
        }
        entries.retain(|entry| entry.updated > 0);
        entries.sort_by_cached_key(|entry| std::cmp::Reverse((entry.updated, entry.stamp.modified)));
        Ok(entries)
    }

    fn entries(&self) -> Result<Vec<Entry>> {
        Ok(self.db.prepare("SELECT * FROM sessions")?.query_map([], Entry::from_row)?.collect::<Result<_, _>>()?)
    }
}

/// Brings one row up to date. It is read again here, under the write lock, in case another process got there first.
fn catch_up(db: &Connection, path: &Path, id: String, with_text: bool, has_erased: &mut bool) -> Result<Option<Entry>> {
    let stamp = Stamp::of(path);
    let mut known =
        db.prepare_cached("SELECT * FROM sessions WHERE id = ?")?.query_row([&id], Entry::from_row).optional()?;
    let only_grew = |old: Stamp| stamp.is_some_and(|new| new == old || new.inode == old.inode && new.size > old.size);
    if let Some(Entry { key, .. }) = known.take_if(|entry| !only_grew(entry.stamp)) {
        db.execute("DELETE FROM sessions WHERE key = ?", [key])?;
        *has_erased |=
            db.execute("DELETE FROM prose WHERE rowid >= ? AND rowid < ?", [key << 32, (key + 1) << 32])? > 0;
    }
    let Some(stamp) = stamp else { return Ok(None) };
    let mut entry = match known {
        Some(entry) => entry,
        None => Entry {
            key: db
                .prepare_cached("SELECT coalesce(max(key), 0) + 1 FROM sessions")?
                .query_row([], |row| row.get(0))?,
            id,
            ..Entry::default()
        },
    };
    entry.stamp = stamp;
    entry.take_in(path, db, with_text)?;
    entry.store(db)?;
    Ok(Some(entry))
}

/// The id and metadata of each journal in a folder.
pub fn journals(folder: &Path) -> impl Iterator<Item = (String, Metadata)> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|file| {
        let mut id = file.file_name().into_string().ok()?;
        id.truncate(id.strip_suffix(".jsonl")?.len());
        Some((id, file.metadata().ok().filter(Metadata::is_file)?))
    })
}
