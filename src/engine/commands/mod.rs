//! Carries out what was typed: one file per family of commands.

mod chat;
mod desk;
mod history;
mod juggle;
mod library;
mod prompts;
mod saves;
mod stack;
mod tools;

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::{Context as _, Result, ensure};

pub use tools::permissions;

use super::job::Job;
use super::{Engine, Finished, Front, Kind, Screen, Seat, Ticket};
use crate::command::{self, Command, Input};
use crate::provider;
use crate::session::{Change, ModelName, Session, Settings, Stop};

const DEEPEST_MACRO: usize = 16;

/// What a line gave at once, and the work that it started.
#[derive(Default)]
pub struct Done {
    pub output: String,
    pub ticket: Option<Ticket>,
    /// The work is in another session, and the next line need not wait for it.
    pub is_elsewhere: bool,
    /// Where the next line belongs, if the command went to another session.
    pub moved_to: Option<Rc<Seat>>,
}

/// One command at work on one session.
struct Context {
    engine: Engine,
    seat: Rc<Seat>,
    done: RefCell<Done>,
}

impl Engine {
    pub fn parse(&self, line: &str) -> Result<Input> {
        command::parse(line, self.config.macros.keys())
    }

    pub async fn execute(&self, seat: &Rc<Seat>, input: Input) -> Result<Done> {
        let context = Context { engine: self.clone(), seat: seat.clone(), done: RefCell::default() };
        match input {
            Input::Nothing => {}
            Input::Message(text) => context.send(&text)?,
            Input::Macro(name) => return self.run_macro(seat, &name).await,
            Input::Command(command) => {
                let result = context.dispatch(command).await;
                self.project.servers.keep(|name| {
                    self.seats()
                        .iter()
                        .any(|seat| seat.read(|session| session.frames().any(|frame| frame.settings.uses_server(name))))
                });
                result?;
            }
        }
        Ok(context.done.take())
    }

    /// Parses a macro and those it calls, so that a slip in any line is found before the first runs.
    fn expand(&self, name: &str, callers: &[&str]) -> Result<Vec<(String, Input)>> {
        ensure!(
            !callers.contains(&name) && callers.len() < DEEPEST_MACRO,
            "the macro /{name} calls itself, or macros nest deeper than {DEEPEST_MACRO}"
        );
        let mut steps = Vec::new();
        for (number, line) in (1..).zip(crate::config::lookup(&self.config.macros, "macro", name)?.1) {
            let place = format!("/{name}, step {number}");
            match self.parse(line).with_context(|| place.clone())? {
                Input::Macro(inner) => steps.extend(self.expand(&inner, &[callers, &[name]].concat())?),
                input => steps.push((place, input)),
            }
        }
        Ok(steps)
    }

    async fn run_macro(&self, seat: &Rc<Seat>, name: &str) -> Result<Done> {
        let steps = self.expand(name, &[])?;
        seat.ensure_idle()?;
        let (mut moved_to, mut output) = (None, String::new());
        for (place, input) in steps {
            let seat = moved_to.clone().unwrap_or_else(|| seat.clone());
            let done = Box::pin(self.execute(&seat, input)).await.with_context(|| place.clone())?;
            moved_to = done.moved_to.or(moved_to);
            output += &done.output;
            if let Some(ticket) = done.ticket.filter(|_| !done.is_elsewhere) {
                let finished =
                    ticket.finished().await.inspect_err(|_| self.notice(&seat, format!("Stopped at {place}.")))?;
                ensure!(finished.stop != Stop::Interrupted, "{place} was interrupted, so the rest did not run");
            }
            if self.is_quitting() {
                break;
            }
        }
        Ok(Done { output, moved_to, ..Done::default() })
    }
}

impl Context {
    async fn dispatch(&self, command: Command) -> Result<()> {
        match command {
            Command::Help(topic) => self.print(command::help(topic.as_deref(), &self.engine.config.macros)?),
            Command::Quit => self.engine.quit().await,
            Command::Desk(command) => self.desk(command).await?,
            Command::Stack(command) => self.stack(command).await?,
            Command::Chat(command) => self.chat(command).await?,
            Command::History(command) => self.history(command).await?,
            Command::Library(command) => self.library(command).await?,
            Command::Tools(command) => self.tools(command).await?,
            Command::Juggle(command) => self.juggle(command).await?,
        }
        Ok(())
    }

    fn read<T>(&self, look: impl FnOnce(&Session) -> T) -> T {
        self.seat.read(look)
    }

    fn print(&self, text: impl Into<String>) {
        let text = text.into();
        self.done.borrow_mut().output.extend([&text, "\n"]);
        self.engine.emit(&self.seat, None, Kind::Output(text));
    }

    fn notice(&self, text: impl Into<String>) {
        self.engine.notice(&self.seat, text);
    }

    /// Returns whether there is a terminal to open it in.
    fn open_screen(&self, screen: Screen) -> bool {
        let has_terminal = self.engine.options.front == Front::Terminal;
        if has_terminal {
            self.engine.emit(&self.seat, None, Kind::Screen(screen));
        }
        has_terminal
    }

    /// Commits as one step that `/undo` takes back.
    fn change(&self, label: &str, changes: Vec<Change>) -> Result<()> {
        self.seat.ensure_idle()?;
        if changes.is_empty() { Ok(()) } else { self.engine.commit(&self.seat, Some(label), changes) }
    }

    fn adjust(&self, label: &str, edit: impl FnOnce(&mut Settings)) -> Result<()> {
        let mut settings = self.read(|session| session.settings().clone());
        edit(&mut settings);
        self.change(label, self.read(|session| session.settings().changes_to(&settings)))
    }

    fn send(&self, text: &str) -> Result<()> {
        let ticket = self.engine.send(&self.seat, text)?;
        self.done.borrow_mut().ticket = Some(ticket);
        Ok(())
    }

    fn start(&self, work: impl AsyncFnOnce(Job) -> Result<Finished> + 'static) -> Result<()> {
        self.seat.ensure_idle()?;
        self.done.borrow_mut().ticket = Some(self.engine.start_job(&self.seat, work));
        Ok(())
    }

    fn model_name(&self, typed: &str) -> Result<ModelName> {
        provider::model_name(typed, &self.engine.config)
    }
}
