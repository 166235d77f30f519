//! git hooks that are kept among a project's own files, where a tool can change them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::git;
use crate::files::{self, MIB};
use crate::paths;

/// How the hooks stood at one time.
pub struct Hooks {
    folder: Option<PathBuf>,
    digests: BTreeMap<PathBuf, String>,
}

impl Hooks {
    pub fn of(checkout: &Path) -> Self {
        let folder = configured_folder(checkout);
        Self { digests: folder.as_deref().map(digests_in).unwrap_or_default(), folder }
    }

    pub fn changed_folder(self) -> Option<PathBuf> {
        self.folder.filter(|folder| digests_in(folder) != self.digests)
    }
}

fn configured_folder(checkout: &Path) -> Option<PathBuf> {
    let git_folder = git::common_folder(&git::own_folder(checkout)?)?;
    let named = git::values_in(&git_folder.join("config"), "hooksPath").pop()?;
    let folder = paths::resolve(checkout, &named);
    // husky names `.husky/_`, whose hooks run those in the folder above.
    Some(if folder.ends_with("_") { files::folder_of(&folder).into() } else { folder })
}

fn digests_in(folder: &Path) -> BTreeMap<PathBuf, String> {
    let mut digests = BTreeMap::new();
    for entry in files::entries(folder).chain(files::entries(&folder.join("_"))) {
        if let Ok(content) = files::read(&entry.path(), MIB) {
            digests.insert(entry.path(), files::digest([content]));
        }
    }
    digests
}
