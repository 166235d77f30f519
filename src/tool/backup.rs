//! Files as they were, so that a change to several can be taken back if it fails halfway.

use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::files;

pub const NAME_START: &str = ".digress-";

/// It holds hard links, so a file must be replaced, and not written to.
pub struct Backup {
    root: PathBuf,
    folder: TempDir,
    /// From the root. Each that was a file has its place in the list as its name in `folder`.
    paths: Vec<PathBuf>,
}

impl Backup {
    pub fn new(root: &Path) -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix(NAME_START).tempdir_in(root)?;
        Ok(Self { root: root.into(), folder, paths: Vec::new() })
    }

    fn place(&self, number: usize) -> PathBuf {
        self.folder.path().join(number.to_string())
    }

    /// Returns where the file is kept, if there is one.
    pub fn add(&mut self, path: &Path) -> io::Result<PathBuf> {
        let file = self.root.join(path);
        let place = self.place(self.paths.len());
        if file.symlink_metadata().is_ok_and(|metadata| !metadata.is_dir()) {
            // Not every file system has hard links.
            std::fs::hard_link(&file, &place).or_else(|_| files::copy_with_time(&file, &place))?;
        }
        self.paths.push(path.into());
        Ok(place)
    }

    /// If that fails, the folder stays, and the error names it.
    pub fn restore(mut self) -> io::Result<()> {
        let restored = self.put_back();
        self.folder.disable_cleanup(restored.is_err());
        restored.map_err(|error| {
            io::Error::other(format!("{error}; the earlier files are in {}", self.folder.path().display()))
        })
    }

    fn put_back(&self) -> io::Result<()> {
        let is_kept = |number: &usize| self.place(*number).symlink_metadata().is_ok();
        let (kept, new): (Vec<usize>, Vec<usize>) = (0..self.paths.len()).partition(is_kept);
        // Through a link that stood there before, another file would be removed.
        let is_direct =
            |number: &usize| !self.paths[*number].ancestors().skip(1).any(|folder| self.root.join(folder).is_symlink());
        for number in new.into_iter().filter(is_direct) {
            std::fs::remove_file(self.root.join(&self.paths[number])).ok();
        }
        for number in kept {
            let file = self.root.join(&self.paths[number]);
            remove_empty_folders(&file);
            std::fs::create_dir_all(files::folder_of(&file))?;
            std::fs::rename(self.place(number), file)?;
        }
        Ok(())
    }
}

/// Removes `folder` if it holds nothing but folders.
pub fn remove_empty_folders(folder: &Path) {
    if folder.is_symlink() {
        return;
    }
    for entry in files::entries(folder) {
        remove_empty_folders(&entry.path());
    }
    std::fs::remove_dir(folder).ok();
}
