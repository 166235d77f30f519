//! The library's way in: an engine with one client, whose events are plain text.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::Result;

use super::desk::{opening, status};
use super::main_loop;
use super::port::LocalPort;
use super::services::{DeskUse, Options, Services};
use super::state::engine_state::Handle;
use super::state::view::{ClientRef, SessionRef};
use crate::command::Input;
use crate::config::Additions;
use crate::os::paths::Paths;
use crate::protocol::{ClientAbilities, Connection, EventKind, Failed, Finished, Opening, Request, Target};
use crate::session::Session;
use crate::{protocol, render};

/// A runtime that an [`Engine`] can run in: one thread, with local tasks.
pub fn runtime() -> std::io::Result<tokio::runtime::LocalRuntime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build_local(Default::default())
}

/// A desk of sessions. Nobody is asked for approval, so tools need [`Options::allow`].
#[derive(Clone)]
pub struct Engine {
    handle: Handle,
    client: ClientRef,
    current: Rc<RefCell<SessionRef>>,
    connection: Connection,
}

/// An open session.
pub struct SessionHandle(SessionRef);

/// Something that has happened.
#[derive(Debug)]
#[non_exhaustive]
pub struct Event {
    /// The session's id.
    pub session: String,
    /// What it was.
    pub kind: Kind,
}

/// The kinds of [`Event`]. Pass text through [`crate::render::inert`] before it reaches a terminal.
#[derive(Debug)]
#[non_exhaustive]
pub enum Kind {
    /// The next piece of a reply.
    Text(String),
    /// The next piece of a model's reasoning.
    Reasoning(String),
    /// What a command gives.
    Output(String),
    /// Something that the user should know.
    Notice(String),
    /// A turn has ended.
    Ended(Result<Finished, Failed>),
}

/// What a line has started.
#[non_exhaustive]
pub struct Done {
    /// Its turn, if it has one.
    pub ticket: Option<Ticket>,
}

/// The promise of a turn's result.
pub struct Ticket(protocol::Ticket);

impl Ticket {
    /// Waits for the turn to end.
    pub async fn finished(self) -> Result<Finished> {
        self.0.finished().await
    }
}

impl SessionHandle {
    /// Looks at the session. `path()` gives the messages of its current branch.
    pub fn read<T>(&self, look: impl FnOnce(&Session) -> T) -> T {
        self.0.read(look)
    }
}

fn plain(kind: EventKind) -> Option<Kind> {
    Some(match kind {
        EventKind::Text(text) => Kind::Text(text),
        EventKind::Reasoning(text) => Kind::Reasoning(text),
        EventKind::Output(output) => Kind::Output(render::output(&output).into_text()),
        EventKind::Notice(notice) => Kind::Notice(render::notice(&notice)),
        EventKind::Ended(result) => Kind::Ended(*result),
        _ => return None,
    })
}

impl Engine {
    /// Call it inside a [`runtime`]. `listen` gets every event, in order.
    pub fn start(paths: Paths, options: Options, opening: Opening, listen: impl Fn(Event) + 'static) -> Result<Self> {
        let services = Services::new(paths, options, DeskUse::Ignore, Additions::default())?;
        let (handle, (client, current, desk)) = main_loop::start(services, |state| {
            let client = opening::open_for_client(
                state,
                opening,
                ClientAbilities { follows_desk: true, ..ClientAbilities::default() },
            )?;
            Ok((client.clone(), state[&client].current.clone(), status::snapshot(state, &client)))
        })?;
        let port = Box::new(LocalPort { handle: handle.clone(), client: client.clone() });
        let connection = Connection::open(port, desk, move |event| {
            if let Some(kind) = plain(event.kind) {
                listen(Event { session: event.session.to_string(), kind });
            }
        });
        Ok(Self { handle, client, current: Rc::new(current.into()), connection })
    }

    /// The session that the last line left off in.
    pub fn current(&self) -> SessionHandle {
        SessionHandle(self.current.borrow().clone())
    }

    /// Reads a line as the REPL would: a message, a command or a macro.
    pub fn parse(&self, line: &str) -> Result<Input> {
        self.connection.parse(line)
    }

    /// Carries out a line. A turn goes on after this returns.
    pub async fn execute(&self, session: &SessionHandle, input: Input) -> Result<Done> {
        let executed = self.connection.execute(Target::Open(session.0.id.to_string()), input).await;
        let client = self.client.clone();
        self.current.replace(self.handle.call(move |state| state[&client].current.clone()).await);
        Ok(Done { ticket: executed?.1.map(Ticket) })
    }

    /// Stops all work, keeping what has arrived, and saves. It fails if a session could not be saved.
    pub async fn shut_down(&self) -> Result<()> {
        self.connection.request(Request::ShutDown).await?;
        Ok(())
    }
}
