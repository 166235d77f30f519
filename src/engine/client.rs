//! One client, as the engine knows it: its current session, and the messages that wait for it.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, VecDeque};
use std::rc::{Rc, Weak};

use futures_util::future::LocalBoxFuture;
use tokio::sync::{Mutex, Notify, watch};
use tokio_util::sync::CancellationToken;

use super::core::Core;
use super::job::{JobTicket, Turn, TurnNumber};
use super::open_session::OpenSession;
use crate::protocol::{
    ClientAbilities, ClientMessage, DeskUpdate, Event, EventKind, Notice, Port, ServerMessage, SessionId,
};

pub struct Client {
    pub abilities: ClientAbilities,
    pub can_answer: Cell<bool>,
    pub is_leaving: Cell<bool>,
    /// False while its link is broken.
    pub is_present: Cell<bool>,
    pub is_on_other_machine: Cell<bool>,
    /// With `-m`, which wins over an agent's.
    pub has_named_model: Cell<bool>,
    /// The turns that it has started or queued, for as long as they last.
    own_turns: RefCell<Vec<Weak<TurnNumber>>>,
    /// Its requests take this in the order of their arrival, and give it up once they only wait.
    pub order: Mutex<()>,
    /// How many of its commands wait for something other than a sync. An interruption does not wait for those.
    pub slow_commands: watch::Sender<usize>,
    pub stop_commands: RefCell<CancellationToken>,
    /// How often it has stopped its own turns. That stops the requests which wait for their place, too.
    pub stops: Cell<u64>,
    /// The session that holds its quick typed lines. One of them may have moved the client already.
    pub typing_in: RefCell<Option<Rc<OpenSession>>>,
    /// Its last typed line was a pop that failed, so what was typed ahead of that failure is meant for another frame.
    pub has_failed_to_pop: Cell<bool>,
    /// The missing file that its last message was refused for. A second try goes as text.
    pub refused_mentions: RefCell<Vec<String>>,
    current: RefCell<Option<Rc<OpenSession>>>,
    backlog: RefCell<Undelivered>,
    backlog_limit: usize,
    has_news: Notify,
}

#[derive(Default)]
struct Undelivered {
    messages: VecDeque<UndeliveredMessage>,
    shared_bytes: usize,
    /// Shared events have been dropped, and a snapshot is to take their place.
    has_overflowed: bool,
    changed_sessions: BTreeSet<SessionId>,
    has_order_changed: bool,
}

struct UndeliveredMessage {
    message: ServerMessage,
    /// About its size, if it went to every client. What a client asked for itself is never dropped.
    shared_bytes: Option<usize>,
}

fn text_bytes(kind: &EventKind) -> usize {
    match kind {
        EventKind::Text(text) | EventKind::Reasoning(text) | EventKind::Prompt(text) | EventKind::Queued(text) => {
            text.len()
        }
        EventKind::Call(call) => call.arguments.len(),
        EventKind::Ended(ending) => ending.as_ref().as_ref().map_or(0, |finished| finished.text.len()),
        EventKind::Question(question) => crate::render::status::preview(&question.topic).0.len(),
        _ => 0,
    }
}

impl Client {
    pub fn new(abilities: ClientAbilities, backlog_limit: usize) -> Rc<Self> {
        Rc::new(Self {
            abilities,
            can_answer: abilities.can_answer.into(),
            is_leaving: false.into(),
            is_present: true.into(),
            is_on_other_machine: false.into(),
            has_named_model: false.into(),
            own_turns: RefCell::default(),
            order: Mutex::new(()),
            slow_commands: watch::Sender::new(0),
            stop_commands: RefCell::default(),
            stops: 0.into(),
            typing_in: RefCell::default(),
            has_failed_to_pop: false.into(),
            refused_mentions: RefCell::default(),
            current: RefCell::default(),
            backlog: RefCell::default(),
            backlog_limit,
            has_news: Notify::new(),
        })
    }

    pub fn current(&self) -> Rc<OpenSession> {
        self.current.borrow().clone().expect("a client is given a session as it joins")
    }

    pub fn is_in(&self, session: &OpenSession) -> bool {
        self.current.borrow().as_ref().is_some_and(|current| current.id == session.id)
    }

    pub fn is_viewing(&self, session: &OpenSession) -> bool {
        self.abilities.is_person && self.is_present.get() && self.is_in(session)
    }

    /// Returns the one that it was in.
    pub fn set_current(&self, session: Rc<OpenSession>) -> Option<Rc<OpenSession>> {
        self.current.replace(Some(session))
    }

    pub fn add_own_turn(&self, ticket: &JobTicket) {
        let mut turns = self.own_turns.borrow_mut();
        turns.retain(|turn| turn.strong_count() > 0);
        turns.push(ticket.turn.clone());
    }

    pub fn own_turns(&self) -> Vec<Rc<TurnNumber>> {
        self.own_turns.borrow().iter().filter_map(Weak::upgrade).collect()
    }

    pub fn has_started(&self, turn: Turn) -> bool {
        self.own_turns.borrow().iter().filter_map(Weak::upgrade).any(|own| own.get() == Some(turn.id))
    }

    pub fn hears(&self, session: &OpenSession, turn: Option<Turn>) -> bool {
        !self.abilities.keeps_to_own_turns || turn.map_or_else(|| self.is_in(session), |turn| self.has_started(turn))
    }

    pub fn note_change(&self, session: &SessionId) {
        if self.abilities.follows_desk {
            self.backlog.borrow_mut().changed_sessions.insert(session.clone());
            self.has_news.notify_one();
        }
    }

    pub fn note_new_order(&self) {
        self.backlog.borrow_mut().has_order_changed = self.abilities.follows_desk;
        self.has_news.notify_one();
    }

    pub fn push_own(&self, message: ServerMessage) {
        self.backlog.borrow_mut().messages.push_back(UndeliveredMessage { message, shared_bytes: None });
        self.has_news.notify_one();
    }

    pub fn push_own_event(&self, event: Event) {
        self.push_own(ServerMessage::Event(event));
    }

    pub fn push_shared(&self, event: Event) {
        let mut backlog = self.backlog.borrow_mut();
        if backlog.shared_bytes > self.backlog_limit {
            backlog.messages.retain(|waiting| waiting.shared_bytes.is_none());
            backlog.shared_bytes = 0;
            backlog.has_overflowed = true;
        }
        if !backlog.has_overflowed {
            backlog.add_shared(event);
        }
        self.has_news.notify_one();
    }
}

impl Undelivered {
    fn add_shared(&mut self, event: Event) {
        let mut bytes = text_bytes(&event.kind);
        if let Some(UndeliveredMessage { message: ServerMessage::Event(last), shared_bytes: Some(last_bytes) }) =
            self.messages.back_mut()
            && last.turn == event.turn
            && last.kind.absorb(&event.kind)
        {
            last.number = event.number;
            *last_bytes += bytes;
        } else {
            bytes += size_of::<UndeliveredMessage>();
            self.messages
                .push_back(UndeliveredMessage { message: ServerMessage::Event(event), shared_bytes: Some(bytes) });
        }
        self.shared_bytes += bytes;
    }
}

/// The client leaves when this is dropped.
pub struct LocalPort {
    pub core: Rc<Core>,
    pub client: Rc<Client>,
}

impl Port for LocalPort {
    fn send(&self, message: ClientMessage) {
        tokio::task::spawn_local(self.core.clone().serve_request(self.client.clone(), message));
    }

    fn receive(&self) -> LocalBoxFuture<'_, ServerMessage> {
        Box::pin(async {
            loop {
                if let Some(message) = self.try_receive() {
                    return message;
                }
                self.client.has_news.notified().await;
            }
        })
    }

    /// States are read only now, so that many changes cost one.
    fn try_receive(&self) -> Option<ServerMessage> {
        if std::mem::take(&mut self.client.backlog.borrow_mut().has_overflowed) {
            self.core.tell(&self.client, &self.client.current(), None, Notice::FellBehind);
            return Some(ServerMessage::Snapshot(self.core.catch_up(&self.client).into()));
        }
        let mut backlog = self.client.backlog.borrow_mut();
        if backlog.has_order_changed || !backlog.changed_sessions.is_empty() {
            return Some(ServerMessage::Desk(self.take_update(&mut backlog)));
        }
        let waiting = backlog.messages.pop_front()?;
        backlog.shared_bytes -= waiting.shared_bytes.unwrap_or(0);
        Some(waiting.message)
    }
}

impl LocalPort {
    fn take_update(&self, backlog: &mut Undelivered) -> DeskUpdate {
        let open = self.core.open_sessions();
        let changed_ids = std::mem::take(&mut backlog.changed_sessions);
        let changed = open.iter().filter(|session| changed_ids.contains(&session.id));
        let has_order_changed = std::mem::take(&mut backlog.has_order_changed);
        DeskUpdate {
            current: self.client.current().id.clone(),
            order: has_order_changed.then(|| open.iter().map(|session| session.id.clone()).collect()),
            changed: changed.map(|session| self.core.state_with_status(session, &self.client)).collect(),
        }
    }
}

impl Drop for LocalPort {
    fn drop(&mut self) {
        // Otherwise the engine ends with its client, perhaps after its runtime has.
        if self.core.own_name().is_some() {
            self.core.remove_client(&self.client);
        }
    }
}
