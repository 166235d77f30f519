//! A git worktree for one session, and bringing its work back. digress makes them, and never removes one.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::git::{self, Git};
use super::transaction::{FileChange, Receipt, Version};
use super::workspace::open_folder;
use crate::os::environment::Environment;
use crate::os::files;
use crate::os::paths::Paths;
use crate::provider::tool_name;

/// In the worktree's own git folder. It names the tree that was last applied.
const RECEIPT: &str = "digress-applied";
/// Keeps that tree from git's garbage collection.
const APPLIED: &str = "refs/worktree/digress-applied";
/// Modes, as git lists them.
const ABSENT: &[u8] = b"000000";
const REPOSITORY: &[u8] = b"160000";

/// Returns the folder and its branch.
pub async fn create(paths: &Paths, environment: &Environment, name: &str, id: &str) -> Result<(String, String)> {
    ensure!(
        paths.project.join(".git").exists(),
        "worktree=yes needs a git repository, and {} is none",
        paths.project.display()
    );
    let label = format!("{}-{id:.6}", tool_name(name));
    let folder = paths.data.join("worktrees").join(&label);
    let branch = format!("digress/{label}");
    files::private_folder(&paths.data)?;
    let path = folder.to_string_lossy().into_owned();
    let check_out = async {
        let git = Git::find(environment, &paths.project)?;
        git.run(&["worktree", "add", "--quiet", "--no-checkout", "-b", &branch, &path, "HEAD"]).await?;
        git.in_folder(&folder).without_filters().await?.run(&["read-tree", "--reset", "-u", "HEAD"]).await
    };
    check_out.await.context("git could not make the worktree")?;
    Ok((path, branch))
}

/// What a worktree holds now, committed or not, less what git ignores.
pub struct Work {
    in_worktree: Git,
    project: PathBuf,
    receipt: PathBuf,
    /// The last commit that it shares with the project.
    base: String,
    tree: String,
}

impl Work {
    pub async fn find(worktree: &Path, project: &Path, environment: &Environment) -> Result<Self> {
        let own_folder =
            git::own_folder(worktree).with_context(|| format!("{} is no worktree any more", worktree.display()))?;
        let is_of_project =
            git::common_folder(&own_folder) == git::own_folder(project).as_deref().and_then(git::common_folder);
        ensure!(is_of_project, "the worktree belongs to another project; start digress there");
        let in_project = Git::find(environment, project)?;
        let in_worktree = in_project.in_folder(worktree).without_filters().await?;
        let head = in_project.run(&["rev-parse", "HEAD"]).await?;
        let base = in_worktree
            .run(&["merge-base", "HEAD", head.trim()])
            .await
            .context("it shares no commit with the project")?;

        let scratch = tempfile::tempdir()?;
        let index: PathBuf = scratch.path().join("index");
        files::copy_with_time(&own_folder.join("index"), &index)?;
        let on_copy = in_worktree.with_index(&index);
        on_copy.run(&["add", "--all"]).await?;
        let tree = on_copy.run(&["write-tree"]).await?;
        let receipt = own_folder.join(RECEIPT);
        Ok(Self { in_worktree, project: project.into(), receipt, base: base.trim().into(), tree: tree.trim().into() })
    }

    pub async fn diff(&self) -> Result<String> {
        self.in_worktree.run(&["-c", "core.quotePath=false", "diff-tree", "-p", "-M", &self.base, &self.tree]).await
    }

    /// Since the work was last applied, unless the user has taken all of that out of the project again.
    pub async fn new_changes(&self) -> Result<Vec<FileChange>> {
        let last = std::fs::read_to_string(&self.receipt).unwrap_or(APPLIED.into()) + "^{tree}";
        let Ok(applied) = self.in_worktree.run(&["rev-parse", "--verify", "--quiet", "--end-of-options", &last]).await
        else {
            return self.changes(&self.base, &self.tree).await;
        };
        let earlier = self.changes(&self.base, applied.trim()).await?;
        let project = open_folder(&self.project)?;
        let is_taken_out = |change: &FileChange| {
            Version::read(&project, &change.path)
                .is_ok_and(|now| Version::is_same(now.as_ref(), change.before.as_ref()))
        };
        let is_gone = earlier.iter().all(is_taken_out);
        self.changes(if is_gone { &self.base } else { applied.trim() }, &self.tree).await
    }

    pub fn receipt(&self) -> Receipt {
        Receipt { path: self.receipt.clone(), text: self.tree.clone() }
    }

    /// As git does, it also removes the folders that have been emptied, but for the current one.
    pub async fn note_applied(&self, names: &[String], cwd: &Path) -> Result<()> {
        for file in names.iter().map(|name| self.project.join(name)) {
            file.ancestors().skip(1).find(|folder| *folder == cwd || std::fs::remove_dir(folder).is_err());
        }
        self.in_worktree.run(&["update-ref", APPLIED, &self.tree]).await.map(drop)
    }

    async fn changes(&self, from: &str, to: &str) -> Result<Vec<FileChange>> {
        let listed = self.in_worktree.output(&["diff-tree", "-r", "-z", from, to], &[]).await?;
        let fields: Vec<&[u8]> = listed.split(|byte| *byte == 0).collect();
        let mut paths = Vec::new();
        let mut names_in_tree = [Vec::new(), Vec::new()];
        for [modes, name] in fields.as_chunks().0 {
            let path = Path::new(OsStr::from_bytes(name));
            for (mode, names) in modes[1..].split(|byte| *byte == b' ').zip(&mut names_in_tree) {
                let name_shown = path.display();
                ensure!(
                    mode != REPOSITORY,
                    "{name_shown} is a repository of its own, which cannot be brought back; nothing changed"
                );
                if mode != ABSENT {
                    names.extend(name.iter().chain(&[0]));
                }
            }
            paths.push(path);
        }
        let before = self.versions(from, &names_in_tree[0], &paths).await?;
        let after = self.versions(to, &names_in_tree[1], &paths).await?;
        let versions = before.into_iter().zip(after);
        Ok(paths
            .iter()
            .zip(versions)
            .map(|(path, (before, after))| FileChange { path: path.into(), before, after })
            .collect())
    }

    /// By a checkout, so that the line ends are those of the project's own files.
    async fn versions(&self, tree: &str, names_in_tree: &[u8], paths: &[&Path]) -> Result<Vec<Option<Version>>> {
        let scratch = tempfile::tempdir()?;
        let checkout = scratch.path().join("files");
        std::fs::create_dir(&checkout)?;
        let git = self.in_worktree.with_index(&scratch.path().join("index"));
        git.run(&["read-tree", tree]).await?;
        let prefix = format!("--prefix={}/", checkout.display());
        git.output(&["checkout-index", &prefix, "-z", "--stdin"], names_in_tree).await?;
        let checkout = open_folder(&checkout)?;
        paths.iter().map(|path| Version::read(&checkout, path)).collect()
    }
}
