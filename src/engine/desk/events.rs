//! Telling clients what has happened.

use crate::engine::state::client::Client;
use crate::engine::state::engine_state::{PendingNotice, State};
use crate::engine::state::job::Turn;
use crate::engine::state::view::{ClientRef, SessionRef};
use crate::protocol::{Event, EventKind, Notice, ServerMessage};
use crate::render;

/// A desk that nobody comes back to must not grow without end.
const MOST_PENDING_NOTICES: usize = 50;

/// An event for one client, with its session and its turn.
pub type OwnEvent = (SessionRef, Option<Turn>, EventKind);

fn next_event(state: &mut State, session: &SessionRef, turn: Option<Turn>, kind: EventKind) -> Event {
    if !kind.is_piece_of_reply() {
        state.note_change(session);
    }
    state.last_event += 1;
    state[session].event(state.last_event, turn, kind)
}

pub fn broadcast(state: &mut State, session: &SessionRef, turn: Option<Turn>, kind: impl Into<EventKind>) {
    let event = next_event(state, session, turn, kind.into());
    let is_kept = turn.is_none() && keep_if_no_person_hears(state, &event);
    let mut hearing = state.clients_where(|client| client.hears(session, turn) && (client.is_present() || !is_kept));
    let Some(last) = hearing.pop() else { return };
    for client in hearing {
        client.outbox.push_shared(event.clone());
    }
    last.outbox.push_shared(event);
}

pub fn notify_all(state: &mut State, session: &SessionRef, notice: impl Into<Notice>) {
    broadcast(state, session, None, notice.into());
}

pub fn tell(state: &mut State, client: &ClientRef, session: &SessionRef, kind: impl Into<EventKind>) {
    tell_each(state, client, [(session.clone(), None, kind.into())]);
}

pub fn tell_each(state: &mut State, client: &ClientRef, events: impl IntoIterator<Item = OwnEvent>) {
    for (session, turn, kind) in events {
        client.outbox.push_own(ServerMessage::Event(next_event(state, &session, turn, kind)));
    }
}

/// Returns whether it has.
fn keep_if_no_person_hears(state: &mut State, event: &Event) -> bool {
    let EventKind::Notice(notice) = &event.kind else { return false };
    // Whoever goes to a session is told of its queue.
    let is_worth_keeping = state.services.desk_name().is_some() && !matches!(**notice, Notice::QueueHeld { .. });
    if !is_worth_keeping || state.has_client(|client| client.is_present() && client.is_person()) {
        return false;
    }
    if state.pending_notices.len() == MOST_PENDING_NOTICES {
        state.pending_notices.remove(0);
    }
    let text = format!("{}: {}", event.name, render::notice(notice));
    let has_reached_program = state.has_client(Client::is_present);
    state.pending_notices.push(PendingNotice { text, has_reached_program });
    true
}

pub fn deliver_pending_notices(state: &mut State, client: &ClientRef) {
    let session = state[client].current.clone();
    for mut notice in std::mem::take(&mut state.pending_notices) {
        if client.abilities.is_person || !std::mem::replace(&mut notice.has_reached_program, true) {
            tell(state, client, &session, Notice::Text(notice.text.clone()));
        }
        if !client.abilities.is_person {
            state.pending_notices.push(notice);
        }
    }
}
