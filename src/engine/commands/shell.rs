//! `!COMMAND`: the user's own command, in their shell and environment, outside the sandbox.

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::process::{Child, Command};

use super::attach;
use super::run::Run;
use crate::os::files::MIB;
use crate::protocol::{EventKind, Output};
use crate::tool::{ProcessGroup, as_seen, detach_from_terminal};

const LARGEST_OUTPUT: usize = 20 * MIB as usize;
const CHUNK_BYTES: usize = 64 << 10;
/// A program that the command left running may hold the pipe open for ever.
const WAIT_AFTER_EXIT: Duration = Duration::from_millis(20);

fn failure_of(status: ExitStatus) -> Option<String> {
    match (status.code(), status.signal()) {
        (Some(0), _) => None,
        (Some(code), _) => Some(format!("exit code {code}")),
        (None, signal) => Some(format!("ended by signal {}", signal.unwrap_or(0))),
    }
}

/// Stops a command whose line was given up, as by Esc.
struct Unfinished(Option<(ProcessGroup, OwnedFd)>);

impl Drop for Unfinished {
    fn drop(&mut self) {
        let Some((group, pipe)) = self.0.take() else { return };
        group.stop_gently_in_background();
        // With a closed pipe, its first word would end its cleaning up.
        rustix::io::ioctl_fionbio(&pipe, false).ok();
        std::thread::spawn(move || std::io::copy(&mut File::from(pipe), &mut std::io::sink()));
    }
}

pub async fn run_shell(run: &Run, command: &str, attaches: bool) -> Result<()> {
    // The earlier steps of a macro are on disk, and shown, first.
    run.deliver().await?;
    let (mut child, pipe) = start_shell(run, command).await?;
    let mut unfinished = Unfinished(Some((ProcessGroup::of(&child), pipe.as_fd().try_clone_to_owned()?)));
    let mut output = run.wait(show_output(run, &mut child, pipe)).await??;
    let failure = failure_of(run.wait(child.wait()).await??);
    if let Some((group, _)) = unfinished.0.take() {
        group.leave_running();
    }
    if let Some(failure) = failure {
        output += &format!("[{failure}]");
        run.print(Output::CommandFailed(failure));
    }
    if !attaches {
        return Ok(());
    }
    let mask = attach::mask(run, &run.settings()).await?;
    let name = mask.only_keys().apply(format!("$ {command}"));
    let text = if output.trim().is_empty() { "[no output]" } else { output.trim_end() };
    let part = crate::attach::text_part(&name, text.into(), &mask);
    attach::room_under(run, &run.settings()).await?.take(&part, "its output")?;
    run.with(|state, run| attach::attach(state, run, "attaching a command's output", vec![part])).await
}

async fn start_shell(run: &Run, line: &str) -> Result<(Child, Receiver)> {
    let project = &run.session().project;
    let shell = project.environment.text("SHELL").unwrap_or("/bin/sh");
    let folder = run.workspace().await?.cwd;
    let (reader, writer) = std::io::pipe()?;
    let mut command = Command::new(shell);
    command.args(["-c", line]).current_dir(folder);
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    detach_from_terminal(&mut command);
    let child = command.spawn().with_context(|| format!("cannot start your shell, {shell}"))?;
    Ok((child, Receiver::from_owned_fd(reader.into())?))
}

/// Shows each line as it comes, and returns them all.
async fn show_output(run: &Run, child: &mut Child, mut pipe: Receiver) -> Result<String> {
    let mut output = String::new();
    let mut unshown = Vec::new();
    let mut bytes_read = 0;
    let mut chunk = vec![0; CHUNK_BYTES];
    let mut ended = std::pin::pin!(async {
        child.wait().await.ok();
        tokio::time::sleep(WAIT_AFTER_EXIT).await;
    });
    loop {
        let length = tokio::select! {
            biased;
            length = pipe.read(&mut chunk) => length?,
            () = &mut ended => 0,
        };
        bytes_read += length;
        let limit = LARGEST_OUTPUT / MIB as usize;
        ensure!(bytes_read <= LARGEST_OUTPUT, "the command was stopped: its output is over the limit of {limit} MiB");
        let end_of_lines = memchr::memrchr(b'\n', &chunk[..length]).map(|index| unshown.len() + index + 1);
        unshown.extend_from_slice(&chunk[..length]);
        let ready = if length == 0 { unshown.len() } else { end_of_lines.unwrap_or(0) };
        if ready > 0 {
            let lines = as_seen(unshown.drain(..ready).as_slice());
            output += &lines;
            run.tell_at_once(EventKind::CommandOutput(lines));
        }
        if length == 0 {
            return Ok(output);
        }
        // So that a flood of output leaves time for a key.
        tokio::task::yield_now().await;
    }
}
