//! Running git outside the sandbox. A repository's own config can name programs,
//! and nothing in a project may start one.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::process;
use crate::environment::Environment;
use crate::files::{self, MIB};

/// They override whatever would make git start another program.
const SAFE_SETTINGS: [(&str, &str); 4] = [
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("submodule.recurse", "false"),
    ("protocol.allow", "never"),
];

pub struct Git {
    program: PathBuf,
    environment: Environment,
}

impl Git {
    pub fn find(environment: &Environment, project: &Path) -> Result<Self> {
        let program = process::find("git", environment, project).context("git is not installed")?;
        Ok(Self { program, environment: environment.clone() })
    }

    /// Returns its output. The settings that `emptied` names are overridden too.
    pub async fn run(&self, folder: &Path, arguments: &[&str], emptied: &[&str]) -> Result<String> {
        let mut git = process::command(&self.program, &self.environment, []);
        let settings: Vec<_> = SAFE_SETTINGS.into_iter().chain(emptied.iter().map(|key| (*key, ""))).collect();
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

/// Whether a git folder names this checkout in turn. A command could write a `.git` file that names any other.
pub fn belongs_to(own_folder: &Path, checkout: &Path) -> bool {
    let of_worktree = first_line(&own_folder.join("gitdir")).map(|entry| own_folder.join(entry).with_file_name(""));
    let of_submodule = values_in(&own_folder.join("config"), "worktree").pop().map(|folder| own_folder.join(folder));
    of_worktree.or(of_submodule).is_some_and(|named| named.canonicalize().is_ok_and(|named| named == checkout))
}

/// The values of a key, in whichever section of one config file.
pub fn values_in(config: &Path, key: &str) -> Vec<String> {
    let text = files::read_text(config, MIB).unwrap_or_default();
    let settings = text.lines().filter_map(|line| line.rsplit(']').next()?.split_once('='));
    let values = settings.filter(|(name, _)| name.trim().eq_ignore_ascii_case(key));
    values.map(|(_, value)| value.trim().trim_matches('"').into()).collect()
}

pub fn is_repository(folder: &Path) -> bool {
    ["HEAD", "objects", "refs"].iter().all(|name| folder.join(name).exists())
}

fn first_line(file: &Path) -> Option<String> {
    Some(files::read_text(file, MIB).ok()?.lines().next()?.into())
}
