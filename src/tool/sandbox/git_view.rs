//! What git is given in place of its own index, attributes and config, so that it works without the hidden files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tempfile::TempDir;

use super::mounts::{Mount, Mounts};
use super::scan::Scan;
use super::tracked::{self, Tracked};
use crate::os::files::{self, MIB, Stamp, folder_of};
use crate::tool::git::{self, Git};
use crate::tool::secrets;
use crate::tool::workspace::Workspace;

/// Making one can take longer than a command, so it serves while the indexes and the hidden files in them stay as they are.
pub struct GitView {
    /// For each checkout with hidden files.
    checkouts: BTreeMap<PathBuf, Checkout>,
    attributes: String,
    folder: TempDir,
}

struct Checkout {
    index_stamp: Option<Stamp>,
    tracked: Tracked,
    /// The hidden files among those.
    hidden: Vec<String>,
    /// A copy of the index, in which they count as unchanged.
    marked_index: Option<PathBuf>,
}

fn index_of(checkout: &Path) -> Option<PathBuf> {
    Some(git::own_folder(checkout)?.join("index"))
}

fn index_stamp(checkout: &Path) -> Option<Stamp> {
    Stamp::of(&index_of(checkout)?)
}

impl Checkout {
    /// `copy` is where the marked index is to go.
    async fn read(path: &Path, hidden: &[String], workspace: &Workspace, copy: PathBuf) -> Result<Self> {
        let index_stamp = index_stamp(path);
        let git = Git::find(&workspace.environment, workspace.shown_root())?.in_folder(path);
        let tracked = Tracked::read(&git).await.unwrap_or_default();
        let hidden = tracked.among(hidden);
        let marked: Vec<String> = hidden.iter().filter(|name| !tracked.is_skipped(name)).cloned().collect();
        let mut marked_index = None;
        if let Some(index) = index_of(path).filter(|_| !marked.is_empty()) {
            files::copy_with_time(&index, &copy)?;
            tracked::mark_as_skipped(&git.without_filters().await?.with_index(&copy), &marked).await?;
            marked_index = Some(copy);
        }
        Ok(Self { index_stamp, tracked, hidden, marked_index })
    }
}

impl GitView {
    pub fn is_current(&self, scan: &Scan, workspace: &Workspace) -> bool {
        let now = tracked::by_checkout(&scan.hidden, &workspace.root);
        let is_as_it_was = |((path, hidden), known): ((&PathBuf, &Vec<String>), &Checkout)| {
            known.index_stamp == index_stamp(path) && known.hidden == known.tracked.among(hidden)
        };
        now.keys().eq(self.checkouts.keys()) && now.iter().zip(self.checkouts.values()).all(is_as_it_was)
    }

    pub async fn new(scan: &Scan, workspace: &Workspace, session_folder: &Path) -> Result<Self> {
        let folder = tempfile::tempdir_in(session_folder)?;
        let mut checkouts = BTreeMap::new();
        for (number, (path, hidden)) in tracked::by_checkout(&scan.hidden, &workspace.root).into_iter().enumerate() {
            // Where git fails here, it does in the sandbox too.
            if let Ok(checkout) =
                Checkout::read(&path, &hidden, workspace, folder.path().join(format!("index-{number}"))).await
            {
                checkouts.insert(path, checkout);
            }
        }
        let hidden: Vec<String> = checkouts.values().flat_map(|checkout| checkout.hidden.clone()).collect();
        Ok(Self { checkouts, attributes: tracked::attributes(&hidden), folder })
    }

    /// The attributes in a repository's `info` override those among its files.
    fn mount_info(&self, mounts: &mut Mounts, git_folder: &Path) -> Result<()> {
        let info = git_folder.join("info");
        std::fs::create_dir(&info).ok();
        if !info.is_dir() || info.is_symlink() {
            // git's history then has no guard, so it is not shown.
            mounts.hide(git_folder);
            return Ok(());
        }
        let own = |name: &str| {
            files::read(&info.join(name), MIB).ok().filter(|_| !info.join(name).is_symlink()).unwrap_or_default()
        };
        let contents = [
            ("attributes", [&own("attributes"), &b"\n"[..], self.attributes.as_bytes(), b"\n"].concat()),
            ("exclude", own("exclude")),
            ("sparse-checkout", own("sparse-checkout")),
        ];
        let copy = self.folder.path().join(files::digest(contents.iter().map(|(_, content)| content)));
        if !copy.exists() {
            std::fs::create_dir(&copy)?;
            for (name, content) in contents {
                std::fs::write(copy.join(name), content)?;
            }
        }
        mounts.set(&info, Mount::ReplacedBy(copy));
        Ok(())
    }

    pub fn mount(&self, mounts: &mut Mounts, scan: &Scan) -> Result<()> {
        for (path, checkout) in &self.checkouts {
            if let Some(marked) = &checkout.marked_index
                && let Some(index) = index_of(path).filter(|index| mounts.is_shown(index))
            {
                mounts.set(&index, Mount::ReplacedBy(marked.clone()));
            }
        }
        for entry in scan.repositories.values() {
            let own = git::own_folder(folder_of(entry)).filter(|_| entry.ends_with(".git"));
            let common = git::common_folder(own.as_ref().unwrap_or(entry));
            let Some(common) = common.filter(|folder| mounts.is_shown(folder)) else { continue };
            self.mount_info(mounts, &common)?;
            let config = common.join("config").canonicalize().ok();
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
