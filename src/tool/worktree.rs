//! A git worktree for one session. digress makes them, and never removes one.

use anyhow::{Context, Result, ensure};

use super::git::Git;
use crate::paths::Paths;

/// Returns the folder and its branch.
pub async fn create(paths: &Paths, name: &str, id: &str) -> Result<(String, String)> {
    ensure!(
        paths.project.join(".git").exists(),
        "worktree=yes needs a git repository, and {} is none",
        paths.project.display()
    );
    let label = format!("{}-{id:.6}", crate::provider::api::tool_name(name));
    let (folder, branch) = (paths.data.join("worktrees").join(&label), format!("digress/{label}"));
    crate::files::private_folder(&paths.data)?;
    let program = Git::find(&paths.project)?;
    let git = async |arguments: &[&str], folder, emptied: &[&str]| {
        program.run(folder, arguments, emptied).await.context("git could not make the worktree")
    };
    let path = folder.to_string_lossy().into_owned();
    git(&["worktree", "add", "--quiet", "--no-checkout", "-b", &branch, &path, "HEAD"], &paths.project, &[]).await?;
    let keys = git(&["config", "--list", "--name-only", "--null"], &folder, &[]).await?;
    let filters: Vec<_> = keys.split('\0').filter(|key| key.starts_with("filter.")).collect();
    git(&["read-tree", "--reset", "-u", "HEAD"], &folder, &filters).await?;
    Ok((path, branch))
}
