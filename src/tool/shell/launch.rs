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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::paths::Paths;

    #[tokio::test]
    async fn a_command_gets_the_listed_variables_of_its_project_and_none_of_the_process() {
        let folder = tempfile::tempdir().unwrap();
        let environment = Environment::from_iter([("TZ", "project"), ("LISTED", "yes"), ("UNLISTED", "no")]);
        let workspace = Workspace::new(&Paths::under(folder.path(), folder.path().into()), &environment, None);
        let config = Config::parse("sandbox.pass_env = ['LISTED', 'CARGO_PKG_NAME']").unwrap();
        let output = run_unconfined("echo $TZ,$LISTED,$UNLISTED,$CARGO_PKG_NAME", &workspace, &config).await.unwrap();
        assert_eq!(output.text, "project,yes,,\n");
    }
}
