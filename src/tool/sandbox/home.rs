//! A project's private home folder, where sandboxed tools keep their caches and state.
//!
//! It has the same path inside the sandbox as outside, so a virtual environment or a link that points into it works in both.

use std::path::{Path, PathBuf};

use cap_std::fs::Dir;

use crate::os::files::{self, folder_of};
use crate::os::paths::{self, Paths};
use crate::tool::workspace::open_folder;

pub const NAME_IN_STORE: &str = "home";

/// It holds the home folder, and beside it what a command must not be able to replace with a link.
pub(super) fn store_folder(paths: &Paths) -> PathBuf {
    paths.cache.join("homes").join(&files::digest([paths.project_name()])[..16])
}

/// It need not exist.
pub fn home_folder(paths: &Paths) -> PathBuf {
    store_folder(paths).join(NAME_IN_STORE)
}

/// What the sandbox shows of the real home folder, and tools will look for under the private one.
#[derive(Clone, Default, PartialEq)]
pub struct HomeLinks {
    /// Each gets one link.
    pub whole: Vec<PathBuf>,
    /// A folder gets a link for each entry, so that a tool can add its own beside them.
    pub by_entry: Vec<PathBuf>,
}

impl HomeLinks {
    /// Whatever is in the way stays, and no link that a command has made is followed out of the folder.
    pub fn make_in(&self, private_home: &Path) {
        let (Ok(private), Some(real)) = (open_folder(private_home), paths::home()) else { return };
        let entries =
            self.by_entry.iter().filter(|path| path.starts_with(&real)).flat_map(|path| match path.is_dir() {
                true => files::entries(path).map(|entry| entry.path()).collect(),
                false => vec![path.clone()],
            });
        for target in self.whole.iter().cloned().chain(entries).filter(|target| target.exists()) {
            if let Ok(name) = target.strip_prefix(&real) {
                link(&private, name, &target).ok();
            }
        }
    }
}

pub fn link(folder: &Dir, name: &Path, target: &Path) -> std::io::Result<()> {
    folder.create_dir_all(folder_of(name))?;
    folder.symlink_contents(target, name)
}
