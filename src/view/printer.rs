//! Writes events to standard output and error, for a script, a single turn, or a terminal that cannot be painted on.

use std::cell::{Cell, RefCell};
use std::io::{self, Write};
use std::rc::Rc;

use anyhow::Result;
use tokio::sync::Notify;

use super::exit::{CtrlC, Exit, farewell};
use super::launch::Launch;
use super::live::{self, LiveRows};
use super::page::{Page, Stream};
use super::sequencer::Sequencer;
use crate::protocol::{
    ClientAbilities, Connection, Error, ErrorKind, Event, EventKind, Failed, Finished, Notice, Target,
};
use crate::render::{self, DIM, Look};
use crate::session::Outcome;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Script,
    PlainTerminal,
    OneTurn {
        /// Otherwise the caller prints what it makes of the reply.
        streams_reply: bool,
        /// Only errors go to standard error.
        is_quiet: bool,
    },
}

pub struct Printer {
    mode: Mode,
    /// That of the last turn, or else a failure outside any turn.
    ending: RefCell<Option<Result<Finished, Failed>>>,
    /// Each call's tool, and how it ended.
    calls: RefCell<Vec<(String, Outcome)>>,
    sequencer: RefCell<Sequencer>,
    live: RefCell<LiveRows>,
    changed: Notify,
    asked: Notify,
    has_failed: Cell<bool>,
    is_closed: Cell<bool>,
}

/// What is left once the engine has shut down.
pub struct PrinterOutcome {
    pub printer: Rc<Printer>,
    pub connection: Connection,
    code: u8,
}

impl PrinterOutcome {
    pub fn exit_code(&self) -> u8 {
        self.code.max(self.printer.has_failed().into())
    }
}

impl Printer {
    fn new(mode: Mode) -> Rc<Self> {
        let mut page = Page::default();
        if mode != Mode::PlainTerminal {
            page.out = live::look(io::stdout());
            page.err = live::look(io::stderr());
        }
        Rc::new(Self {
            mode,
            sequencer: Sequencer::new(page).into(),
            ending: RefCell::default(),
            calls: RefCell::default(),
            live: RefCell::default(),
            changed: Notify::new(),
            asked: Notify::new(),
            has_failed: false.into(),
            is_closed: false.into(),
        })
    }

    /// Runs `work` while printing its events.
    pub async fn drive(
        mut launch: Launch,
        mode: Mode,
        work: impl AsyncFnOnce(&Connection, &Rc<Printer>) -> Result<()>,
    ) -> Result<PrinterOutcome> {
        let printer = Self::new(mode);
        let is_person = mode == Mode::PlainTerminal;
        let mut exit = Exit::listen(if is_person { CtrlC::StopsTheReply } else { CtrlC::Quits })?;
        let abilities = ClientAbilities {
            can_answer: is_person,
            is_person,
            follows_desk: is_person,
            keeps_to_own_turns: !is_person,
            ..Default::default()
        };
        let listener = printer.clone();
        let first_input = launch.first_input.take();
        let connection = launch.start(abilities, move |event| listener.take(event)).await?;
        printer.sequencer.borrow_mut().page.folds_reasoning = connection.desk().project.display.fold_reasoning;
        let work = async {
            if let Some(input) = first_input {
                connection.execute(Target::Current, input).await?;
            }
            work(&connection, &printer).await
        };
        let printed_work = async {
            tokio::select! {
                biased;
                () = printer.print_until_closed() => {}
                result = work => printer.note_result(result),
            }
            0
        };
        let ended = exit.after(&connection, printed_work).await;
        if let Some(text) = farewell(&connection).filter(|_| is_person && ended.saved.is_ok()) {
            printer.sequencer.borrow_mut().page.line(Stream::Err, DIM, &text);
        }
        printer.note_result(ended.saved);
        printer.flush();
        Ok(PrinterOutcome { printer, connection, code: ended.code })
    }

    fn note_result(&self, result: Result<()>) {
        let Err(error) = result else { return };
        let error = render::describe(&error);
        self.fail(&error);
        self.ending.borrow_mut().get_or_insert(Err(Failed::before_any_request(error)));
    }

    pub fn take_ending(&self) -> Option<Result<Finished, Failed>> {
        self.ending.take()
    }

    pub fn take_calls(&self) -> Vec<(String, Outcome)> {
        self.calls.take()
    }

    fn is_one_turn(&self) -> bool {
        matches!(self.mode, Mode::OneTurn { .. })
    }

    fn shows(&self, kind: &EventKind) -> bool {
        let Mode::OneTurn { streams_reply, is_quiet } = self.mode else { return true };
        match kind {
            EventKind::Text(_) => streams_reply,
            // On a desk, another client may push during this turn.
            EventKind::Shown(_) | EventKind::InView => false,
            EventKind::Notice(notice) if matches!(**notice, Notice::Resumed(_)) => false,
            // The reader has gone, and needs no word on how the turn was stopped.
            _ if self.is_closed.get() => false,
            // A reply that is not whole counts as an error here.
            EventKind::Closing(closing) => !is_quiet || closing.stop.incomplete_reason().is_some(),
            EventKind::Switched | EventKind::Ended(_) | EventKind::Error(_) => true,
            _ => !is_quiet,
        }
    }

    fn take(&self, mut event: Event) {
        let is_one_turn = self.is_one_turn();
        match &mut event.kind {
            EventKind::Question(_) => self.asked.notify_one(),
            EventKind::Result(result) if is_one_turn => {
                self.calls.borrow_mut().push((result.name.clone(), result.outcome))
            }
            EventKind::Ended(ending) => {
                if let Err(failed) = &mut **ending {
                    self.has_failed.set(true);
                    if is_one_turn {
                        spell_out_retry(&mut failed.error, &event.session);
                    }
                }
                self.ending.replace(Some((**ending).clone()));
            }
            _ => {}
        }
        if !self.shows(&event.kind) {
            // Or the text before a call would run into the text after it.
            if let EventKind::Call(_) = event.kind {
                self.sequencer.borrow_mut().end_line();
            }
            return;
        }
        if self.sequencer.borrow_mut().take(event) {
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

    pub fn fail(&self, error: &Error) {
        self.has_failed.set(true);
        self.sequencer.borrow_mut().page.error(error);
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
        let mut sequencer = self.sequencer.borrow_mut();
        let mut pieces = std::mem::take(&mut sequencer.page.pieces);
        if let Some((stream, look)) = painted_stream(&sequencer.page) {
            let (width, height) =
                if stream == Stream::Out { live::size(io::stdout()) } else { live::size(io::stderr()) };
            let mut live = self.live.borrow_mut();
            let mut erased = String::new();
            live.erase(width, 0, &mut erased);
            pieces.insert(0, (stream, erased));
            let mut drawn = String::new();
            live.draw(&sequencer.preview(look, height), width, &mut drawn);
            pieces.push((stream, drawn));
        }
        for run in pieces.chunk_by(|one, next| one.0 == next.0) {
            self.write(run[0].0, &run.iter().map(|(_, text)| text.as_str()).collect::<String>());
        }
    }

    pub fn write(&self, stream: Stream, text: &str) {
        if stream == Stream::Err {
            // There is nowhere left to report this stream's failure.
            io::stderr().write_all(text.as_bytes()).ok();
        } else if !self.is_closed.get()
            && let Err(error) = io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush())
        {
            self.is_closed.set(true);
            self.changed.notify_one();
            let has_reader_gone = error.kind() == io::ErrorKind::BrokenPipe;
            // A reader that has seen enough of one reply is no failure, but a script has lines left that did not run.
            self.has_failed.update(|has_failed| has_failed || !has_reader_gone || !self.is_one_turn());
            if !has_reader_gone {
                self.write(Stream::Err, &format!("error: cannot write to standard output: {error}\n"));
            }
        }
    }
}

/// The stream that gets the live rows, if either is a terminal.
fn painted_stream(page: &Page) -> Option<(Stream, Look)> {
    page.out.map(|look| (Stream::Out, look)).or(page.err.map(|look| (Stream::Err, look)))
}

/// After one turn there is no prompt to type `/retry` at.
fn spell_out_retry(error: &mut Error, session: &str) {
    if let Some(hint) = error.hint.as_mut().filter(|_| error.kind == ErrorKind::Provider) {
        *hint = hint.replace("/retry", &format!("`echo /retry | digress --session {session}`"));
    }
}
