//! Which sessions were open on each desk of a project.
//!
//! The last used desk without a name has the file that `-c` reads. Every other has one of its own.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::journal;
use crate::format::json_line;
use crate::os::files::{self, Stamp};
use crate::os::paths::Paths;
use crate::session::{Header, NodeId, is_default};

const ID_LENGTH: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StoredDesk {
    /// Or the id that serves as one. Format 1 has none.
    #[serde(default)]
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_named: bool,
    pub current: String,
    /// Whole headers, because a session that was never used has no journal to hold one.
    pub sessions: Vec<Header>,
    /// Those that had a journal. If it has gone, the session was deleted.
    pub used: Vec<String>,
    /// By session.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unseen: BTreeMap<String, Unseen>,
    /// The notices that no person was there for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pending_notices: Vec<String>,
}

/// Work that went on in a session while no person was in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unseen {
    /// A message of the first such exchange.
    pub from: NodeId,
    pub failure: Option<String>,
}

pub fn new_id() -> String {
    journal::new_id()[..ID_LENGTH].into()
}

fn folder(paths: &Paths) -> PathBuf {
    paths.desks().join(files::digest([paths.project_name()]))
}

fn last_path(paths: &Paths) -> PathBuf {
    folder(paths).with_extension("json")
}

fn own_path(paths: &Paths, name: &str) -> PathBuf {
    folder(paths).join(paths.desk_key(name)).with_extension("json")
}

impl StoredDesk {
    fn read(path: &Path) -> Result<Option<Self>> {
        if !path.exists() {
            return Ok(None);
        }
        let bytes = files::read(path, 64 * files::MIB)?;
        let mut desk: Self = json_line::parse(&bytes).with_context(|| path.display().to_string())?;
        if desk.name.is_empty() {
            desk.name = desk.current.chars().take(ID_LENGTH).collect();
        }
        Ok(Some(desk))
    }

    /// The one that `-c` brings back.
    pub fn last(paths: &Paths) -> Result<Option<Self>> {
        Self::read(&last_path(paths))
    }

    pub fn of_name(paths: &Paths, name: &str) -> Result<Option<Self>> {
        let own = Self::read(&own_path(paths, name))?;
        let last = Self::last(paths).ok().flatten().filter(|last| last.name == name);
        Ok(if own.as_ref().is_some_and(|own| own.is_named) { own } else { last.or(own) })
    }

    /// Whether `--desk` has taken that name, or that id, for a desk.
    pub fn is_named(paths: &Paths, name: &str) -> bool {
        Self::read(&own_path(paths, name)).is_ok_and(|own| own.is_some_and(|own| own.is_named))
    }

    /// Those that can be read, in no order.
    pub fn all(paths: &Paths) -> Vec<Self> {
        let own_files = files::entries(&folder(paths)).map(|entry| entry.path());
        let own_files = own_files.filter(|path| path.extension().is_some_and(|ending| ending == "json"));
        let mut desks: Vec<Self> = own_files.filter_map(|path| Self::read(&path).ok()?).collect();
        if let Some(last) = Self::last(paths).ok().flatten().filter(|last| !Self::is_named(paths, &last.name)) {
            desks.retain(|desk| desk.name != last.name);
            desks.push(last);
        }
        desks
    }

    /// Returns whether there was one. Its sessions stay.
    pub fn forget(paths: &Paths, name: &str) -> io::Result<bool> {
        let is_last = Self::last(paths).is_ok_and(|last| last.is_some_and(|last| last.name == name));
        let mut files = Vec::from_iter(is_last.then(|| last_path(paths)));
        files.extend(Some(own_path(paths, name)).filter(|path| path.exists()));
        files.iter().try_for_each(std::fs::remove_file)?;
        Ok(!files.is_empty())
    }

    /// Takes a deleted session off the desks of every project.
    pub fn forget_session(paths: &Paths, id: &str) -> io::Result<()> {
        let files = files::all_under(&paths.desks(), Path::new("")).into_iter().map(|file| paths.desks().join(file));
        for path in files.filter(|path| path.extension().is_some_and(|ending| ending == "json")) {
            let Ok(Some(mut desk)) = Self::read(&path) else { continue };
            let Some(index) = desk.sessions.iter().position(|header| header.id == id) else { continue };
            desk.sessions.remove(index);
            desk.unseen.remove(id);
            // They may name it.
            desk.pending_notices.clear();
            if desk.sessions.is_empty() { std::fs::remove_file(path)? } else { desk.write_to(&path)? }
        }
        Ok(())
    }

    /// It is not synced: the sessions are all in the library, and without its file `-c` opens the last used one.
    pub fn write(&self, paths: &Paths) -> io::Result<()> {
        if self.is_named {
            return self.write_to(&own_path(paths, &self.name));
        }
        files::private_folder(&paths.desks())?;
        // Other processes may be taking the file too.
        let turn = File::open(paths.desks())?;
        turn.lock()?;
        if let Ok(Some(last)) = Self::last(paths)
            && last.name != self.name
            && !Self::is_named(paths, &last.name)
        {
            last.write_to(&own_path(paths, &last.name))?;
        }
        self.write_to(&last_path(paths))
    }

    /// Writes it, unless that is how the file stands.
    fn write_to(&self, path: &Path) -> io::Result<()> {
        let mut content = Vec::new();
        json_line::write(&mut content, self)?;
        if std::fs::read(path).is_ok_and(|stored| stored == content) {
            return Ok(());
        }
        files::private_folder(files::folder_of(path))?;
        let mut file = tempfile::NamedTempFile::new_in(files::folder_of(path))?;
        file.write_all(&content)?;
        file.persist(path)?;
        Ok(())
    }

    /// Changes when any process stores a desk in this one's file.
    pub fn stamp(&self, paths: &Paths) -> Option<Stamp> {
        Stamp::of(&if self.is_named { own_path(paths, &self.name) } else { last_path(paths) })
    }
}
