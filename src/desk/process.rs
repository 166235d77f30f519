//! Starts a desk's process, so that it holds on to nothing of the terminal.

use std::os::fd::BorrowedFd;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use rustix::io::{FdFlags, fcntl_setfd};
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use super::link::Link;
use crate::os::files;
use crate::os::paths;
use crate::protocol::JoinOptions;

/// The one line that the process prints.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Started {
    Listening,
    /// Another process has been quicker.
    NameTaken,
    Failed(String),
}

pub async fn start(name: &str, options: &JoinOptions) -> Result<()> {
    let mut command = Command::new(paths::own_program());
    command.args(["desk", "serve"]);
    command.args(options.model.iter().map(|model| format!("--model={model}")));
    command.args(options.allow.iter().map(|rule| format!("--allow={rule}")));
    command.args(["--", name]).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    leave_terminal(&mut command);
    keep_inherited_files_here();
    let mut child = command.spawn().context("cannot start the desk's process")?;
    let output = child.stdout.take().context("it has no pipe")?;
    match Link::new(output, tokio::io::sink()).reader.next().await? {
        Some(Started::Listening | Started::NameTaken) => Ok(()),
        Some(Started::Failed(cause)) => bail!(cause),
        None => bail!("the desk's process ended as it started, with {}", child.wait().await?),
    }
}

pub fn leave_terminal(command: &mut Command) {
    // SAFETY: this system call neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
}

/// A pipe or a lock that the caller has left open would otherwise stay so for as long as the desk runs.
fn keep_inherited_files_here() {
    let numbers = files::entries(Path::new("/dev/fd")).filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    for number in numbers.filter(|number| *number > 2) {
        // SAFETY: if the number has been closed since, the call fails, or meets a file of ours that has the flag.
        fcntl_setfd(unsafe { BorrowedFd::borrow_raw(number) }, FdFlags::CLOEXEC).ok();
    }
}
