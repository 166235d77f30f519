//! `digress acp`: an agent for editors, in version 1 of the Agent Client Protocol.
//!
//! Each of the editor's sessions has an engine of its own, since each has its own folder and MCP servers.

mod client;
mod options;
mod params;
mod prompt;
mod session;
mod updates;

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;
use futures_util::future::{LocalBoxFuture, join_all};
use serde_json::{Value, json};

use self::client::Client;
pub use self::params::McpServer;
use self::params::{ListParams, OpenParams, OptionParams, PromptParams, SessionParams, failure, read};
use self::session::AcpSession;
use super::exit::{CtrlC, Exit};
use super::json_rpc::error::{INVALID_PARAMS, NO_SUCH_METHOD, RpcError};
use super::json_rpc::{Handler, RpcServer};
use super::launch::Launch;
use crate::format::words;
use crate::protocol::{Opening, StoredSession};
use crate::render;

const PROTOCOL_VERSION: u32 = 1;
const NOT_FOUND: i32 = -32002;
const SESSIONS_A_PAGE: usize = 200;

/// How the agent gets at engines and at the library.
pub trait Engines: 'static {
    fn launch(&self, folder: PathBuf, opening: Opening, servers: &[McpServer]) -> Launch;

    /// Of that folder's project, or else of all; last used first.
    fn stored(&self, folder: Option<PathBuf>) -> LocalBoxFuture<'_, Result<Vec<StoredSession>>>;

    fn is_stored(&self, id: &str) -> bool;
}

struct Agent {
    engines: Box<dyn Engines>,
    client: Rc<Client>,
    sessions: RefCell<HashMap<String, Rc<AcpSession>>>,
}

pub async fn main(engines: Box<dyn Engines>) -> Result<u8> {
    let mut exit = Exit::listen(CtrlC::Quits)?;
    let mut server = RpcServer::start();
    let client = Rc::new(Client::new(server.outbox.clone()));
    let agent = Rc::new(Agent { engines, client, sessions: RefCell::default() });
    let (code, is_signalled) = tokio::select! {
        code = exit.signalled() => (code, true),
        () = server.input.serve(&agent) => (0, false),
        _ = &mut server.writer => (1, false),
    };
    let sessions = agent.sessions.take();
    let saved: Result<()> = join_all(sessions.values().map(|session| session.close())).await.into_iter().collect();
    while !is_signalled && server.input.pending.join_next().await.is_some() {}
    server.finish(&mut exit, is_signalled).await;
    saved.map(|()| code)
}

impl Handler for Agent {
    async fn call(&self, method: &str, params: Value) -> Result<Value, RpcError> {
        match method {
            "initialize" => Ok(initialize_result()),
            "authenticate" => Ok(json!({})),
            "session/new" => self.new_session(read(params)?).await,
            "session/load" => self.load(read(params)?, true).await,
            "session/resume" => self.load(read(params)?, false).await,
            "session/list" => self.list(read(params)?).await,
            "session/close" => self.close(read(params)?).await,
            "session/prompt" => {
                let PromptParams { session_id, prompt } = read(params)?;
                Ok(json!({"stopReason": self.session(&session_id)?.prompt(prompt).await?}))
            }
            "session/cancel" => {
                self.session(&read::<SessionParams>(params)?.session_id)?.cancel();
                Ok(json!({}))
            }
            "session/set_config_option" => {
                let OptionParams { session_id, config_id, value } = read(params)?;
                Ok(json!({"configOptions": self.session(&session_id)?.set_option(&config_id, value).await?}))
            }
            _ => Err(RpcError::new(NO_SUCH_METHOD, format!("digress has no method {method}"))),
        }
    }

    fn take_response(&self, message: &Value) -> bool {
        self.client.take_response(message)
    }
}

fn initialize_result() -> Value {
    json!({
        "protocolVersion": PROTOCOL_VERSION,
        "agentInfo": {"name": "digress", "version": env!("CARGO_PKG_VERSION")},
        "authMethods": [],
        "agentCapabilities": {
            "loadSession": true,
            "promptCapabilities": {"image": true, "audio": false, "embeddedContext": true},
            "mcpCapabilities": {"http": true, "sse": false},
            "sessionCapabilities": {"list": {}, "resume": {}, "close": {}},
        },
    })
}

impl Agent {
    fn session(&self, id: &str) -> Result<Rc<AcpSession>, RpcError> {
        let session = self.sessions.borrow().get(id).cloned();
        session.ok_or_else(|| RpcError::new(NOT_FOUND, format!("no session {id} is open")))
    }

    async fn open(&self, params: &OpenParams, opening: Opening) -> Result<Rc<AcpSession>, RpcError> {
        let launch = self.engines.launch(params.folder()?, opening, &params.mcp_servers);
        let servers = params.mcp_servers.iter().map(|server| server.name.clone()).collect();
        let session = AcpSession::open(launch, servers, self.client.clone()).await;
        let session = session.map_err(|error| failure(render::describe(&error)))?;
        self.sessions.borrow_mut().insert(session.id.clone(), session.clone());
        Ok(session)
    }

    async fn new_session(&self, params: OpenParams) -> Result<Value, RpcError> {
        let session = self.open(&params, Opening::Fresh).await?;
        let options = session.options().await?;
        session.announce_commands();
        Ok(json!({"sessionId": session.id, "configOptions": options}))
    }

    async fn load(&self, params: OpenParams, replays: bool) -> Result<Value, RpcError> {
        let id = params.session_id.clone().ok_or_else(|| RpcError::new(INVALID_PARAMS, "sessionId is missing"))?;
        let session = match self.session(&id) {
            Ok(open) => open,
            Err(_) if self.engines.is_stored(&id) => self.open(&params, Opening::Session(id)).await?,
            Err(_) => return Err(RpcError::new(NOT_FOUND, format!("no stored session has the id {id}"))),
        };
        if replays {
            session.replay().await?;
        }
        let options = session.options().await?;
        session.announce_commands();
        Ok(json!({"configOptions": options}))
    }

    async fn list(&self, params: ListParams) -> Result<Value, RpcError> {
        let start = params.cursor.map_or(Ok(0), |cursor| cursor.parse::<usize>());
        let start = start.map_err(|_| RpcError::new(INVALID_PARAMS, "that is no cursor of this agent"))?;
        let stored = self.engines.stored(params.cwd.clone().map(Into::into)).await;
        let mut stored = stored.map_err(|error| failure(render::describe(&error)))?;
        stored.retain(|session| !session.is_child);
        let describe = |session: &StoredSession| {
            json!({
                "sessionId": session.id,
                "cwd": params.cwd.as_ref().unwrap_or(&session.project),
                "title": if session.title.is_empty() { &session.name } else { &session.title },
                "updatedAt": words::timestamp(session.updated),
            })
        };
        let page: Vec<Value> = stored.iter().skip(start).take(SESSIONS_A_PAGE).map(describe).collect();
        let next = Some(start.saturating_add(SESSIONS_A_PAGE)).filter(|next| *next < stored.len());
        Ok(json!({"sessions": page, "nextCursor": next.map(|next| next.to_string())}))
    }

    async fn close(&self, params: SessionParams) -> Result<Value, RpcError> {
        let session = self.session(&params.session_id)?;
        self.sessions.borrow_mut().remove(&params.session_id);
        session.close().await.map_err(|error| failure(render::describe(&error)))?;
        Ok(json!({}))
    }
}
