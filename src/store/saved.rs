//! `/session save`: frames as a file of their own, in the journal's format.

use std::path::Path;

use anyhow::{Result, ensure};

use super::import::{self, Options};
use super::journal;
use super::line::LineCodec;
use crate::format::json_line;
use crate::os::files;
use crate::os::paths::Paths;
use crate::session::{Change, Extent, FORMAT, Header, Record, Session, Snapshot};

/// All that a save needs of its session, to be written on another thread.
pub struct Save {
    header: Header,
    updated: u64,
    pub snapshot: Snapshot,
}

impl Save {
    pub fn of(session: &Session, extent: Extent) -> Self {
        let mut snapshot = session.snapshot(extent);
        // No cache waits for a file.
        for frame in &mut snapshot.frames {
            frame.trimmed = 0;
        }
        let header = Header {
            digress: FORMAT,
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
        let changes = Session::new(self.header.clone()).graft(&self.snapshot);
        let of_frames = self.snapshot.messages().len();
        files::write_atomically(path, |out| {
            json_line::write(&mut *out, &self.header)?;
            let mut line = Vec::new();
            for change in changes {
                let changes = match change {
                    // Each message also moves the head, so that a file cut short still gives its start.
                    Change::Say { id, .. } if id as usize <= of_frames => vec![change, Change::Head(Some(id))],
                    _ => vec![change],
                };
                line.clear();
                LineCodec::write_alone(&Record::new(self.updated, changes), &mut line);
                out.write_all(&line)?;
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
