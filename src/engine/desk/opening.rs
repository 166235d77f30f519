//! Opening the desk's first sessions.

use anyhow::Result;

use super::{events, file_changes, loading, local_server, sessions, unseen};
use crate::engine::services::{DeskUse, Services};
use crate::engine::state::engine_state::{PendingNotice, State};
use crate::engine::state::outbox::ClientChannel;
use crate::engine::state::view::{ClientRef, ClientView, SessionRef};
use crate::engine::state::writer::Update;
use crate::format::words;
use crate::protocol::{Activity, ClientAbilities, Notice, Opening};
use crate::session::{Change, FIRST_NAME, Header, ModelName};
use crate::store::desk::StoredDesk;
use crate::store::{Purpose, journal};

/// For an engine in its only client's process, which shares its thread and so cannot fall behind.
pub fn open_for_client(state: &mut State, opening: Opening, abilities: ClientAbilities) -> Result<ClientRef> {
    let services = state.services.clone();
    let mut notices = Vec::from_iter(file_changes::recover(&services, &services.project.workspace(None)));
    let view = ClientView {
        key: state.next_key(),
        // It has the desk to itself.
        abilities: ClientAbilities { keeps_to_own_turns: false, ..abilities },
        is_on_other_machine: false,
        has_named_model: services.options.model.is_some(),
        outbox: ClientChannel::new(usize::MAX),
    };
    // It is in a session from the start, so that it hears what opening the others brings to light.
    let name = if let Opening::Named(name) = &opening { name } else { FIRST_NAME };
    let fresh = sessions::create(state, sessions::new_header(&services, name, services.default_model()), None);
    let client = state.add_client(view, fresh.clone());
    let stored = match &opening {
        Opening::Fresh => None,
        Opening::Continue => reopen_last(state, &mut notices)?,
        Opening::Session(wanted) => Some(loading::open_stored(state, &services.library.find(wanted, Purpose::Write)?)?),
        Opening::Named(name) => open_named(state, name)?,
    };
    let session = stored.clone().unwrap_or(fresh);
    if stored.is_none() {
        sessions::add(state, &session);
    }
    let arrival = sessions::go_to(state, &client, &session);
    events::tell_each(state, &client, arrival);
    let greeting = stored.map_or_else(Vec::new, |stored| unseen::greeting(&state[&stored], None));
    for kind in greeting.into_iter().chain(notices.into_iter().map(Into::into)) {
        events::tell(state, &client, &session, kind);
    }
    state.changes.desk_file = false;
    introduce(state, &client, services.options.model.is_some().then(|| services.default_model()));
    Ok(client)
}

/// Opens the sessions of the stored desk of that name, as far as they can be opened.
pub fn open_named_desk(state: &mut State, name: &str) {
    let services = state.services.clone();
    let mut notices = Vec::from_iter(file_changes::recover(&services, &services.project.workspace(None)));
    let stored = StoredDesk::of_name(&services.project.paths, name).unwrap_or_else(|error| {
        notices.push(desk_unreadable(&services, &error));
        None
    });
    let mut stored = stored.unwrap_or_default();
    state.pending_notices =
        stored.pending_notices.drain(..).map(|text| PendingNotice { text, has_reached_program: true }).collect();
    let current = reopen_desk(state, stored, &mut notices).unwrap_or_else(|error| {
        notices.push(left_closed(&services, &error));
        state.desk.last().cloned()
    });
    let current = current.unwrap_or_else(|| sessions::add_fresh(state, FIRST_NAME));
    for notice in notices {
        events::notify_all(state, &current, notice);
    }
    state.last_current = Some(current);
    state.changes.desk_file = false;
}

/// `model` is the one that the client's command line names.
pub fn introduce(state: &mut State, client: &ClientRef, model: Option<ModelName>) {
    let session = &state[client].current.clone();
    if let Some(model) = model.filter(|model| session.settings().model != *model) {
        loading::keep_or_report(state, session, Update::step("-m", vec![Change::Model(model.clone())]));
        events::tell(state, client, session, Notice::Text(format!("The model is now {model}.")));
    }
    for notice in introduction(&state.services, session) {
        events::tell(state, client, session, notice);
    }
    let model = &session.settings().model;
    if client.abilities.is_person && local_server::is_model_unchosen(&state.services, model) {
        local_server::greet_without_model(state, client, session);
    } else if client.abilities.is_person {
        // An in-process model loads while the user types.
        state.services.models.load_ahead(&model.id);
    }
}

pub fn open_named(state: &mut State, name: &str) -> Result<Option<SessionRef>> {
    sessions::check_name(state, name)?;
    let stored = state.services.library.sessions(false)?;
    let found = stored.iter().find(|session| session.name == name && !session.is_child);
    found.map(|session| loading::open_stored(state, &session.id)).transpose()
}

/// What the user did not choose but will be affected by.
fn introduction(services: &Services, session: &SessionRef) -> Vec<Notice> {
    let mut notices = Vec::new();
    let model = session.settings().model.clone();
    if let Some(variable) = services.model_chosen_by.clone().filter(|_| model == services.default_model()) {
        notices.push(format!("Using {model}, because {variable} is set. /model or -m chooses another.").into());
    }
    let found = session.project.instructions();
    if !found.files.is_empty() {
        notices.push(Notice::Instructions(found.files.iter().map(|path| path.display().to_string()).collect()));
    }
    if !found.skills.is_empty() {
        notices.push(format!("{} found; /skill lists them.", words::count(found.skills.len(), "skill")).into());
    }
    notices.extend(found.problems.iter().cloned().map(Notice::Text));
    notices
}

/// The journals are what matters: without the desk, the last used one opens.
fn reopen_last(state: &mut State, notices: &mut Vec<Notice>) -> Result<Option<SessionRef>> {
    if state.services.desk_use != DeskUse::Ignore {
        match StoredDesk::last(&state.services.project.paths) {
            Ok(Some(desk)) => {
                state.desk_file.id = Some(desk.name.clone());
                if let Some(current) = reopen_desk(state, desk, notices)? {
                    return Ok(Some(current));
                }
            }
            Ok(None) => {}
            Err(error) => notices.push(desk_unreadable(&state.services, &error)),
        }
    }
    let Some(id) = state.services.library.last_used() else {
        notices.push("This project has no stored session yet, so this is a new one.".into());
        return Ok(None);
    };
    loading::open_stored(state, &id).map(Some)
}

/// One session that cannot be opened does not keep the others shut. If it is the current one, that is an error.
fn reopen_desk(state: &mut State, mut desk: StoredDesk, notices: &mut Vec<Notice>) -> Result<Option<SessionRef>> {
    let mut current = Ok(None);
    for header in desk.sessions {
        let is_current = header.id == desk.current;
        let unseen = desk.unseen.remove(&header.id).filter(|_| state.services.desk_name().is_some());
        let opened = if state.services.project.paths.journal(&header.id).exists() {
            loading::open_stored(state, &header.id)
        } else if desk.used.contains(&header.id) {
            continue;
        } else {
            // No file locks an unused session's id, and another process may be reopening this desk too.
            let session = sessions::create(state, Header { id: journal::new_id(), ..header }, None);
            sessions::add(state, &session);
            Ok(session)
        };
        if let (Ok(session), Some(unseen)) = (&opened, unseen) {
            state[session].activity_at_rest = if unseen.failure.is_some() { Activity::Failed } else { Activity::Done };
            state[session].unseen = Some(unseen);
        }
        match opened {
            Ok(session) if is_current => current = Ok(Some(session)),
            Ok(_) => {}
            Err(error) if is_current => current = Err(error),
            Err(error) => notices.push(left_closed(&state.services, &error)),
        }
    }
    Ok(current?.or_else(|| state.desk.last().cloned()))
}

fn desk_unreadable(services: &Services, error: &anyhow::Error) -> Notice {
    format!("The list of open sessions cannot be read: {}", services.describe(error)).into()
}

fn left_closed(services: &Services, error: &anyhow::Error) -> Notice {
    format!("Left closed: {}", services.describe(error)).into()
}
