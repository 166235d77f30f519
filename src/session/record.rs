//! The journal's vocabulary. grammar/journal.schema.json describes the same shapes.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    FrameId, Message, ModelName, NodeId, Part, PlanStep, Prompts, Request, Setup, Spend, Text, Think, Tools, is_default,
};

pub const FORMAT: u64 = 1;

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
    pub changes: Vec<Change>,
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
    /// The side question that ends at this node left the history as it was.
    Aside(NodeId),
    Model(ModelName),
    System(Option<Arc<str>>),
    Think(Option<Think>),
    Tools(Tools),
    Prompts(Prompts),
    Plan(Vec<PlanStep>),
    Attach(Vec<Part>),
    /// The last nodes of the answers that `/pick` chooses between.
    Choices(Vec<Option<NodeId>>),
    Labels(Labels),
    Undo,
    Redo,
    Enqueue(Queued),
    Dequeue(u32),
    Setup(Arc<Setup>),
    Request(Request),
    Spend(Spend),
    Wrote(Arc<FileWrite>),
    /// How the session reads in a list from here on, so that an index needs only a journal's tail.
    Listing(Listing),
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
}

/// A tool's change to a file in the project. `None` is a file that does not exist.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileWrite {
    /// The project or worktree that `path` starts from.
    pub root: String,
    pub path: String,
    pub before: Option<String>,
    pub after: Option<String>,
    /// The permission bits that the file had, for bringing it back after a deletion or a move.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mode: Option<u32>,
}
