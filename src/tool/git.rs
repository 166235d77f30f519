//! Running git outside the sandbox. A repository's own config can name programs,
//! and nothing in a project may start one.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::git_config::values_in;
use super::process;
use crate::os::environment::Environment;
use crate::os::files::{self, MIB};
use crate::os::paths;
use crate::session::one_line;

/// They override whatever would make git start another program, or write beside an index.
const SAFE_SETTINGS: [(&str, &str); 5] = [
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", ""),
    ("submodule.recurse", "false"),
    ("protocol.allow", "never"),
    ("core.splitIndex", "false"),
];
/// Where the user's own config is.
const CONFIG_VARIABLES: [&str; 2] = ["XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"];

#[derive(Clone)]
pub struct Git {
    program: PathBuf,
    environment: Environment,
    folder: PathBuf,
    index: Option<PathBuf>,
    settings: Vec<(String, String)>,
}

impl Git {
    pub fn find(environment: &Environment, project: &Path) -> Result<Self> {
        Ok(Self {
            program: process::find("git", environment, project).context("git is not installed")?,
            environment: environment.clone(),
            folder: project.into(),
            index: None,
            settings: SAFE_SETTINGS.map(|(key, value)| (key.into(), value.into())).into(),
        })
    }

    pub fn in_folder(&self, folder: &Path) -> Self {
        Self { folder: folder.into(), ..self.clone() }
    }

    pub fn with_index(&self, index: &Path) -> Self {
        Self { index: Some(index.into()), ..self.clone() }
    }

    /// Needed for whatever reads or writes the checkout's files, as writing an index does.
    pub async fn without_filters(&self) -> Result<Self> {
        let keys = self.run(&["config", "--list", "--name-only", "--null"]).await?;
        let mut git = self.clone();
        for key in keys.split('\0').filter(|key| key.starts_with("filter.")) {
            // `-c` would cut the name at an equals sign, and the other character stands for bytes that were lost.
            ensure!(!key.contains(['=', char::REPLACEMENT_CHARACTER]), "git's setting {key} cannot be switched off");
            git.settings.push((key.into(), String::new()));
        }
        Ok(git)
    }

    pub async fn run(&self, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.output(arguments, &[]).await?).into())
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut git = process::command(&self.program, &self.environment, CONFIG_VARIABLES);
        git.env("GIT_ALLOW_PROTOCOL", "").env("LC_ALL", "C");
        // Not by variables, which git before 2.31 ignores.
        for (key, value) in &self.settings {
            git.arg("-c").arg(format!("{key}={value}"));
        }
        git.envs(self.index.iter().map(|index| ("GIT_INDEX_FILE", index)));
        git.args(arguments)
            .current_dir(&self.folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        git
    }

    pub async fn output(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let mut child = self.command(arguments).spawn()?;
        let mut pipe = child.stdin.take().context("it has no pipe")?;
        // If git stops reading, its own error says why.
        let (_, output) = tokio::join!(async move { pipe.write_all(input).await }, child.wait_with_output());
        let output = output?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(output.stdout)
    }

    /// In order.
    /// From its folder. Outside a repository there are none.
    pub async fn tracked_but_ignored(&self) -> Vec<String> {
        let names =
            self.run(&["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"]).await.unwrap_or_default();
        names.split_terminator('\0').filter(|name| !leaves_checkout(name)).map(Into::into).collect()
    }

    pub async fn names_in_index(&self) -> Result<Vec<String>> {
        Ok(self.run(&["ls-files", "-z"]).await?.split_terminator('\0').map(Into::into).collect())
    }
}

/// git checks a name as it enters an index, and trusts those that are in one.
pub fn leaves_checkout(name: &str) -> bool {
    name.starts_with('/') || name.split('/').any(|part| part == ".." || part.eq_ignore_ascii_case(".git"))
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

/// Whether git would take a folder for one of its own, if it `has` the entries of these names.
pub fn is_git_folder_with(has: impl Fn(&str) -> bool) -> bool {
    has("HEAD") && (has("commondir") || has("objects") && has("refs"))
}

pub fn is_repository(folder: &Path) -> bool {
    is_git_folder_with(|name| folder.join(name).symlink_metadata().is_ok())
}

fn first_line(file: &Path) -> Option<String> {
    Some(files::read_text(file, MIB).ok()?.lines().next()?.into())
}

/// The object folders of other repositories that this one uses, as after `git clone --shared`.
pub fn borrowed_objects(git_folder: &Path) -> Vec<PathBuf> {
    /// git itself follows no more.
    const DEEPEST: usize = 5;
    let named_by = |objects: &PathBuf| -> Vec<PathBuf> {
        let list = objects.join("info/alternates");
        let text = files::read_text(&list, MIB)
            .ok()
            .filter(|_| !paths::takes_link_in(&list, objects.parent().unwrap_or(objects)));
        let named = text.iter().flat_map(|text| text.lines()).map(|line| objects.join(line));
        named.filter(|folder| folder.ends_with("objects") && is_repository(&folder.with_file_name(""))).collect()
    };
    let levels = std::iter::successors(Some(vec![git_folder.join("objects")]), |level| {
        Some(level.iter().flat_map(named_by).collect())
    });
    levels.skip(1).take(DEEPEST).flatten().collect()
}

/// The checkout's branch, or else its commit.
pub fn branch(checkout: &Path, environment: &Environment) -> Option<String> {
    const LONGEST_NAME: usize = 100;
    let own = own_folder(checkout)?;
    let mut head = first_line(&own.join("HEAD"))?;
    // There the file is only a stand-in.
    if own.join("reftable").is_dir() {
        let output =
            Git::find(environment, checkout).ok()?.command(&["branch", "--show-current"]).as_std_mut().output();
        head = String::from_utf8(output.ok()?.stdout).ok().filter(|name| !name.trim().is_empty())?;
    }
    Some(one_line(head.strip_prefix("ref: refs/heads/").unwrap_or(&head), LONGEST_NAME))
}
