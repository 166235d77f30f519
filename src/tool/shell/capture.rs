//! Runs a program to its end or its time limit, and keeps the start and the end of its output.

use std::collections::VecDeque;
use std::process::Stdio;
use std::time::Duration;

use anyhow::Result;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::process::Command;

use crate::session::Outcome;
use crate::time_limit::{Expired, within};
use crate::tool::clip::{LARGEST_OUTPUT, join_clipped};
use crate::tool::output::ToolOutput;
use crate::tool::process::ProcessGroup;

/// Bytes of the start that are kept, and as many of the end.
const KEPT_AT_EACH_END: usize = LARGEST_OUTPUT / 2;
/// What a pipe holds on Linux.
const READ_BYTES: usize = 64 << 10;

/// The start and the end of an output of any length.
#[derive(Default)]
struct Captured {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    left_out: usize,
}

impl Captured {
    async fn drain(&mut self, pipe: &mut Receiver) {
        let mut buffer = vec![0; READ_BYTES];
        while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
            let room_in_head = KEPT_AT_EACH_END - self.head.len();
            let (start, rest) = buffer[..length].split_at(length.min(room_in_head));
            self.head.extend(start);
            self.tail.extend(rest);
            let excess = self.tail.len().saturating_sub(KEPT_AT_EACH_END);
            self.tail.drain(..excess);
            self.left_out += excess;
        }
    }

    fn text(mut self) -> String {
        if self.left_out == 0 {
            self.head.extend(self.tail);
            return String::from_utf8_lossy(&self.head).into();
        }
        let head = String::from_utf8_lossy(&self.head);
        let tail = String::from_utf8_lossy(self.tail.make_contiguous());
        // Either cut may have split a character.
        join_clipped(head.trim_end_matches('\u{fffd}'), self.left_out, tail.trim_start_matches('\u{fffd}'))
    }
}

pub async fn run(command: &mut Command, limit: Duration) -> Result<ToolOutput> {
    let (reader, writer) = std::io::pipe()?;
    let mut child = command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
    // The command holds the pipe's writing end until it is given another.
    command.stdout(Stdio::null()).stderr(Stdio::null());
    let processes = ProcessGroup::of(&child);
    let mut pipe = Receiver::from_owned_fd(reader.into())?;
    let mut captured = Captured::default();
    let exit = async {
        let status = child.wait().await;
        // What it left running would keep the pipe open.
        drop(processes);
        status
    };
    let failure = match within(limit, async { tokio::join!(exit, captured.drain(&mut pipe)) }).await {
        Ok((Ok(status), ())) if status.success() => return Ok(ToolOutput::ok(captured.text())),
        Ok((status, ())) => status?.to_string(),
        Err(Expired) => format!("stopped at the time limit of {} s", limit.as_secs()),
    };
    let text = format!("{}\n[{failure}]", captured.text().trim_end());
    Ok(ToolOutput::new(Outcome::Error, text.trim_start_matches('\n')))
}
