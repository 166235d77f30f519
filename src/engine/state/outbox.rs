//! The channel from the loop to one client. Pieces of a reply are joined while they wait, and so are a session's states.

use std::cell::RefCell;
use std::collections::VecDeque;

use tokio::sync::Notify;

use crate::protocol::{DeskSnapshot, DeskUpdate, Event, EventKind, ServerMessage};

pub struct ClientChannel {
    waiting: RefCell<Undelivered>,
    /// In bytes of shared events.
    limit: usize,
    has_news: Notify,
}

#[derive(Default)]
struct Undelivered {
    /// It goes first, so that no event is newer than the states that a client knows.
    update: Option<DeskUpdate>,
    messages: VecDeque<UndeliveredMessage>,
    shared_bytes: usize,
    lag: Lag,
}

/// Once shared events have been dropped, a snapshot takes their place.
#[derive(Clone, Copy, Default, PartialEq)]
enum Lag {
    #[default]
    None,
    Overflowed,
    SnapshotAskedFor,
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

impl ClientChannel {
    pub fn new(limit: usize) -> Self {
        Self { waiting: RefCell::default(), limit, has_news: Notify::new() }
    }

    pub fn push_own(&self, message: ServerMessage) {
        self.waiting.borrow_mut().messages.push_back(UndeliveredMessage { message, shared_bytes: None });
        self.has_news.notify_one();
    }

    pub fn push_shared(&self, event: Event) {
        let mut waiting = self.waiting.borrow_mut();
        if waiting.shared_bytes > self.limit {
            waiting.messages.retain(|message| message.shared_bytes.is_none());
            waiting.shared_bytes = 0;
            waiting.lag = Lag::Overflowed;
        }
        if waiting.lag == Lag::None {
            waiting.add_shared(event);
        }
        self.has_news.notify_one();
    }

    pub fn push_update(&self, mut update: DeskUpdate) {
        let mut waiting = self.waiting.borrow_mut();
        if let Some(mut older) = waiting.update.take() {
            older.changed.retain(|old| update.changed.iter().all(|new| new.id != old.id));
            update.changed.append(&mut older.changed);
            update.order = update.order.or(older.order);
        }
        waiting.update = Some(update);
        self.has_news.notify_one();
    }

    /// Ends an overflow.
    pub fn push_snapshot(&self, snapshot: DeskSnapshot) {
        let mut waiting = self.waiting.borrow_mut();
        let message = ServerMessage::Snapshot(snapshot.into());
        waiting.messages.push_front(UndeliveredMessage { message, shared_bytes: None });
        waiting.update = None;
        waiting.lag = Lag::None;
        self.has_news.notify_one();
    }

    /// A snapshot is made only for a client that reads again.
    pub fn take(&self, ask_for_snapshot: impl FnOnce()) -> Option<ServerMessage> {
        let mut waiting = self.waiting.borrow_mut();
        if waiting.lag == Lag::Overflowed {
            waiting.lag = Lag::SnapshotAskedFor;
            ask_for_snapshot();
        }
        if waiting.lag != Lag::None {
            return None;
        }
        let opens_with_snapshot =
            matches!(waiting.messages.front(), Some(UndeliveredMessage { message: ServerMessage::Snapshot(_), .. }));
        if let Some(update) = waiting.update.take_if(|_| !opens_with_snapshot) {
            return Some(ServerMessage::Desk(update));
        }
        let next = waiting.messages.pop_front()?;
        waiting.shared_bytes -= next.shared_bytes.unwrap_or(0);
        Some(next.message)
    }

    pub async fn news(&self) {
        self.has_news.notified().await;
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
