//! One client, as the loop knows it.

use std::collections::{BTreeSet, VecDeque};

use tokio_util::sync::CancellationToken;

use super::job::Turn;
use super::view::{ClientRef, SessionRef};
use crate::engine::schedule::Phase;
use crate::protocol::ClientMessage;

#[derive(Clone, Copy, PartialEq)]
pub enum Presence {
    Present,
    /// It may come back over a new link.
    LinkBroken,
    /// What it has begun goes on.
    Gone,
}

pub struct Client {
    pub view: ClientRef,
    pub current: SessionRef,
    pub presence: Presence,
    pub can_answer: bool,
    pub is_leaving: bool,
    /// Its requests that have yet to start, in the order of their arrival.
    pub pending: VecDeque<ClientMessage>,
    /// The turns under way that it has started or steered.
    pub own_turns: BTreeSet<u64>,
    /// The missing file that its last message was refused for. A second try goes as text.
    pub refused_mentions: Vec<String>,
}

impl Client {
    pub fn is_person(&self) -> bool {
        self.view.abilities.is_person
    }

    pub fn is_present(&self) -> bool {
        self.presence == Presence::Present
    }

    pub fn is_viewing(&self, session: &SessionRef) -> bool {
        self.is_person() && self.is_present() && self.current == *session
    }

    pub fn hears(&self, session: &SessionRef, turn: Option<Turn>) -> bool {
        let is_own = || turn.map_or(self.current == *session, |turn| self.own_turns.contains(&turn.id));
        !self.view.abilities.keeps_to_own_turns || is_own()
    }
}

/// A client's line that is being carried out.
pub struct ActiveCommand {
    pub client: ClientRef,
    pub phase: Phase,
    /// Its client's later requests wait for it. What a person types waits in the session's inbox instead.
    pub holds_up_requests: bool,
    pub stop: CancellationToken,
}
