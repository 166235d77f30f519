//! Looks through a folder for what the sandbox must keep from a command.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::listing::FolderEntries;
use crate::files;
use crate::tool::permission::Rules;
use crate::tool::workspace::Workspace;
use crate::tool::{git, secrets};

/// Stays the same when a folder is renamed. Inodes are reused, so the time of creation is part of it.
pub type Identity = (u64, Option<SystemTime>);

#[derive(Default)]
pub struct Survey {
    /// Confidential files, and folders that cannot be looked into.
    pub hidden: Vec<PathBuf>,
    /// Each `.git`, and each bare repository.
    pub repositories: BTreeMap<Identity, PathBuf>,
}

pub struct Surveyor<'a> {
    pub workspace: &'a Workspace,
    pub rules: &'a Rules,
    pub found: Survey,
}

impl Surveyor<'_> {
    /// `start` has no link in it. Nothing is passed over by its name, since a command can move things there.
    pub fn walk(&mut self, start: &Path) {
        if !start.is_dir() {
            return self.check_file(start.into());
        }
        let mut folders = vec![start.to_owned()];
        while let Some(folder) = folders.pop() {
            folders.extend(self.look_into(&folder));
        }
    }

    /// Returns the folders in it.
    pub fn look_into(&mut self, folder: &Path) -> Vec<PathBuf> {
        let judges_all = self.rules.guard_any_file() || secrets::is_in_secret_folder(self.workspace.named(folder));
        let Ok(listing) = (if judges_all { FolderEntries::of_all(folder) } else { FolderEntries::of_notable(folder) })
        else {
            // A command could make it readable again.
            self.found.hidden.push(folder.into());
            return Vec::new();
        };
        let has = |wanted: &str| {
            listing.folders.iter().chain(&listing.files).chain(&listing.links).any(|name| name == wanted)
        };
        if has(".git") {
            self.add_repository(folder.join(".git"));
        }
        if has("HEAD") && git::is_repository(folder) {
            self.add_repository(folder.into());
        }
        for name in &listing.files {
            self.check_file(folder.join(name));
        }
        for name in &listing.links {
            self.check_link(&folder.join(name));
        }
        let folders = listing.folders.iter().filter(|name| *name != ".git").map(|name| folder.join(name));
        folders.filter(|folder| !self.workspace.is_private(folder)).collect()
    }

    fn add_repository(&mut self, path: PathBuf) {
        if let Ok(metadata) = path.symlink_metadata() {
            self.found.repositories.insert((metadata.ino(), metadata.created().ok()), path);
        }
    }

    fn check_link(&mut self, path: &Path) {
        let Ok(place) = self.workspace.follow(path) else { return };
        let holds_project = self.workspace.root.starts_with(&place.absolute);
        if !holds_project && self.workspace.may_read(&place, self.rules).is_confidential {
            self.found.hidden.push(place.absolute);
        }
    }

    fn check_file(&mut self, path: PathBuf) {
        let place = self.workspace.place(path, false);
        if self.workspace.may_read(&place, self.rules).is_confidential {
            self.found.hidden.push(place.absolute);
        }
    }
}

/// What root may read in a system folder and other users may not, such as /etc/shadow.
pub fn privileged_files(start: &Path) -> Vec<PathBuf> {
    const READABLE_BY_ALL: u32 = 0o004;
    let mut found = Vec::new();
    let mut folders = vec![start.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in files::entries(&folder) {
            if entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
                continue;
            }
            let Ok(metadata) = entry.metadata() else { continue };
            if metadata.mode() & READABLE_BY_ALL != 0 {
                if metadata.is_dir() {
                    folders.push(entry.path());
                }
            } else if rustix::fs::access(entry.path(), rustix::fs::Access::READ_OK).is_ok() {
                found.push(entry.path());
            }
        }
    }
    found
}
