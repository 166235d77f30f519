//! What happens, as clients are told of it. These are neither journal records nor RPC messages.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::error::Error;
use super::notice::Notice;
use super::output::{LeftBehind, Output};
use super::state::{ContextUse, ModelChoices, Question, SessionId};
use crate::session::{Call, FrameId, Message, ModelName, Stop, Think, ToolResult, Totals, TreeRow, Usage};

/// A turn's events go to every client, and a command's only to the one that gave it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    /// Counts all the engine's events. Pieces of text that are sent as one have the last one's number.
    pub number: u64,
    pub session: SessionId,
    pub name: Arc<str>,
    /// That of its turn, or else the one in view.
    pub frame: FrameId,
    pub depth: u32,
    pub turn: Option<u64>,
    pub kind: EventKind,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    /// This session is now the client's current one.
    Switched,
    /// The event's frame is now the one in view: the top one, or an aside that is being answered.
    InView,
    /// A typed command starts.
    Started(String),
    /// A message is on disk, and waits for the turn under way.
    Queued(String),
    /// A message is on disk, and about to be sent.
    Prompt(String),
    Text(String),
    Reasoning(String),
    Call(Call),
    /// What the call of that id would write, before it is approved. Only for a client that wants it.
    Changes {
        call: String,
        files: Vec<ShownChange>,
    },
    Result(ToolResult),
    /// What a call has changed in the project. Only for a terminal.
    ShortDiff(String),
    Heading(Heading),
    Closing(Box<Closing>),
    AsideEnded(LeftBehind),
    /// A passing state, or its end.
    Progress(Option<Progress>),
    Ended(Box<Result<Finished, Failed>>),
    Question(Arc<Question>),
    Output(Arc<Output>),
    Notice(Box<Notice>),
    /// A typed line has failed.
    Error(Box<Error>),
    /// A stored message, shown again.
    Shown(Arc<Message>),
    /// That of an open session which a person has gone to. A view may have just shown it, as missed.
    LastExchange(Vec<Arc<Message>>),
    /// What has happened in a session while no person was in it. A view may have just shown it.
    Missed(Box<Missed>),
    /// A snapshot has taken the place of events, so all that a view holds of unfinished turns is out of date.
    StartingOver,
    Clipboard(String),
    /// Whole lines from the user's shell command.
    CommandOutput(String),
    /// A typed line has been refused for what it would attach, and the user may want to mend it.
    LineReturned(String),
    Screen(Screen),
    /// A session was erased, so a client should drop its own copies of what was typed.
    Erased,
    /// The client has quit, and should send `ShutDown` or go.
    Leaving,
    /// Comes before `Leaving`: the user wants to go on in that session of that desk.
    GoingToDesk {
        desk: String,
        session: String,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShownChange {
    /// Absolute.
    pub path: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Missed {
    /// How many messages come before these, and are too many to show.
    pub left_out: usize,
    pub messages: Vec<Arc<Message>>,
    /// Of side questions and comparisons.
    pub off_branch: Vec<Arc<Message>>,
    pub failure: Option<Error>,
}

impl From<Notice> for EventKind {
    fn from(notice: Notice) -> Self {
        Self::Notice(Box::new(notice))
    }
}

impl From<Output> for EventKind {
    fn from(output: Output) -> Self {
        Self::Output(Arc::new(output))
    }
}

impl EventKind {
    pub fn is_piece_of_reply(&self) -> bool {
        matches!(self, Self::Text(_) | Self::Reasoning(_))
    }

    /// Adds `next` to this one, if they are pieces of one kind.
    pub fn absorb(&mut self, next: &Self) -> bool {
        match (self, next) {
            (Self::Text(all), Self::Text(more)) | (Self::Reasoning(all), Self::Reasoning(more)) => {
                all.push_str(more);
                true
            }
            (Self::Progress(earlier), Self::Progress(later)) => {
                earlier.clone_from(later);
                true
            }
            _ => false,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Heading {
    Aside,
    /// One of a comparison.
    Answer {
        number: usize,
        model: ModelName,
    },
}

/// The line under a reply.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Closing {
    pub stop: Stop,
    pub model: ModelName,
    pub think: Option<Think>,
    pub seconds: f64,
    pub spent: Totals,
    pub context: ContextUse,
    /// It stands beside others, so its cost matters even if it is nothing.
    pub is_compared: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    Summarising {
        percent: usize,
    },
    Comparing {
        answered: usize,
        total: usize,
    },
    Indexing {
        percent: usize,
    },
    Importing {
        percent: usize,
    },
    Copying {
        percent: usize,
    },
    /// A download or a countdown, in the provider layer's words.
    Provider(String),
    Helpers(Vec<HelperProgress>),
    /// The last lines of a command that is running.
    Output(Vec<String>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HelperProgress {
    pub id: u64,
    /// Such as the start of its task.
    pub name: String,
    pub calls: usize,
    /// The tool that it called last.
    pub latest: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Screen {
    Picker,
    Tree(Vec<TreeRow>),
    Editor {
        message: String,
        text: String,
        /// The edited prompt is answered anew.
        sends: bool,
    },
    Models(ModelChoices),
    /// The user's editor, on the config at this path.
    Config(String),
}

/// A turn that ended without an error.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Finished {
    /// The turn's number.
    pub turn: u64,
    /// Its last reply.
    pub text: String,
    /// How that reply ended.
    pub stop: Stop,
    /// Summed over every request that it made.
    pub usage: Usage,
    /// Of those, in US dollars, unless a price is unknown.
    pub cost: Option<f64>,
}

/// A turn that failed. Its last event has reported that already.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failed {
    /// Why it failed.
    pub error: Error,
    /// Summed over every request that it made.
    pub usage: Usage,
    /// Of those, in US dollars, unless a price is unknown.
    pub cost: Option<f64>,
}

impl Failed {
    pub(crate) fn before_any_request(error: Error) -> Self {
        Self { error, usage: Usage::default(), cost: Some(0.0) }
    }
}

impl std::fmt::Display for Failed {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.error.fmt(f)
    }
}

impl std::error::Error for Failed {}
