//! Writes a journal anew, after another program has replaced, changed or removed its file.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::journal;
use super::line::LineCodec;
use crate::format::json_line;
use crate::os::files::{self, Stamp};
use crate::session::{Record, Session};

/// What stood at the journal's path, and what became of it.
#[derive(Clone, Debug, PartialEq)]
pub enum Restored {
    /// Nothing did.
    Missing,
    /// A copy that held nothing which the session lacks.
    OverCopy,
    /// Another version, which is now the session at this path.
    OtherKeptAt(PathBuf),
    /// A version that another digress is writing. It stays, and the journal goes on at this path.
    MovedTo(PathBuf),
}

/// The whole journal of `session`, followed by `proposed`.
pub fn content(session: &Session, proposed: &[Record]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut codec = LineCodec::default();
    json_line::write(&mut bytes, &session.header).expect("a header has a JSON form");
    for record in session.records().iter().chain(proposed) {
        codec.write(record, &mut bytes);
    }
    bytes
}

pub(super) fn create_locked(path: &Path) -> io::Result<File> {
    files::private_folder(files::folder_of(path))?;
    let file = files::private().write(true).create_new(true).open(path)?;
    file.lock()?;
    Ok(file)
}

/// Returns the locked file that holds `content`. Both versions have a session's name at every
/// moment, so that a crash in between loses neither.
pub(super) fn put_back(path: &Path, content: &[u8], own: Option<Stamp>) -> io::Result<(File, Restored)> {
    let unused_path = || path.with_file_name(format!("{}.jsonl", journal::new_id()));
    let new_path = unused_path();
    let file = write_new(&new_path, content)?;
    let restored = match Stamp::of(path) {
        None => Restored::Missing,
        found if found == own => Restored::OverCopy,
        Some(found) if own.is_none_or(|own| own.inode != found.inode) && journal::is_held(path) => {
            Restored::MovedTo(new_path.clone())
        }
        Some(_) if is_start_of(path, content) => Restored::OverCopy,
        Some(_) => Restored::OtherKeptAt(unused_path()),
    };
    if let Restored::OtherKeptAt(kept_path) = &restored {
        std::fs::rename(path, kept_path)?;
    }
    if !matches!(restored, Restored::MovedTo(_)) {
        std::fs::rename(&new_path, path)?;
    }
    Ok((file, restored))
}

/// Leaves no file if it fails.
pub fn write_new(path: &Path, content: &[u8]) -> io::Result<File> {
    let mut file = create_locked(path)?;
    if let Err(error) = file.write_all(content).and_then(|()| file.sync_data()) {
        std::fs::remove_file(path).ok();
        return Err(error);
    }
    Ok(file)
}

pub(super) fn is_start_of(path: &Path, content: &[u8]) -> bool {
    files::read(path, content.len() as u64).is_ok_and(|found| content.starts_with(&found))
}
