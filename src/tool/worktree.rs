//! A git worktree for one session. digress makes them, and never removes one.

use anyhow::{Context, Result, ensure};

use super::git::Git;
use crate::environment::Environment;
use crate::files;
use crate::paths::Paths;
use crate::provider::tool_name;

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
    let program = Git::find(environment, &paths.project)?;
    let git = async |arguments: &[&str], folder, emptied: &[&str]| {
        program.run(folder, arguments, emptied).await.context("git could not make the worktree")
    };
    let path = folder.to_string_lossy().into_owned();
    git(&["worktree", "add", "--quiet", "--no-checkout", "-b", &branch, &path, "HEAD"], &paths.project, &[]).await?;
    // A checkout would run the filters that the config names, so they are emptied for it.
    let keys = git(&["config", "--list", "--name-only", "--null"], &folder, &[]).await?;
    let filters: Vec<_> = keys.split('\0').filter(|key| key.starts_with("filter.")).collect();
    git(&["read-tree", "--reset", "-u", "HEAD"], &folder, &filters).await?;
    Ok((path, branch))
}
