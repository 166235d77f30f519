//! Which sessions were open in a project, for `-c`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::files::{self, Stamp};
use crate::json_line;
use crate::paths::Paths;
use crate::session::Header;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StoredDesk {
    pub current: String,
    /// Whole headers, because a session that was never used has no journal to hold one.
    pub sessions: Vec<Header>,
    /// Those that had a journal. If it has gone, the session was deleted.
    pub used: Vec<String>,
}

fn path(paths: &Paths) -> PathBuf {
    paths.data.join("desks").join(format!("{}.json", files::digest([paths.project_name()])))
}

impl StoredDesk {
    pub fn read(paths: &Paths) -> Result<Option<Self>> {
        let path = path(paths);
        if !path.exists() {
            return Ok(None);
        }
        json_line::parse(&files::read(&path, 64 * files::MIB)?).map(Some).with_context(|| path.display().to_string())
    }

    /// Writes it, unless that is how the file stands. It is not synced: without it, `-c` opens the last used session.
    pub fn write(&self, paths: &Paths) -> io::Result<()> {
        let path = path(paths);
        let mut content = Vec::new();
        json_line::write(&mut content, self)?;
        if std::fs::read(&path).is_ok_and(|stored| stored == content) {
            return Ok(());
        }
        files::private_folder(files::folder_of(&path))?;
        let mut file = tempfile::NamedTempFile::new_in(files::folder_of(&path))?;
        file.write_all(&content)?;
        file.persist(&path)?;
        Ok(())
    }

    /// Changes when any process stores its desk for this project.
    pub fn stamp(paths: &Paths) -> Option<Stamp> {
        Stamp::of(&path(paths))
    }
}
