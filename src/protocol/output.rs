//! What commands give.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::desk::DeskStatus;
use super::state::{
    Activity, ContextUse, Grant, Position, Question, SessionDetails, SessionState, SpaceSource, StoredSession,
};
use crate::preferences::permission_mode::{Access, PermissionMode};
use crate::session::{DigressionKind, Message, ModelName, Retain, Settings, Stop, ToolSpec, Totals, TreeRow};

/// Text that its command has worded, or the values of a table or of what a view branches on, for `render/output.rs`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Output {
    /// It may be folded between words.
    Sentence(String),
    /// A sentence that names a file.
    AboutFile(String),
    /// They stay as they are.
    Lines(String),

    /// Those that are not as by default.
    Settings {
        path: String,
        settings: Vec<Setting>,
    },
    Jobs(Vec<JobSummary>),
    Question {
        session: Arc<str>,
        question: Arc<Question>,
    },

    Agents(Vec<AgentSummary>),
    SystemPrompts(BTreeMap<String, String>),
    /// Without a choice, the other way than now. The view decides what that means.
    FoldReasoning(Option<bool>),
    Mentioned(Vec<Attachment>),
    Waiting(Vec<Attachment>),
    /// How the user's shell command ended.
    CommandFailed(String),
    Usage {
        by_model: BTreeMap<String, Totals>,
        total: Totals,
        context: Option<ContextUse>,
    },
    Context(Box<ContextReport>),

    OpenSessions(Vec<SessionState>),
    /// Of this project.
    OtherDesks(Vec<DeskStatus>),
    Details(Box<SessionDetails>),

    Pushed {
        opening: PushKind,
        /// The parent's turn goes on.
        is_during_turn: bool,
        position: Position,
    },
    Popped {
        brought: BroughtBack,
        /// What was brought back joins the parent when its turn ends.
        is_waiting: bool,
        has_replaced: bool,
        left: LeftBehind,
        /// What has become of its files, in sentences.
        files: String,
        position: Position,
    },
    Digressions(Vec<DigressionSummary>),
    /// From the first frame up.
    Stack(Vec<FrameSummary>),

    History(Vec<Arc<Message>>),
    /// Each with its number or id.
    Messages {
        messages: Vec<(String, Arc<Message>)>,
        has_whole_results: bool,
    },
    Tree(Vec<TreeRow>),
    Undone(StepTaken),
    Redone(StepTaken),

    Queue(Vec<QueueItem>),

    Stored(Vec<StoredSession>),
    FoundElsewhere(Vec<StoredSession>),
    Spaces {
        sizes: BTreeMap<String, usize>,
        own: Option<String>,
        configured: BTreeMap<String, SpaceSource>,
    },

    Toolsets(Vec<ToolsetSummary>),
    ToolList(Vec<ToolSpec>),
    Servers(Vec<ServerSummary>),
    Prompts(Vec<PromptSummary>),
    /// Each one's name and description.
    Skills(Vec<(String, String)>),
    Permissions(Permissions),
    Diff(String),
}

impl From<String> for Output {
    fn from(sentence: String) -> Self {
        Self::Sentence(sentence)
    }
}

impl From<&str> for Output {
    fn from(sentence: &str) -> Self {
        Self::Sentence(sentence.into())
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PushKind {
    New,
    /// With this many of the parent's exchanges.
    Back(usize),
    /// The digression of this number.
    Reopened(usize),
}

/// What stayed out of the parent's history.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct LeftBehind {
    /// The digression's, if anything was said in it.
    pub number: Option<usize>,
    pub exchanges: usize,
    /// An estimate.
    pub tokens: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DigressionSummary {
    pub number: usize,
    pub question: String,
    pub model: ModelName,
    pub exchanges: usize,
    /// An estimate.
    pub tokens: u64,
    pub kind: DigressionKind,
    /// It is a helper whose answer went back as a tool's result.
    pub has_answered_call: bool,
    /// For each pop that brought something back, the rule if there was one, and the number of messages.
    pub retained: Vec<(Option<Retain>, usize)>,
    /// Its depth, while it is on the stack again.
    pub open_at: Option<u32>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BroughtBack {
    Nothing,
    /// Earlier pops brought back all that this one asked for.
    NothingNew,
    /// `last_reply` is `None` if the last of them is no reply.
    Messages {
        retain: Retain,
        count: usize,
        last_reply: Option<Stop>,
    },
    ReplyAsPrompt(Stop),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setting {
    pub name: String,
    pub source: String,
    pub value: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attachment {
    pub name: String,
    /// An estimate.
    pub tokens: u64,
}

/// Why a file of a folder or a glob is not attached.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LeftOutBecause {
    Secret,
    Binary,
    NoPlainFile,
    Unreadable,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AgentSummary {
    pub name: String,
    pub model: Option<String>,
    /// Its description, or else its system prompt.
    pub purpose: String,
    pub is_current: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FrameSummary {
    pub depth: u32,
    pub settings: Arc<Settings>,
    pub exchanges: usize,
    pub latest_prompt: String,
    pub activity: Activity,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepTaken {
    pub label: String,
    pub depth_before: u32,
    /// What has become of its files, in sentences.
    pub files: String,
    pub position: Position,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QueueItem {
    pub text: String,
    pub state: QueueState,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QueueState {
    /// It goes out by itself.
    Due,
    Held,
    ForAnotherFrame,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolsetSummary {
    pub name: String,
    pub tools: Vec<String>,
    pub is_loaded: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ServerSummary {
    pub name: String,
    pub is_connected: bool,
    /// `None` unless it is running.
    pub offer: Option<ServerOffer>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ServerOffer {
    pub tools: usize,
    pub prompts: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PromptSummary {
    pub name: String,
    pub description: String,
    /// Each with whether it is required.
    pub arguments: Vec<(String, bool)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Permissions {
    /// Each one's verdict, text and source, strictest first.
    pub rules: Vec<[String; 3]>,
    pub project: String,
    pub is_project_home: bool,
    pub sandbox: String,
    pub mode: PermissionMode,
    pub grants: Vec<Grant>,
    pub prefixes: Vec<(Access, String)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ContextReport {
    pub context: ContextUse,
    /// Largest first. Their tokens add up to what `context` shows.
    pub parts: Vec<(ContextPart, u64)>,
    pub total: Totals,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ContextPart {
    SystemPrompt,
    Instructions,
    Tools,
    Summary,
    Prompts,
    Attachments,
    Replies,
    Calls,
    /// Those of the tool of this name.
    Results(String),
    Trimmed,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobSummary {
    pub id: usize,
    /// Such as `is running`.
    pub state: String,
    pub access: Access,
    pub line: String,
}
