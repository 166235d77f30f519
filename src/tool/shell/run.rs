//! One command, from its start to its end, its time limit or its interruption.

use std::cell::RefCell;
use std::process::Stdio;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::process::{Child, Command};
use tokio_util::sync::CancellationToken;

use super::capture::Captured;
use crate::session::Outcome;
use crate::time_limit::{Expired, within};
use crate::tool::output::ToolOutput;
use crate::tool::process::ProcessGroup;
use crate::tool::sandbox::{Sandbox, SessionFolder};

/// What a pipe holds on Linux.
const READ_BYTES: usize = 64 << 10;
/// Without a sandbox, a program that has left the group may hold the pipe open for ever.
const WAIT_FOR_LAST_OUTPUT: Duration = Duration::from_secs(2);

pub struct Started {
    pub process: Process,
    pub sandbox: Option<Sandbox>,
}

/// Dropping it ends the command.
pub struct Process {
    child: Child,
    group: ProcessGroup,
    pipe: Receiver,
    pub output: Rc<RefCell<Captured>>,
}

#[derive(Clone)]
pub struct Ending {
    pub outcome: Outcome,
    /// Such as `exit status: 1`.
    pub how: String,
}

impl Ending {
    pub fn with_output(&self, text: String) -> ToolOutput {
        let mut output = ToolOutput::new(self.outcome, text);
        if self.outcome != Outcome::Ok {
            output.add_note(&self.how);
        }
        output
    }
}

impl Process {
    pub fn start(mut command: Command, folder: Rc<SessionFolder>) -> Result<Self> {
        let (reader, writer) = std::io::pipe()?;
        let child = command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
        Ok(Self {
            group: ProcessGroup::of(&child),
            child,
            pipe: Receiver::from_owned_fd(reader.into())?,
            output: Rc::new(Captured::new(folder).into()),
        })
    }

    /// Whatever the command has left running ends with it.
    pub async fn wait(self, limit: Duration, stop: &CancellationToken) -> Ending {
        let Self { mut child, group, mut pipe, output } = self;
        let mut read_all = std::pin::pin!(async {
            let mut buffer = vec![0; READ_BYTES];
            while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
                output.borrow_mut().add(&buffer[..length]);
            }
        });
        let mut exit = std::pin::pin!(stop.run_until_cancelled(within(limit, child.wait())));
        let (exited, is_all_read) = tokio::select! {
            exited = &mut exit => (exited, false),
            () = &mut read_all => (exit.await, true),
        };
        drop(group);
        if !is_all_read {
            within(WAIT_FOR_LAST_OUTPUT, read_all).await.ok();
        }
        let (outcome, how) = match exited {
            Some(Ok(Ok(status))) => (if status.success() { Outcome::Ok } else { Outcome::Error }, status.to_string()),
            Some(Ok(Err(error))) => (Outcome::Error, error.to_string()),
            Some(Err(Expired)) => (Outcome::Error, format!("stopped at the time limit of {} s", limit.as_secs())),
            None => (Outcome::Cancelled, "cancelled: the user interrupted this call, which may have partly run".into()),
        };
        Ending { outcome, how }
    }
}
