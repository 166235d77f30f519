//! The shell tool, inside bubblewrap.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::process::Command;

use super::process::{self, Group, PROXIES};
use super::{LARGEST_OUTPUT, Refusal, Workspace, join_clipped};
use crate::config::{Config, Sandbox, seconds};
use crate::session::Outcome;

/// A read-only mount does not stop a Unix socket, so the places that hold them are emptied.
const EMPTIED: [&str; 3] = ["/tmp", "/run", "/var/tmp"];
/// Where people keep keys, under their home folder.
const HIDDEN_AT_HOME: [&str; 24] = [
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".docker",
    ".config",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".git-credentials",
    ".env",
    ".bashrc",
    ".bash_profile",
    ".profile",
    ".zshrc",
    ".zshenv",
    ".zprofile",
    ".bash_history",
    ".zsh_history",
    ".password-store",
    ".cargo/credentials.toml",
    ".cache/huggingface/token",
    ".local/share/keyrings",
];
const UNSEARCHED: [&str; 5] = [".git", "target", "node_modules", ".venv", "venv"];

pub fn describe(sandbox: &Sandbox, workspace: &Workspace) -> String {
    match process::find("bwrap", &workspace.root) {
        _ if !sandbox.enabled => "off (config.toml): shell commands run with your full rights".into(),
        Some(program) => format!(
            "bubblewrap ({}), network {}",
            program.display(),
            if sandbox.network { "on (config.toml)" } else { "off" }
        ),
        None => "unavailable: shell commands do not run until bubblewrap is installed".into(),
    }
}

fn unavailable(cause: &str) -> Refusal {
    let advice = "install bubblewrap, or opt out with `enabled = false` under [sandbox] in config.toml";
    Refusal::new(Outcome::Unavailable, format!("there is no sandbox ({cause}); {advice}"))
}

/// `repository` is the git folder that a worktree points into.
fn mounts(sandbox: &Sandbox, workspace: &Workspace, repository: &Path) -> Vec<OsString> {
    let flags = "--unshare-all --cap-drop ALL --die-with-parent --new-session --ro-bind / / --dev /dev --proc /proc";
    let mut arguments: Vec<OsString> = flags.split(' ').map(Into::into).collect();
    let hide = |path: &Path| match path.canonicalize() {
        Ok(path) if path.is_dir() => vec!["--tmpfs".into(), path.into()],
        Ok(path) => vec!["--ro-bind".into(), "/dev/null".into(), path.into()],
        Err(_) => Vec::new(),
    };
    let bind = |flag: &str, path: &Path| [OsString::from(flag), path.into(), path.into()];
    let at_home = crate::paths::home().into_iter().flat_map(|home| HIDDEN_AT_HOME.map(|name| home.join(name)));
    let hidden = EMPTIED.iter().map(PathBuf::from).chain(at_home).chain(workspace.private.iter().cloned());
    let (within, around): (Vec<_>, Vec<_>) =
        hidden.partition(|path| path.starts_with(&workspace.root) && *path != workspace.root);
    arguments.extend(around.iter().flat_map(|path| hide(path)));
    if workspace.root.parent().is_some() {
        arguments.extend(bind(if workspace.is_home { "--ro-bind" } else { "--bind" }, &workspace.root));
    }
    let mut walk = ignore::WalkBuilder::new(&workspace.root);
    walk.standard_filters(false).max_depth(workspace.is_home.then_some(1));
    walk.filter_entry(|entry| {
        entry.depth() < 2
            || !entry.path().parent().is_some_and(|folder| UNSEARCHED.iter().any(|name| folder.ends_with(name)))
    });
    for entry in walk.build().flatten().filter(|entry| entry.depth() > 0 && !entry.path_is_symlink()) {
        if entry.file_name() == ".git" {
            arguments.extend(bind("--ro-bind", entry.path()));
        } else if workspace.place(entry.path().into()).is_secret && entry.file_type().is_some_and(|kind| !kind.is_dir())
        {
            arguments.extend(hide(entry.path()));
        }
    }
    arguments.extend(repository.canonicalize().iter().flat_map(|folder| bind("--ro-bind", folder)));
    arguments.extend(within.iter().flat_map(|path| hide(path)));
    if sandbox.network {
        arguments.push("--share-net".into());
        arguments.extend(Path::new("/etc/resolv.conf").canonicalize().iter().flat_map(|file| bind("--ro-bind", file)));
    }
    arguments.extend(["--chdir".into(), workspace.cwd.clone().into(), "--".into()]);
    arguments
}

pub async fn run(line: &str, workspace: &Workspace, repository: &Path, config: &Config) -> Result<(Outcome, String)> {
    let sandbox = &config.sandbox;
    let shell = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
    let passed = || {
        sandbox
            .pass_env
            .iter()
            .map(String::as_str)
            .chain(PROXIES.into_iter().filter(|_| sandbox.network || !sandbox.enabled))
    };
    let limit = seconds(config.limits.tool_seconds);
    if !sandbox.enabled {
        return capture(process::command(shell, passed()).current_dir(&workspace.cwd).args(["-c", line]), limit).await;
    }
    let program = process::find("bwrap", &workspace.root).ok_or_else(|| unavailable("bwrap is not on the PATH"))?;
    let bounds = (sandbox.clone(), workspace.clone(), repository.to_owned());
    let mounts = tokio::task::spawn_blocking(move || mounts(&bounds.0, &bounds.1, &bounds.2)).await?;
    let confined = async |line: &str| {
        capture(process::command(&program, passed()).args(&mounts).args([shell, "-c", line]), limit).await
    };
    let (outcome, output) = confined(line).await?;
    if outcome != Outcome::Ok && output.starts_with("bwrap:") && confined("true").await?.0 != Outcome::Ok {
        bail!(unavailable(output.lines().next().unwrap_or_default()));
    }
    Ok((outcome, output))
}

/// The start and the end of an output of any length.
#[derive(Default)]
struct Captured {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    left_out: usize,
}

impl Captured {
    async fn drain(&mut self, pipe: &mut Receiver) {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
            let (start, rest) = buffer[..length].split_at(length.min(LARGEST_OUTPUT / 2 - self.head.len()));
            self.head.extend(start);
            self.tail.extend(rest);
            self.left_out += self.tail.drain(..self.tail.len().saturating_sub(LARGEST_OUTPUT / 2)).len();
        }
    }

    fn text(mut self) -> String {
        if self.left_out == 0 {
            self.head.extend(self.tail);
            return String::from_utf8_lossy(&self.head).into();
        }
        let (head, tail) = (String::from_utf8_lossy(&self.head), String::from_utf8_lossy(self.tail.make_contiguous()));
        join_clipped(head.trim_end_matches('\u{fffd}'), self.left_out, tail.trim_start_matches('\u{fffd}'))
    }
}

async fn capture(command: &mut Command, limit: Duration) -> Result<(Outcome, String)> {
    let (reader, writer) = std::io::pipe()?;
    let mut child = command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
    // The command holds the pipe's writing end until it is given another.
    command.stdout(Stdio::null()).stderr(Stdio::null());
    let (group, mut pipe, mut captured) =
        (Group::of(&child), Receiver::from_owned_fd(reader.into())?, Captured::default());
    let finished = async {
        let status = child.wait().await;
        drop(group);
        status
    };
    let status = tokio::time::timeout(limit, async { tokio::join!(finished, captured.drain(&mut pipe)).0 }).await;
    let ending = match status {
        Ok(Ok(status)) if status.success() => return Ok((Outcome::Ok, captured.text())),
        Ok(status) => status?.to_string(),
        Err(_) => format!("stopped at the time limit of {} s", limit.as_secs()),
    };
    Ok((Outcome::Error, format!("{}\n[{ending}]", captured.text().trim_end()).trim_start_matches('\n').into()))
}
