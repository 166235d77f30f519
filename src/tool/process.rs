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
