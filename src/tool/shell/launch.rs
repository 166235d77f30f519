//! Which shell runs a line, and with which variables.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::Result;
use tokio::process::Command;

use super::capture;
use crate::config::{Config, SandboxConfig, seconds};
use crate::environment::Environment;
use crate::tool::output::ToolOutput;
use crate::tool::process::{self, PROXIES};
use crate::tool::workspace::Workspace;

pub async fn run_unconfined(line: &str, workspace: &Workspace, config: &Config) -> Result<ToolOutput> {
    let mut command = shell_command(shell_program(), &config.sandbox, &workspace.environment);
    command.current_dir(&workspace.cwd).args(["-c", line]);
    capture::run(&mut command, seconds(config.limits.tool_seconds)).await
}

pub fn shell_program() -> &'static str {
    if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" }
}

/// `program`, with the variables that a shell command gets.
pub fn shell_command(program: impl AsRef<OsStr>, settings: &SandboxConfig, environment: &Environment) -> Command {
    let mut passed: Vec<&str> = settings.pass_env.iter().map(String::as_str).collect();
    let has_network = settings.network || !settings.enabled;
    if has_network {
        passed.extend(PROXIES);
    }
    process::command(program, environment, passed)
}
