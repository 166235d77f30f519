//! Three-way merging: what a change makes of a file that someone else has changed too.

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use cap_std::fs::Dir;
use encoding_rs::Encoding;

use super::FileChange;
use super::version::{self, Version};

const USUAL_MODE: u32 = 0o644;

/// Each file that cannot take its change, and why.
#[derive(Debug, Default)]
pub struct Conflicts(Vec<(PathBuf, &'static str)>);

impl Conflicts {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn paths(&self) -> Vec<String> {
        self.0.iter().map(|(path, _)| path.display().to_string()).collect()
    }
}

impl fmt::Display for Conflicts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "this conflicts with other changes, so nothing changed:")?;
        self.0.iter().try_for_each(|(path, cause)| write!(f, "\n{}: {cause}", path.display()))
    }
}

impl std::error::Error for Conflicts {}

pub struct Merged {
    /// Each starts from the file as it is now. Deletions come first, since they may make room.
    pub changes: Vec<FileChange>,
    pub conflicts: Conflicts,
}

impl Merged {
    pub fn with_present(root: &Dir, wanted: Vec<FileChange>) -> Result<Self> {
        let mut changes = Vec::new();
        let mut conflicts = Vec::new();
        for FileChange { path, before, after } in wanted {
            let present = Version::read(root, &path)?;
            match merge(before.as_ref(), present.as_ref(), after) {
                Ok(merged) if merged == present => {}
                Ok(merged) => changes.push(FileChange { path, before: present, after: merged }),
                Err(cause) => conflicts.push((path, cause)),
            }
        }
        let deletions = changes.iter().filter(|change| change.after.is_none());
        let deleted: HashSet<PathBuf> = deletions.map(|change| change.path.clone()).collect();
        let blocked =
            changes.extract_if(.., |change| change.before.is_none() && is_blocked(root, &change.path, &deleted));
        conflicts.extend(blocked.map(|change| (change.path, "a folder, a file or a link is in its way")));
        changes.sort_by_key(|change| change.after.is_some());
        Ok(Self { changes, conflicts: Conflicts(conflicts) })
    }
}

fn is_blocked(root: &Dir, new_file: &Path, deleted: &HashSet<PathBuf>) -> bool {
    match version::non_folder_above(root, new_file, false) {
        Some(obstacle) => !deleted.contains(obstacle),
        None => version::all_at(root, new_file).iter().any(|file| !deleted.contains(file)),
    }
}

pub fn merge(
    base: Option<&Version>,
    present: Option<&Version>,
    wanted: Option<Version>,
) -> Result<Option<Version>, &'static str> {
    match (base, present, wanted) {
        (Some(base), Some(present), Some(wanted)) if !(base.is_link || present.is_link || wanted.is_link) => {
            let mode = merge_modes([base, present, &wanted].map(|version| version.mode.unwrap_or(USUAL_MODE)));
            let bytes = merge_text(&base.bytes, &present.bytes, wanted.bytes);
            Ok(Some(Version::of_file(bytes.ok_or("the same lines have been changed otherwise")?, Some(mode))))
        }
        (_, _, wanted) if Version::is_same(present, wanted.as_ref()) => Ok(present.cloned()),
        (_, _, wanted) if Version::is_same(present, base) => Ok(wanted),
        (None, ..) => Err("it exists already"),
        (_, None, _) => Err("it has been deleted"),
        _ => Err("it has been changed"),
    }
}

fn merge_modes([base, present, wanted]: [u32; 3]) -> u32 {
    let changed = base ^ wanted;
    present & !changed | wanted & changed
}

/// `None` if both sides have changed the same lines or neighbouring ones, or a binary file.
fn merge_text(base: &[u8], present: &[u8], wanted: Vec<u8>) -> Option<Vec<u8>> {
    if present == base || present == wanted {
        return Some(wanted);
    }
    if wanted == base {
        return Some(present.into());
    }
    let is_binary = |bytes: &[u8]| bytes.contains(&0) && Encoding::for_bom(bytes).is_none();
    if [base, present, &wanted].into_iter().any(is_binary) {
        return None;
    }
    diffy::merge_bytes(base, present, &wanted).ok()
}
