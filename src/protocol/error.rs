//! Why a request failed. `render/problem.rs` has the words.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::output::{LeftOutBecause, PromptSummary};
use super::state::{Overspending, SaveFailure};

/// A failure, as a client gets it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Error {
    /// What a program can act on.
    pub kind: ErrorKind,
    /// The cause.
    pub message: String,
    /// What the user can do about it.
    pub hint: Option<String>,
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.hint {
            Some(hint) => write!(f, "{}. {hint}", self.message.trim_end_matches('.')),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Error {}

/// The kinds of failure.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    /// The request is wrong as it stands.
    Invalid,
    /// What it names does not exist.
    NotFound,
    /// It may work once the work under way has ended.
    Busy,
    /// A rule or the user forbids it.
    Denied,
    /// The disk did not take it.
    NotSaved,
    /// A model's request failed, and the prompt is kept.
    Provider,
    /// The user stopped it.
    Interrupted,
    /// A turn that it started has failed, and an event has said why.
    TurnFailed,
    /// A turn has made as many requests as it may.
    StepLimit,
    /// A turn or a day has cost as much as it may.
    SpendingLimit,
    /// A fault in digress.
    Internal,
    /// Anything else, such as a file that cannot be read.
    Other,
}

/// A failure that the engine itself finds. It becomes an [`Error`] on its way to a client.
#[derive(Debug)]
pub enum Problem {
    Unknown {
        what: Named,
        typed: String,
        choices: Vec<String>,
    },
    Busy(Arc<str>),
    Closed(Arc<str>),
    Leaving,
    Interrupted,
    Panicked,
    HeldElsewhere {
        id: String,
    },
    HeldByDesk {
        id: String,
        desk: String,
        /// If it is not this one.
        project: Option<String>,
    },
    RulesDifferFromDesk {
        desk: String,
        rule: String,
    },
    ChannelKeyUnfit(usize),
    NoQuestion,
    QuestionClosed,
    AnswerNotOffered(u64),
    NoWorktree,
    NoSuchJob(usize),

    CommandNotSaved(SaveFailure),
    TextNotSaved {
        failure: SaveFailure,
        is_unanswered: bool,
    },
    /// Each with where a copy is, or why there is none.
    NotSavedAtExit(Vec<(SaveFailure, Result<String, String>)>),
    NoSaveIsOn,

    NameIsBlank,
    NameIsTooLong(usize),
    NameIsTaken(String),
    NobodyToConfirm {
        name: String,
        id: String,
    },

    EmptyMessage,
    QueuedNotSent,
    NothingQueued,
    NoQueueItem {
        number: usize,
        length: usize,
    },
    FrameHasQueue,
    BackDuringReply,
    HelperIsAtWork(usize),
    DigressionIsDeleted(usize),
    FocusWithoutSummary,
    /// `number` is `None` for the latest.
    NoDigression {
        number: Option<usize>,
        count: usize,
    },
    DigressionIsOpen {
        number: usize,
        depth: u32,
    },
    MacroLoops {
        name: String,
        deepest: usize,
    },

    RequestFailed {
        cause: String,
        has_partial_reply: bool,
        refused: Option<RefusedMessage>,
    },
    StepLimit(u32),
    SpendingLimit(Overspending),
    LargeMessageDeclined,
    /// `complaint` is the provider's.
    SetupOverWindow {
        model: String,
        overhead: u64,
        window: u64,
        complaint: Option<String>,
    },
    MessageOverWindow {
        model: String,
        overhead: u64,
        complaint: Option<String>,
    },
    NothingToCompact,
    NothingToTitle,
    /// How it ended, if it was not whole.
    AnswerUnusable(crate::session::Stop),

    NoComparison,
    NoSuchAnswer(usize),
    AnswerFailed(usize),
    ComparisonInOtherFrame,
    NoModelAnswered,
    PullFromSelf(Arc<str>),
    PullFromBusy(Arc<str>),
    NothingToPull(Arc<str>),

    NothingToCopy,
    NoScreenForEditor,
    NoScreenForConfig(String),
    ConfigIsOnHost(String),
    NothingToUndo,
    NothingToRedo,
    FilesInOtherProject(String),
    FilesHaveChanged {
        paths: Vec<String>,
        is_undo: bool,
    },

    NoSpan(String),
    /// Each block's language and start.
    WhichCodeBlock(Vec<(String, String)>),
    FileExists(String),
    NoPromptToEdit,
    ReplyBreaksSchema(String),

    NotAttachable(String),
    NoSuchFile(String),
    NothingToAttach {
        name: String,
        left_out: Vec<(String, LeftOutBecause)>,
    },
    /// Reading stopped at `tokens`.
    NoSuchMention(String),
    AttachedOverWindow {
        name: String,
        tokens: u64,
        model: String,
        window: u64,
    },
    AttachedOverLimit {
        name: String,
        files: usize,
        megabytes: usize,
    },
    PdfWithoutText {
        name: String,
        model: String,
    },
    NoAttachment {
        count: usize,
    },
    SpaceIsSavedView(String),
    ToolsetNotLoaded(String),
    MissingArgument {
        name: String,
        prompt: PromptSummary,
    },
}

/// What was being done when a failure came.
#[derive(Clone, Debug)]
pub enum During {
    MacroStep { name: String, step: usize },
    Reload,
    Summary,
    Undo(String),
    Redo(String),
    Close(Arc<str>),
    Attach(String),
}

#[derive(Clone, Copy, Debug)]
pub enum Named {
    OpenSession,
    Session,
    Tool,
    ToolOfFrame,
    ConnectedServer,
    Prompt,
    PromptArgument,
    Skill,
    SpaceWithProgram,
}

impl Problem {
    pub fn unknown(what: Named, typed: &str, choices: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let choices = choices.into_iter().map(|choice| choice.as_ref().to_owned()).collect();
        Self::Unknown { what, typed: typed.into(), choices }
    }
}

/// What in the history a server's refusal is about. A number is as in `/history`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum RefusedMessage {
    Named {
        number: u32,
        quote: String,
    },
    SystemPrompt,
    /// The server names none, and has accepted all before this one.
    FirstUntried(u32),
    /// The server names none, and has accepted none.
    Any,
}
