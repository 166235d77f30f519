//! Carries out typed lines in order. Turns never hold a line up; a macro or `/wait` holds those of its own session.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;

use anyhow::Result;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::display::Display;
use super::status;
use crate::command::{self, Command, Desk, Input, Juggle, Tools};
use crate::engine::{Answer, Done, Engine, Seat};
use crate::render::DIM;
use crate::session::one_line;
use crate::store::{Purpose, recall};
use crate::view::answers;
use crate::view::presenter::Stream;

#[derive(Default)]
struct Lines {
    /// The first is under way.
    texts: VecDeque<String>,
    cancel: CancellationToken,
}

#[derive(Clone)]
pub struct Dispatcher {
    pub engine: Engine,
    pub display: Rc<Display>,
    /// By the session that they were typed in.
    lines: Rc<RefCell<HashMap<Rc<str>, Lines>>>,
    /// Ctrl-D is being carried out.
    is_leaving: Rc<Cell<bool>>,
}

impl Dispatcher {
    pub fn new(engine: Engine, display: Rc<Display>) -> Self {
        Self { engine, display, lines: Rc::default(), is_leaving: Rc::default() }
    }

    pub fn waiting(&self) -> Vec<String> {
        self.lines
            .borrow()
            .get(&self.engine.current().id)
            .map_or(Vec::new(), |lines| lines.texts.iter().take(5).map(|text| one_line(text, 60)).collect())
    }

    /// Returns the task, if the line starts at once.
    pub fn submit(&self, text: String, question_seen: Option<u64>) -> Option<JoinHandle<()>> {
        let seat = self.engine.current();
        let question = self.engine.open_question(&seat);
        if let Some(seen) = question.as_ref().filter(|question| Some(question.id) == question_seen)
            && let Some(answer) = answers::parse(&text, seen)
        {
            self.echo(&seat, &text);
            self.engine.answer(seen.id, answer).ok();
            return None;
        }
        if text.trim().is_empty() {
            return None;
        }
        // Anything but a yes declines a command's own question.
        if let Some(question) = question.filter(|_| !seat.is_busy()) {
            self.engine.answer(question.id, Answer::Deny).ok();
        }
        let input = self.engine.parse(&text).ok();
        self.remember(&seat, &text, input.as_ref());
        let (mut all, this) = (self.lines.borrow_mut(), self.clone());
        let Some(lines) = all.get_mut(&seat.id) else {
            all.entry(seat.id.clone()).or_default().texts.push_back(text);
            return Some(tokio::task::spawn_local(this.work_through(seat)));
        };
        if lines.texts.len() == 1 && may_overtake(input, self.engine.parse(&lines.texts[0]).ok()) {
            return Some(tokio::task::spawn_local(async move { drop(this.run(&seat, &text).await) }));
        }
        lines.texts.push_back(text);
        None
    }

    /// A line is filed under the session that gets its text, so that deleting the session forgets it.
    fn remember(&self, seat: &Seat, text: &str, input: Option<&Input>) {
        let engine = &self.engine;
        if engine.options.no_save {
            return;
        }
        let told = match input {
            Some(Input::Command(Command::Juggle(Juggle::Tell { name, .. }))) => {
                let open = engine.find_seat(name).map(|seat| seat.stored_id());
                open.or_else(|| engine.library.find(name, Purpose::Write).ok())
            }
            _ => None,
        };
        // The journal reports a failing disk; recall is only a convenience.
        recall::append(&engine.paths, &told.unwrap_or_else(|| seat.stored_id()), text).ok();
    }

    async fn work_through(self, mut seat: Rc<Seat>) {
        let key = seat.id.clone();
        loop {
            let Some((text, cancel)) = self.begin_next(&key) else { return };
            match cancel.run_until_cancelled(self.run(&seat, &text)).await {
                Some(moved_to) => seat = moved_to.unwrap_or(seat),
                None => self.display.stage.borrow_mut().page.line(
                    Stream::Err,
                    DIM,
                    &format!("Stopped {}.", one_line(&text, 60)),
                ),
            }
            self.lines.borrow_mut().get_mut(&key).map(|lines| lines.texts.pop_front());
            self.display.touch();
        }
    }

    fn begin_next(&self, key: &Rc<str>) -> Option<(String, CancellationToken)> {
        let mut all = self.lines.borrow_mut();
        let lines = all.get_mut(key)?;
        let Some(text) = lines.texts.front().filter(|_| !lines.cancel.is_cancelled() && !self.engine.is_quitting())
        else {
            let dropped = all.remove(key)?.texts.len();
            if dropped > 0 {
                self.display.fail(&anyhow::anyhow!(
                    "{} did not run; the up arrow recalls them",
                    crate::words::count(dropped, "held line")
                ));
            }
            return None;
        };
        Some((text.clone(), lines.cancel.clone()))
    }

    fn echo(&self, seat: &Seat, text: &str) {
        self.display.stage.borrow_mut().page.echo(&status::prompt(seat), text);
    }

    async fn run(&self, seat: &Rc<Seat>, text: &str) -> Option<Rc<Seat>> {
        if command::is_command(text) {
            self.echo(seat, text);
        }
        self.carry_out(seat, self.engine.parse(text)).await?.moved_to
    }

    /// A failure is shown, and gives `None`.
    pub async fn carry_out(&self, seat: &Rc<Seat>, input: Result<Input>) -> Option<Done> {
        let done = async { self.engine.execute(seat, input?).await }.await;
        done.inspect_err(|error| self.display.fail(error)).ok()
    }

    /// Starts a `/quit` that waits for no other line. `None` if one is under way, and the user insists.
    pub fn quit(&self) -> Option<JoinHandle<()>> {
        if self.is_leaving.replace(true) {
            return None;
        }
        let this = self.clone();
        Some(tokio::task::spawn_local(async move {
            this.carry_out(&this.engine.current(), Ok(Input::Command(Command::Quit))).await;
            this.is_leaving.set(false);
            this.display.touch();
        }))
    }

    pub fn interrupt(&self) {
        let seat = self.engine.current();
        self.engine.interrupt(&seat);
        self.lines.borrow().get(&seat.id).inspect(|lines| lines.cancel.cancel());
    }
}

/// The user can always leave a long wait behind, if only to give an approval elsewhere.
fn may_overtake(typed: Option<Input>, running: Option<Input>) -> bool {
    let is_macro = matches!(running, Some(Input::Macro(_)));
    let Some(Input::Command(typed)) = typed else { return false };
    match typed {
        Command::Quit => is_macro || matches!(running, Some(Input::Command(Command::Tools(Tools::Connect(_))))),
        Command::Help(_)
        | Command::Desk(Desk::Goto(_) | Desk::New { .. } | Desk::List)
        | Command::Juggle(Juggle::Steer(_)) => {
            is_macro || matches!(running, Some(Input::Command(Command::Juggle(Juggle::Wait(_)))))
        }
        _ => false,
    }
}
