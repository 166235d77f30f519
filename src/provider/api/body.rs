//! A request's bytes. They follow from the setup and the history alone, so a past request can be rebuilt.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::list::wire;
use crate::provider::payload::Payload;
use crate::provider::repair::{HistoryEntry, RepairedTurn, repair};
use crate::session::Setup;

pub struct Body {
    pub payload: Arc<Payload>,
    /// What the reply's thinking will be bound to.
    pub bound: Option<String>,
    /// How many of the oldest images and PDFs it has no room for.
    pub excess_media: usize,
}

pub fn body(setup: &Setup, history: &[HistoryEntry]) -> Body {
    let repaired = repair(setup, history);
    Body { payload: payload(setup, &repaired.turns).into(), bound: repaired.bound, excess_media: repaired.excess_media }
}

fn payload(setup: &Setup, turns: &[RepairedTurn]) -> Payload {
    let mut payload = Payload::default();
    (wire(setup.api).request)(setup, turns).write(&mut payload);
    payload
}

/// The place in the history of what the request holds as that part of that message.
pub fn entry_sent_at(setup: &Setup, history: &[HistoryEntry], message: usize, part: usize) -> Option<usize> {
    /// Each API has its own name for the list.
    #[derive(Deserialize)]
    struct Request {
        #[serde(alias = "input", alias = "contents")]
        messages: Vec<IgnoredAny>,
    }
    let turns = repair(setup, history).turns;
    let sent_before = |turn: usize| {
        serde_json::from_slice(&payload(setup, &turns[..turn]).to_vec())
            .map_or(0, |request: Request| request.messages.len())
    };
    let turn = Vec::from_iter(0..=turns.len()).partition_point(|turn| sent_before(*turn) <= message).checked_sub(1)?;
    let first = turns.get(turn)?.first_entry as usize;
    let end = turns.get(turn + 1).map_or(history.len(), |next| next.first_entry as usize).max(first + 1);
    // A turn's results are each a message in some APIs, and each a part in others.
    let mut parts_before = message - sent_before(turn) + part;
    for (index, entry) in history.get(first..end)?.iter().enumerate() {
        match parts_before.checked_sub(entry.message.parts.len()) {
            Some(left) => parts_before = left,
            None => return Some(first + index),
        }
    }
    Some(end - 1)
}
