//! `/session save`: frames as a file of their own, in the journal's format.

use std::path::Path;

use anyhow::{Result, ensure};

use super::import::{self, Options};
use super::journal::{self, write_line};
use crate::files;
use crate::paths::Paths;
use crate::session::{Change, Header, Record, Session, Snapshot};

pub fn save(path: &Path, session: &Session, snapshot: &Snapshot, force: bool, paths: &Paths) -> Result<()> {
    refuse_journal(path, paths)?;
    if !force && path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0) {
        let older =
            import::read(path, Options::default()).ok().filter(|older| older.is_own && older.left_out.is_empty());
        let is_journal = journal::read(path).is_ok_and(|stored| !stored.undo.is_empty());
        ensure!(
            !is_journal && older.is_some_and(|older| snapshot.extends(&older.snapshot)),
            "{} exists and holds something that this save would lose; add force=yes to overwrite it",
            path.display()
        );
    }
    let model = snapshot.frames[0].settings.model.clone();
    let header = Header {
        name: session.name().into(),
        model,
        project: String::new(),
        parent: None,
        worktree: None,
        ..session.header.clone()
    };
    files::write_atomically(path, |out| {
        write_line(&mut *out, &header)?;
        Session::new(header.clone()).graft(snapshot).into_iter().try_for_each(|change| {
            // Each message also moves the head, so that a file cut short still gives its start.
            let head = if let Change::Say { id, .. } = change { Some(Change::Head(Some(id))) } else { None };
            write_line(
                &mut *out,
                &Record { at: session.updated, label: None, changes: [change].into_iter().chain(head).collect() },
            )
        })
    })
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
