//! Clients that come to a desk which has a process of its own, and go again.

use std::rc::Rc;

use anyhow::{Result, bail};

use super::client::{Client, LocalPort};
use super::core::Core;
use super::open_session::OpenSession;
use crate::desk::greeting::Entry;
use crate::files::MIB;
use crate::protocol::{DeskPlace, DeskSnapshot, EventKind, JoinOptions, Notice, Opening, Problem};
use crate::provider;
use crate::store::Purpose;

/// How far a client may fall behind before it gets a snapshot instead.
const BACKLOG_LIMIT: usize = 4 * MIB as usize;

impl Core {
    pub(super) fn place(&self) -> Option<DeskPlace> {
        let folder = self.project.paths.cwd.to_string_lossy().into();
        Some(DeskPlace { name: self.own_name()?.into(), folder, host: None })
    }

    pub(super) fn join(self: &Rc<Self>, entry: &Entry) -> Result<(LocalPort, DeskSnapshot)> {
        let Entry { abilities, options, .. } = entry;
        if let Some(rule) = options.allow.iter().find(|rule| !self.options.allow.contains(rule)) {
            bail!(Problem::RulesDifferFromDesk {
                desk: self.own_name().unwrap_or_default().into(),
                rule: rule.clone()
            });
        }
        let model = options.model.as_deref().map(|typed| provider::model_name(typed, &self.config())).transpose()?;
        let is_first = self.clients.borrow().is_empty() && self.open_sessions().len() == 1;
        let session = self.session_to_join(options)?;
        // What it has asked for itself is never dropped.
        let client = Client::new(*abilities, if abilities.keeps_to_own_turns { usize::MAX } else { BACKLOG_LIMIT });
        client.has_named_model.set(model.is_some());
        client.is_on_other_machine.set(entry.is_on_other_machine);
        client.set_current(session.clone());
        self.clients.borrow_mut().push(client.clone());
        let port = LocalPort { core: self.clone(), client: client.clone() };

        if let Some(place) = self.place().filter(|_| abilities.is_person) {
            self.tell(&client, &session, None, Notice::AtDesk { place, allowed: self.options.allow.clone() });
        }
        self.tell_unheard(&client);
        self.introduce(&client, &session, model);
        if abilities.is_person {
            session.take_recent_as_unseen();
        }
        let last_current = self.last_current();
        let snapshot = self.catch_up(&client);
        // A program that has come for one session does not move the person who comes next.
        if !abilities.is_person && last_current.is_used.get() {
            self.desk.borrow_mut().last_current = Some(last_current);
        } else if is_first && !last_current.is_used.get() && last_current.id != session.id {
            // The empty session that a new desk opens with is not wanted.
            self.remove(&last_current, None);
        }
        self.store_desk();
        self.state_changed.notify_waiters();
        Ok((port, snapshot))
    }

    fn session_to_join(self: &Rc<Self>, options: &JoinOptions) -> Result<Rc<OpenSession>> {
        if let Some(session) = options.returns_to.as_ref().and_then(|id| self.find_open(id)) {
            return Ok(session);
        }
        match &options.opening {
            Opening::Fresh | Opening::Continue => Ok(self.last_current()),
            Opening::Session(wanted) => match self.find_open(wanted) {
                Some(open) if open.is_used.get() || *open.id == **wanted => Ok(open),
                _ => self.open_stored(&self.library.find(wanted, Purpose::Write)?),
            },
            Opening::Named(name) => match self.find_open(name) {
                Some(open) => Ok(open),
                None => Ok(self.open_named(name)?.unwrap_or_else(|| self.add_fresh(name))),
            },
        }
    }

    /// For a client that has no earlier events. Those that it is told here follow the snapshot.
    pub(super) fn catch_up(self: &Rc<Self>, client: &Client) -> DeskSnapshot {
        let session = client.current();
        let snapshot = self.snapshot(client);
        let tell = |kind: EventKind| self.tell(client, &session, None, kind);
        if session.job_in_view().is_some() {
            tell(Notice::Resumed(session.position()).into());
        } else if session.is_used.get() {
            session.greeting(session.missed().filter(|_| client.abilities.is_person)).into_iter().for_each(tell);
        }
        self.tell_all_of(client, self.go_to(client, &session));
        if client.can_answer.get() && !client.abilities.is_person {
            self.repeat_all_questions(client);
        }
        snapshot
    }

    /// What it has begun goes on.
    pub(super) fn remove_client(self: &Rc<Self>, client: &Rc<Client>) {
        self.clients.borrow_mut().retain(|other| !Rc::ptr_eq(other, client));
        self.set_present(client, false);
    }

    /// Whether nothing would be cut short or lost if the process ended now.
    pub(super) fn is_idle(&self) -> bool {
        let is_at_work = |session: &Rc<OpenSession>| session.is_at_work() || session.typed_lines.borrow().is_some();
        !self.clients.borrow().iter().any(|client| client.is_present.get())
            && !self.loaded_sessions().iter().any(is_at_work)
            && self.requests_under_way.get() == 0
            && self.background_tasks.get() == 0
            && self.unsaved.borrow().is_empty()
    }
}
