//! One command, from its start to its end, its time limit or its interruption.

use std::cell::RefCell;
use std::process::Stdio;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::process::{Child, Command};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::capture::Captured;
use crate::os::time_limit::{Expired, within};
use crate::preferences::permission_mode::Access;
use crate::session::Outcome;
use crate::tool::output::ToolOutput;
use crate::tool::process::{LOOK_FOR_END_EVERY, ProcessGroup, STOP_SIGNALS};
use crate::tool::sandbox::{Sandbox, SandboxStatus, SessionFolder};

/// What a pipe holds on Linux.
const READ_BYTES: usize = 64 << 10;
/// Without a sandbox, a program that has left the group may hold the pipe open for ever.
const WAIT_FOR_LAST_OUTPUT: Duration = Duration::from_secs(2);

pub struct StartedCommand {
    pub process: Process,
    pub sandbox: Option<Sandbox>,
    pub access: Access,
    /// What a model is told of its access if it fails.
    pub limits: String,
}

/// Dropping it kills the command.
pub struct Process {
    leader: Leader,
    pipe: Receiver,
    pub output: Rc<RefCell<Captured>>,
}

/// The shell, or else bubblewrap.
struct Leader {
    child: Child,
    group: ProcessGroup,
    sandbox: Option<SandboxStatus>,
    skip_grace: Rc<Notify>,
}

#[derive(Clone)]
pub struct ProcessEnd {
    pub outcome: Outcome,
    /// Such as `exit status: 1`.
    pub how: String,
}

impl ProcessEnd {
    pub fn with_output(&self, text: String, limits: &str) -> ToolOutput {
        let mut output = ToolOutput::new(self.outcome, text);
        if self.outcome != Outcome::Ok {
            output.add_note(&self.how);
        }
        if self.outcome == Outcome::Error {
            output.add_note(limits);
        }
        output
    }
}

impl Process {
    pub fn start(
        mut command: Command,
        sandbox: Option<SandboxStatus>,
        folder: Rc<SessionFolder>,
        skip_grace: Rc<Notify>,
    ) -> Result<Self> {
        let (reader, writer) = std::io::pipe()?;
        let child = command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
        Ok(Self {
            leader: Leader { group: ProcessGroup::of(&child), child, sandbox, skip_grace },
            pipe: Receiver::from_owned_fd(reader.into())?,
            output: Rc::new(Captured::new(folder).into()),
        })
    }

    /// Whatever the command has left running ends with it.
    pub async fn wait(self, limit: Duration, stop: &CancellationToken) -> ProcessEnd {
        let Self { leader, mut pipe, output } = self;
        let mut read_all = std::pin::pin!(async {
            let mut buffer = vec![0; READ_BYTES];
            while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
                output.borrow_mut().add(&buffer[..length]);
            }
        });
        let mut end = std::pin::pin!(leader.wait(limit, stop));
        tokio::select! {
            ending = &mut end => {
                within(WAIT_FOR_LAST_OUTPUT, read_all).await.ok();
                ending
            }
            () = &mut read_all => end.await,
        }
    }
}

impl Leader {
    async fn wait(mut self, limit: Duration, stop: &CancellationToken) -> ProcessEnd {
        let exited = stop.run_until_cancelled(within(limit, self.child.wait())).await;
        if !matches!(exited, Some(Ok(_))) {
            let skip_grace = self.skip_grace.clone();
            tokio::select! {
                () = self.stop_gently() => {}
                () = skip_grace.notified() => {}
            }
        }
        let (outcome, how) = match exited {
            Some(Ok(Ok(status))) => (if status.success() { Outcome::Ok } else { Outcome::Error }, status.to_string()),
            Some(Ok(Err(error))) => (Outcome::Error, error.to_string()),
            Some(Err(Expired)) => (Outcome::Error, format!("stopped at the time limit of {} s", limit.as_secs())),
            None => (Outcome::Cancelled, "cancelled: the user interrupted this call, which may have partly run".into()),
        };
        ProcessEnd { outcome, how }
    }

    /// A signal to bubblewrap would kill all that is in the sandbox at once.
    async fn stop_gently(&mut self) {
        let inside = match &mut self.sandbox {
            Some(sandbox) => sandbox.process_group().await,
            None => None,
        };
        for (signal, grace) in STOP_SIGNALS {
            inside.as_ref().unwrap_or(&self.group).signal(signal);
            let all_ended = async {
                self.child.wait().await.ok();
                // A hook may still be cleaning up after git and the shell have gone.
                while inside.is_none() && self.group.is_alive() {
                    tokio::time::sleep(LOOK_FOR_END_EVERY).await;
                }
            };
            if within(grace, all_ended).await.is_ok() {
                return;
            }
        }
    }
}
