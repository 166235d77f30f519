//! Carries out typed lines in order. Turns never hold a line up; a macro or `/wait` holds those of its own session.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;

use anyhow::Result;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::display::Display;
use crate::command::{self, Command, Desk, Input, Juggle};
use crate::engine::{Answer, Engine, Seat};
use crate::session::one_line;
use crate::store::recall;
use crate::view::presenter;

#[derive(Default)]
struct Lines {
    /// The first is under way.
    texts: VecDeque<String>,
    is_macro: bool,
    cancel: CancellationToken,
}

#[derive(Clone)]
pub struct Dispatcher {
    pub engine: Engine,
    pub display: Rc<Display>,
    /// By the session that they were typed in.
    lines: Rc<RefCell<HashMap<Rc<str>, Lines>>>,
}

impl Dispatcher {
    pub fn new(engine: Engine, display: Rc<Display>) -> Self {
        Self { engine, display, lines: Rc::default() }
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
        if let Some((id, answer)) =
            question.filter(|_| question == question_seen).and_then(|id| Some((id, self.as_answer(&text, id)?)))
        {
            self.echo(&seat, &text);
            self.engine.answer(id, answer).ok();
            return None;
        }
        if text.trim().is_empty() {
            return None;
        }
        let input = self.engine.parse(&text).ok();
        self.remember(&seat, &text, input.as_ref());
        let (mut all, this) = (self.lines.borrow_mut(), self.clone());
        let Some(lines) = all.get_mut(&seat.id) else {
            all.entry(seat.id.clone()).or_default().texts.push_back(text);
            return Some(tokio::task::spawn_local(this.work_through(seat)));
        };
        let leaves_it_alone = matches!(
            input,
            Some(Input::Command(
                Command::Help(_)
                    | Command::Desk(Desk::Goto(_) | Desk::New { .. } | Desk::List)
                    | Command::Juggle(Juggle::Steer(_))
            ))
        );
        if lines.is_macro && leaves_it_alone {
            return Some(tokio::task::spawn_local(async move { this.run(&seat, &text).await }));
        }
        // Anything but a yes declines a command's own question.
        question.filter(|_| !seat.is_busy()).map(|id| self.engine.answer(id, Answer::Deny));
        lines.texts.push_back(text);
        None
    }

    fn as_answer(&self, text: &str, question: u64) -> Option<Answer> {
        match text.trim().to_lowercase().as_str() {
            "y" | "yes" | "once" => Some(Answer::Once),
            "n" | "no" | "deny" => Some(Answer::Deny),
            "s" | "session" | "a" | "always" if self.display.offers_session(question) => Some(Answer::Session),
            _ => None,
        }
    }

    /// A line is filed under the session that gets its text, so that deleting the session forgets it.
    fn remember(&self, seat: &Seat, text: &str, input: Option<&Input>) {
        let engine = &self.engine;
        let told = match input {
            Some(Input::Command(Command::Juggle(Juggle::Tell { name, .. }))) => {
                engine.find_seat(name).map(|seat| seat.id.to_string()).or_else(|| engine.library.find(name, false).ok())
            }
            _ => None,
        };
        if !engine.options.no_save {
            // The journal reports a failing disk; recall is only a convenience.
            recall::append(&engine.paths, told.as_deref().unwrap_or(&seat.id), text).ok();
        }
    }

    async fn work_through(self, mut seat: Rc<Seat>) {
        let key = seat.id.clone();
        loop {
            let Some((text, cancel)) = self.begin_next(&key) else { return };
            let (before, is_move) = (self.engine.current(), !matches!(self.engine.parse(&text), Ok(Input::Macro(_))));
            cancel.run_until_cancelled(self.run(&seat, &text)).await;
            if is_move && before.id != self.engine.current().id {
                seat = self.engine.current();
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
        lines.is_macro = matches!(self.engine.parse(text), Ok(Input::Macro(_)));
        Some((text.clone(), lines.cancel.clone()))
    }

    fn echo(&self, seat: &Seat, text: &str) {
        self.display
            .stage
            .borrow_mut()
            .page
            .echo(&presenter::prompt(&seat.name(), seat.read(|session| session.top().depth)), text);
    }

    async fn run(&self, seat: &Rc<Seat>, text: &str) {
        if command::is_command(text) {
            self.echo(seat, text);
        }
        self.carry_out(seat, self.engine.parse(text)).await;
    }

    pub async fn carry_out(&self, seat: &Rc<Seat>, input: Result<Input>) {
        if let Err(error) = async { self.engine.execute(seat, input?).await }.await {
            self.display.fail(&error);
        }
    }

    pub fn interrupt(&self) {
        let seat = self.engine.current();
        self.engine.interrupt(&seat);
        self.lines.borrow().get(&seat.id).inspect(|lines| lines.cancel.cancel());
    }
}
