//! A project's checkpoints on disk: each version of a file once, in SQLite.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use rusqlite::{Connection, OptionalExtension, params};
use serde::{Deserialize, Serialize};

use crate::os::files;
use crate::session::{FileDelta, FileState, Unrecorded};
use crate::tool::transaction::Version;

pub const FILE_NAME: &str = "store.sqlite";
/// Another process may be making its first checkpoint.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// Reading a version costs a step for each.
const LONGEST_CHAIN: u32 = 200;

/// A blob is the first `prefix` bytes of `base`, then `bytes`, then the last `suffix` of `base`.
/// `changes` has what sessions have recorded, and `entries` each tree as it was last seen. Both keep their blobs.
const SCHEMA: &str = "
    PRAGMA auto_vacuum = FULL;
    PRAGMA journal_mode = TRUNCATE;
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS blobs (digest TEXT PRIMARY KEY, base TEXT, prefix INT, suffix INT, depth INT, bytes BLOB);
    CREATE TABLE IF NOT EXISTS entries (tree TEXT, path TEXT, digest TEXT, entry TEXT, PRIMARY KEY (tree, path)) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS changes (id INTEGER PRIMARY KEY AUTOINCREMENT, session TEXT, tree TEXT, old TEXT, new TEXT, delta TEXT);
    CREATE TABLE IF NOT EXISTS sessions (id TEXT PRIMARY KEY);
    COMMIT;";

const DELETE_UNUSED_BLOBS: &str = "
    WITH RECURSIVE used (digest) AS (
        SELECT digest FROM entries UNION SELECT old FROM changes UNION SELECT new FROM changes
        UNION SELECT base FROM blobs JOIN used USING (digest))
    DELETE FROM blobs WHERE digest NOT IN (SELECT digest FROM used WHERE digest IS NOT NULL)";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct TreeEntry {
    /// Of its metadata. 0 if that cannot be relied on.
    pub stamp: u64,
    pub state: Result<FileState, Unrecorded>,
}

pub struct CheckpointStore(Connection);

fn digest_of(state: &Option<FileState>) -> Option<&str> {
    state.as_ref()?.digest()
}

fn common_length<'a>(one: impl Iterator<Item = &'a u8>, other: impl Iterator<Item = &'a u8>) -> usize {
    one.zip(other).take_while(|(one, other)| one == other).count()
}

impl CheckpointStore {
    pub fn open(folder: &Path) -> Result<Self> {
        let open = || {
            files::private_folder(folder)?;
            let connection = Connection::open(folder.join(FILE_NAME))?;
            connection.busy_timeout(LONGEST_WAIT)?;
            connection.execute_batch(SCHEMA)?;
            anyhow::Ok(Self(connection))
        };
        open().with_context(|| format!("cannot open the checkpoints in {}", folder.display()))
    }

    /// All that `work` writes is kept, or none of it.
    pub fn writing<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction = rusqlite::Transaction::new_unchecked(&self.0, rusqlite::TransactionBehavior::Immediate)?;
        let result = work()?;
        transaction.commit()?;
        Ok(result)
    }

    /// It differs once another connection has written.
    pub fn generation(&self) -> Result<i64> {
        Ok(self.0.query_row("PRAGMA data_version", [], |row| row.get(0))?)
    }

    /// A version that differs little from `earlier` takes little space.
    pub fn put(&self, version: &Version, earlier: &Option<FileState>) -> Result<FileState> {
        let digest = files::digest([&version.bytes]);
        if self.depth_of(&digest)?.is_none() {
            self.insert(&digest, &version.bytes, digest_of(earlier))?;
        }
        Ok(if version.is_link { FileState::Link { digest } } else { FileState::File { digest, mode: version.mode } })
    }

    fn depth_of(&self, digest: &str) -> Result<Option<u32>> {
        let mut query = self.0.prepare_cached("SELECT depth FROM blobs WHERE digest = ?")?;
        Ok(query.query_row([digest], |row| row.get(0)).optional()?)
    }

    fn insert(&self, digest: &str, bytes: &[u8], base: Option<&str>) -> Result<()> {
        let mut insert = self.0.prepare_cached("INSERT INTO blobs VALUES (?, ?, ?, ?, ?, ?)")?;
        if let Some(base) = base
            && let Some(depth @ ..LONGEST_CHAIN) = self.depth_of(base)?
        {
            let old = self.bytes_of(base)?;
            let prefix = common_length(old.iter(), bytes.iter());
            let suffix = common_length(old[prefix..].iter().rev(), bytes[prefix..].iter().rev());
            if prefix + suffix > bytes.len() / 2 {
                let middle = &bytes[prefix..bytes.len() - suffix];
                insert.execute(params![digest, base, prefix as u32, suffix as u32, depth + 1, middle])?;
                return Ok(());
            }
        }
        insert.execute(params![digest, None::<&str>, 0, 0, 0, bytes])?;
        Ok(())
    }

    fn bytes_of(&self, digest: &str) -> Result<Vec<u8>> {
        let query = "SELECT base, prefix, suffix, bytes FROM blobs WHERE digest = ?";
        let row = self.0.prepare_cached(query)?.query_row([digest], |row| row.try_into()).optional()?;
        let (base, prefix, suffix, middle): (Option<String>, u32, u32, Vec<u8>) =
            row.context("its checkpoint is not on this machine")?;
        let Some(base) = base else { return Ok(middle) };
        let mut bytes = self.bytes_of(&base)?;
        bytes.splice(prefix as usize..bytes.len() - suffix as usize, middle);
        Ok(bytes)
    }

    /// `None` for a folder too.
    pub fn get(&self, state: &Option<FileState>) -> Result<Option<Version>> {
        Ok(match state {
            Some(FileState::File { digest, mode }) => Some(Version::of_file(self.bytes_of(digest)?, *mode)),
            Some(FileState::Link { digest }) => {
                Some(Version { bytes: self.bytes_of(digest)?, is_link: true, mode: None })
            }
            Some(FileState::Folder) | None => None,
        })
    }

    pub fn entries(&self, tree: &str) -> Result<HashMap<String, TreeEntry>> {
        let mut query = self.0.prepare("SELECT path, entry FROM entries WHERE tree = ?")?;
        let entry = |row: &rusqlite::Row| Ok((row.get(0)?, serde_json::from_str(row.get_ref(1)?.as_str()?)?));
        query.query_and_then([tree], entry)?.collect()
    }

    pub fn set_entry(&self, tree: &str, path: &str, entry: Option<&TreeEntry>) -> Result<()> {
        let Some(entry) = entry else {
            self.0.prepare_cached("DELETE FROM entries WHERE tree = ? AND path = ?")?.execute([tree, path])?;
            return Ok(());
        };
        let digest = entry.state.as_ref().ok().and_then(FileState::digest);
        let mut replace = self.0.prepare_cached("REPLACE INTO entries VALUES (?, ?, ?, ?)")?;
        replace.execute(params![tree, path, digest, serde_json::to_string(entry)?])?;
        Ok(())
    }

    pub fn forget_tree(&self, tree: &str) -> Result<()> {
        Ok(self.0.execute("DELETE FROM entries WHERE tree = ?", [tree]).map(drop)?)
    }

    /// The trees are kept for as long as any such session is.
    pub fn add_session(&self, session: &str) -> Result<()> {
        Ok(self.0.prepare_cached("INSERT OR IGNORE INTO sessions VALUES (?)")?.execute([session]).map(drop)?)
    }

    pub fn add_changes(&self, session: &str, tree: &str, deltas: &[FileDelta]) -> Result<()> {
        self.add_session(session)?;
        let mut insert = self.0.prepare_cached("INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?)")?;
        for delta in deltas {
            let text = serde_json::to_string(delta)?;
            insert.execute(params![session, tree, digest_of(&delta.before), digest_of(&delta.after), text])?;
        }
        Ok(())
    }

    pub fn last_change(&self) -> Result<i64> {
        Ok(self.0.prepare_cached("SELECT coalesce(max(id), 0) FROM changes")?.query_row([], |row| row.get(0))?)
    }

    /// By any session of any process, in order.
    pub fn changes_after(&self, id: i64, tree: &str) -> Result<Vec<FileDelta>> {
        let mut query = self.0.prepare_cached("SELECT delta FROM changes WHERE id > ? AND tree = ? ORDER BY id")?;
        query.query_and_then(params![id, tree], |row| Ok(serde_json::from_str(row.get_ref(0)?.as_str()?)?))?.collect()
    }

    /// Returns whether it was known.
    pub fn forget_session(&self, session: &str) -> Result<bool> {
        self.0.execute("DELETE FROM changes WHERE session = ?", [session])?;
        let was_known = self.0.execute("DELETE FROM sessions WHERE id = ?", [session])? > 0;
        self.0.execute("DELETE FROM entries WHERE NOT EXISTS (SELECT 1 FROM sessions)", [])?;
        Ok(was_known)
    }

    pub fn collect_garbage(&self) -> Result<()> {
        let mut query = self.0.prepare("SELECT DISTINCT tree FROM entries")?;
        let trees: Vec<String> = query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
        for tree in trees.iter().filter(|tree| !Path::new(tree).exists()) {
            self.forget_tree(tree)?;
        }
        Ok(self.0.execute(DELETE_UNUSED_BLOBS, []).map(drop)?)
    }
}
