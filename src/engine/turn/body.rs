//! The bytes that a journalled request stands for.

use crate::provider::{HistoryEntry, api};
use crate::session::{Message, ModelRequest, Session, Setup};

/// The same journal always gives the same bytes.
pub fn body_of(session: &Session, setup: &Setup, request: &ModelRequest) -> api::Body {
    with_history_of(session, setup, request, |history| api::body(setup, history))
}

pub fn with_history_of<T>(
    session: &Session,
    setup: &Setup,
    request: &ModelRequest,
    read: impl FnOnce(&[HistoryEntry]) -> T,
) -> T {
    let messages = session.tree.as_sent(setup, request);
    let prompt = request.prompt.as_ref().map(|prompt| Message::user(&prompt.get()));
    let mut history = Vec::with_capacity(messages.len() + 1);
    for (node, changed) in &messages {
        let message = changed.as_deref().unwrap_or(&node.message);
        let is_marked = request.marks.contains(&node.id);
        history.push(HistoryEntry { message, is_marked, preamble: setup.preamble_at(node.length) });
    }
    history.extend(prompt.iter().map(HistoryEntry::plain));
    read(&history)
}
