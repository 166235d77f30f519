//! A git worktree for one session, and bringing its work back. digress makes them, and never removes one.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::backup::Backup;
use super::git::{self, Git};
use crate::environment::Environment;
use crate::files;
use crate::paths::Paths;
use crate::provider::tool_name;

/// A ref of the worktree's own, to the tree that was last applied.
const APPLIED: &str = "refs/worktree/digress-applied";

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
    in_project: Git,
    project: PathBuf,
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
        let in_project = Git::find(environment, project)?.without_filters().await?;
        let in_worktree = Git::find(environment, project)?.in_folder(worktree).without_filters().await?;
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
        Ok(Self {
            in_worktree,
            in_project,
            project: project.into(),
            base: base.trim().into(),
            tree: tree.trim().into(),
        })
    }

    pub async fn diff(&self) -> Result<String> {
        self.in_worktree.run(&["-c", "core.quotePath=false", "diff-tree", "-p", "-M", &self.base, &self.tree]).await
    }

    /// Changes the project's files, and not its index. Returns their names.
    pub async fn apply(&self) -> Result<Vec<String>> {
        let start = self.start_of_new_work().await?;
        let listed = self.in_worktree.run(&["diff-tree", "-r", "-z", &start, &self.tree]).await?;
        let mut names = Vec::new();
        let fields: Vec<&str> = listed.split_terminator('\0').collect();
        for [modes, name] in fields.as_chunks().0 {
            let is_repository = modes[1..].split(' ').take(2).any(|mode| mode == "160000");
            ensure!(!is_repository, "{name} is a repository of its own, which cannot be brought back; nothing changed");
            names.push((*name).to_owned());
        }
        if !names.is_empty() {
            // git deletes all the files before it writes the first, and a write can still fail.
            let mut backup = Backup::new(&self.project)?;
            for name in &names {
                backup.add(name.as_ref())?;
            }
            if let Err(error) = self.patch_project(&start, &self.tree, &[]).await {
                backup.restore().context("the work was applied in part")?;
                bail!("the work conflicts with the project, so nothing changed:\n{}", conflicts(&error));
            }
            self.in_worktree.run(&["update-ref", APPLIED, &self.tree]).await?;
        }
        Ok(names)
    }

    /// What was applied before, unless the user has taken that out of the project again.
    async fn start_of_new_work(&self) -> Result<String> {
        let Ok(applied) = self.in_worktree.run(&["rev-parse", "--verify", "--quiet", APPLIED]).await else {
            return Ok(self.base.clone());
        };
        let applied = applied.trim();
        let is_there = self.patch_project(applied, &self.base, &["--check"]).await.is_ok();
        let is_gone = !is_there && self.patch_project(&self.base, &self.tree, &["--check"]).await.is_ok();
        Ok(if is_gone { self.base.clone() } else { applied.into() })
    }

    async fn patch_project(&self, from: &str, to: &str, options: &[&str]) -> Result<()> {
        let patch = self.in_worktree.output(&["diff-tree", "-p", "--binary", from, to], &[]).await?;
        self.in_project.output(&[&["apply", "--whitespace=nowarn"], options].concat(), &patch).await.map(drop)
    }
}

/// git names each file twice, and the second line says why.
fn conflicts(error: &anyhow::Error) -> String {
    let text = error.to_string();
    let causes =
        text.lines().map(|line| line.trim_start_matches("error: ")).filter(|line| !line.starts_with("patch failed"));
    causes.collect::<Vec<_>>().join("\n")
}
