//! Writes events to standard output and error, for a script or a single turn.

use std::cell::{Cell, RefCell};
use std::io::{self, Write};
use std::rc::Rc;

use anyhow::Result;
use tokio::sync::Notify;

use super::Launch;
use super::exit::{CtrlC, Exit};
use super::live::{self, Live};
use super::presenter::{Page, Stream};
use super::stage::Stage;
use crate::engine::{Engine, Event, Failed, Finished, Front, Kind};
use crate::session::Usage;

/// What is printed in place of the reply, however the turn ends.
pub type Report = fn(&Engine, Result<Finished, Failed>) -> String;

pub struct Printer {
    ending: RefCell<Option<Result<Finished, Failed>>>,
    stage: RefCell<Stage>,
    live: RefCell<Live>,
    changed: Notify,
    asked: Notify,
    has_failed: Cell<bool>,
    is_closed: Cell<bool>,
}

impl Printer {
    /// Runs `work` while printing its events, and returns the exit code.
    pub async fn drive(
        launch: Launch,
        front: Front,
        report: Option<Report>,
        work: impl AsyncFnOnce(&Engine, &Rc<Printer>) -> Result<()>,
    ) -> Result<u8> {
        let mut page = Page::default();
        if front != Front::PlainTerminal {
            page.out = live::look(io::stdout());
            page.err = live::look(io::stderr());
        }
        let printer = Rc::new(Self {
            stage: Stage::new(page).into(),
            ending: RefCell::default(),
            live: RefCell::default(),
            changed: Notify::new(),
            asked: Notify::new(),
            has_failed: false.into(),
            is_closed: false.into(),
        });
        let mut exit = Exit::listen(if front == Front::PlainTerminal { CtrlC::StopsTheReply } else { CtrlC::Quits })?;
        let listener = printer.clone();
        let engine = launch.start(front, move |event| listener.take(event, report.is_none()))?;
        let printed_work = async {
            tokio::select! {
                biased;
                () = printer.print_until_closed() => {}
                result = work(&engine, &printer) => printer.note_result(result),
            }
            0
        };
        let ended = exit.after(&engine, printed_work).await;
        printer.note_result(ended.saved);
        printer.flush();
        if let Some((report, ending)) = report.zip(printer.ending.take()) {
            printer.write(Stream::Out, &(report(&engine, ending) + "\n"));
        }
        Ok(ended.code.max(printer.has_failed.get().into()))
    }

    /// A failure outside any turn is reported like a turn's.
    fn note_result(&self, result: Result<()>) {
        let Err(error) = result else { return };
        self.fail(&error);
        let failed = Failed { message: format!("{error:#}"), usage: Usage::default() };
        self.ending.borrow_mut().get_or_insert(Err(failed));
    }

    fn take(&self, event: Event, shows_reply: bool) {
        if let Kind::Question(_) = &event.kind {
            self.asked.notify_one();
        }
        if let Kind::Ended(ending) = &event.kind {
            self.has_failed.update(|has_failed| has_failed || ending.is_err());
            self.ending.replace(Some(ending.clone()));
        }
        if (shows_reply || !matches!(event.kind, Kind::Text(_))) && self.stage.borrow_mut().take(event) {
            self.changed.notify_one();
        }
    }

    /// Deltas that arrive together are written together.
    async fn print_until_closed(&self) {
        while !self.is_closed.get() {
            self.changed.notified().await;
            self.flush();
        }
    }

    pub fn fail(&self, error: &anyhow::Error) {
        self.has_failed.set(true);
        self.stage.borrow_mut().page.fail(error);
        self.changed.notify_one();
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed.get()
    }

    /// For a person, whose slips along the way are no reason for an exit code.
    pub fn forget_failures(&self) {
        self.has_failed.set(false);
    }

    pub async fn question_asked(&self) {
        self.asked.notified().await;
    }

    /// Writes text that leaves its line open for an answer.
    pub fn prompt(&self, text: &str) {
        self.flush();
        self.write(Stream::Err, text);
    }

    pub fn flush(&self) {
        let mut stage = self.stage.borrow_mut();
        let mut pieces = std::mem::take(&mut stage.page.pieces);
        let terminal = stage.page.out.map(|look| (Stream::Out, look, live::size(io::stdout())));
        if let Some((stream, look, (width, height))) =
            terminal.or(stage.page.err.map(|look| (Stream::Err, look, live::size(io::stderr()))))
        {
            let (mut erased, mut drawn, mut live) = (String::new(), String::new(), self.live.borrow_mut());
            live.erase(width, 0, &mut erased);
            live.draw(&stage.preview(look, height), width, &mut drawn);
            pieces.insert(0, (stream, erased));
            pieces.push((stream, drawn));
        }
        for run in pieces.chunk_by(|one, next| one.0 == next.0) {
            self.write(run[0].0, &run.iter().map(|(_, text)| text.as_str()).collect::<String>());
        }
    }

    fn write(&self, stream: Stream, text: &str) {
        if stream == Stream::Err {
            // There is nowhere left to report this stream's failure.
            io::stderr().write_all(text.as_bytes()).ok();
        } else if !self.is_closed.get()
            && let Err(error) = io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush())
        {
            self.is_closed.set(true);
            self.has_failed.set(true);
            self.changed.notify_one();
            if error.kind() != io::ErrorKind::BrokenPipe {
                self.write(Stream::Err, &format!("error: cannot write to standard output: {error}\n"));
            }
        }
    }
}
