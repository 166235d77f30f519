//! Hidden files that git tracks. git would fail on them, and its history has their text.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::Result;
use xxhash_rust::xxh3::xxh3_64;

use crate::tool::git::Git;
use crate::tool::secrets;

/// By the hash of each name in an index, whether the user has told git to skip that file.
#[derive(Default)]
pub struct Tracked(HashMap<u64, bool>);

impl Tracked {
    pub async fn read(git: &Git) -> Result<Self> {
        let listed = git.run(&["ls-files", "-t", "-z"]).await?;
        let entries = listed.split('\0').filter_map(|entry| entry.split_once(' '));
        Ok(Self(entries.map(|(tag, name)| (xxh3_64(name.as_bytes()), tag == "S")).collect()))
    }

    pub fn among(&self, names: &[String]) -> Vec<String> {
        names.iter().filter(|name| self.0.contains_key(&xxh3_64(name.as_bytes()))).cloned().collect()
    }

    pub fn is_skipped(&self, name: &str) -> bool {
        self.0.get(&xxh3_64(name.as_bytes())) == Some(&true)
    }
}

/// For each checkout in the project, those of `hidden` that lie in it, from its root.
pub fn by_checkout(hidden: &BTreeSet<PathBuf>, project: &Path) -> BTreeMap<PathBuf, Vec<String>> {
    let mut found = BTreeMap::<PathBuf, Vec<String>>::new();
    for file in hidden {
        let mut folders = file.ancestors().skip(1).take_while(|folder| folder.starts_with(project));
        if let Some(checkout) = folders.find(|folder| folder.join(".git").exists()) {
            let name = file.strip_prefix(checkout).map(|name| name.to_string_lossy().into_owned());
            found.entry(checkout.into()).or_default().extend(name);
        }
    }
    found
}

/// git neither reads nor writes a file that it is to skip.
pub async fn mark_as_skipped(git: &Git, names: &[String]) -> Result<()> {
    git.output(&["update-index", "--skip-worktree", "-z", "--stdin"], (names.join("\0") + "\0").as_bytes())
        .await
        .map(drop)
}

/// A pattern of git's for this file. `?` stands for any one byte, so nothing needs quoting.
fn as_pattern(name: &str) -> String {
    let plain = |byte: u8| if byte.is_ascii_alphanumeric() || b"/._-".contains(&byte) { byte.into() } else { '?' };
    format!("/{}", name.bytes().map(plain).collect::<String>())
}

/// Attributes by which git takes each secret for a binary file, in every commit. `git diff`, `git log -p` and `git grep`
/// then print none of their lines.
pub fn attributes(tracked: &[String]) -> String {
    let (secret, samples) = secrets::git_patterns();
    let mut lines: Vec<String> = secret.iter().map(|pattern| format!("{pattern} -diff")).collect();
    lines.extend(samples.iter().map(|pattern| format!("{pattern} !diff")));
    lines.extend(tracked.iter().map(|name| format!("{} -diff", as_pattern(name))));
    lines.join("\n")
}
