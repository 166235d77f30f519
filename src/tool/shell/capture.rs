//! Runs a program to its end or its time limit, and keeps the start and the end of its output.

use std::collections::VecDeque;
use std::process::Stdio;
use std::time::Duration;

use anyhow::Result;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::process::Command;

use crate::session::Outcome;
use crate::tool::process::Group;
use crate::tool::{LARGEST_OUTPUT, join_clipped};

/// The start and the end of an output of any length.
#[derive(Default)]
struct Captured {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    left_out: usize,
}

impl Captured {
    async fn drain(&mut self, pipe: &mut Receiver) {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
            let (start, rest) = buffer[..length].split_at(length.min(LARGEST_OUTPUT / 2 - self.head.len()));
            self.head.extend(start);
            self.tail.extend(rest);
            self.left_out += self.tail.drain(..self.tail.len().saturating_sub(LARGEST_OUTPUT / 2)).len();
        }
    }

    fn text(mut self) -> String {
        if self.left_out == 0 {
            self.head.extend(self.tail);
            return String::from_utf8_lossy(&self.head).into();
        }
        let (head, tail) = (String::from_utf8_lossy(&self.head), String::from_utf8_lossy(self.tail.make_contiguous()));
        join_clipped(head.trim_end_matches('\u{fffd}'), self.left_out, tail.trim_start_matches('\u{fffd}'))
    }
}

pub async fn run(command: &mut Command, limit: Duration) -> Result<(Outcome, String)> {
    let (reader, writer) = std::io::pipe()?;
    let mut child = command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
    // The command holds the pipe's writing end until it is given another.
    command.stdout(Stdio::null()).stderr(Stdio::null());
    let (group, mut pipe, mut captured) =
        (Group::of(&child), Receiver::from_owned_fd(reader.into())?, Captured::default());
    let finished = async {
        let status = child.wait().await;
        drop(group);
        status
    };
    let status = crate::time_limit::within(limit, async { tokio::join!(finished, captured.drain(&mut pipe)).0 }).await;
    let ending = match status {
        Ok(Ok(status)) if status.success() => return Ok((Outcome::Ok, captured.text())),
        Ok(status) => status?.to_string(),
        Err(_) => format!("stopped at the time limit of {} s", limit.as_secs()),
    };
    Ok((Outcome::Error, format!("{}\n[{ending}]", captured.text().trim_end()).trim_start_matches('\n').into()))
}
