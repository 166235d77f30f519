//! The files under a folder, for list_files and grep.

use std::path::Path;

use anyhow::{Result, ensure};
use ignore::overrides::OverrideBuilder;
use ignore::{DirEntry, WalkBuilder};

use super::clip::{LARGEST_OUTPUT, start_of};
use super::workspace::Workspace;

pub const NOTHING_FOUND: &str = "Nothing found.\n";

/// In order of name, without what git ignores, git's own folder and digress's data.
pub fn files_under(start: &Path, glob: Option<&str>, workspace: &Workspace) -> Result<impl Iterator<Item = DirEntry>> {
    ensure!(start.exists(), "{} does not exist", start.display());
    let mut wanted = OverrideBuilder::new(start);
    if let Some(glob) = glob.filter(|glob| !glob.is_empty()) {
        wanted.add(glob)?;
    }
    let wanted = wanted.build()?;
    let workspace = workspace.clone();
    let walk = WalkBuilder::new(start)
        .hidden(false)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(move |entry| entry.file_name() != ".git" && !workspace.is_private(entry.path()))
        .build();
    let files = walk.flatten().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    Ok(files.filter(move |file| !wanted.matched(file.path(), false).is_ignore()))
}

/// As the model would name the file.
pub fn shown_path<'a>(file: &'a DirEntry, workspace: &Workspace) -> &'a Path {
    file.path().strip_prefix(&workspace.cwd).unwrap_or(file.path())
}

/// What was found so far, if that is already more than a result may hold.
pub fn clipped_if_full(found: &str) -> Option<String> {
    let is_full = found.len() > LARGEST_OUTPUT;
    is_full.then(|| format!("{}\n[output clipped: there is more; narrow the search]", start_of(found, LARGEST_OUTPUT)))
}
