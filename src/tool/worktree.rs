//! A git worktree for one session. digress makes them, and never removes one.

use anyhow::{Context, Result, ensure};

use super::process;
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
    let mut git = process::command(process::find("git", &paths.project).context("git is not installed")?, []);
    // Nothing in a project may start a program.
    git.args([
        "-c",
        "core.hooksPath=/dev/null",
        "-c",
        "core.fsmonitor=false",
        "worktree",
        "add",
        "--quiet",
        "-b",
        &branch,
    ]);
    let output = git.arg(&folder).arg("HEAD").current_dir(&paths.project).output().await?;
    ensure!(
        output.status.success(),
        "git could not make the worktree: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok((folder.to_string_lossy().into(), branch))
}
