//! Standard input, a line at a time, without blocking the engine.

use std::io::{self, BufRead, Read};

use anyhow::{Context, Result, ensure};
use tokio::sync::mpsc::{Receiver, channel};

use crate::files::{self, MIB};

pub const LONGEST_INPUT: u64 = 64 * MIB;

/// Each line comes without its ending. A bad line is an error, and the lines after it still come.
pub fn read() -> Receiver<Result<String>> {
    let (sender, receiver) = channel(64);
    std::thread::spawn(move || {
        let mut input = io::stdin().lock();
        loop {
            let mut bytes = Vec::new();
            match input.by_ref().take(LONGEST_INPUT + 1).read_until(b'\n', &mut bytes) {
                Ok(0) => return,
                Err(error) => return drop(sender.blocking_send(Err(error).context("cannot read standard input"))),
                Ok(_) if sender.blocking_send(text(&bytes)).is_err() => return,
                Ok(_) if bytes.len() as u64 > LONGEST_INPUT && !bytes.ends_with(b"\n") => drop(input.skip_until(b'\n')),
                Ok(_) => {}
            }
        }
    });
    receiver
}

fn text(bytes: &[u8]) -> Result<String> {
    ensure!(bytes.len() as u64 <= LONGEST_INPUT, "the line is over the limit of {} MiB", LONGEST_INPUT / MIB);
    let text = files::decode(bytes).ok().context("the line is not UTF-8 text")?;
    let line = text.strip_suffix('\n').unwrap_or(&text);
    Ok(line.strip_suffix('\r').unwrap_or(line).into())
}
