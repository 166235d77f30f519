//! Hidden files that git tracks. git would fail on them, and its history has their text.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use crate::files::{self, MIB};
use crate::tool::git::Git;

/// A shorter line is more likely punctuation or a common word than a secret.
const SHORTEST_SECRET_LINE: usize = 8;
/// git puts at most a commit, a path and a line number before a line.
const MOST_LABELS: usize = 3;

/// For each checkout in the project, those of `hidden` that it tracks, from its root.
pub async fn find(hidden: &[PathBuf], project: &Path) -> BTreeMap<PathBuf, Vec<String>> {
    let mut by_checkout = BTreeMap::<&Path, HashSet<&Path>>::new();
    for file in hidden {
        let mut folders = file.ancestors().skip(1).take_while(|folder| folder.starts_with(project));
        if let Some(checkout) = folders.find(|folder| folder.join(".git").exists()) {
            by_checkout.entry(checkout).or_default().extend(file.strip_prefix(checkout));
        }
    }
    let mut tracked = BTreeMap::new();
    for (checkout, files) in by_checkout {
        let Ok(git) = Git::find(project) else { break };
        let Ok(listed) = git.run(checkout, &["ls-files", "-z"], &[]).await else { continue };
        let names: Vec<String> =
            listed.split('\0').filter(|name| files.contains(Path::new(name))).map(Into::into).collect();
        if !names.is_empty() {
            tracked.insert(checkout.to_owned(), names);
        }
    }
    tracked
}

/// Keeps `git show`, `git log -p` and `git grep` from printing the files by accident.
pub fn remove_their_lines(output: String, tracked: &BTreeMap<PathBuf, Vec<String>>) -> String {
    let paths = tracked.iter().flat_map(|(checkout, names)| names.iter().map(|name| checkout.join(name)));
    let texts: Vec<String> = paths.filter_map(|path| files::read_text(&path, MIB).ok()).collect();
    let secret_lines: HashSet<&str> = texts
        .iter()
        .flat_map(|text| text.lines())
        .map(str::trim)
        .filter(|line| line.len() >= SHORTEST_SECRET_LINE)
        .collect();
    if secret_lines.is_empty() {
        return output;
    }
    let mut cleaned = String::new();
    for line in output.split_inclusive('\n') {
        let after_sign = line.starts_with(['+', '-']).then_some(1);
        let after_labels = line.match_indices(':').take(MOST_LABELS).map(|(index, _)| index + 1);
        let mut starts = [0].into_iter().chain(after_sign).chain(after_labels);
        match starts.find(|start| secret_lines.contains(line[*start..].trim())) {
            Some(start) => cleaned.extend([&line[..start], "[a line of a hidden file]\n"]),
            None => cleaned.push_str(line),
        }
    }
    cleaned
}
