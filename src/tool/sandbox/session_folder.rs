//! What lasts from one of a session's commands to the next.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};
use tempfile::TempDir;
use tokio::sync::OnceCell;

use super::git_view::GitView;
use super::home::HomeLinks;
use super::network::SharedNetwork;
use super::quarantine::open_to_owner;
use crate::os::files;
use crate::tool::workspace::Workspace;

/// Each can be as large as a file that may be read.
const MOST_OUTPUT_FILES: usize = 8;

/// Dropping it removes the folder.
pub struct SessionFolder {
    folder: TempDir,
    output_files: Cell<usize>,
    /// Made for the first job. It holds `None` if this machine has no way to share one.
    pub(super) network: OnceCell<Option<SharedNetwork>>,
    /// Those that have been made.
    pub(super) home_links: RefCell<HomeLinks>,
    pub(super) git_view: RefCell<Option<Rc<GitView>>>,
}

impl SessionFolder {
    pub fn new() -> Result<Self> {
        let create = || {
            let mut builder = tempfile::Builder::new();
            builder.prefix("digress-").permissions(PermissionsExt::from_mode(0o700));
            let folder = builder.tempdir_in(std::env::temp_dir().canonicalize()?)?;
            std::fs::create_dir(folder.path().join("output"))?;
            io::Result::Ok(folder)
        };
        let folder = create().with_context(|| format!("cannot make a folder in {}", std::env::temp_dir().display()))?;
        Ok(Self {
            folder,
            output_files: Cell::new(0),
            network: OnceCell::new(),
            home_links: RefCell::default(),
            git_view: RefCell::default(),
        })
    }

    pub fn remove(&self) {
        remove_all(&self.path());
    }

    pub(super) fn path(&self) -> PathBuf {
        self.folder.path().into()
    }

    /// Commands can read it, and cannot write there.
    pub fn output(&self) -> PathBuf {
        self.folder.path().join("output")
    }

    /// What sandboxed commands have as /tmp. Each private copy has its own.
    pub fn tmp(&self, workspace: &Workspace) -> PathBuf {
        self.folder.path().join(workspace.copy.as_ref().map_or("tmp".into(), |copy| format!("tmp-{}", copy.frame)))
    }

    /// The oldest makes way for it.
    pub fn new_output_file(&self) -> io::Result<(PathBuf, File)> {
        let path_of = |number: usize| self.output().join(format!("{number}.txt"));
        let number = self.output_files.get() + 1;
        self.output_files.set(number);
        std::fs::remove_file(path_of(number.saturating_sub(MOST_OUTPUT_FILES))).ok();
        let file = files::private().write(true).create_new(true).open(path_of(number))?;
        Ok((path_of(number), file))
    }
}

impl Drop for SessionFolder {
    fn drop(&mut self) {
        self.remove();
    }
}

/// A command may have left folders that cannot be emptied, as Go's module cache is.
pub fn remove_all(folder: &Path) {
    let mut folders = vec![folder.to_owned()];
    while std::fs::remove_dir_all(folder).is_err() && !folders.is_empty() {
        folders.iter().for_each(|folder| open_to_owner(folder));
        let entries = folders.iter().flat_map(|folder| files::entries(folder));
        let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders = inner.map(|entry| entry.path()).collect();
    }
}
