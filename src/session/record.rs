//! The journal's vocabulary. grammar/journal.schema.json describes the same shapes.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    FileEdit, FileRecord, FileWrite, FrameId, Message, ModelName, ModelRequest, NodeId, Part, PlanStep, Prompts,
    Settings, Setup, Spend, Text, Think, Tools, is_default,
};

/// The format that this program writes, and the newest that it reads.
pub const FORMAT: u64 = 3;
/// In characters.
pub const LONGEST_TITLE: usize = 200;

/// The first line of a journal or a saved file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Header {
    /// The format's version.
    pub digress: u64,
    pub id: String,
    pub name: String,
    pub project: String,
    /// Milliseconds since 1970, like every time in a journal.
    pub created: u64,
    pub model: ModelName,
    /// The session that delegated to this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worktree: Option<String>,
}

/// One line: all that one command or step changed, so that a crash cannot leave half of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub at: u64,
    /// Present on a record that starts something which `/undo` takes back; names it.
    #[serde(rename = "do", default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// The frame that the changes apply to, if it is not the top one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub frame: Option<FrameId>,
    pub changes: Vec<Change>,
}

impl Record {
    /// For the top frame, and no step of its own for `/undo`.
    pub fn new(at: u64, changes: Vec<Change>) -> Self {
        Self { at, label: None, frame: None, changes }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// A new node with new content. With `attach`, the waiting attachments join the message.
    Say {
        id: NodeId,
        parent: Option<NodeId>,
        frame: FrameId,
        #[serde(default, skip_serializing_if = "is_default")]
        attach: bool,
        message: Arc<Message>,
    },
    /// A new node that shares the content of node `of`.
    Link {
        id: NodeId,
        parent: Option<NodeId>,
        frame: FrameId,
        of: NodeId,
    },
    Head(Option<NodeId>),
    Push(FrameId),
    Pop,
    /// Pops a frame whose turn has yet to run. That turn's records name the frame.
    SetAside,
    /// How format 1 records a side question: by its last node, once it is answered.
    Aside(NodeId),
    /// Pushes the digression of that number again, as frame `id`.
    Reopen {
        number: usize,
        id: FrameId,
    },
    /// What the digression that was just popped gives back.
    Retained(Arc<Retained>),
    /// What the frame gave back before it was reopened, in a file or another session.
    RetainedBefore(Arc<Retained>),
    /// Messages that are to join the frame when its turn has ended.
    Wait(Arc<Waiting>),
    /// The frame's new head, after retained messages. Nothing waits any more.
    Join(Option<NodeId>),
    /// Estimated tokens that a digression has kept out of the frame.
    LeftOut(u64),
    /// From now on, this many messages from the start of the frame's branch are sent trimmed.
    Trim(u32),
    /// One that was never on the stack: a helper, or one from a file or another session.
    Digression(Box<LoadedDigression>),
    /// Takes those that were taken from this frame off the list.
    ForgetDigressions,
    Model(ModelName),
    System(Option<Arc<str>>),
    Think(Option<Think>),
    Tools(Tools),
    Prompts(Prompts),
    Plan(Vec<PlanStep>),
    Agent(Option<String>),
    Attach(Vec<Part>),
    /// Removes the waiting attachments at these places, from 0, in rising order.
    Detach(Vec<usize>),
    /// The last nodes of the answers that `/pick` chooses between.
    Choices(Vec<Option<NodeId>>),
    Labels(Labels),
    Undo,
    Redo,
    Enqueue(Queued),
    Dequeue(u32),
    Setup(Arc<Setup>),
    Request(ModelRequest),
    Spend(Spend),
    /// How format 1 records a tool's change to a file.
    Wrote(Arc<FileWrite>),
    /// How format 2 records it.
    Edited(Arc<FileEdit>),
    Files(Arc<FileRecord>),
    /// Whether the frame works in a private copy of the project.
    Private(bool),
    /// How the session reads in a list from here on, so that an index needs only a journal's tail.
    Listing(Listing),
}

impl Settings {
    /// The changes that turn these settings into `new`.
    pub fn changes_to(&self, new: &Settings) -> Vec<Change> {
        [
            (self.model != new.model).then(|| Change::Model(new.model.clone())),
            (self.system != new.system).then(|| Change::System(new.system.clone())),
            (self.think != new.think).then_some(Change::Think(new.think)),
            (self.tools != new.tools).then(|| Change::Tools(new.tools.clone())),
            (self.prompts != new.prompts).then(|| Change::Prompts(new.prompts.clone())),
            (self.plan != new.plan).then(|| Change::Plan(new.plan.clone())),
            (self.agent != new.agent).then(|| Change::Agent(new.agent.clone())),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Labels {
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub title: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub favorite: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub space: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub labels: Labels,
    pub model: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Queued {
    pub id: u32,
    pub frame: FrameId,
    pub text: Text,
    /// It has yet to be parsed, and may be a command. Otherwise it is a message.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_line: bool,
    /// For a line.
    #[serde(rename = "signs", default, skip_serializing_if = "is_default")]
    pub sigils: Sigils,
    /// For a message: what it mentions, as it was when the message was typed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attachments: Vec<Part>,
}

/// Which `!` and `@` of a line a person typed, and did not paste.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sigils {
    /// The one at its start.
    pub shell: bool,
    /// The word after each `@`.
    pub mentions: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Retain {
    #[default]
    None,
    LastFull,
    LastOutline,
    Session,
    SessionOutline,
    Summary,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retained {
    /// `None` where no rule chose the messages, or format 1 does not say which.
    pub retain: Option<Retain>,
    /// How many messages the parent gained.
    pub count: usize,
    /// The origins of the messages that came back, or that what came back stands for.
    pub covers: Vec<NodeId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waiting {
    pub messages: Vec<NodeId>,
    /// They take the place of the frame's history.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replace: bool,
}

/// How a digression began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DigressionKind {
    #[default]
    Pushed,
    Aside,
    /// The model delegated it, and got its answer as a tool's result.
    Helper,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoadedDigression {
    pub frame: FrameId,
    /// The frame that it was taken from, and where that stood.
    pub parent: FrameId,
    pub from: Option<NodeId>,
    pub head: NodeId,
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: DigressionKind,
    pub settings: Arc<Settings>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retained: Vec<Arc<Retained>>,
}
