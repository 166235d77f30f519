//! The shell tool: what a line would run, and running it, inside bubblewrap unless the user has opted out.

mod capture;
mod guesses;
mod layout;
mod line;
mod listing;
mod mounts;
mod sandbox;
mod survey;
mod syntax_check;
mod toolchains;
mod tracked;
mod word;

use std::ffi::OsStr;
use std::path::Path;

use anyhow::Result;
use tokio::process::Command;

pub use line::{LONGEST_LINE, commands};
pub use sandbox::Sandbox;

use super::Workspace;
use super::process::{self, PROXIES};
use crate::config::{self, Config, seconds};
use crate::session::Outcome;

/// Each costs a look at the disk.
const MOST_POSSIBLE_PATHS: usize = 2000;

/// The words of a command or of its output, some of which may be paths.
pub(super) fn possible_paths(text: &str) -> impl Iterator<Item = &str> {
    let is_separator = |c: char| c.is_whitespace() || "\"'`:;,=()<>|&‘’".contains(c);
    text.split(is_separator).filter(|word| !word.is_empty()).take(MOST_POSSIBLE_PATHS)
}

pub fn describe(settings: &config::Sandbox, workspace: &Workspace) -> String {
    match process::find("bwrap", &workspace.root) {
        _ if !settings.enabled => "off (config.toml): shell commands run with your full rights".into(),
        Some(program) => format!(
            "bubblewrap ({}), network {}",
            program.display(),
            if settings.network { "on (config.toml)" } else { "off" }
        ),
        None => "unavailable: shell commands do not run until bubblewrap is installed".into(),
    }
}

pub async fn run_unconfined(line: &str, workspace: &Workspace, config: &Config) -> Result<(Outcome, String)> {
    let mut command = shell_command(shell_program(), &config.sandbox);
    capture::run(command.current_dir(&workspace.cwd).args(["-c", line]), seconds(config.limits.tool_seconds)).await
}

fn shell_program() -> &'static str {
    if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" }
}

/// `program`, with the variables that a shell command gets.
fn shell_command(program: impl AsRef<OsStr>, settings: &config::Sandbox) -> Command {
    let has_network = settings.network || !settings.enabled;
    let proxies = PROXIES.into_iter().filter(|_| has_network);
    process::command(program, settings.pass_env.iter().map(String::as_str).chain(proxies))
}
