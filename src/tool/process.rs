//! Child processes that see none of our keys, and that end with everything they started.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, getpgid, kill_process_group, test_kill_process_group};
use tokio::process::{Child, Command};

use crate::os::environment::Environment;
use crate::os::files;

/// Each with the time that it leaves for cleaning up. SIGKILL follows.
pub const STOP_SIGNALS: [(Signal, Duration); 2] =
    [(Signal::INT, Duration::from_secs(4)), (Signal::TERM, Duration::from_secs(2))];
pub const LOOK_FOR_END_EVERY: Duration = Duration::from_millis(10);
/// Nobody could use the editor or answer the prompt.
pub const WITHOUT_PROMPTS: [(&str, &str); 2] = [("GIT_EDITOR", "true"), ("GIT_TERMINAL_PROMPT", "0")];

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

pub fn shell_program() -> &'static str {
    if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" }
}

/// The shell, with the user's whole environment except `hidden` variables.
pub fn unconfined_shell(environment: &Environment, hidden: &[&str]) -> Command {
    let mut command = Command::new(shell_program());
    let shown = environment.iter().filter(|(name, _)| !hidden.iter().any(|hidden| name == hidden));
    command.env_clear().envs(shown).envs(WITHOUT_PROMPTS).kill_on_drop(true);
    detach_from_terminal(&mut command);
    command
}

/// It then cannot take the keys that are typed meanwhile, and leads a process group of its own.
pub fn detach_from_terminal(command: &mut Command) {
    // SAFETY: this system call neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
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

/// A child that leads a session, and all that it has started. Dropping it kills them.
pub struct ProcessGroup(Option<Pid>);

impl ProcessGroup {
    pub fn of(child: &Child) -> Self {
        Self(child.id().and_then(|id| Pid::from_raw(id as i32)))
    }

    pub fn led_by(leader: i32) -> Self {
        Self(Pid::from_raw(leader))
    }

    /// Programs such as `timeout` make groups of their own in the session.
    fn groups(&self) -> HashSet<Pid> {
        let processes = files::entries(Path::new("/proc"));
        let ids = processes.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
        // SAFETY: it only reads a number. rustix's wrapper assumes that this is not 0, which it is for the kernel's threads.
        let session_of = |id: &Pid| Pid::from_raw(unsafe { libc::getsid(id.as_raw_pid()) }.max(0));
        let members = ids.filter(|id| self.0.is_some() && session_of(id) == self.0);
        members.filter_map(|id| getpgid(Some(id)).ok()).chain(self.0).collect()
    }

    pub fn signal(&self, signal: Signal) {
        for group in self.groups() {
            // It fails only if the group has ended already.
            kill_process_group(group, signal).ok();
        }
    }

    pub fn is_alive(&self) -> bool {
        self.groups().into_iter().any(|group| test_kill_process_group(group).is_ok())
    }

    /// For a caller that cannot wait. The first signal is sent at once, so it arrives even if digress is about to end.
    pub fn stop_gently_in_background(self) {
        let [(first, first_grace), (second, second_grace)] = STOP_SIGNALS;
        self.signal(first);
        std::thread::spawn(move || {
            if !self.ends_within(first_grace) {
                self.signal(second);
                self.ends_within(second_grace);
            }
        });
    }

    fn ends_within(&self, time: Duration) -> bool {
        let started = Instant::now();
        while self.is_alive() && started.elapsed() < time {
            std::thread::sleep(LOOK_FOR_END_EVERY);
        }
        !self.is_alive()
    }

    pub fn leave_running(mut self) {
        self.0 = None;
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colours_and_overwritten_progress_are_left_out() {
        assert_eq!(
            as_seen(b"\x1b[31mred\x1b[0m\r\n10%\r100%\r\n\x1b]0;title\x07\tlast\xff"),
            "red\n100%\n\tlast\u{fffd}\n"
        );
    }
}
