//! Running git outside the sandbox. A repository's own config can name programs, and nothing in a project may start one.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::process;

const HARMLESS: [(&str, &str); 4] = [
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("submodule.recurse", "false"),
    ("protocol.allow", "never"),
];

pub struct Git(PathBuf);

impl Git {
    pub fn find(project: &Path) -> Result<Self> {
        process::find("git", project).map(Self).context("git is not installed")
    }

    /// Returns its output. The settings that `emptied` names are overridden too.
    pub async fn run(&self, folder: &Path, arguments: &[&str], emptied: &[&str]) -> Result<String> {
        let mut git = process::command(&self.0, []);
        let settings: Vec<_> = HARMLESS.into_iter().chain(emptied.iter().map(|key| (*key, ""))).collect();
        for (index, (key, value)) in settings.iter().enumerate() {
            git.env(format!("GIT_CONFIG_KEY_{index}"), key).env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        git.env("GIT_CONFIG_COUNT", settings.len().to_string()).env("GIT_ALLOW_PROTOCOL", "");
        let output = git.args(arguments).current_dir(folder).output().await?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(String::from_utf8_lossy(&output.stdout).into())
    }
}

/// The git folder of a checkout. For a worktree or a submodule, `.git` is a file that names it.
pub fn own_folder(checkout: &Path) -> Option<PathBuf> {
    let entry = checkout.join(".git");
    let folder = if entry.is_dir() { entry } else { checkout.join(first_line(&entry)?.strip_prefix("gitdir: ")?) };
    folder.canonicalize().ok().filter(|folder| folder.join("HEAD").is_file())
}

/// The folder that holds the objects, which worktrees share.
pub fn common_folder(own_folder: &Path) -> Option<PathBuf> {
    let named = first_line(&own_folder.join("commondir")).unwrap_or_default();
    own_folder.join(named).canonicalize().ok().filter(|folder| is_repository(folder))
}

pub fn is_repository(folder: &Path) -> bool {
    ["HEAD", "objects", "refs"].iter().all(|name| folder.join(name).exists())
}

fn first_line(file: &Path) -> Option<String> {
    Some(crate::files::read_text(file, crate::files::MIB).ok()?.lines().next()?.into())
}
