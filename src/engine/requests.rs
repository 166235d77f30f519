//! Answers a client's requests.

use std::collections::HashSet;
use std::rc::Rc;

use anyhow::{Result, ensure};
use tokio::sync::MutexGuard;
use tokio::task::unconstrained;

use super::client::Client;
use super::core::Core;
use super::job::{JobTicket, catching_panic};
use super::open_session::OpenSession;
use super::pace::Pace;
use crate::command::{Command, History, Input};
use crate::protocol::{
    ClientMessage, Done, Problem, Request, Response, ServerMessage, SessionDetails, StartedTurn, StoredSession, Target,
    TurnEnding,
};
use crate::session::Session;
use crate::store::{Journal, journal};

impl Core {
    pub(super) async fn serve_request(self: Rc<Self>, client: Rc<Client>, message: ClientMessage) {
        let ClientMessage { id, request } = message;
        let mut ticket = None;
        self.requests_under_way.update(|count| count + 1);
        let result = catching_panic(self.respond(&client, request, &mut ticket)).await;
        self.requests_under_way.update(|count| count - 1);
        if !client.is_present.get() {
            self.state_changed.notify_waiters();
        }
        let result = result.map_err(|error| self.describe(&error));
        tracing::debug!(id, failure = ?result.as_ref().err().map(|error| error.kind), "request answered");
        client.push_own(ServerMessage::Response { id, result: Box::new(result) });
        if let Some(ticket) = ticket {
            let session = ticket.session.clone();
            let result = ticket.finished().await;
            let ending = TurnEnding { session: self.state(&session, &client), result };
            client.push_own(ServerMessage::TurnEnded { id, ending: Box::new(ending) });
        }
    }

    async fn respond(
        self: &Rc<Self>,
        client: &Rc<Client>,
        request: Request,
        ticket: &mut Option<JobTicket>,
    ) -> Result<Response> {
        match request {
            Request::Execute { target, input } => {
                let (done, started) = self.execute_in_order(client, target, input).await?;
                *ticket = started;
                return Ok(Response::Done(done));
            }
            Request::Type { text, is_ahead, signs } => self.type_line(client, text, signs, is_ahead).await?,
            Request::Interrupt { target } => return self.interrupt(client, target).await,
            Request::Answer { question, answer, reason } => self.answer_for(client, question, answer, reason)?,
            Request::StopOwnTurns => self.stop_own_turns(client),
            Request::ShutDown if self.own_name().is_some() => {
                client.is_leaving.set(true);
                self.remove_client(client);
            }
            Request::StopAnswering => self.stop_answering(client),
            Request::ShutDown => self.shut_down().await?,
            Request::ExpectMention => self.file_names.refresh(&self.project.paths.cwd),
            Request::ExpectMessage => {
                self.connect_ahead(Some(client.current().read(|session| session.settings().model.clone())));
            }
            Request::Complete { line } => {
                return Ok(Response::Completion(self.complete(&client.current(), &line).await));
            }
            query => {
                drop(take_place(client).await);
                return self.query(client, query).await;
            }
        }
        Ok(Response::Accepted)
    }

    async fn execute_in_order(
        self: &Rc<Self>,
        client: &Rc<Client>,
        target: Target,
        input: Input,
    ) -> Result<(Done, Option<JobTicket>)> {
        let stops = client.stops.get();
        let place = take_place(client).await;
        ensure!(client.stops.get() == stops, Problem::Interrupted);
        let pace = Pace::of(&input);
        if !pace.holds_up_requests() {
            drop(place);
        }
        ensure!(!self.is_closed_to(client) || pace == Pace::Waiting, Problem::Leaving);
        let session = match self.session_for(client, target, &input) {
            Ok(session) => session,
            Err(error) => return Err(self.naming_holder(error).await),
        };
        let stop = client.stop_commands.borrow().clone();
        let executed = self.execute(client, &session, input, &[], &stop).await?;
        let turn = executed.ticket.is_some().then_some(StartedTurn { is_elsewhere: executed.is_elsewhere });
        let done = Done { session: self.state(&executed.session, client), outputs: executed.outputs, turn };
        Ok((done, executed.ticket))
    }

    fn session_for(self: &Rc<Self>, client: &Client, target: Target, input: &Input) -> Result<Rc<OpenSession>> {
        match (target, input) {
            // Another process may be writing it.
            (Target::Stored(id), Input::Command(Command::History(History::Export(_)))) => self.for_reading(&id),
            (target, _) => self.resolve(client, target),
        }
    }

    fn resolve(self: &Rc<Self>, client: &Client, target: Target) -> Result<Rc<OpenSession>> {
        match target {
            Target::Current => Ok(client.current()),
            Target::Open(wanted) => Ok(self.open_session(&wanted)?),
            Target::Stored(id) => self.find_open(&id).map_or_else(|| self.load_stored(&id), Ok),
            Target::Channel(key) => self.open_channel(&key),
        }
    }

    /// An open session, or a copy of a stored one that is never written.
    fn for_reading(&self, id: &str) -> Result<Rc<OpenSession>> {
        if let Some(session) = self.find_open(id) {
            return Ok(session);
        }
        let stored = journal::read(&self.project.paths.journal(id))?;
        Ok(OpenSession::new(stored, Journal::default(), self.project.clone()))
    }

    /// Stops the job of the frame in view, and a person's slow command. It passes only commands that are slow, since
    /// a quick one may start the very turn that is meant.
    async fn interrupt(self: &Rc<Self>, client: &Client, target: Target) -> Result<Response> {
        let mut slow_commands = client.slow_commands.subscribe();
        tokio::select! {
            biased;
            _ = take_place(client) => {}
            _ = slow_commands.wait_for(|count| *count > 0) => {}
        }
        let is_any_slow = *slow_commands.borrow() > 0;
        if !is_any_slow && let Some(session) = client.typing_in.borrow().as_ref() {
            session.interrupt_after_typed_lines();
            return Ok(Response::Interrupted(true));
        }
        let session = self.resolve(client, target)?;
        if let Some(lines) = session.typed_lines.borrow().as_ref() {
            lines.stop();
        }
        if client.abilities.is_person {
            self.pass_offers_by(&session);
            client.stop_commands.take().cancel();
        }
        Ok(Response::Interrupted(session.interrupt_in_view()))
    }

    async fn query(self: &Rc<Self>, client: &Client, request: Request) -> Result<Response> {
        Ok(match request {
            Request::Sessions => Response::Sessions(self.states(client)),
            Request::History { target } => Response::History(
                self.resolve(client, target)?
                    .read(|session| session.path().iter().map(|node| (node.id, node.message.clone())).collect()),
            ),
            Request::Details { id } => {
                let path = Some(self.project.paths.journal(&id)).filter(|path| path.exists());
                let path = path.map(|path| path.display().to_string());
                Response::Details(self.for_reading(&id)?.read(|session| SessionDetails::of(session, path, None)).into())
            }
            Request::Stored { all_projects } => Response::Stored(self.stored(all_projects).await?),
            Request::Choices => Response::Stored(self.choices().await?),
            Request::Search { text, all_projects } => Response::Stored(
                self.with_library(move |library| library.search(&text, all_projects, &|_, _| {})).await?,
            ),
            Request::Matching { text } => {
                Response::Ids(self.with_library(move |library| library.matching_ids(&text)).await?)
            }
            Request::Held => Response::Ids(self.with_library(|library| Ok(library.held_ids())).await?),
            Request::OtherDesks => Response::Desks(self.other_desks().await),
            Request::SpaceRows { name } => Response::SpaceRows(self.rows_of_space(&name).await?),
            Request::Models => Response::Models(self.model_choices(self.default_model()).known),
            Request::ServerModels { provider } => Response::Models(self.models_of_server(&provider).await?),
            Request::FreeName { wanted } => Response::Name(self.free_name(&wanted, None)),
            Request::Execute { .. }
            | Request::Type { .. }
            | Request::Interrupt { .. }
            | Request::Answer { .. }
            | Request::StopAnswering
            | Request::StopOwnTurns
            | Request::ShutDown
            | Request::ExpectMention
            | Request::ExpectMessage
            | Request::Complete { .. } => unreachable!("`respond` takes these itself"),
        })
    }

    pub(super) async fn stored(&self, all_projects: bool) -> Result<Vec<StoredSession>> {
        self.with_library(move |library| library.sessions(all_projects)).await
    }

    async fn choices(&self) -> Result<Vec<StoredSession>> {
        let mut choices = self.stored(true).await?;
        let stored_ids: HashSet<&str> = choices.iter().map(|session| session.id.as_str()).collect();
        let mut unstored = self.open_sessions();
        // The empty session that every start opens is no choice while it is alone.
        let is_alone = unstored.len() == 1;
        unstored.retain(|open| !stored_ids.contains(&*open.id) && (open.is_used.get() || !is_alone));
        choices.extend(unstored.iter().map(|open| open.read(as_listed)));
        Ok(choices)
    }
}

async fn take_place(client: &Client) -> MutexGuard<'_, ()> {
    // Unconstrained, or the runtime could make it yield before it has joined the line.
    unconstrained(client.order.lock()).await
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
