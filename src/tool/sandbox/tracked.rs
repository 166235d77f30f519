//! Hidden files that git tracks. git would fail on them, and its history has their text.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::files::{self, MIB};
use crate::tool::command_line::possible_paths;
use crate::tool::git::Git;
use crate::tool::permission::Rules;
use crate::tool::secrets;
use crate::tool::workspace::Workspace;

/// git's commands and options that print a file's lines whatever its attributes say.
const PRINT_ANYWAY: [&str; 4] = ["blame", "annotate", "--text", "-L"];

pub struct Tracked {
    pub name: String,
    /// The user has told git to assume it unchanged.
    pub is_marked: bool,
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

pub async fn among(names: &[String], git: &Git) -> Result<Vec<Tracked>> {
    let wanted: HashSet<&str> = names.iter().map(String::as_str).collect();
    let listed = git.run(&["ls-files", "-v", "-z"]).await?;
    let entries =
        listed.split('\0').filter_map(|entry| entry.split_once(' ')).filter(|(_, name)| wanted.contains(name));
    Ok(entries
        .map(|(tag, name)| Tracked { name: name.into(), is_marked: tag.starts_with(char::is_lowercase) })
        .collect())
}

/// `option` sets or clears the mark.
pub async fn mark(git: &Git, names: &[String], option: &str) -> Result<()> {
    git.output(&["update-index", option, "-z", "--stdin"], (names.join("\0") + "\0").as_bytes()).await.map(drop)
}

/// A pattern of git's for this file. `?` stands for any one byte, so nothing needs quoting.
pub fn as_pattern(name: &str) -> String {
    let plain = |byte: u8| if byte.is_ascii_alphanumeric() || b"/._-".contains(&byte) { byte.into() } else { '?' };
    format!("/{}", name.bytes().map(plain).collect::<String>())
}

/// The user's git attributes, and more by which git takes each secret for a binary file, in every commit.
/// `git diff`, `git log -p` and `git grep` then print none of their lines.
pub fn attributes(tracked: &[String]) -> String {
    let users = crate::paths::home().unwrap_or_default().join(".config/git/attributes");
    let (secret, samples) = secrets::git_patterns();
    let mut lines: Vec<String> = secret.iter().map(|pattern| format!("{pattern} -diff")).collect();
    lines.extend(samples.iter().map(|pattern| format!("{pattern} !diff")));
    lines.extend(tracked.iter().map(|name| format!("{} -diff", as_pattern(name))));
    format!("{}\n{}\n", files::read_text(&users, MIB).unwrap_or_default(), lines.join("\n"))
}

/// The confidential file whose stored text a line asks git for by name, as `git show HEAD:.env` does.
pub fn asked_for(line: &str, folder: &Path, workspace: &Workspace, rules: &Rules) -> Option<PathBuf> {
    if !possible_paths(line).any(|word| word == "git") {
        return None;
    }
    let prints_anyway = possible_paths(line).any(|word| PRINT_ANYWAY.iter().any(|start| word.starts_with(start)));
    let follows_commit = |word: &str| line.contains(&format!(":{word}"));
    let names = possible_paths(line).filter(|word| prints_anyway || follows_commit(word));
    let paths = names.flat_map(|name| [workspace.root.join(name), folder.join(name)]);
    let mut places = paths.filter_map(|path| workspace.follow(&path).ok());
    places.find(|place| workspace.may_read(place, rules).is_confidential).map(|place| place.absolute)
}
