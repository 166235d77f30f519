//! The two directions of a client's conversation with the engine.

use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use serde::{Deserialize, Serialize};

use super::desk::{DeskPlace, DeskStatus, LinkChange};
use super::error::Error;
use super::event::{Event, Failed, Finished};
use super::output::Output;
use super::request::Request;
use super::state::{ModelChoice, SessionDetails, SessionId, SessionState, SpaceRow, SpaceSource, StoredSession};
use crate::command::Completion;
use crate::preferences::{DisplayPreferences, KeyBindings};
use crate::session::{Message, NodeId};

/// Chosen by the client.
pub type RequestId = u64;

/// What a client says of itself when it joins.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ClientAbilities {
    /// It answers questions. If no client does, whatever needs approval is denied.
    pub can_answer: bool,
    /// A person reads it, who needs a question shown again and a chance to stay when something is not saved.
    pub is_person: bool,
    /// It can open a picker, a tree or an editor.
    pub has_screen: bool,
    /// It wants a [`DeskUpdate`] whenever a session's state changes.
    pub follows_desk: bool,
    /// On a desk that others share, it hears of no turn but those that it has started, and waits for no other.
    pub keeps_to_own_turns: bool,
    /// It wants the whole text of each file that a call edits.
    pub wants_changes: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClientMessage {
    pub id: RequestId,
    pub request: Request,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ServerMessage {
    /// Comes first, and again in place of the events that a client has fallen too far behind to get.
    Snapshot(Box<DeskSnapshot>),
    Desk(DeskUpdate),
    /// After the config has been reloaded.
    Project(Box<ProjectInfo>),
    Event(Event),
    /// Follows all the events that the request itself gave.
    Response {
        id: RequestId,
        result: Box<Result<Response, Error>>,
    },
    /// Follows a response whose [`Done::turn`] is set.
    TurnEnded {
        id: RequestId,
        ending: Box<TurnEnding>,
    },
    Link(LinkChange),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeskSnapshot {
    /// It includes what the events up to this one said.
    pub last_event: u64,
    pub project: ProjectInfo,
    pub current: SessionId,
    pub sessions: Vec<SessionState>,
    /// What each turn that is under way has given so far, as events that later ones go on from.
    pub unfinished: Vec<Event>,
}

impl DeskSnapshot {
    pub fn current_state(&self) -> &SessionState {
        self.sessions.iter().find(|session| session.id == self.current).expect("the current session is open")
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProjectInfo {
    pub name: String,
    pub is_saving: bool,
    /// `None` if the engine ends with its client.
    pub desk: Option<DeskPlace>,
    pub macros: Vec<String>,
    pub spaces: std::collections::BTreeMap<String, SpaceSource>,
    pub display: DisplayPreferences,
    pub keys: KeyBindings,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeskUpdate {
    pub current: SessionId,
    /// Every open session, if one has been opened or closed.
    pub order: Option<Vec<SessionId>>,
    pub changed: Vec<SessionState>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Response {
    Accepted,
    Done(Done),
    /// Whether there was anything to stop.
    Interrupted(bool),
    Sessions(Vec<SessionState>),
    History(Vec<(NodeId, Arc<Message>)>),
    Details(Box<SessionDetails>),
    Stored(Vec<StoredSession>),
    Ids(std::collections::HashSet<String>),
    Desks(Vec<DeskStatus>),
    SpaceRows(Vec<SpaceRow>),
    Name(String),
    Models(Vec<ModelChoice>),
    Completion(Completion),
}

/// What a line gave at once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Done {
    /// Where the next line belongs.
    pub session: SessionState,
    /// These have come as events too.
    pub outputs: Vec<Arc<Output>>,
    pub turn: Option<StartedTurn>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct StartedTurn {
    /// It is in another session, and the next line need not wait for it.
    pub is_elsewhere: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TurnEnding {
    pub session: SessionState,
    pub result: Result<Finished, Failed>,
}

/// A client's end of the engine.
pub trait Port {
    fn send(&self, message: ClientMessage);

    /// Safe to cancel.
    fn receive(&self) -> LocalBoxFuture<'_, ServerMessage>;

    fn try_receive(&self) -> Option<ServerMessage>;
}
