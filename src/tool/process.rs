//! Child processes that see none of our keys, and that end with everything they started.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

use crate::environment::Environment;

/// The variables that every child gets.
const PASSED: [&str; 11] =
    ["PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "CARGO_HOME", "GOPATH"];
/// Passed too. Each names folders or files that a toolchain reads whole.
pub const TOOLCHAIN_PATHS: [&str; 12] = [
    "RUSTUP_HOME",
    "GOROOT",
    "JAVA_HOME",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "PYENV_ROOT",
    "NVM_DIR",
    "NODE_PATH",
    "PYTHONPATH",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
];
/// Mirrors and their certificates. One with a login in it is not passed.
const PACKAGE_SOURCES: [&str; 11] = [
    "PIP_INDEX_URL",
    "PIP_CERT",
    "UV_INDEX_URL",
    "UV_DEFAULT_INDEX",
    "NPM_CONFIG_REGISTRY",
    "npm_config_registry",
    "GOPROXY",
    "CARGO_HTTP_CAINFO",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
];
pub const PROXIES: [&str; 6] = ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"];

/// A command in a process group of its own, with only harmless variables and `also`.
pub fn command<'a>(
    program: impl AsRef<OsStr>,
    environment: &Environment,
    also: impl IntoIterator<Item = &'a str>,
) -> Command {
    let mut command = Command::new(program);
    command.env_clear().process_group(0).kill_on_drop(true);
    for name in PASSED.into_iter().chain(TOOLCHAIN_PATHS).chain(also) {
        if let Some(value) = environment.get(name) {
            command.env(name, value);
        }
    }
    command
}

pub fn shell_program() -> &'static str {
    if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" }
}

/// `program`, with the variables that a shell command gets.
pub fn shell_command(
    program: impl AsRef<OsStr>,
    also: &[String],
    has_network: bool,
    environment: &Environment,
) -> Command {
    let mut passed: Vec<&str> = also.iter().map(String::as_str).collect();
    if has_network {
        passed.extend(PROXIES);
        passed.extend(
            PACKAGE_SOURCES.into_iter().filter(|name| environment.text(name).is_some_and(|value| !value.contains('@'))),
        );
    }
    command(program, environment, passed)
}

/// What a terminal would have left on the screen: no colours, and only the last state of a progress line.
pub fn as_seen(bytes: &[u8]) -> String {
    let plain = anstream::adapter::strip_str(&String::from_utf8_lossy(bytes)).to_string();
    let mut seen = String::with_capacity(plain.len());
    for line in plain.lines() {
        seen.extend([line.trim_end_matches('\r').rsplit('\r').next().unwrap_or_default(), "\n"]);
    }
    seen
}

/// Finds a program on the PATH, passing over any that a project could have put there.
pub fn find(name: &str, environment: &Environment, project: &Path) -> Option<PathBuf> {
    let path = environment.get("PATH").unwrap_or("/usr/bin:/bin".as_ref());
    let is_trusted =
        |folder: &PathBuf| folder.is_absolute() && (project.parent().is_none() || !folder.starts_with(project));
    std::env::split_paths(path).filter(is_trusted).map(|folder| folder.join(name)).find(|file| file.is_file())
}

/// Kills a child's whole group when dropped.
pub struct ProcessGroup(Option<Pid>);

impl ProcessGroup {
    pub fn of(child: &Child) -> Self {
        Self(child.id().and_then(|id| Pid::from_raw(id as i32)))
    }

    pub fn ask_to_end(&self) {
        if let Some(leader) = self.0 {
            kill_process_group(leader, Signal::TERM).ok();
        }
    }

    pub fn leave_running(mut self) {
        self.0 = None;
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            // It fails only if the group has ended already.
            kill_process_group(leader, Signal::KILL).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_command_gets_the_listed_variables_of_its_project_and_none_of_the_process() {
        let variables = [
            ("TZ", "project"),
            ("LISTED", "yes"),
            ("UNLISTED", "no"),
            ("GOPROXY", "https://me:secret@example.invalid"),
        ];
        let listed = ["LISTED", "CARGO_PKG_NAME"].map(String::from);
        let mut command = shell_command(shell_program(), &listed, true, &Environment::from_iter(variables));
        let output =
            command.args(["-c", "echo $TZ,$LISTED,$UNLISTED,$CARGO_PKG_NAME,$GOPROXY"]).output().await.unwrap();
        assert_eq!(output.stdout, b"project,yes,,,\n");
    }

    #[test]
    fn colours_and_overwritten_progress_are_left_out() {
        assert_eq!(
            as_seen(b"\x1b[31mred\x1b[0m\r\n10%\r100%\r\n\x1b]0;title\x07\tlast\xff"),
            "red\n100%\n\tlast\u{fffd}\n"
        );
    }
}
