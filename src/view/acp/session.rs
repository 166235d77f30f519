//! One of the editor's sessions, and its engine.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::{Rc, Weak};

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::Client;
use super::params::{ContentBlock, failure};
use super::updates::{self, Updates};
use super::{options, prompt};
use crate::command::{Command, Input, Start};
use crate::format::words;
use crate::protocol::{
    Answer, ClientAbilities, Connection, Error, ErrorKind, Event, EventKind, Question, Request, Response,
    SessionDetails, Target,
};
use crate::render;
use crate::session::{ModelName, Stop, Think};
use crate::view::json_rpc::error::RpcError;
use crate::view::launch::Launch;

const CANCELLED: &str = "cancelled";
const ENDED: &str = "end_turn";

pub struct AcpSession {
    pub id: String,
    connection: Connection,
    client: Rc<Client>,
    updates: RefCell<Updates>,
    cancellations: Cell<u64>,
    /// While it changes an option, whose command's words the editor has not asked for.
    quiet_commands: Cell<usize>,
    /// What the editor was last told.
    sent_options: RefCell<Option<(ModelName, Option<Think>)>>,
    sent_title: RefCell<String>,
}

impl AcpSession {
    /// `servers` are the names of the editor's MCP servers, which a stored session may not have had.
    pub async fn open(launch: Launch, servers: Vec<String>, client: Rc<Client>) -> Result<Rc<Self>> {
        // Until the editor has the session's id, it can take no update.
        let opened = Rc::<OnceCell<Weak<Self>>>::default();
        let listener = opened.clone();
        let abilities =
            ClientAbilities { can_answer: true, follows_desk: true, wants_changes: true, ..Default::default() };
        let started =
            launch.start(abilities, move |event| match (listener.get().and_then(Weak::upgrade), &event.kind) {
                (Some(session), _) => session.take(&event),
                (None, EventKind::Notice(notice)) => updates::log(notice),
                (None, _) => {}
            });
        let connection = started.await?;
        let id = connection.current().id.to_string();
        connection.execute(Target::Current, Input::Start(Start { servers, ..Start::default() }.into())).await?;
        let session = Rc::new(Self {
            updates: Updates::new(client.clone(), id.clone()).into(),
            id,
            connection,
            client,
            cancellations: 0.into(),
            quiet_commands: 0.into(),
            sent_options: RefCell::default(),
            sent_title: RefCell::default(),
        });
        opened.get_or_init(|| Rc::downgrade(&session));
        Ok(session)
    }

    fn target(&self) -> Target {
        Target::Open(self.id.clone())
    }

    fn take(self: Rc<Self>, event: &Event) {
        match &event.kind {
            EventKind::Question(question) => self.ask(&event.name, question),
            EventKind::Output(_) if self.quiet_commands.get() > 0 && event.turn.is_none() => {}
            // A macro may have gone to another.
            _ if *event.session != *self.id => {}
            kind => self.updates.borrow_mut().show(kind),
        }
    }

    /// Whatever is no choice of the editor's user is a denial.
    fn ask(self: Rc<Self>, session_name: &str, question: &Question) {
        let (params, is_own_call) = self.updates.borrow().permission(session_name, question);
        let call = params["toolCall"]["toolCallId"].clone();
        let response = self.client.request("session/request_permission", params);
        let question = question.clone();
        let cancellations = self.cancellations.get();
        let session = Rc::downgrade(&self);
        tokio::task::spawn_local(async move {
            let outcome = &response.await["outcome"];
            let Some(session) = session.upgrade() else { return };
            if session.cancellations.get() != cancellations {
                return;
            }
            if outcome["outcome"] == CANCELLED {
                // The user has stopped the prompt, so the model must not be asked to go on.
                return session.cancel();
            }
            let chosen = Answer::deserialize(&outcome["optionId"]).ok().filter(|_| outcome["outcome"] == "selected");
            let answer =
                chosen.filter(|answer| *answer != Answer::Rule && question.takes(*answer)).unwrap_or(Answer::Deny);
            let status = match (answer, is_own_call) {
                (Answer::Deny, _) => "failed",
                (_, true) => "completed",
                (_, false) => "in_progress",
            };
            session.updates.borrow().send("tool_call_update", json!({"toolCallId": call, "status": status}));
            session.connection.post(Request::Answer { question: question.id, answer, reason: None });
        });
    }

    pub fn cancel(&self) {
        self.cancellations.update(|count| count + 1);
        self.connection.post(Request::StopOwnTurns);
    }

    /// Returns the reason why it stopped.
    pub async fn prompt(&self, blocks: Vec<ContentBlock>) -> Result<&'static str, RpcError> {
        let cancellations = self.cancellations.get();
        let is_cancelled = || self.cancellations.get() != cancellations;
        self.updates.borrow_mut().begin_prompt();
        let mut ended = Ok(Stop::End);
        match prompt::inputs(blocks, &self.connection) {
            Err(error) => self.updates.borrow_mut().say(&format!("error: {}", render::describe(&error))),
            Ok(inputs) => {
                for input in inputs {
                    ended = self.execute(input).await;
                    if ended.is_err() || is_cancelled() {
                        break;
                    }
                }
            }
        }
        self.send_changes().await.ok();
        match ended {
            _ if is_cancelled() => Ok(CANCELLED),
            Ok(Stop::Interrupted) => Ok(CANCELLED),
            Ok(Stop::Length) => Ok("max_tokens"),
            Ok(Stop::Filtered) => Ok("refusal"),
            Ok(_) => Ok(ENDED),
            Err(Error { kind: ErrorKind::StepLimit, .. }) => Ok("max_turn_requests"),
            Err(error) => Err(failure(error)),
        }
    }

    async fn execute(&self, input: Input) -> Result<Stop, Error> {
        if input == Input::Command(Command::Help(None)) {
            let rows = prompt::commands(&self.connection.desk().project.macros).into_iter();
            self.updates
                .borrow_mut()
                .say_lines(&words::columns(rows.map(|(name, does, _)| [format!("/{name}"), does])), "");
            return Ok(Stop::End);
        }
        let is_command = matches!(input, Input::Command(_));
        let ticket = match self.connection.execute(self.target(), input).await {
            Ok((_, ticket)) => ticket,
            // A slip in a command is no failure of the agent.
            Err(error) if is_command && error.kind != ErrorKind::Interrupted => {
                self.updates.borrow_mut().say(&format!("error: {error}"));
                None
            }
            Err(error) => return Err(error),
        };
        let Some(ticket) = ticket else { return Ok(Stop::End) };
        ticket.ending().await?.result.map(|finished| finished.stop).map_err(|failed| failed.error)
    }

    async fn details(&self) -> Result<Box<SessionDetails>, RpcError> {
        match self.connection.request(Request::Details { id: self.id.clone() }).await.map_err(failure)? {
            Response::Details(details) => Ok(details),
            other => Err(failure(other.unexpected())),
        }
    }

    /// A command may have changed the model, its thinking or the title.
    async fn send_changes(&self) -> Result<(), RpcError> {
        let SessionDetails { settings, title, .. } = *self.details().await?;
        if self.sent_title.replace(title.clone()) != title {
            self.updates.borrow().send("session_info_update", json!({"title": title}));
        }
        if *self.sent_options.borrow() != Some((settings.model, settings.think)) {
            let options = self.options().await?;
            self.updates.borrow().send("config_option_update", json!({"configOptions": options}));
        }
        Ok(())
    }

    pub async fn options(&self) -> Result<Value, RpcError> {
        let settings = self.details().await?.settings;
        self.sent_options.replace(Some((settings.model.clone(), settings.think)));
        match self.connection.request(Request::Models).await.map_err(failure)? {
            Response::Models(models) => Ok(options::describe(&settings, &models)),
            other => Err(failure(other.unexpected())),
        }
    }

    pub async fn set_option(&self, id: &str, value: String) -> Result<Value, RpcError> {
        let command = options::command(id, value)?;
        self.quiet_commands.update(|count| count + 1);
        let done = self.connection.execute(self.target(), command).await;
        self.quiet_commands.update(|count| count - 1);
        done.map_err(failure)?;
        self.options().await
    }

    /// They follow the response that is about to be sent.
    pub fn announce_commands(self: &Rc<Self>) {
        let describe = |(name, does, hint): (String, String, String)| {
            let input = (!hint.is_empty()).then(|| json!({"hint": hint}));
            json!({"name": name, "description": does, "input": input})
        };
        let commands: Vec<Value> =
            prompt::commands(&self.connection.desk().project.macros).into_iter().map(describe).collect();
        let session = self.clone();
        tokio::task::spawn_local(async move {
            session.updates.borrow().send("available_commands_update", json!({"availableCommands": commands}));
        });
    }

    pub async fn replay(&self) -> Result<(), RpcError> {
        let messages =
            match self.connection.request(Request::History { target: self.target() }).await.map_err(failure)? {
                Response::History(messages) => messages,
                other => return Err(failure(other.unexpected())),
            };
        let plan = self.details().await?.settings.plan;
        let mut updates = self.updates.borrow_mut();
        messages.iter().for_each(|(_, message)| updates.replay(message));
        if !plan.is_empty() {
            updates.plan(&plan);
        }
        Ok(())
    }

    /// Stops its work and saves. Its engine ends with the last reference to it.
    pub async fn close(&self) -> Result<()> {
        self.cancellations.update(|count| count + 1);
        Ok(self.connection.request(Request::ShutDown).await.map(drop)?)
    }
}

impl Drop for AcpSession {
    fn drop(&mut self) {
        self.connection.close();
    }
}
