//! The REPL where nothing can be painted, as with `TERM=dumb` or output into a pipe. The terminal edits each line.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, OptionFuture};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::Receiver;

use super::launch::Launch;
use super::printer::{Mode, Printer};
use super::{lines, page};
use crate::command::{Blocks, Command, Input};
use crate::protocol::{Connection, ErrorKind, Question, Request, Target};
use crate::render;

struct PlainRepl<'a> {
    connection: &'a Connection,
    printer: &'a Printer,
    lines: Receiver<Result<String>>,
    /// Lines that were typed before a question appeared, and so are no answer to it.
    typed_ahead: VecDeque<Result<String>>,
    blocks: Blocks,
    /// Why the open block cannot be sent. It goes whole or not at all.
    fault_in_block: Option<anyhow::Error>,
    /// The line that is being carried out.
    work: Option<LocalBoxFuture<'a, Result<()>>>,
}

pub async fn main(launch: Launch) -> Result<u8> {
    let printed = Printer::drive(launch, Mode::PlainTerminal, async |connection, printer| {
        let mut repl = PlainRepl {
            connection,
            printer,
            lines: lines::read(),
            typed_ahead: VecDeque::new(),
            blocks: Blocks::default(),
            fault_in_block: None,
            work: None,
        };
        repl.serve().await?;
        printer.forget_failures();
        Ok(())
    });
    Ok(printed.await?.exit_code())
}

impl PlainRepl<'_> {
    async fn serve(&mut self) -> Result<()> {
        let mut ctrl_c = signal(SignalKind::interrupt())?;
        while !self.connection.is_leaving() {
            let question = self.connection.current().question.clone();
            let wants_line = self.work.is_none() || question.is_some();
            if wants_line {
                self.prompt(question.as_deref());
            }
            if wants_line
                && question.is_none()
                && let Some(line) = self.typed_ahead.pop_front()
            {
                self.submit(line);
                continue;
            }
            tokio::select! {
                Some(result) = OptionFuture::from(self.work.as_mut()) => {
                    self.work = None;
                    self.report(result);
                }
                () = self.printer.question_asked() => {}
                _ = ctrl_c.recv() => self.interrupt().await,
                line = self.lines.recv(), if wants_line => self.take(line, question).await,
            }
        }
        Ok(())
    }

    fn prompt(&mut self, question: Option<&Question>) {
        if let Some(question) = question {
            while let Ok(line) = self.lines.try_recv() {
                self.typed_ahead.push_back(line);
            }
            self.printer.prompt(&format!("{} ", render::status::choices(question)));
        } else if !self.blocks.is_open() {
            let position = &self.connection.current().position;
            self.printer.prompt(&page::prompt(&position.name, position.depth));
        }
    }

    /// The user who has interrupted a line need not be told so.
    fn report(&self, result: Result<()>) {
        let error = result.err().map(|error| render::describe(&error));
        if let Some(error) = error.filter(|error| error.kind != ErrorKind::Interrupted) {
            self.printer.fail(&error);
        }
    }

    async fn take(&mut self, line: Option<Result<String>>, question: Option<Arc<Question>>) {
        match (line, question) {
            (Some(line), None) => self.submit(line),
            (Some(line), Some(question)) => {
                let answer = line.ok().and_then(|line| Request::typed_answer(&line, &question));
                if let Some(answer) = answer {
                    self.connection.request(answer).await.ok();
                }
            }
            (None, question) => {
                // Ctrl-D ends one read, not the terminal's input.
                self.lines = lines::read();
                self.printer.prompt("\n");
                if question.is_some() {
                    self.connection.request(Request::StopAnswering).await.ok();
                } else if self.blocks.is_open() {
                    return self.printer.prompt("A \"\"\" block is open. \"\"\" sends it, and Ctrl-C drops it.\n");
                }
                self.start(Ok(Input::Command(Command::Quit)));
            }
        }
    }

    fn submit(&mut self, line: Result<String>) {
        let was_in_block = self.blocks.is_open();
        match line.and_then(|line| self.blocks.take(&line).map_or_else(|| self.connection.parse(&line), Ok)) {
            Err(error) if was_in_block => self.fault_in_block = Some(error.context("the \"\"\" block was not sent")),
            input => {
                let fault = self.fault_in_block.take_if(|_| !self.blocks.is_open());
                self.start(fault.map_or(input, Err));
            }
        }
    }

    fn start(&mut self, input: Result<Input>) {
        let connection = self.connection;
        let work = async move {
            let (_, ticket) = connection.execute(Target::Current, input?).await?;
            if let Some(ticket) = ticket.filter(|ticket| !ticket.is_elsewhere) {
                ticket.finished().await?;
            }
            Ok(())
        };
        self.work = Some(work.boxed_local());
    }

    async fn interrupt(&mut self) {
        self.blocks = Blocks::default();
        self.fault_in_block = None;
        let is_replying = self.connection.current().is_replying;
        if !is_replying && self.work.is_none() {
            self.printer.prompt("\nCtrl-D or /quit leaves digress.");
        }
        if !is_replying {
            self.printer.prompt("\n");
        }
        self.connection.request(Request::Interrupt { target: Target::Current }).await.ok();
    }
}
