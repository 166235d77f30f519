//! A git worktree for one session. digress makes them, and never removes one.

use anyhow::{Context, Result, ensure};

use super::process;
use crate::paths::Paths;

/// A repository's own config can name programs, and nothing in a project may start one.
const HARMLESS: [(&str, &str); 4] = [
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("submodule.recurse", "false"),
    ("protocol.allow", "never"),
];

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
    let program = process::find("git", &paths.project).context("git is not installed")?;
    let git = async |arguments: &[&str], folder, emptied: &[&str]| {
        let mut git = process::command(&program, []);
        let settings: Vec<_> = HARMLESS.into_iter().chain(emptied.iter().map(|key| (*key, ""))).collect();
        for (index, (key, value)) in settings.iter().enumerate() {
            git.env(format!("GIT_CONFIG_KEY_{index}"), key).env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        git.env("GIT_CONFIG_COUNT", settings.len().to_string()).env("GIT_ALLOW_PROTOCOL", "");
        let output = git.args(arguments).current_dir(folder).output().await?;
        ensure!(
            output.status.success(),
            "git could not make the worktree: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(String::from_utf8(output.stdout)?)
    };
    let path = folder.to_string_lossy().into_owned();
    git(&["worktree", "add", "--quiet", "--no-checkout", "-b", &branch, &path, "HEAD"], &paths.project, &[]).await?;
    let keys = git(&["config", "--list", "--name-only", "--null"], &folder, &[]).await?;
    let filters: Vec<_> = keys.split('\0').filter(|key| key.starts_with("filter.")).collect();
    git(&["read-tree", "--reset", "-u", "HEAD"], &folder, &filters).await?;
    Ok((path, branch))
}
