//! The files under a folder, for list_files and grep.

use std::path::Path;

use anyhow::{Result, ensure};
use ignore::overrides::{Override, OverrideBuilder};
use ignore::{DirEntry, WalkBuilder};

use super::clip::{LARGEST_OUTPUT, start_of};
use super::workspace::Workspace;

pub const NOTHING_FOUND: &str = "Nothing found.\n";

/// Without what git ignores, git's own folder and digress's data. It also gives folders and links.
pub fn under(start: &Path, workspace: &Workspace) -> Result<WalkBuilder> {
    ensure!(start.exists(), "{} does not exist", start.display());
    let holds_private = workspace.private.iter().any(|folder| folder.starts_with(start));
    let workspace = workspace.clone();
    let mut walk = WalkBuilder::new(start);
    walk.hidden(false);
    walk.filter_entry(move |entry| {
        entry.file_name() != ".git" && !(holds_private && workspace.is_private(entry.path()))
    });
    Ok(walk)
}

/// The files that a call is about.
pub struct Wanted(Override);

impl Wanted {
    pub fn new(start: &Path, glob: Option<&str>) -> Result<Self> {
        let mut wanted = OverrideBuilder::new(start);
        if let Some(glob) = glob.filter(|glob| !glob.is_empty()) {
            wanted.add(glob)?;
        }
        Ok(Self(wanted.build()?))
    }

    pub fn has(&self, entry: &DirEntry) -> bool {
        entry.file_type().is_some_and(|kind| kind.is_file()) && !self.0.matched(entry.path(), false).is_ignore()
    }
}

/// As the model would name the file.
pub fn shown_path<'a>(file: &'a Path, workspace: &Workspace) -> &'a Path {
    file.strip_prefix(&workspace.cwd).unwrap_or(file)
}

/// What was found so far, if that is already more than a result may hold.
pub fn clipped_if_full(found: &str) -> Option<String> {
    let is_full = found.len() > LARGEST_OUTPUT;
    is_full.then(|| format!("{}\n[output clipped: there is more; narrow the search]", start_of(found, LARGEST_OUTPUT)))
}
