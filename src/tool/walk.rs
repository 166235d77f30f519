//! The files under a folder, for list_files and grep.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use ignore::overrides::{Override, OverrideBuilder};
use ignore::{DirEntry, WalkBuilder};

use super::clip::{LARGEST_OUTPUT, start_of};
use super::git::Git;
use super::workspace::{Place, Workspace};
use crate::os::paths;

pub const NOTHING_FOUND: &str = "Nothing found.\n";

/// The files that a call is about.
pub struct WalkScope {
    pub start: Place,
    glob: Override,
}

impl WalkScope {
    /// The folders that lead a glob move the start, so that it is judged like any path.
    pub fn new(path: Option<&str>, glob: Option<&str>, workspace: &Workspace) -> Result<Self> {
        let path = path.filter(|path| !path.is_empty()).unwrap_or(".");
        let glob = glob.unwrap_or_default();
        let base = paths::resolve(&workspace.cwd, path);
        let (start, pattern) = match existing_start(glob, [&base, &workspace.cwd]) {
            Some((start, rest)) => (start, rest.into()),
            None => (base, glob.replacen("!./", "!/", 1)),
        };
        let start = workspace.locate(&start.to_string_lossy())?;
        let mut glob = OverrideBuilder::new(&start.absolute);
        if !["", "/"].contains(&pattern.as_str()) {
            glob.add(&pattern)?;
        }
        Ok(Self { glob: glob.build()?, start })
    }

    /// Without what git ignores, git's own folder and digress's data. It also gives folders.
    pub fn walk(&self, workspace: &Workspace) -> Result<WalkBuilder> {
        let start = &self.start.absolute;
        ensure!(start.exists(), "{} does not exist", start.display());
        let holds_private = workspace.private.iter().any(|folder| folder.starts_with(start));
        let workspace = workspace.clone();
        let mut walk = WalkBuilder::new(start);
        walk.hidden(false).require_git(false);
        walk.filter_entry(move |entry| {
            entry.file_name() != ".git" && !(holds_private && workspace.is_private(entry.path()))
        });
        Ok(walk)
    }

    /// Whether it is a file or a link that the glob names.
    pub fn has(&self, entry: &DirEntry) -> bool {
        entry.file_type().is_some_and(|kind| kind.is_file() || kind.is_symlink()) && self.matches(entry.path())
    }

    fn matches(&self, file: &Path) -> bool {
        !self.glob.matched(file, false).is_ignore()
    }

    /// The files that git tracks although an ignore rule matches them, which the walk may miss.
    pub async fn tracked_but_ignored(&self, workspace: &Workspace) -> BTreeSet<PathBuf> {
        let start = &self.start.absolute;
        let Ok(git) = Git::find(&workspace.environment, &workspace.project) else { return BTreeSet::new() };
        let files = git.in_folder(start).tracked_but_ignored().await.into_iter().map(|name| start.join(name));
        files.filter(|file| self.matches(file) && file.is_file() && !workspace.is_private(file)).collect()
    }
}

/// The longest start of a glob with a slash that exists as it is written, like `app/[id]`, and the rest, which its slash anchors there.
fn existing_start<'a>(glob: &'a str, bases: [&Path; 2]) -> Option<(PathBuf, &'a str)> {
    let after_folders = glob.rmatch_indices('/').map(|(slash, _)| (&glob[..=slash], &glob[slash..]));
    let splits = [(glob, "")].into_iter().filter(|_| glob.contains('/')).chain(after_folders);
    let mut starts = splits.flat_map(|(start, rest)| {
        let candidates = [bases[0].join(format!("./{start}")), paths::resolve(bases[0], start), bases[1].join(start)];
        candidates.map(|candidate| (candidate, rest))
    });
    starts.find(|(start, _)| start.exists())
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
