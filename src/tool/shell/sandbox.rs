//! Runs one command in bubblewrap.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use tempfile::TempDir;
use tokio::task::spawn_blocking;

use super::launch::{shell_command, shell_program};
use super::layout::{Layout, lay_out};
use super::mounts::{Mount, Mounts};
use super::possible_paths::possible_paths;
use super::survey::{Survey, Surveyor};
use super::{capture, tracked};
use crate::config::{Config, SandboxConfig, seconds};
use crate::files::folder_of;
use crate::session::Outcome;
use crate::tool::output::ToolOutput;
use crate::tool::permission::Rules;
use crate::tool::refusal::Refusal;
use crate::tool::workspace::Workspace;
use crate::tool::{git, process, secrets};

const ISOLATION: &str = "--unshare-all --cap-drop ALL --die-with-parent --new-session --dev /dev --proc /proc";
/// bubblewrap takes 9,000 arguments, three to a mount. Further mounts are made by others that run around it.
const MOST_MOUNTS: usize = 1400;
const OPT_OUT: &str = "or opt out with `enabled = false` under [sandbox] in config.toml";
const READ_ERRORS: [&str; 6] = ["No such file", "Permission denied", "not found", "ENOENT", "resource busy", "EBUSY"];
const WRITE_ERRORS: [&str; 2] = ["Read-only file system", "EROFS"];
const GIT_ATTRIBUTES: &str = "/run/digress/git-attributes";
const GIT_VARIABLES: [(&str, &str); 3] =
    [("GIT_CONFIG_COUNT", "1"), ("GIT_CONFIG_KEY_0", "core.attributesFile"), ("GIT_CONFIG_VALUE_0", GIT_ATTRIBUTES)];

pub struct Sandbox<'a> {
    program: PathBuf,
    config: &'a Config,
    workspace: Workspace,
    rules: Arc<Rules>,
    layout: Layout,
}

impl<'a> Sandbox<'a> {
    pub async fn new(workspace: &Workspace, rules: &Arc<Rules>, config: &'a Config) -> Result<Self> {
        let Some(program) = find_bubblewrap(workspace) else {
            let reason = format!("there is no sandbox (bwrap is not on the PATH); install bubblewrap, {OPT_OUT}");
            bail!(Refusal::new(Outcome::Unavailable, reason));
        };
        let layout = {
            let settings = config.sandbox.clone();
            let workspace = workspace.clone();
            let rules = rules.clone();
            spawn_blocking(move || lay_out(&settings, &workspace, &rules)).await?
        };
        Ok(Self { program, config, workspace: workspace.clone(), rules: rules.clone(), layout })
    }

    pub async fn run(&self, line: &str) -> Result<ToolOutput> {
        if let Some(path) = tracked::asked_for(line, &self.workspace, &self.rules) {
            let reason = format!("git would print a version of a hidden file. {}", how_to_show(&path));
            bail!(Refusal::denied(reason));
        }
        let tracked = tracked::find(&self.layout.survey.hidden, &self.workspace).await;
        let mut mounts = self.layout.mounts.clone();
        let _indexes = self.replace_indexes(&tracked, &mut mounts).await?;
        let _settings = self.replace_git_settings(&tracked, &mut mounts)?;
        let mut output = self.run_on(mounts.clone(), line).await?;
        // A command can print anything, so bubblewrap is blamed only if it also fails without one.
        let may_be_broken = output.outcome != Outcome::Ok && output.text.starts_with("bwrap:");
        if may_be_broken && self.run_on(mounts, "true").await?.outcome != Outcome::Ok {
            let cause = output.text.lines().next().unwrap_or_default();
            let reason = format!("there is no sandbox, because bubblewrap fails ({cause}); mend that, {OPT_OUT}");
            bail!(Refusal::new(Outcome::Unavailable, reason));
        }
        let notes = [self.explain_missing_path(line, &output.text), explain_failed_write(&output.text)];
        for note in notes.into_iter().flatten() {
            output.text += &format!("\n[{note}]");
        }
        Ok(output)
    }

    async fn run_on(&self, mut mounts: Mounts, line: &str) -> Result<ToolOutput> {
        let mut words: Vec<OsString> = Vec::new();
        let mut argument_files = Vec::new();
        let refinements = if mounts.len() > MOST_MOUNTS { mounts.take_refinements() } else { Vec::new() };
        for batch in refinements.chunks(MOST_MOUNTS) {
            let file = tempfile::NamedTempFile::new()?;
            let arguments: Vec<&[u8]> = batch.iter().flatten().map(|argument| argument.as_bytes()).collect();
            std::fs::write(&file, arguments.join(&0))?;
            words.extend(["/bin/sh", "-c", r#"exec "$@" 3<"$0""#].map(Into::into));
            words.extend([file.path().into(), self.program.clone().into()]);
            words.extend(["--die-with-parent", "--dev-bind", "/", "/", "--args", "3", "--"].map(Into::into));
            argument_files.push(file);
        }
        words.push(self.program.clone().into());
        words.extend(ISOLATION.split(' ').map(Into::into));
        if self.config.sandbox.network {
            words.push("--share-net".into());
        }
        words.extend(mounts.arguments());
        words.extend(["--chdir".into(), self.workspace.cwd.clone().into()]);
        words.extend(["--", shell_program(), "-c", line].map(Into::into));
        let mut command = shell_command(&words[0], &self.config.sandbox, &self.workspace.environment);
        command.envs(GIT_VARIABLES).args(&words[1..]);
        capture::run(&mut command, seconds(self.config.limits.tool_seconds)).await
    }

    /// Gives git a copy of each index in which the hidden files count as unchanged. Writing an index can
    /// start a repository's filters, so that is done in the sandbox too. The copies last as long as the result.
    async fn replace_indexes(
        &self,
        tracked: &BTreeMap<PathBuf, Vec<String>>,
        mounts: &mut Mounts,
    ) -> Result<Vec<TempDir>> {
        let mut folders = Vec::new();
        for (checkout, names) in tracked {
            let Some(index) = git::own_folder(checkout).map(|folder| folder.join("index")) else { continue };
            let folder = tempfile::tempdir()?;
            let path = folder.path().canonicalize()?;
            std::fs::copy(&index, path.join("index"))?;
            // git compares this time with the files' own, to tell which of them it must read.
            File::open(path.join("index"))?.set_modified(index.metadata()?.modified()?)?;
            std::fs::write(path.join("names"), names.join("\0") + "\0")?;
            let line = format!(
                "GIT_INDEX_FILE={0}/index git -C {1} update-index --assume-unchanged -z --stdin <{0}/names",
                quoted(&path)?,
                quoted(checkout)?
            );
            let mut with_copy = self.layout.mounts.clone();
            with_copy.set(&path, Mount::Writable);
            let is_written = self.run_on(with_copy, &line).await?.outcome == Outcome::Ok;
            if is_written && !path.join("index").is_symlink() && mounts.is_shown(&index) {
                mounts.set(&index, Mount::ReplacedBy(path.join("index")));
            }
            folders.push(folder);
        }
        Ok(folders)
    }

    /// Gives git attributes that keep secrets out of diffs, and each repository's config without its credentials.
    fn replace_git_settings(&self, tracked: &BTreeMap<PathBuf, Vec<String>>, mounts: &mut Mounts) -> Result<TempDir> {
        let mut texts = vec![(PathBuf::from(GIT_ATTRIBUTES), tracked::attributes(tracked))];
        for entry in self.layout.survey.repositories.values() {
            let own = git::own_folder(folder_of(entry)).filter(|_| entry.ends_with(".git"));
            let common = git::common_folder(own.as_ref().unwrap_or(entry));
            let config = common.and_then(|folder| folder.join("config").canonicalize().ok());
            if let Some(config) = config.filter(|config| mounts.is_shown(config) && secrets::holds_credentials(config))
            {
                let text = secrets::without_credentials(&config);
                texts.push((config, text));
            }
        }
        let folder = tempfile::tempdir()?;
        for (number, (path, text)) in texts.into_iter().enumerate() {
            let copy = folder.path().join(number.to_string());
            std::fs::write(&copy, text)?;
            mounts.set(&path, Mount::ReplacedBy(copy));
        }
        Ok(folder)
    }

    /// Names the setting, if a command has failed to read something that is there but is not shown.
    fn explain_missing_path(&self, line: &str, output: &str) -> Option<String> {
        if !READ_ERRORS.iter().any(|error| output.contains(error)) {
            return None;
        }
        let words = possible_paths(output).chain(possible_paths(line));
        let is_withheld = |path: &PathBuf| {
            let is_made_anew = ["/dev", "/proc"].iter().any(|folder| path.starts_with(folder));
            !is_made_anew && !self.layout.mounts.has_something_at(path) && !self.workspace.is_private(path)
        };
        let path = words
            .filter_map(|word| crate::paths::resolve(&self.workspace.cwd, word).canonicalize().ok())
            .find(is_withheld)?;
        Some(how_to_show(&path))
    }

    /// The git repositories that have appeared in the project since this sandbox was laid out.
    pub async fn new_repositories(self) -> Result<Vec<PathBuf>> {
        let Self { workspace, layout, .. } = self;
        let look = move || {
            let mut surveyor = Surveyor { workspace: &workspace, rules: &Rules::default(), found: Survey::default() };
            if layout.mounts.is_writable(&workspace.root) {
                surveyor.walk(&workspace.root);
            }
            let mut repositories = surveyor.found.repositories;
            repositories.retain(|identity, _| !layout.survey.repositories.contains_key(identity));
            repositories.into_values().collect()
        };
        Ok(spawn_blocking(look).await?)
    }
}

fn find_bubblewrap(workspace: &Workspace) -> Option<PathBuf> {
    process::find("bwrap", &workspace.environment, &workspace.root)
}

/// How shell commands would be confined.
pub fn describe(settings: &SandboxConfig, workspace: &Workspace) -> String {
    if !settings.enabled {
        return "off (config.toml): shell commands run with your full rights".into();
    }
    let Some(program) = find_bubblewrap(workspace) else {
        return "unavailable: shell commands do not run until bubblewrap is installed".into();
    };
    let network = if settings.network { "on (config.toml)" } else { "off" };
    format!("bubblewrap ({}), network {network}", program.display())
}

fn how_to_show(path: &Path) -> String {
    format!(
        "The sandbox does not show {}. The user can add it to `readable` under [sandbox] in config.toml.",
        path.display()
    )
}

fn explain_failed_write(output: &str) -> Option<String> {
    let has_failed = WRITE_ERRORS.iter().any(|error| output.contains(error));
    has_failed.then(|| {
        format!("The sandbox writes only to /tmp and the project, less .git. The user can run this, {OPT_OUT}.")
    })
}

fn quoted(path: &Path) -> Result<String> {
    Ok(shlex::try_quote(&path.to_string_lossy())?.into_owned())
}
