//! Answers a client's requests.

use std::collections::HashSet;
use std::rc::Rc;

use anyhow::Result;
use tokio::task::spawn_local;

use super::commands::dispatch;
use super::commands::run::{Run, RunProgress};
use super::desk::{channels, joining, loading, questions, quit, sessions, status};
use super::schedule::{FrameState, Pace, Phase};
use super::services::{Services, catching_panic};
use super::state::client::Presence;
use super::state::engine_state::{GivenAnswer, State};
use super::state::inbox::TypedLine;
use super::state::view::{ClientRef, SessionRef};
use super::{completion, model_choice, spaces, typed_lines};
use crate::command::{Command, History, Input};
use crate::protocol::{
    ClientMessage, Done, Problem, Request, RequestId, Response, ServerMessage, SessionDetails, StartedTurn,
    StoredSession, Target, TurnEnding,
};
use crate::session::Session;
use crate::store::Library;

/// The way back to the client, for one request.
#[derive(Clone)]
struct Responder {
    services: Rc<Services>,
    client: ClientRef,
    id: RequestId,
}

impl Responder {
    fn respond(&self, result: Result<Response>) {
        let result = result.map_err(|error| self.services.describe(&error));
        tracing::debug!(id = self.id, failure = ?result.as_ref().err().map(|error| error.kind), "request answered");
        self.client.outbox.push_own(ServerMessage::Response { id: self.id, result: Box::new(result) });
    }

    fn respond_later(self, work: impl AsyncFnOnce(&Services) -> Result<Response> + 'static) {
        spawn_local(async move { self.respond(catching_panic(work(&self.services)).await) });
    }
}

/// Some requests are answered at once. The others start in the order of their arrival.
pub fn receive(state: &mut State, client: &ClientRef, message: ClientMessage) {
    if client.is_on_other_machine && client.abilities.is_person {
        let current = state[client].current.clone();
        state[&current].unconfirmed = None;
    }
    let is_closed = state.is_shutting_down || state[client].is_leaving;
    let starts_work = match &message.request {
        Request::Execute { input, .. } => Pace::of(input) != Pace::Waiting,
        request => matches!(request, Request::Type { .. }),
    };
    if is_closed && starts_work {
        responder(state, client, message.id).respond(Err(Problem::Leaving.into()));
    } else if message.request.is_immediate() || is_second_stop(state, client, &message.request) {
        start(state, client, message);
    } else {
        state[client].pending.push_back(message);
    }
}

/// It ends a command's time to clean up, so it cannot wait behind a line that waits for that very command.
fn is_second_stop(state: &State, client: &ClientRef, request: &Request) -> bool {
    let is_stopping = || state[&state[client].current].top_state() == FrameState::Stopping;
    client.abilities.is_person && matches!(request, Request::Interrupt { target: Target::Current }) && is_stopping()
}

fn responder(state: &State, client: &ClientRef, id: RequestId) -> Responder {
    Responder { services: state.services.clone(), client: client.clone(), id }
}

pub fn start(state: &mut State, client: &ClientRef, ClientMessage { id, request }: ClientMessage) {
    let responder = responder(state, client, id);
    let (handle, services) = (state.handle.clone(), state.services.clone());
    let accepted = |()| Response::Accepted;
    let result = match request {
        Request::Execute { target, input } => return execute(state, responder, target, input),
        Request::Type { text, sigils } => {
            let line = TypedLine { client: client.clone(), text, sigils, item: None };
            return typed_lines::type_line(
                state,
                line,
                Box::new(move |result| responder.respond(result.map(accepted))),
            );
        }
        Request::Interrupt { target } => interrupt(state, client, target).map(Response::Interrupted),
        Request::Answer { question, answer, reason } => {
            questions::answer_for(state, client, question, GivenAnswer { answer, reason }).map(accepted)
        }
        Request::StopOwnTurns => {
            stop_own_turns(state, client, id);
            Ok(Response::Accepted)
        }
        Request::StopAnswering => {
            state[client].can_answer = false;
            questions::close_unanswerable(state);
            Ok(Response::Accepted)
        }
        Request::ShutDown if services.desk_name().is_some() => {
            state[client].is_leaving = true;
            joining::set_presence(state, client, Presence::Gone);
            Ok(Response::Accepted)
        }
        Request::ShutDown => {
            return responder
                .respond_later(async move |services| quit::shut_down(&handle, services).await.map(accepted));
        }
        Request::ExpectMention => {
            services.file_names.refresh(&services.project.paths.cwd);
            Ok(Response::Accepted)
        }
        Request::ExpectMessage => {
            services.connect_ahead(state[client].current.settings().model.clone());
            Ok(Response::Accepted)
        }
        Request::Complete { line } => {
            let (session, desk) = (state[client].current.clone(), state.desk.clone());
            return responder.respond_later(async move |services| {
                Ok(Response::Completion(completion::complete(services, &session, &desk, &line).await))
            });
        }
        Request::Sessions => Ok(Response::Sessions(status::session_states(state, client))),
        Request::History { target } => resolve(state, client, target).map(|session| {
            Response::History(
                session.read(|session| session.path().iter().map(|node| (node.id, node.message.clone())).collect()),
            )
        }),
        Request::Details { id } => loading::for_reading(state, &id).map(|session| {
            let path = Some(services.project.paths.journal(&id)).filter(|path| path.exists());
            let path = path.map(|path| path.display().to_string());
            Response::Details(session.read(|session| SessionDetails::of(session, path, None)).into())
        }),
        Request::Choices => {
            // The empty session that every start opens is no choice while it is alone.
            let open = state.desk.iter().filter(|session| state[*session].is_used || state.desk.len() > 1);
            let open = Vec::from_iter(open.map(|session| session.read(as_listed)));
            return responder.respond_later(async |services| choices(services, open).await.map(Response::Stored));
        }
        Request::FreeName { wanted } => Ok(Response::Name(sessions::free_name(state, &wanted, None))),
        Request::Models => Ok(Response::Models(model_choice::model_choices(&services, services.default_model()).known)),
        Request::Stored { all_projects } => {
            return responder
                .respond_later(async move |services| services.stored(all_projects).await.map(Response::Stored));
        }
        Request::Search { text, all_projects } => {
            let search = move |library: &Library| library.search(&text, all_projects, &|_, _| {});
            return responder.respond_later(async |services| services.with_library(search).await.map(Response::Stored));
        }
        Request::Matching { text } => {
            let search = move |library: &Library| library.matching_ids(&text);
            return responder.respond_later(async |services| services.with_library(search).await.map(Response::Ids));
        }
        Request::Held => {
            return responder.respond_later(async |services| {
                services.with_library(|library| Ok(library.held_ids())).await.map(Response::Ids)
            });
        }
        Request::OtherDesks => {
            return responder.respond_later(async |services| Ok(Response::Desks(services.other_desks().await)));
        }
        Request::SpaceRows { name } => {
            return responder.respond_later(async move |services| {
                spaces::rows_of_space(services, &name).await.map(Response::SpaceRows)
            });
        }
        Request::ServerModels { provider } => {
            return responder.respond_later(async move |services| {
                model_choice::models_of_server(services, &provider).await.map(Response::Models)
            });
        }
    };
    responder.respond(result);
}

fn execute(state: &mut State, responder: Responder, target: Target, input: Input) {
    let pace = Pace::of(&input);
    let session = match (target, &input) {
        _ if state.is_shutting_down && pace != Pace::Waiting => Err(Problem::Leaving.into()),
        (Target::Stored(id), Input::Command(Command::History(History::Export(_)))) => loading::for_reading(state, &id),
        (target, _) => resolve(state, &responder.client, target),
    };
    let run = match session {
        Ok(session) => Run::begin(state, &responder.client, &session, pace.holds_up_requests()),
        Err(error) => return responder.respond_later(async |services| Err(services.naming_holder(error).await)),
    };
    spawn_local(async move {
        let executed = dispatch::execute(&run, input).await;
        run.end(move |state, run| responder.respond(executed.map(|()| Response::Done(done(state, run, responder.id)))));
    });
}

/// If the line has started a turn, the client is also told when that ends.
fn done(state: &State, run: &Run, id: RequestId) -> Done {
    let session = status::session_state(state, &run.session(), &run.client);
    let RunProgress { outputs, ticket, is_elsewhere, .. } = run.progress.take();
    let turn = ticket.is_some().then_some(StartedTurn { is_elsewhere });
    if let Some(ticket) = ticket {
        let (handle, client, session) = (run.handle.clone(), run.client.clone(), ticket.session.clone());
        spawn_local(async move {
            let result = ticket.finished().await;
            handle.post(move |state| {
                let ending = TurnEnding { session: status::session_state(state, &session, &client), result };
                client.outbox.push_own(ServerMessage::TurnEnded { id, ending: Box::new(ending) });
                state.changes.channels = true;
            });
        });
    }
    Done { session, outputs, turn }
}

fn resolve(state: &mut State, client: &ClientRef, target: Target) -> Result<SessionRef> {
    match target {
        Target::Current => Ok(state[client].current.clone()),
        Target::Open(wanted) => Ok(state.open_session(&wanted)?),
        Target::Stored(id) => state.find_open(&id).map_or_else(|| loading::load_stored(state, &id), Ok),
        Target::Channel(key) => channels::open_channel(state, &key),
    }
}

/// Stops the job of the frame in view, and the slow command that a person has typed. Returns whether there was a job.
fn interrupt(state: &mut State, client: &ClientRef, target: Target) -> Result<bool> {
    let session = resolve(state, client, target)?;
    let typed_here = state[&session].inbox.running.as_ref().map(|line| line.command);
    let is_typed = |id: u64| {
        state.sessions.values().any(|open| open.inbox.running.as_ref().is_some_and(|line| line.command == id))
    };
    let is_stopping = state[&session].top_state() == FrameState::Stopping;
    for (id, command) in
        state.commands.iter().filter(|(_, command)| command.phase != Phase::AwaitingJob && !is_stopping)
    {
        if typed_here == Some(*id) || client.abilities.is_person && command.client == *client && !is_typed(*id) {
            command.stop.cancel();
        }
    }
    if client.abilities.is_person {
        questions::pass_offers_by(state, &session);
    }
    let Some(job) = state[&session].job_in_view() else { return Ok(false) };
    if job.cancel.is_cancelled() {
        session.shell.skip_grace_periods();
    }
    job.cancel.cancel();
    Ok(true)
}

/// That includes the lines which it asked for before request `id`. Its queued messages stay in their queues.
fn stop_own_turns(state: &mut State, client: &ClientRef, id: RequestId) {
    let is_stopped = |message: &ClientMessage| message.id < id && matches!(message.request, Request::Execute { .. });
    let (stopped, others) = std::mem::take(&mut state[client].pending).into_iter().partition(is_stopped);
    state[client].pending = others;
    for message in stopped {
        responder(state, client, message.id).respond(Err(Problem::Interrupted.into()));
    }
    for command in state.commands.values().filter(|command| command.client == *client) {
        command.stop.cancel();
    }
    for session in state.loaded() {
        state[&session].inbox.hold_messages(|_, listener| listener.client == *client);
        for job in state[&session].jobs.values().filter(|job| state[client].own_turns.contains(&job.turn.id)) {
            job.cancel.cancel();
        }
    }
}

async fn choices(services: &Services, mut open: Vec<StoredSession>) -> Result<Vec<StoredSession>> {
    let mut choices = services.stored(true).await?;
    let stored_ids: HashSet<&str> = choices.iter().map(|session| session.id.as_str()).collect();
    open.retain(|session| !stored_ids.contains(&*session.id));
    choices.append(&mut open);
    Ok(choices)
}

fn as_listed(session: &Session) -> StoredSession {
    let labels = &session.undoable.labels;
    StoredSession {
        id: session.header.id.clone(),
        name: labels.name.clone(),
        title: session.title().into(),
        model: session.settings().model.id.clone(),
        project: session.header.project.clone(),
        updated: session.updated,
        favorite: labels.favorite,
        space: labels.space.clone(),
        messages: session.tree.nodes().len() as u32,
        ..StoredSession::default()
    }
}
