//! The files of a git folder that commits and checkouts change.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::files;

/// What all of a repository's checkouts share.
const SHARED: [&str; 4] = ["refs", "logs", "packed-refs", "reftable"];
/// What each has for itself.
const OWN: [&str; 13] = [
    "HEAD",
    "index",
    "ORIG_HEAD",
    "COMMIT_EDITMSG",
    "MERGE_HEAD",
    "MERGE_MSG",
    "MERGE_MODE",
    "MERGE_AUTOSTASH",
    "AUTO_MERGE",
    "SQUASH_MSG",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "sequencer",
];

/// Digests, by path from the git folder.
pub type State = BTreeMap<PathBuf, String>;

/// `own` leads from the git folder to the checkout's own, which for a worktree is another.
pub fn places(own: &Path) -> Vec<PathBuf> {
    let of_checkout = SHARED.iter().chain(&OWN).map(|name| own.join(name));
    SHARED.iter().map(PathBuf::from).chain(of_checkout).collect()
}

/// No link is followed.
pub fn read(folder: &Path, own: &Path) -> Result<State> {
    let mut state = State::new();
    for path in places(own).iter().flat_map(|place| files::all_under(folder, place)) {
        if path.extension().is_none_or(|ending| ending != "lock") {
            let digest =
                digest_of_file(&folder.join(&path)).with_context(|| format!("cannot read {}", path.display()))?;
            state.insert(path, digest);
        }
    }
    Ok(state)
}

pub fn digest_of_file(file: &Path) -> io::Result<String> {
    Ok(files::digest([std::fs::read(file)?]))
}

/// In the order in which they can be made: deletions, which may free a name, and last of all HEAD.
pub fn differences<'a>(before: &'a State, after: &'a State) -> Vec<&'a Path> {
    let deleted = before.keys().filter(|path| !after.contains_key(*path));
    let written = after.iter().filter(|(path, digest)| before.get(*path) != Some(digest)).map(|(path, _)| path);
    let mut paths: Vec<&Path> = deleted.chain(written).map(PathBuf::as_path).collect();
    paths.sort_by_key(|path| (after.contains_key(*path), path.ends_with("HEAD")));
    paths
}
