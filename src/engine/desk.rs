//! Which sessions are open, and which is current.

use std::rc::{Rc, Weak};

use anyhow::{Context, Result, anyhow, ensure};

use super::{Engine, Front, Kind, Seat, State};
use crate::files::{self, Stamp};
use crate::session::{Change, FORMAT, Header, ModelName, Outcome, Session, Settings};
use crate::store::desk::Desk;
use crate::store::journal::{self, HeldElsewhere};
use crate::store::{Journal, Purpose};
use crate::words;

const FIRST_NAME: &str = "main";
const LONGEST_NAME: usize = 64;

#[derive(Clone, Debug, Default)]
pub enum Opening {
    #[default]
    Fresh,
    Continue,
    /// By id or name.
    Session(String),
}

#[derive(Default)]
pub struct Open {
    seats: Vec<Rc<Seat>>,
    current: Option<Rc<Seat>>,
    /// The ids that were last put in the desk file, with the current one last.
    stored: Vec<String>,
    /// The desk file as it was left then.
    stamp: Option<Stamp>,
    is_opening: bool,
    /// Stored sessions that are being worked on without being on the desk.
    visited: Vec<Weak<Seat>>,
}

impl Engine {
    pub fn seats(&self) -> Vec<Rc<Seat>> {
        self.desk.borrow().seats.clone()
    }

    /// The desk's sessions, and those that are being visited.
    pub(super) fn loaded(&self) -> Vec<Rc<Seat>> {
        let mut desk = self.desk.borrow_mut();
        let Open { seats, visited, .. } = &mut *desk;
        visited.retain(|seat| {
            seat.upgrade().is_some_and(|seat| !seat.is_closed() && !seats.iter().any(|open| Rc::ptr_eq(open, &seat)))
        });
        seats.iter().cloned().chain(visited.iter().filter_map(Weak::upgrade)).collect()
    }

    pub fn current(&self) -> Rc<Seat> {
        self.desk.borrow().current.clone().expect("starting the engine opens a session")
    }

    /// An open session, by name or id.
    pub fn find_seat(&self, wanted: &str) -> Option<Rc<Seat>> {
        let is_wanted = |seat: &&Rc<Seat>| {
            *seat.name() == *wanted || *seat.id == *wanted || seat.read(|session| session.header.id == wanted)
        };
        self.desk.borrow().seats.iter().find(is_wanted).cloned()
    }

    pub fn seat(&self, wanted: &str) -> Result<Rc<Seat>> {
        self.find_seat(wanted)
            .with_context(|| words::unknown("open session", wanted, self.seats().iter().map(|seat| seat.name())))
    }

    pub(super) fn open(&self, opening: Opening) -> Result<()> {
        self.desk.borrow_mut().is_opening = true;
        let mut desk_problem = None;
        let desk = if matches!(opening, Opening::Continue) && self.options.front != Front::Run {
            // The journals are what matters: without the desk, the last used one opens.
            Desk::read(&self.paths).unwrap_or_else(|error| {
                desk_problem = Some(error);
                None
            })
        } else {
            None
        };
        let seat = match (&opening, desk.map(|desk| self.reopen(desk)).transpose()?.flatten()) {
            (_, Some(seat)) => Some(seat),
            (Opening::Fresh, _) => None,
            (Opening::Continue, _) => self.library.last_used().map(|id| self.open_stored(&id)).transpose()?,
            (Opening::Session(wanted), _) => Some(self.open_stored(&self.library.find(wanted, Purpose::Write)?)?),
        };
        let is_stored = seat.is_some();
        let seat = seat.unwrap_or_else(|| self.add_fresh());
        self.go_to(&seat);
        if is_stored {
            self.greet(&seat);
        } else if matches!(opening, Opening::Continue) {
            self.notice(&seat, "This project has no stored session yet, so this is a new one.");
        }
        if let Some(problem) = desk_problem {
            self.notice(&seat, format!("The list of open sessions cannot be read: {problem:#}"));
        }
        self.desk.borrow_mut().is_opening = false;
        if self.options.model.is_some() && seat.read(|session| session.settings().model != self.default_model) {
            self.keep_on_opening(&seat, Some("-m"), vec![Change::Model(self.default_model.clone())]);
            self.notice(&seat, format!("The model is now {}.", self.default_model));
        }
        Ok(())
    }

    /// A disk that takes no writes does not keep a session from being read.
    fn keep_on_opening(&self, seat: &Rc<Seat>, label: Option<&str>, changes: Vec<Change>) {
        if let Err(error) = self.keep(seat, label, changes) {
            self.notice(seat, format!("{error:#}."));
        }
    }

    /// One session that cannot be opened does not keep the others shut, unless it is the current one.
    fn reopen(&self, desk: Desk) -> Result<Option<Rc<Seat>>> {
        let mut problems = Vec::new();
        let mut current = None;
        for header in desk.sessions {
            let is_current = header.id == desk.current;
            let seat = if self.paths.journal(&header.id).exists() {
                self.open_stored(&header.id)
            } else if desk.used.contains(&header.id) {
                continue;
            } else {
                // No file locks an unused session's id, and another process may be reopening this desk too.
                let seat = self.create(Header { id: journal::new_id(), ..header }, None);
                self.add(&seat);
                Ok(seat)
            };
            match seat {
                Ok(seat) if is_current => current = Some(seat),
                Ok(_) => {}
                Err(error) if is_current => return Err(error),
                Err(error) => problems.push(error),
            }
        }
        let Some(current) = current.or_else(|| self.seats().pop()) else { return Ok(None) };
        for problem in problems {
            self.notice(&current, format!("Left closed: {problem:#}"));
        }
        Ok(Some(current))
    }

    pub(super) fn header(&self, name: &str, model: ModelName) -> Header {
        Header {
            digress: FORMAT,
            id: journal::new_id(),
            name: name.into(),
            project: self.paths.project_name(),
            created: files::now(),
            model,
            parent: None,
            worktree: None,
        }
    }

    /// What a frame starts with.
    pub(super) fn configured(&self, model: ModelName) -> Settings {
        let mut settings =
            Settings { model, system: self.config.system_prompt.as_deref().map(Into::into), ..Settings::default() };
        settings.tools.toolsets.extend(self.config.toolsets.iter().map(|name| (name.to_lowercase(), None)));
        settings
            .tools
            .servers
            .extend(self.config.mcp.iter().filter(|(_, server)| server.autoconnect).map(|(name, _)| name.clone()));
        settings.prompts.servers = settings.tools.servers.clone();
        settings
    }

    /// A session that has no file until its first commit. Without `settings`, it takes the config's.
    pub(super) fn create(&self, header: Header, settings: Option<Settings>) -> Rc<Seat> {
        let journal = if self.options.no_save {
            Journal::default()
        } else {
            Journal::create(self.paths.journal(&header.id), &header)
        };
        let settings = settings.unwrap_or_else(|| self.configured(header.model.clone()));
        let seat = Seat::new(Session::new(header), journal);
        let changes = seat.read(|session| session.settings().changes_to(&settings));
        if !changes.is_empty() {
            seat.stage(None, changes);
        }
        seat
    }

    pub(super) fn add(&self, seat: &Rc<Seat>) {
        self.rename(seat);
        self.desk.borrow_mut().seats.push(seat.clone());
    }

    fn add_fresh(&self) -> Rc<Seat> {
        let seat = self.create(self.header(FIRST_NAME, self.default_model.clone()), None);
        self.add(&seat);
        seat
    }

    /// `wanted`, or else the first of `wanted-2`, `wanted-3`… that no session but `except` has.
    pub fn free_name(&self, wanted: &str, except: Option<&Rc<Seat>>) -> String {
        let is_free = |name: &String| {
            self.find_seat(name).is_none_or(|holder| except.is_some_and(|seat| Rc::ptr_eq(seat, &holder)))
        };
        [wanted.to_owned()]
            .into_iter()
            .chain((2..).map(|number| format!("{wanted}-{number}")))
            .find(is_free)
            .unwrap_or_default()
    }

    pub(super) fn rename(&self, seat: &Rc<Seat>) {
        let name = self.free_name(&seat.read(|session| session.name().to_owned()), Some(seat));
        seat.name.replace(name.into());
    }

    pub(super) fn check_name(&self, name: &str) -> Result<()> {
        ensure!(
            !name.trim().is_empty() && !name.contains(char::is_control),
            "a session's name needs visible characters, on one line"
        );
        ensure!(name.chars().count() <= LONGEST_NAME, "a session's name can have at most {LONGEST_NAME} characters");
        ensure!(self.find_seat(name).is_none(), "a session called {name} is already open; /goto goes there");
        Ok(())
    }

    pub(super) fn open_stored(&self, id: &str) -> Result<Rc<Seat>> {
        if let Some(seat) = self.find_seat(id) {
            return Ok(seat);
        }
        let seat = self.load_stored(id)?;
        // The untouched session that every start opens gives way to a stored one of its name.
        self.desk.borrow_mut().seats.retain(|open| open.is_used.get() || open.name() != seat.name());
        self.add(&seat);
        Ok(seat)
    }

    /// Opens a stored session without putting it on the desk.
    pub(super) fn load_stored(&self, id: &str) -> Result<Rc<Seat>> {
        if let Some(seat) = self.loaded().into_iter().find(|seat| *seat.id == *id) {
            return Ok(seat);
        }
        let (path, mut torn) = (self.paths.journal(id), None);
        let seat = if self.options.no_save {
            Seat::new(journal::read(&path)?, Journal::default())
        } else {
            let fallback = Header { id: id.into(), ..self.header(FIRST_NAME, self.default_model.clone()) };
            let opened = Journal::open(&path, fallback).map_err(|error| match error.is::<HeldElsewhere>() {
                true => anyhow!("session {id} cannot be opened: {error}. To go on in a fork of it, start digress and type `/resume {id} fork=yes`"),
                false => error,
            })?;
            torn = opened.torn;
            Seat::new(opened.session, opened.journal)
        };
        if let Some(aside) = torn {
            self.notice(
                &seat,
                format!("The last record of {} was torn; it is set aside in {}.", seat.name(), aside.display()),
            );
        }
        self.close_open_calls(&seat);
        self.desk.borrow_mut().visited.push(Rc::downgrade(&seat));
        Ok(seat)
    }

    /// A call without a result may or may not have run, so it is never run again.
    fn close_open_calls(&self, seat: &Rc<Seat>) {
        let text = "outcome unknown: digress stopped during this call. It may have run, and is not run again.";
        let mut chain = seat.read(|session| session.tree.chain(session.head()));
        seat.read(|session| {
            for call in session.unfinished_calls() {
                chain.say(session.top().id, crate::session::Message::from(call.answer(Outcome::Unknown, text)));
            }
        });
        if chain.changes.is_empty() {
            return;
        }
        self.notice(
            seat,
            format!(
                "{} did not finish: outcome unknown, and not run again.",
                words::count(chain.changes.len(), "tool call")
            ),
        );
        self.keep_on_opening(seat, None, chain.finish());
    }

    /// Shows where a stored session stands.
    pub(super) fn greet(&self, seat: &Seat) {
        if self.options.front != Front::Run {
            self.notice(seat, format!("Resumed {}.", self.describe(seat)));
            self.show_tail(seat, 1);
        }
        if seat.read(Session::is_unanswered) {
            self.notice(seat, "The last prompt went unanswered; /retry sends it again.");
        }
        self.offer_queue(seat);
    }

    pub(super) fn go_to(&self, seat: &Rc<Seat>) {
        self.desk.borrow_mut().current = Some(seat.clone());
        if !seat.is_busy() {
            seat.state.set(State::Idle);
        }
        self.store_desk();
        self.emit(seat, None, Kind::Switched);
        self.repeat_question(seat);
    }

    pub(super) fn close(&self, seat: &Rc<Seat>) {
        self.desk.borrow_mut().seats.retain(|open| !Rc::ptr_eq(open, seat));
        if Rc::ptr_eq(&self.current(), seat) {
            self.go_to(&self.seats().pop().unwrap_or_else(|| self.add_fresh()));
        }
        self.store_desk();
    }

    /// Makes this the desk that `-c` brings back, unless nobody has used it.
    pub(super) fn store_desk(&self) {
        let mut open = self.desk.borrow_mut();
        let is_worth_keeping =
            open.seats.len() > 1 || !open.stored.is_empty() || open.seats.iter().any(|seat| seat.is_used());
        let has_desk = self.options.front.is_typed() || self.options.front == Front::Script;
        if !is_worth_keeping || !has_desk || self.options.no_save || open.is_opening {
            return;
        }
        let Some(current) = open.current.clone() else { return };
        let used: Vec<String> = open.seats.iter().filter(|seat| seat.is_used()).map(|seat| seat.stored_id()).collect();
        let all = open.seats.iter().map(|seat| seat.stored_id());
        let ids: Vec<String> = all.chain(used.clone()).chain([current.stored_id()]).collect();
        // Another process in this project may have stored its desk since.
        if ids == open.stored && Desk::stamp(&self.paths) == open.stamp {
            return;
        }
        let sessions = open.seats.iter().map(|seat| seat.read(|session| session.header.clone())).collect();
        let desk = Desk { current: current.stored_id(), sessions, used };
        match desk.write(&self.paths) {
            Ok(()) => {
                open.stored = ids;
                open.stamp = Desk::stamp(&self.paths);
            }
            Err(error) => self.notice(&current, format!("-c may not find this desk: {error:#}")),
        }
    }
}
