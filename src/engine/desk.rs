//! Which sessions are open, and which one each client is in.

use std::rc::{Rc, Weak};

use anyhow::{Result, ensure};

use super::client::Client;
use super::core::Core;
use super::job::Turn;
use super::open_session::{OpenSession, Update};
use crate::files;
use crate::protocol::{Activity, EventKind, Named, Problem};
use crate::session::{FIRST_NAME, FORMAT, Header, ModelName, Session, Settings};
use crate::store::{Journal, journal};

/// It is part of the prompt.
pub const LONGEST_NAME: usize = 64;

#[derive(Default)]
pub struct OpenDesk {
    pub sessions: Vec<Rc<OpenSession>>,
    /// The one that any client went to last, for `-c` and for a client that joins.
    pub last_current: Option<Rc<OpenSession>>,
    /// Stored sessions that are being worked on without being on the desk.
    pub visited: Vec<Weak<OpenSession>>,
    pub is_opening: bool,
}

/// An event for one client, with its session and its turn.
pub type OwnEvent = (Rc<OpenSession>, Option<Turn>, EventKind);

impl Core {
    pub(super) fn open_sessions(&self) -> Vec<Rc<OpenSession>> {
        self.desk.borrow().sessions.clone()
    }

    /// The desk's sessions, and those that are being visited.
    pub(super) fn loaded_sessions(&self) -> Vec<Rc<OpenSession>> {
        let mut desk = self.desk.borrow_mut();
        let OpenDesk { sessions, visited, .. } = &mut *desk;
        let is_only_visited = |session: Rc<OpenSession>| {
            !session.is_closed.get() && !sessions.iter().any(|open| Rc::ptr_eq(open, &session))
        };
        visited.retain(|session| session.upgrade().is_some_and(is_only_visited));
        sessions.iter().cloned().chain(visited.iter().filter_map(Weak::upgrade)).collect()
    }

    pub(super) fn last_current(&self) -> Rc<OpenSession> {
        self.desk.borrow().last_current.clone().expect("opening the desk opens a session")
    }

    /// By name or id.
    pub(super) fn find_open(&self, wanted: &str) -> Option<Rc<OpenSession>> {
        let is_wanted = |open: &&Rc<OpenSession>| {
            **open.name.borrow() == *wanted || *open.id == *wanted || open.read(|session| session.header.id == wanted)
        };
        self.desk.borrow().sessions.iter().find(is_wanted).cloned()
    }

    pub(super) fn open_session(&self, wanted: &str) -> Result<Rc<OpenSession>, Problem> {
        let names = || self.open_sessions().into_iter().map(|session| session.name());
        self.find_open(wanted).ok_or_else(|| Problem::unknown(Named::OpenSession, wanted, names()))
    }

    pub(super) fn new_header(&self, name: &str, model: ModelName) -> Header {
        Header {
            digress: FORMAT,
            id: journal::new_id(),
            name: name.into(),
            project: self.project.paths.project_name(),
            created: files::now(),
            model,
            parent: None,
            worktree: None,
        }
    }

    /// A session that has no file until its first write. Without `settings`, it takes the config's.
    pub(super) fn create(&self, header: Header, settings: Option<Settings>) -> Rc<OpenSession> {
        let journal = if self.options.no_save {
            Journal::default()
        } else {
            Journal::create(self.project.paths.journal(&header.id), &header)
        };
        let settings = settings.unwrap_or_else(|| self.configured_settings(header.model.clone()));
        let session = OpenSession::new(Session::new(header), journal, self.project.clone());
        let changes = session.read(|session| session.settings().changes_to(&settings));
        if !changes.is_empty() {
            session.stage(Update::of(changes));
        }
        session
    }

    pub(super) fn add(&self, session: &Rc<OpenSession>) {
        self.give_free_name(session);
        self.desk.borrow_mut().sessions.push(session.clone());
        self.note_new_order();
    }

    pub(super) fn add_fresh(&self, name: &str) -> Rc<OpenSession> {
        let session = self.create(self.new_header(name, self.default_model()), None);
        self.add(&session);
        session
    }

    fn note_new_order(&self) {
        for client in self.clients.borrow().iter() {
            client.note_new_order();
        }
    }

    /// `wanted`, or else the first of `wanted-2`, `wanted-3`… that no session but `except` has.
    pub(super) fn free_name(&self, wanted: &str, except: Option<&OpenSession>) -> String {
        let is_taken =
            |name: &str| self.find_open(name).is_some_and(|holder| except.is_none_or(|own| own.id != holder.id));
        let mut name = wanted.to_owned();
        for number in 2.. {
            if !is_taken(&name) {
                break;
            }
            name = format!("{wanted}-{number}");
        }
        name
    }

    pub(super) fn give_free_name(&self, session: &OpenSession) {
        let wanted = session.read(|session| session.name().to_owned());
        let name = self.free_name(&wanted, Some(session));
        session.name.replace(name.into());
        self.note_change(session);
    }

    pub(super) fn check_name(&self, name: &str) -> Result<()> {
        ensure!(!name.trim().is_empty() && !name.contains(char::is_control), Problem::NameIsBlank);
        ensure!(name.chars().count() <= LONGEST_NAME, Problem::NameIsTooLong(LONGEST_NAME));
        ensure!(self.find_open(name).is_none(), Problem::NameIsTaken(name.into()));
        Ok(())
    }

    /// Returns the events that the client is to get for it.
    pub(super) fn go_to(self: &Rc<Self>, client: &Client, session: &Rc<OpenSession>) -> Vec<OwnEvent> {
        if let Some(previous) = client.set_current(session.clone()) {
            self.note_departure(&previous);
        }
        self.desk.borrow_mut().last_current = Some(session.clone());
        self.note_arrival(client, session);
        if session.unseen.borrow().is_none() {
            session.activity_at_rest.set(Activity::Idle);
        }
        self.note_change(session);
        self.store_desk();
        let mut events = vec![(session.clone(), None, EventKind::Switched)];
        // Nobody should approve what has scrolled away.
        if let Some((question, turn)) = self.open_question(session).filter(|_| client.abilities.is_person) {
            events.push((session.clone(), turn, EventKind::Question(question)));
        }
        events
    }

    pub(super) fn tell_all_of(&self, client: &Client, events: Vec<OwnEvent>) {
        for (session, turn, kind) in events {
            self.tell(client, &session, turn, kind);
        }
    }

    /// Takes a session off the desk. The clients that were in it go to `instead`, or else to the last one that is open.
    pub(super) fn remove(self: &Rc<Self>, session: &Rc<OpenSession>, instead: Option<Rc<OpenSession>>) {
        self.desk.borrow_mut().sessions.retain(|open| !Rc::ptr_eq(open, session));
        self.note_new_order();
        let clients = self.clients.borrow().clone();
        let displaced: Vec<_> = clients.into_iter().filter(|client| client.is_in(session)).collect();
        let was_last_current = self.desk.borrow().last_current.as_ref().is_some_and(|last| Rc::ptr_eq(last, session));
        if was_last_current || !displaced.is_empty() {
            let next = instead.or_else(|| self.open_sessions().pop()).unwrap_or_else(|| self.add_fresh(FIRST_NAME));
            self.desk.borrow_mut().last_current = Some(next.clone());
            for client in displaced {
                self.tell_all_of(&client, self.go_to(&client, &next));
            }
        }
        self.store_desk();
    }
}
