//! Clients that come to a desk which has a process of its own, and go again.

use anyhow::{Result, bail};

use super::{events, loading, opening, questions, sessions, status, unseen};
use crate::desk::greeting::Entry;
use crate::engine::state::client::{Client, Presence};
use crate::engine::state::engine_state::State;
use crate::engine::state::outbox::ClientChannel;
use crate::engine::state::view::{ClientRef, ClientView, SessionRef};
use crate::os::files::MIB;
use crate::protocol::{DeskSnapshot, Error, JoinOptions, Notice, Opening};
use crate::store::Purpose;

/// How far a client may fall behind before it gets a snapshot instead.
const BACKLOG_LIMIT: usize = 4 * MIB as usize;

pub fn join(state: &mut State, entry: &Entry) -> Result<(ClientRef, DeskSnapshot)> {
    let services = state.services.clone();
    let Entry { abilities, options, .. } = entry;
    if let Some(rule) = options.allow.iter().find(|rule| !services.options.allow.contains(rule)) {
        let desk = services.desk_name().unwrap_or_default();
        let message = format!("desk {desk} is running, and was started without --allow {rule}");
        bail!(Error::invalid(message).with_hint("A desk keeps its rules until `digress desk stop` ends it"));
    }
    let model = options.model.as_deref().map(|typed| services.model_name(typed)).transpose()?;
    let is_first = !state.has_client(|_| true) && state.desk.len() == 1;
    let session = session_to_join(state, options)?;
    let view = ClientView {
        key: state.next_key(),
        abilities: *abilities,
        is_on_other_machine: entry.is_on_other_machine,
        has_named_model: model.is_some(),
        // What it has asked for itself is never dropped.
        outbox: ClientChannel::new(if abilities.keeps_to_own_turns { usize::MAX } else { BACKLOG_LIMIT }),
    };
    let client = state.add_client(view, session.clone());

    if let Some(place) = status::place(&services).filter(|_| abilities.is_person) {
        events::tell(state, &client, &session, Notice::AtDesk { place, allowed: services.options.allow.clone() });
    }
    events::deliver_pending_notices(state, &client);
    opening::introduce(state, &client, model);
    if abilities.is_person {
        unseen::take_unconfirmed_as_unseen(state, &session);
    }
    let last_current = state.last_current();
    let snapshot = catch_up(state, &client);
    // A program that has come for one session does not move the person who comes next.
    if !abilities.is_person && state[&last_current].is_used {
        state.last_current = Some(last_current);
    } else if is_first && !state[&last_current].is_used && last_current != session {
        // The empty session that a new desk opens with is not wanted.
        sessions::remove(state, &last_current, None);
    }
    Ok((client, snapshot))
}

fn session_to_join(state: &mut State, options: &JoinOptions) -> Result<SessionRef> {
    if let Some(session) = options.returns_to.as_ref().and_then(|id| state.find_open(id)) {
        return Ok(session);
    }
    match &options.opening {
        Opening::Fresh | Opening::Continue => Ok(state.last_current()),
        Opening::Session(wanted) => match state.find_open(wanted) {
            Some(open) if state[&open].is_used || *open.id == **wanted => Ok(open),
            _ => loading::open_stored(state, &state.services.library.find(wanted, Purpose::Write)?),
        },
        Opening::Named(name) => match state.find_open(name) {
            Some(open) => Ok(open),
            None => Ok(opening::open_named(state, name)?.unwrap_or_else(|| sessions::add_fresh(state, name))),
        },
    }
}

/// For a client that has no earlier events. Those that it is told here follow the snapshot.
pub fn catch_up(state: &mut State, client: &ClientRef) -> DeskSnapshot {
    let session = state[client].current.clone();
    let snapshot = status::snapshot(state, client);
    let open = &state[&session];
    let greeting = match open.job_in_view() {
        Some(_) => vec![Notice::Resumed(session.position()).into()],
        None if open.is_used => unseen::greeting(open, unseen::missed(open).filter(|_| client.abilities.is_person)),
        None => Vec::new(),
    };
    let mut told = Vec::from_iter(greeting.into_iter().map(|kind| (session.clone(), None, kind)));
    told.extend(sessions::go_to(state, client, &session));
    if state[client].can_answer && !client.abilities.is_person {
        told.extend(state.questions.iter().map(questions::as_event));
    }
    events::tell_each(state, client, told);
    snapshot
}

pub fn set_presence(state: &mut State, client: &ClientRef, presence: Presence) {
    if state[client].presence == Presence::Gone {
        return;
    }
    state[client].presence = presence;
    let session = &state[client].current.clone();
    if presence == Presence::Present {
        events::deliver_pending_notices(state, client);
        unseen::note_arrival(state, client);
    } else if client.is_on_other_machine && state.viewers(session).is_empty() {
        unseen::take_unconfirmed_as_unseen(state, session);
    }
    unseen::note_departure(state, session);
    questions::close_unanswerable(state);
}

/// Whether nothing would be cut short or lost if the process ended now.
pub fn is_idle(state: &State) -> bool {
    !state.has_client(Client::is_present)
        && !state.sessions.values().any(|open| open.is_at_work() || open.is_unsaved)
        && state.commands.is_empty()
        && state.titles_under_way == 0
}
