//! What a transaction is about to do, in two lines of JSON: its changes, and then its commit.
//!
//! It lies in digress's own folder, since a file in a project must not be able to start anything.

use std::fs::File;
use std::io::{BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::FileChange;
use crate::os::files;

#[derive(Serialize, Deserialize)]
pub struct Commit {
    /// With one, the change is due only if that record has been written, so that files and history agree after a crash.
    pub record: Option<JournalRecord>,
    pub(super) receipt: Option<Receipt>,
}

/// A file outside the project that is written once the change is made, also after a crash.
#[derive(Clone, Serialize, Deserialize)]
pub struct Receipt {
    #[serde(with = "any_path")]
    pub path: PathBuf,
    pub text: String,
}

#[derive(Serialize, Deserialize)]
pub struct JournalRecord {
    pub session: String,
    /// How many records come before it.
    pub index: usize,
}

pub struct RedoLog {
    path: PathBuf,
    file: File,
    pub changes: Vec<FileChange>,
}

impl RedoLog {
    pub fn create(path: &Path, changes: Vec<FileChange>) -> Result<Self> {
        let create = || {
            files::private_folder(files::folder_of(path))?;
            files::private().append(true).create_new(true).open(path)
        };
        let file = create().with_context(|| format!("cannot write {}", path.display()))?;
        let log = Self { path: path.into(), file, changes };
        log.append(&log.changes).inspect_err(|_| log.remove())?;
        Ok(log)
    }

    /// A line that a crash has torn counts as not written.
    pub fn open(path: &Path) -> Result<Option<(Self, Option<Commit>)>> {
        let bytes = match std::fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes?,
        };
        let mut lines = bytes.split(|byte| *byte == b'\n');
        let changes = lines.next().and_then(|line| serde_json::from_slice(line).ok()).unwrap_or_default();
        let commit = lines.next().and_then(|line| serde_json::from_slice(line).ok());
        Ok(Some((Self { path: path.into(), file: File::open(path)?, changes }, commit)))
    }

    fn append(&self, value: &impl Serialize) -> Result<()> {
        let mut out = BufWriter::new(&self.file);
        let mut write = || {
            serde_json::to_writer(&mut out, value)?;
            out.write_all(b"\n")?;
            out.flush()
        };
        write().with_context(|| format!("cannot write {}", self.path.display()))
    }

    pub fn commit(&self, commit: &Commit) -> Result<()> {
        self.append(commit)
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync_data()?;
        Ok(files::sync_folder_of(&self.path)?)
    }

    pub fn remove(&self) {
        std::fs::remove_file(&self.path).ok();
    }
}

pub mod as_base64 {
    use base64::prelude::{BASE64_STANDARD, Engine as _};
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

/// serde takes a path only if it is UTF-8.
pub mod any_path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(deserializer).map(Into::into)
    }
}
