//! How things stand, as clients are told.

use std::collections::BTreeMap;

use super::{questions, unseen};
use crate::config::{Config, SpaceConfig};
use crate::engine::schedule::{FrameState, Pace};
use crate::engine::services::Services;
use crate::engine::setup;
use crate::engine::state::engine_state::State;
use crate::engine::state::open_session::OpenSession;
use crate::engine::state::view::{ClientRef, SessionRef};
use crate::protocol::{
    Activity, DeskPlace, DeskSnapshot, DeskStatus, DeskUpdate, FramePlace, ProjectInfo, SessionPresence, SessionState,
    SpaceSource, Status,
};
use crate::session::{Session, Tools, one_line};

/// No more of them fit above a prompt.
const MOST_LISTED: usize = 4;
const LONGEST_LISTED: usize = 200;

pub fn snapshot(state: &State, client: &ClientRef) -> DeskSnapshot {
    let unfinished = |session| unseen::unfinished_turns(&state[session], &state[client], state.last_event);
    DeskSnapshot {
        last_event: state.last_event,
        project: project_info(&state.services),
        current: state[client].current.id.clone(),
        unfinished: state.desk.iter().flat_map(unfinished).collect(),
        sessions: state.desk.iter().map(|session| state_with_status(state, session, client)).collect(),
    }
}

/// Sends what has changed to the clients that follow the desk.
pub fn publish(state: &mut State) {
    let changed = std::mem::take(&mut state.changes.unpublished);
    let has_order_changed = std::mem::take(&mut state.changes.order);
    if changed.is_empty() && !has_order_changed {
        return;
    }
    for client in state.clients_where(|client| client.view.abilities.follows_desk) {
        let changed = state.desk.iter().filter(|session| changed.contains(&session.key));
        client.outbox.push_update(DeskUpdate {
            current: state[&client].current.id.clone(),
            order: has_order_changed.then(|| state.desk.iter().map(|session| session.id.clone()).collect()),
            changed: changed.map(|session| state_with_status(state, session, &client)).collect(),
        });
    }
}

pub fn place(services: &Services) -> Option<DeskPlace> {
    let folder = services.project.paths.cwd.to_string_lossy().into();
    Some(DeskPlace { name: services.desk_name()?.into(), folder, host: None })
}

pub fn project_info(services: &Services) -> ProjectInfo {
    let config = services.config();
    ProjectInfo {
        name: services.project.paths.project_name(),
        is_saving: !services.options.no_save,
        macros: config.macros.keys().cloned().collect(),
        desk: place(services),
        spaces: configured_spaces(&config),
        display: config.display.clone(),
        keys: config.key_bindings().expect("they were checked as the config was read"),
    }
}

pub fn configured_spaces(config: &Config) -> BTreeMap<String, SpaceSource> {
    let source = |space: &SpaceConfig| match space {
        SpaceConfig::Search(text) => SpaceSource::Search(text.clone()),
        SpaceConfig::Program { .. } => SpaceSource::Program,
    };
    config.spaces.iter().map(|(name, space)| (name.clone(), source(space))).collect()
}

pub fn desk_status(state: &State) -> DeskStatus {
    let presence = |session: &SessionRef| SessionPresence {
        id: session.stored_id(),
        name: session.name().to_string(),
        is_running: state[session].is_at_work(),
        is_waiting: questions::of_session(state, session).next().is_some(),
        viewers: state.viewers(session).len(),
    };
    let paths = &state.services.project.paths;
    DeskStatus {
        name: state.services.desk_name().unwrap_or_default().into(),
        project: paths.project_name(),
        folder: paths.cwd.to_string_lossy().into(),
        sessions: state.desk.iter().map(presence).collect(),
    }
}

pub fn session_states(state: &State, client: &ClientRef) -> Vec<SessionState> {
    state.desk.iter().map(|session| session_state(state, session, client)).collect()
}

pub fn session_state(state: &State, session: &SessionRef, client: &ClientRef) -> SessionState {
    let open = &state[session];
    let activity = if questions::of_session(state, session).next().is_some() {
        Activity::Waiting
    } else if open.is_busy() {
        Activity::Streaming
    } else {
        open.activity_at_rest
    };
    SessionState {
        id: session.id.clone(),
        stored_id: session.stored_id(),
        position: session.position(),
        activity,
        is_busy: open.is_busy(),
        is_replying: open.job_in_view().is_some(),
        out_of_view: frames_out_of_view(state, session),
        is_current: state[client].current == *session,
        other_viewers: state.viewers(session).iter().filter(|viewer| *viewer != client).count(),
        is_used: open.is_used,
        is_unsaved: open.is_unsaved,
        queued: session.read(|session| session.queue.len()),
        question: questions::in_view(state, session).map(|open| open.question.clone()),
        question_out_of_view: questions::out_of_view(state, session),
        status: None,
    }
}

pub fn frames_out_of_view(state: &State, session: &SessionRef) -> Vec<(FramePlace, Activity)> {
    let open = &state[session];
    let mut frames = open.ended_out_of_view.clone();
    for (frame, job) in open.jobs.range(..open.frame_in_view()) {
        let is_asking = state.questions.iter().any(|question| question.turn == Some(job.turn));
        frames.insert(*frame, (job.turn.place, if is_asking { Activity::Waiting } else { Activity::Streaming }));
    }
    frames.into_values().collect()
}

fn state_with_status(state: &State, session: &SessionRef, client: &ClientRef) -> SessionState {
    let is_on_screen = client.abilities.has_screen && state[client].current == *session;
    let status = is_on_screen.then(|| status_row(&state.services, &state[session]).into());
    SessionState { status, ..session_state(state, session, client) }
}

fn status_row(services: &Services, open: &OpenSession) -> Status {
    let session = open.view();
    let settings = session.settings();
    let queued = open.left_in_queue(session.top_frame());
    let typed =
        open.inbox.running.iter().map(|running| &running.line.text).chain(open.inbox.lines().map(|line| &line.text));
    Status {
        context: setup::context_on_top(services, session),
        attached: session.read(|session| session.attached().count()),
        attached_tokens: session.read(Session::attached_tokens),
        title: session.read(|session| session.title().into()),
        agent: settings.agent.clone(),
        mode: (settings.tools != Tools::default()).then(|| open.permission_mode()),
        jobs: session.shell.running_jobs(),
        joining: session.read(|session| session.top().waiting_messages()),
        first_queued: queued.iter().take(MOST_LISTED).map(|item| one_line(&item.text.get(), LONGEST_LISTED)).collect(),
        queued_here: queued.len(),
        is_pop_waiting: open.inbox.running.as_ref().is_some_and(|line| line.pace == Pace::Popping)
            && open.top_state() == FrameState::Replying,
        typed_lines: typed.take(MOST_LISTED).map(|text| one_line(text, LONGEST_LISTED)).collect(),
    }
}
