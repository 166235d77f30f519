//! What git is given in place of its own index, attributes and config, so that it works without the hidden files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tempfile::TempDir;

use super::mounts::{Mount, Mounts};
use super::survey::Survey;
use super::tracked;
use crate::files::{self, Stamp, folder_of};
use crate::tool::git::{self, Git};
use crate::tool::secrets;
use crate::tool::workspace::Workspace;

pub const ATTRIBUTES: &str = "/run/digress/git-attributes";

/// Making one can take longer than a command, so it serves while the hidden files and the indexes stay as they are.
pub struct GitView {
    made_from: BTreeMap<PathBuf, (Option<Stamp>, Vec<String>)>,
    /// By checkout.
    pub indexes: BTreeMap<PathBuf, MarkedIndex>,
    folder: TempDir,
}

/// A copy of an index, in which the hidden files count as unchanged.
pub struct MarkedIndex {
    pub copy: PathBuf,
    /// The files that were not marked so before.
    pub marked: Vec<String>,
}

fn index_of(checkout: &Path) -> Option<PathBuf> {
    Some(git::own_folder(checkout)?.join("index"))
}

fn sources(survey: &Survey, workspace: &Workspace) -> BTreeMap<PathBuf, (Option<Stamp>, Vec<String>)> {
    let stamp = |checkout: &Path| Stamp::of(&index_of(checkout)?);
    let by_checkout = tracked::by_checkout(&survey.hidden, &workspace.root);
    by_checkout.into_iter().map(|(checkout, names)| (checkout.clone(), (stamp(&checkout), names))).collect()
}

impl GitView {
    pub fn is_current(&self, survey: &Survey, workspace: &Workspace) -> bool {
        self.made_from == sources(survey, workspace)
    }

    pub async fn new(survey: &Survey, workspace: &Workspace, session_folder: &Path) -> Result<Self> {
        let made_from = sources(survey, workspace);
        let folder = tempfile::tempdir_in(session_folder)?;
        let mut indexes = BTreeMap::new();
        let mut all_tracked = Vec::new();
        for (number, (checkout, (_, hidden))) in made_from.iter().enumerate() {
            let Ok(git) = Git::find(&workspace.environment, &workspace.root) else { break };
            let git = git.in_folder(checkout);
            let Ok(found) = tracked::among(hidden, &git).await else { continue };
            let marked: Vec<String> =
                found.iter().filter(|file| !file.is_marked).map(|file| file.name.clone()).collect();
            all_tracked.extend(found.into_iter().map(|file| file.name));
            let Some(index) = index_of(checkout).filter(|_| !marked.is_empty()) else { continue };
            let copy = folder.path().join(format!("index-{number}"));
            files::copy_with_time(&index, &copy)?;
            if tracked::mark(&git.without_filters().await?.with_index(&copy), &marked, "--assume-unchanged")
                .await
                .is_ok()
            {
                indexes.insert(checkout.clone(), MarkedIndex { copy, marked });
            }
        }
        std::fs::write(folder.path().join("attributes"), tracked::attributes(&all_tracked))?;
        Ok(Self { made_from, indexes, folder })
    }

    pub fn hidden_in(&self, checkout: &Path) -> &[String] {
        self.made_from.get(checkout).map_or(&[], |(_, names)| names)
    }

    pub fn mount(&self, mounts: &mut Mounts, survey: &Survey) -> Result<()> {
        mounts.set(Path::new(ATTRIBUTES), Mount::ReplacedBy(self.folder.path().join("attributes")));
        for (checkout, marked) in &self.indexes {
            if let Some(index) = index_of(checkout).filter(|index| mounts.is_shown(index)) {
                mounts.set(&index, Mount::ReplacedBy(marked.copy.clone()));
            }
        }
        for entry in survey.repositories.values() {
            let own = git::own_folder(folder_of(entry)).filter(|_| entry.ends_with(".git"));
            let common = git::common_folder(own.as_ref().unwrap_or(entry));
            let config = common.and_then(|folder| folder.join("config").canonicalize().ok());
            if let Some(config) = config.filter(|config| mounts.is_shown(config) && secrets::holds_credentials(config))
            {
                let text = secrets::without_credentials(&config);
                let copy = self.folder.path().join(files::digest([&text]));
                if !copy.exists() {
                    std::fs::write(&copy, text)?;
                }
                mounts.set(&config, Mount::ReplacedBy(copy));
            }
        }
        Ok(())
    }
}
