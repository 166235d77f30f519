//! Which sessions were open in a project, for `-c`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::journal;
use crate::files::{self, Stamp};
use crate::paths::Paths;
use crate::session::Header;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Desk {
    pub current: String,
    /// Whole headers, because a session that was never used has no journal to hold one.
    pub sessions: Vec<Header>,
    /// Those that had a journal. If it has gone, the session was deleted.
    pub used: Vec<String>,
}

fn path(paths: &Paths) -> PathBuf {
    paths.data.join("desks").join(format!("{}.json", files::digest([paths.project_name()])))
}

impl Desk {
    pub fn read(paths: &Paths) -> Result<Option<Self>> {
        let path = path(paths);
        if !path.exists() {
            return Ok(None);
        }
        journal::parse(&files::read(&path, 64 * files::MIB)?).map(Some).with_context(|| path.display().to_string())
    }

    /// Changes when any process stores its desk for this project.
    pub fn stamp(paths: &Paths) -> Option<Stamp> {
        Stamp::of(&path(paths))
    }

    pub fn write(&self, paths: &Paths) -> Result<()> {
        let path = path(paths);
        files::private_folder(files::folder_of(&path))?;
        files::write_atomically(&path, |out| journal::write_line(out, self))
    }
}
