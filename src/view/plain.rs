//! The REPL where nothing can be painted, as with `TERM=dumb` or output into a pipe. The terminal edits each line.

use std::collections::VecDeque;
use std::rc::Rc;

use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, OptionFuture};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::Receiver;

use super::printer::Printer;
use super::{Launch, answers, lines, presenter};
use crate::command::{Blocks, Command, Input};
use crate::engine::{Answer, Engine, Front, Question};

struct PlainRepl<'a> {
    engine: &'a Engine,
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
    Printer::drive(launch, Front::PlainTerminal, None, async |engine, printer| {
        let mut repl = PlainRepl {
            engine,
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
    })
    .await
}

impl PlainRepl<'_> {
    async fn serve(&mut self) -> Result<()> {
        let mut ctrl_c = signal(SignalKind::interrupt())?;
        while !self.engine.is_quitting() {
            let question = self.engine.open_question(&self.engine.current());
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
                    if let Err(error) = result {
                        self.printer.fail(&error);
                    }
                }
                () = self.printer.question_asked() => {}
                _ = ctrl_c.recv() => self.interrupt(),
                line = self.lines.recv(), if wants_line => self.take(line, question),
            }
        }
        Ok(())
    }

    fn prompt(&mut self, question: Option<&Question>) {
        let seat = self.engine.current();
        if let Some(question) = question {
            while let Ok(line) = self.lines.try_recv() {
                self.typed_ahead.push_back(line);
            }
            self.printer.prompt(&format!("{} ", answers::choices(question)));
        } else if !self.blocks.is_open() {
            self.printer.prompt(&presenter::prompt(&seat.name(), seat.read(|session| session.top().depth)));
        }
    }

    fn take(&mut self, line: Option<Result<String>>, question: Option<Rc<Question>>) {
        match (line, question) {
            (Some(line), None) => self.submit(line),
            (Some(line), Some(question)) => {
                let answer = line.ok().and_then(|line| answers::parse(&line, &question));
                if let Some(answer) = answer {
                    self.engine.answer(question.id, answer).ok();
                }
            }
            (None, question) => {
                // Ctrl-D ends one read, not the terminal's input.
                self.lines = lines::read();
                self.printer.prompt("\n");
                if question.is_some() {
                    self.engine.leave_unattended();
                } else if self.blocks.is_open() {
                    return self.printer.prompt("A \"\"\" block is open. \"\"\" sends it, and Ctrl-C drops it.\n");
                }
                self.start(Ok(Input::Command(Command::Quit)));
            }
        }
    }

    fn submit(&mut self, line: Result<String>) {
        let was_in_block = self.blocks.is_open();
        match line.and_then(|line| self.blocks.take(&line).map_or_else(|| self.engine.parse(&line), Ok)) {
            Err(error) if was_in_block => self.fault_in_block = Some(error.context("the \"\"\" block was not sent")),
            input => {
                let fault = self.fault_in_block.take_if(|_| !self.blocks.is_open());
                self.start(fault.map_or(input, Err));
            }
        }
    }

    fn start(&mut self, input: Result<Input>) {
        let engine = self.engine;
        let work = async move {
            let done = engine.execute(&engine.current(), input?).await?;
            if let Some(ticket) = done.ticket.filter(|_| !done.is_elsewhere) {
                ticket.finished().await?;
            }
            Ok(())
        };
        self.work = Some(work.boxed_local());
    }

    fn interrupt(&mut self) {
        let seat = self.engine.current();
        self.blocks = Blocks::default();
        self.fault_in_block = None;
        if self.engine.interrupt(&seat) {
            return;
        }
        if let Some(question) = self.engine.open_question(&seat) {
            self.engine.answer(question.id, Answer::Deny).ok();
        } else if self.work.take().is_none() {
            self.printer.prompt("\nCtrl-D or /quit leaves digress.");
        }
        self.printer.prompt("\n");
    }
}
