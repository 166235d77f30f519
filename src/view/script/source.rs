//! A script's lines as steps, with the means to read ahead.

use std::collections::VecDeque;

use anyhow::{Context, Result, anyhow, ensure};
use tokio::sync::mpsc::Receiver;

use crate::command::{Blocks, Input};
use crate::os::files::MIB;
use crate::protocol::Connection;
use crate::view::lines::{self, LONGEST_INPUT};

pub struct Step {
    /// Where it starts, or else where it is broken.
    pub line_number: usize,
    pub input: Result<Input>,
}

pub struct ScriptReader {
    lines: Receiver<Result<String>>,
    /// Read, and not yet run.
    pub ahead: VecDeque<Result<String>>,
    lines_taken: usize,
    /// Takes the place of all the remaining lines.
    whole_message: Option<Step>,
}

impl ScriptReader {
    pub fn new() -> Self {
        Self { lines: lines::read(), ahead: VecDeque::new(), lines_taken: 0, whole_message: None }
    }

    /// Returns false at the end of the input. Safe to cancel.
    pub async fn read_ahead(&mut self) -> bool {
        let Some(line) = self.lines.recv().await else { return false };
        self.ahead.push_back(line);
        true
    }

    async fn next_line(&mut self) -> Option<Result<String>> {
        if self.ahead.is_empty() {
            self.read_ahead().await;
        }
        let line = self.ahead.pop_front()?;
        self.lines_taken += 1;
        Some(line)
    }

    /// The next line, or the whole of the next `"""` block.
    pub async fn next(&mut self, connection: &Connection) -> Option<Step> {
        if let Some(step) = self.whole_message.take() {
            return Some(step);
        }
        let line = self.next_line().await?;
        let line_number = self.lines_taken;
        let mut blocks = Blocks::default();
        Some(match line {
            Ok(line) if blocks.take(&line).is_some() => self.rest_of_block(blocks).await,
            line => Step { line_number, input: line.and_then(|line| connection.parse(&line)) },
        })
    }

    /// A block goes whole or not at all, so a broken one is read to its end and then reported.
    async fn rest_of_block(&mut self, mut blocks: Blocks) -> Step {
        let start = self.lines_taken;
        let mut size = 0;
        let mut broken: Option<Step> = None;
        while let Some(line) = self.next_line().await {
            let line = line.and_then(|line| add_to_size(&mut size, line));
            match line.map(|line| blocks.take(&line)) {
                Ok(Some(input)) if !blocks.is_open() => {
                    return broken.unwrap_or(Step { line_number: start, input: Ok(input) });
                }
                Err(error) if broken.is_none() => {
                    let error = anyhow!("{error:#}. The \"\"\" block that starts in line {start} was not sent");
                    broken = Some(Step { line_number: self.lines_taken, input: Err(error) });
                }
                _ => {}
            }
            // Nothing of a broken block is kept, however long it goes on.
            if broken.is_some() {
                blocks.forget_lines();
                size = 0;
            }
        }
        let never_closed = Err(anyhow!("this \"\"\" is never closed, so the message was not sent"));
        broken.unwrap_or(Step { line_number: start, input: never_closed })
    }

    /// Makes all the remaining lines one message.
    pub async fn join_the_rest(&mut self) -> Result<()> {
        let line_number = self.lines_taken + 1;
        let mut size = 0;
        let mut lines = Vec::new();
        while let Some(line) = self.next_line().await {
            let line = line.and_then(|line| add_to_size(&mut size, line));
            lines.push(line.with_context(|| format!("nothing was sent: line {}", self.lines_taken))?);
        }
        self.whole_message = Some(Step { line_number, input: Ok(Input::Message(lines.join("\n"))) });
        Ok(())
    }
}

fn add_to_size(size: &mut u64, line: String) -> Result<String> {
    *size += line.len() as u64 + 1;
    ensure!(*size <= LONGEST_INPUT, "the message is over the limit of {} MiB", LONGEST_INPUT / MIB);
    Ok(line)
}
