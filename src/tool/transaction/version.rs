//! One version of a file or a link.

use std::ffi::OsStr;
use std::fs::Permissions;
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cap_std::fs::{Dir, MetadataExt, OpenOptions};
use serde::{Deserialize, Serialize};

/// Without setuid, setgid and the sticky bit.
const PERMISSION_BITS: u32 = 0o777;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    /// Of a link, its target.
    #[serde(with = "super::redo_log::as_base64")]
    pub bytes: Vec<u8>,
    pub is_link: bool,
    /// `None` leaves it to the umask.
    pub mode: Option<u32>,
}

impl Version {
    pub fn of_file(bytes: Vec<u8>, mode: Option<u32>) -> Self {
        Self { bytes, is_link: false, mode: mode.map(|mode| mode & PERMISSION_BITS) }
    }

    /// Whatever their modes.
    pub fn is_same(one: Option<&Self>, other: Option<&Self>) -> bool {
        one.map(|one| (one.is_link, &one.bytes)) == other.map(|other| (other.is_link, &other.bytes))
    }

    /// No link is followed, so a path that leads through one names nothing. Neither does that of a folder.
    pub fn read(root: &Dir, path: &Path) -> Result<Option<Self>> {
        let read = || {
            if non_folder_above(root, path, false).is_some() {
                return Ok(None);
            }
            let metadata = match root.symlink_metadata(path) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                metadata => metadata?,
            };
            if metadata.is_dir() {
                return Ok(None);
            }
            if metadata.is_symlink() {
                let target = root.read_link_contents(path)?;
                return Ok(Some(Self { bytes: target.into_os_string().into_vec(), is_link: true, mode: None }));
            }
            ensure!(metadata.is_file(), "it is not a regular file");
            Ok(Some(Self::of_file(root.read(path)?, Some(metadata.mode()))))
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn write_new(&self, root: &Dir, path: &Path) -> io::Result<()> {
        if self.is_link {
            return root.symlink_contents(OsStr::from_bytes(&self.bytes), path);
        }
        let mut file = root.open_with(path, OpenOptions::new().write(true).create_new(true))?.into_std();
        if let Some(mode) = self.mode {
            file.set_permissions(Permissions::from_mode(mode))?;
        }
        file.write_all(&self.bytes)?;
        file.sync_data()
    }
}

/// The topmost file or link that stands where `path` needs a folder. With `counts_missing`, also a folder that is missing.
pub fn non_folder_above<'a>(root: &Dir, path: &'a Path, counts_missing: bool) -> Option<&'a Path> {
    let folders = path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
    folders.filter(|folder| root.symlink_metadata(folder).map_or(counts_missing, |found| !found.is_dir())).last()
}

fn entries_of(root: &Dir, folder: &Path) -> Vec<PathBuf> {
    if !root.symlink_metadata(folder).is_ok_and(|metadata| metadata.is_dir()) {
        return Vec::new();
    }
    root.read_dir(folder).into_iter().flatten().flatten().map(|entry| folder.join(entry.file_name())).collect()
}

/// The files and links at or under `path`.
pub fn all_at(root: &Dir, path: &Path) -> Vec<PathBuf> {
    if root.symlink_metadata(path).is_ok_and(|metadata| !metadata.is_dir()) {
        return vec![path.into()];
    }
    entries_of(root, path).iter().flat_map(|entry| all_at(root, entry)).collect()
}

/// Removes `path` if it is a folder that holds nothing but folders.
pub fn remove_empty_folders(root: &Dir, path: &Path) {
    for entry in entries_of(root, path) {
        remove_empty_folders(root, &entry);
    }
    root.remove_dir(path).ok();
}
