//! Hidden files that git tracks. git would fail on them, and its history has their text.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use super::possible_paths::possible_paths;
use crate::files::{self, MIB};
use crate::tool::git::Git;
use crate::tool::permission::Rules;
use crate::tool::secrets;
use crate::tool::workspace::Workspace;

/// git's commands and options that print a file's lines whatever its attributes say.
const PRINT_ANYWAY: [&str; 4] = ["blame", "annotate", "--text", "-L"];

/// For each checkout in the project, those of `hidden` that it tracks, from its root.
pub async fn find(hidden: &[PathBuf], workspace: &Workspace) -> BTreeMap<PathBuf, Vec<String>> {
    let project = &workspace.root;
    let mut by_checkout = BTreeMap::<&Path, HashSet<&Path>>::new();
    for file in hidden {
        let mut folders = file.ancestors().skip(1).take_while(|folder| folder.starts_with(project));
        if let Some(checkout) = folders.find(|folder| folder.join(".git").exists()) {
            by_checkout.entry(checkout).or_default().extend(file.strip_prefix(checkout));
        }
    }
    let mut tracked = BTreeMap::new();
    for (checkout, files) in by_checkout {
        let Ok(git) = Git::find(&workspace.environment, project) else { break };
        let Ok(listed) = git.run(checkout, &["ls-files", "-z"], &[]).await else { continue };
        let names: Vec<String> =
            listed.split('\0').filter(|name| files.contains(Path::new(name))).map(Into::into).collect();
        if !names.is_empty() {
            tracked.insert(checkout.to_owned(), names);
        }
    }
    tracked
}

/// The user's git attributes, and more by which git takes each secret for a binary file, in every commit.
/// `git diff`, `git log -p` and `git grep` then print none of their lines.
pub fn attributes(tracked: &BTreeMap<PathBuf, Vec<String>>) -> String {
    let users = crate::paths::home().unwrap_or_default().join(".config/git/attributes");
    let (secret, samples) = secrets::git_patterns();
    let mut lines: Vec<String> = secret.iter().map(|pattern| format!("{pattern} -diff")).collect();
    lines.extend(samples.iter().map(|pattern| format!("{pattern} !diff")));
    // `?` stands for any one byte, so nothing needs quoting.
    let as_pattern = |byte: u8| if byte.is_ascii_alphanumeric() || b"/._-".contains(&byte) { byte.into() } else { '?' };
    for name in tracked.values().flatten() {
        lines.push(format!("/{} -diff", name.bytes().map(as_pattern).collect::<String>()));
    }
    format!("{}\n{}\n", files::read_text(&users, MIB).unwrap_or_default(), lines.join("\n"))
}

/// The confidential file whose stored text a line asks git for by name, as `git show HEAD:.env` does.
pub fn asked_for(line: &str, workspace: &Workspace, rules: &Rules) -> Option<PathBuf> {
    if !possible_paths(line).any(|word| word == "git") {
        return None;
    }
    let prints_anyway = possible_paths(line).any(|word| PRINT_ANYWAY.iter().any(|start| word.starts_with(start)));
    let follows_commit = |word: &str| line.contains(&format!(":{word}"));
    let names = possible_paths(line).filter(|word| prints_anyway || follows_commit(word));
    let paths = names.flat_map(|name| [workspace.root.join(name), workspace.cwd.join(name)]);
    let mut places = paths.filter_map(|path| workspace.follow(&path).ok());
    places.find(|place| workspace.may_read(place, rules).is_confidential).map(|place| place.absolute)
}
