//! `/session save`: frames as a file of their own, in the journal's format.

use std::path::Path;

use anyhow::{Result, ensure};

use super::import::{self, Options};
use super::journal;
use crate::paths::Paths;
use crate::session::{Change, Header, Record, Session, Snapshot};
use crate::{files, json_line};

/// A save holds nothing that format 1 lacks, so every version of digress loads it.
const FORMAT_OF_SAVES: u64 = 1;

/// All that a save needs of its session, to be written on another thread.
pub struct Save {
    header: Header,
    updated: u64,
    pub snapshot: Snapshot,
}

impl Save {
    pub fn of(session: &Session, whole_stack: bool) -> Self {
        let snapshot = session.snapshot(whole_stack);
        let header = Header {
            digress: FORMAT_OF_SAVES,
            name: session.name().into(),
            model: snapshot.frames[0].settings.model.clone(),
            project: String::new(),
            parent: None,
            worktree: None,
            ..session.header.clone()
        };
        Self { header, updated: session.updated, snapshot }
    }

    pub fn write(&self, path: &Path, force: bool, paths: &Paths) -> Result<()> {
        refuse_journal(path, paths)?;
        let has_content = path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0);
        ensure!(
            force || !has_content || self.extends(path),
            "{} exists and holds something that this save would lose; add force=yes to overwrite it",
            path.display()
        );
        files::write_atomically(path, |out| {
            json_line::write(&mut *out, &self.header)?;
            for change in Session::new(self.header.clone()).graft(&self.snapshot) {
                let changes = match change {
                    // Each message also moves the head, so that a file cut short still gives its start.
                    Change::Say { id, .. } => vec![change, Change::Head(Some(id))],
                    _ => vec![change],
                };
                json_line::write(&mut *out, &Record::new(self.updated, changes))?;
            }
            Ok(())
        })
    }

    /// Whether the file is an earlier save with no message that this one lacks.
    fn extends(&self, path: &Path) -> bool {
        let Ok(older) = import::read(path, Options::default()) else { return false };
        let is_journal = journal::read(path).is_ok_and(|stored| !stored.undo.is_empty());
        older.is_own && older.left_out.is_empty() && !is_journal && self.snapshot.extends(&older.snapshot)
    }
}

/// Renaming over a journal would lose it, and defeat its lock.
pub fn refuse_journal(path: &Path, paths: &Paths) -> Result<()> {
    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let is_stored = paths
        .sessions()
        .canonicalize()
        .is_ok_and(|sessions| files::folder_of(&target).canonicalize().is_ok_and(|folder| folder == sessions));
    let is_held = journal::is_held(&target);
    ensure!(!is_stored && !is_held, "{} is the place of a live journal; choose another path", path.display());
    Ok(())
}
