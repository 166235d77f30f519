//! git's ignore rules, as they stood at one moment.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::os::files::{self, BYTE_ORDER_MARK, MIB};
use crate::tool::git;
use crate::tool::workspace::Workspace;

pub const FILE_NAME: &str = ".gitignore";

#[derive(Clone, Default)]
pub struct Ignores {
    /// By folder, from the project's root.
    pub by_folder: HashMap<String, Arc<FolderRules>>,
    /// Files that git tracks although a rule matches them, and their folders.
    pub tracked: Arc<BTreeSet<String>>,
}

pub struct FolderRules {
    text: String,
    matcher: Gitignore,
}

fn text_of(file: &Path) -> String {
    String::from_utf8_lossy(&files::read(file, MIB).unwrap_or_default()).trim_start_matches(BYTE_ORDER_MARK).into()
}

impl FolderRules {
    /// It is `known` itself if that is still current. The root's include the user's and the repository's own.
    pub fn read(workspace: &Workspace, folder: &str, known: Option<&Arc<Self>>) -> Arc<Self> {
        let mut sources = vec![workspace.root.join(folder).join(FILE_NAME)];
        if folder.is_empty() {
            let common = git::own_folder(&workspace.root).as_deref().and_then(git::common_folder);
            sources.extend(common.map(|common| common.join("info/exclude")));
            sources.extend(ignore::gitignore::gitconfig_excludes_path());
        }
        // The last rule that matches decides.
        let text = Vec::from_iter(sources.iter().rev().map(|file| text_of(file))).join("\n");
        if let Some(known) = known.filter(|known| known.text == text) {
            return known.clone();
        }
        let mut builder = GitignoreBuilder::new(folder);
        for line in text.lines() {
            // git passes over a malformed line too.
            builder.add_line(None, line).ok();
        }
        Arc::new(Self { matcher: builder.build().unwrap_or_else(|_| Gitignore::empty()), text })
    }
}

/// `rules` are those of the folders that hold it, from the root down.
pub fn is_ignored(rules: &[Arc<FolderRules>], path: &str, is_folder: bool) -> bool {
    let matches = rules.iter().rev().map(|rules| rules.matcher.matched(path, is_folder));
    matches.into_iter().find(|found| !found.is_none()).is_some_and(|found| found.is_ignore())
}
