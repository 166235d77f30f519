//! What a folder holds, remembered while the folder is unchanged. A project is looked through before and after
//! each command, and most of it is packages and build output that stay as they are.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::SystemTime;

use crate::os::files::{self, Stamp};
use crate::tool::secrets;

/// Some file systems keep times so coarsely that a later change could get the same one.
const SETTLED_SECONDS: i64 = 3;

/// Stays the same when a folder is renamed. Inodes are reused, so the time of creation is part of it.
pub type Identity = (u64, Option<SystemTime>);
/// With the time of the last change, which no command can set back.
type FolderVersion = (Stamp, i64, i64);
type Remembered = HashMap<PathBuf, (FolderVersion, Arc<FolderEntries>)>;

static REMEMBERED: LazyLock<Mutex<Remembered>> = LazyLock::new(Mutex::default);

#[derive(Default)]
pub struct FolderEntries {
    pub folders: Vec<OsString>,
    pub files: Vec<OsString>,
    pub links: Vec<OsString>,
}

impl FolderEntries {
    pub fn of_all(folder: &Path) -> io::Result<Arc<Self>> {
        Self::read(folder, |_| true)
    }

    /// The folders, and whatever else has a name that may matter.
    pub fn of_notable(folder: &Path) -> io::Result<Arc<Self>> {
        let metadata = folder.metadata()?;
        let changed = metadata.ctime();
        let version = (Stamp::from(metadata.clone()), changed, metadata.ctime_nsec());
        let remembered = || REMEMBERED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, listing)) = remembered().get(folder).filter(|(known, _)| *known == version) {
            return Ok(listing.clone());
        }
        let is_settled = changed + SETTLED_SECONDS < (files::now() / 1000).cast_signed();
        let listing = Self::read(folder, has_notable_name)?;
        if is_settled {
            remembered().insert(folder.into(), (version, listing.clone()));
        }
        Ok(listing)
    }

    fn read(folder: &Path, is_wanted: fn(&Path) -> bool) -> io::Result<Arc<Self>> {
        let mut listing = Self::default();
        for entry in folder.read_dir()?.flatten() {
            let name = entry.file_name();
            match entry.file_type() {
                Ok(kind) if kind.is_dir() => listing.folders.push(name),
                _ if !is_wanted(name.as_ref()) => {}
                Ok(kind) if kind.is_symlink() => listing.links.push(name),
                _ => listing.files.push(name),
            }
        }
        Ok(Arc::new(listing))
    }
}

pub fn identity_of(path: &Path) -> Option<Identity> {
    path.symlink_metadata().ok().map(|metadata| (metadata.ino(), metadata.created().ok()))
}

pub fn has_notable_name(name: &Path) -> bool {
    name == ".git" || name == "HEAD" || secrets::has_secret_name(name) || secrets::is_in_secret_folder(name)
}
