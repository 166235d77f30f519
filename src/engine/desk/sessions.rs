//! Which sessions are on the desk, and which one each client is in.

use anyhow::{Result, ensure};

use super::events::OwnEvent;
use super::{events, questions, unseen};
use crate::engine::agents;
use crate::engine::services::Services;
use crate::engine::state::engine_state::State;
use crate::engine::state::view::{ClientRef, SessionRef};
use crate::engine::state::writer::Update;
use crate::os::files;
use crate::protocol::{Activity, Error, EventKind};
use crate::session::{FIRST_NAME, FORMAT, Header, ModelName, Session, Settings};
use crate::store::{Journal, journal};

/// It is part of the prompt.
pub const LONGEST_NAME: usize = 64;

pub fn new_header(services: &Services, name: &str, model: ModelName) -> Header {
    Header {
        digress: FORMAT,
        id: journal::new_id(),
        name: name.into(),
        project: services.project.paths.project_name(),
        created: files::now(),
        model,
        parent: None,
        worktree: None,
    }
}

/// A session that has no file until its first write. Without `settings`, it takes the config's.
pub fn create(state: &mut State, header: Header, settings: Option<Settings>) -> SessionRef {
    let services = &state.services;
    let journal = if services.options.no_save {
        Journal::default()
    } else {
        Journal::create(services.project.paths.journal(&header.id), &header)
    };
    let settings = settings.unwrap_or_else(|| agents::configured_settings(services, header.model.clone()));
    let session = state.load(Session::new(header), journal);
    let changes = session.settings().changes_to(&settings);
    if !changes.is_empty() {
        state[&session].writer.stage(Update::of(changes));
    }
    session
}

pub fn add(state: &mut State, session: &SessionRef) {
    give_free_name(state, session);
    state.desk.push(session.clone());
    state.changes.order = true;
}

pub fn add_fresh(state: &mut State, name: &str) -> SessionRef {
    let header = new_header(&state.services, name, state.services.default_model());
    let session = create(state, header, None);
    add(state, &session);
    session
}

/// `wanted`, or else the first of `wanted-2`, `wanted-3`… that no session but `except` has.
pub fn free_name(state: &State, wanted: &str, except: Option<&SessionRef>) -> String {
    let is_free = |name: &String| state.find_open(name).is_none_or(|holder| except == Some(&holder));
    let numbered = (2..).map(|number| format!("{wanted}-{number}"));
    [wanted.to_owned()].into_iter().chain(numbered).find(is_free).expect("the desk is finite")
}

pub fn give_free_name(state: &mut State, session: &SessionRef) {
    let name = session.read(|stored| free_name(state, stored.name(), Some(session)));
    state[session].writer.set_name(&name);
}

pub fn check_name(state: &State, name: &str) -> Result<()> {
    let is_visible = !name.trim().is_empty() && !name.contains(char::is_control);
    ensure!(is_visible, Error::invalid("a session's name needs visible characters, on one line"));
    let is_short = name.chars().count() <= LONGEST_NAME;
    ensure!(is_short, Error::invalid(format!("a session's name can have at most {LONGEST_NAME} characters")));
    let is_free = state.find_open(name).is_none();
    ensure!(is_free, Error::invalid(format!("a session called {name} is already open")).with_hint("/goto goes there"));
    Ok(())
}

/// Returns the events that the client is to get for it.
pub fn go_to(state: &mut State, client: &ClientRef, session: &SessionRef) -> Vec<OwnEvent> {
    let previous = std::mem::replace(&mut state[client].current, session.clone());
    unseen::note_departure(state, &previous);
    state.last_current = Some(session.clone());
    state.changes.desk_file = true;
    unseen::note_arrival(state, client);
    if state[session].unseen.is_none() {
        state[session].activity_at_rest = Activity::Idle;
    }
    state.note_change(session);
    // Nobody should approve what has scrolled away.
    let question = questions::in_view(state, session).filter(|_| client.abilities.is_person);
    [(session.clone(), None, EventKind::Switched)].into_iter().chain(question.map(questions::as_event)).collect()
}

/// Takes a session off the desk. The clients that were in it go to `instead`, or else to the last one that is open.
pub fn remove(state: &mut State, session: &SessionRef, instead: Option<SessionRef>) {
    state.desk.retain(|open| open != session);
    state.changes.order = true;
    state.changes.desk_file = true;
    let displaced = state.clients.values().filter(|client| client.current == *session);
    let displaced = Vec::from_iter(displaced.map(|client| client.view.clone()));
    if displaced.is_empty() && state.last_current.as_ref() != Some(session) {
        return;
    }
    let next = instead.or_else(|| state.desk.last().cloned()).unwrap_or_else(|| add_fresh(state, FIRST_NAME));
    state.last_current = Some(next.clone());
    for client in displaced {
        let arrival = go_to(state, &client, &next);
        events::tell_each(state, &client, arrival);
    }
}

pub fn stop_unused_servers(state: &State) {
    let uses = |session: &SessionRef, name: &str| {
        let is_used_by_job = state[session].jobs.values().any(|job| job.progress.settings.borrow().uses_server(name));
        is_used_by_job || session.read(|stored| stored.frames().any(|frame| frame.settings.uses_server(name)))
    };
    state.services.project.servers.keep(|name| state.desk.iter().any(|session| uses(session, name)));
}
