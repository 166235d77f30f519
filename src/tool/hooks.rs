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
        let common = git::own_folder(checkout).and_then(|own| git::common_folder(&own));
        let named = common.and_then(|folder| git::values_in(&folder.join("config"), "hooksPath").pop());
        let folder = named.map(|named| paths::resolve(checkout, &named));
        // husky names `.husky/_`, whose hooks run those in the folder above.
        let folder = folder.map(|folder| if folder.ends_with("_") { files::folder_of(&folder).into() } else { folder });
        Self { digests: folder.as_deref().map(digests_in).unwrap_or_default(), folder }
    }

    pub fn changed_folder(self) -> Option<PathBuf> {
        self.folder.filter(|folder| digests_in(folder) != self.digests)
    }
}

fn digests_in(folder: &Path) -> BTreeMap<PathBuf, String> {
    let entries = [folder.to_owned(), folder.join("_")].into_iter().flat_map(|folder| files::entries(&folder));
    let with_digest = |path: PathBuf| files::read(&path, MIB).ok().map(|content| (path, files::digest([content])));
    entries.map(|entry| entry.path()).filter_map(with_digest).collect()
}
