//! What the user did not ask for, but should know. `render/notice.rs` has the words.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::desk::DeskPlace;
use super::error::Error;
use super::output::LeftOutBecause;
use super::state::{FramePlace, Position};
use crate::session::{ModelName, NodeId, PlanStep};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    /// Something failed, and the work goes on.
    Problem(Error),
    /// From a provider or a tool, in its own words.
    Remark(String),

    ModelChosenByKey {
        model: ModelName,
        variable: String,
    },
    ModelOverridden(ModelName),
    /// With the providers that could be used as they are.
    NoModelChosen {
        ready: Vec<String>,
    },
    LocalServerChosen(ModelName),
    Instructions(Vec<String>),
    SkillsFound(usize),
    NothingToContinue,
    DeskUnreadable(Error),
    DeskNotStored(String),
    LeftClosed(Error),
    Resumed(Position),
    Unanswered,
    TornRecord {
        session: Arc<str>,
        kept_in: String,
    },
    CallsUnfinished(usize),
    /// A change that a crash had interrupted is finished, but for the files that are `left`.
    FilesRecovered {
        changed: usize,
        left: Vec<String>,
    },
    ReplyRecovered {
        session: Arc<str>,
        frame: FramePlace,
    },
    JournalRestored {
        session: Arc<str>,
        found: JournalFate,
    },

    QueueHeld {
        session: Arc<str>,
        messages: usize,
        commands: usize,
    },
    /// Messages that a pop retained during the turn.
    Joined(usize),
    LinesLeftInFrame(usize),
    LineStopped(String),
    MacroStopped {
        name: String,
        step: usize,
    },
    Told {
        session: Arc<str>,
        is_queued: bool,
    },
    WorkInterrupted(Vec<Arc<str>>),
    StillHere,

    AtDesk {
        place: DeskPlace,
        /// The rules of `--allow` that it was started with.
        allowed: Vec<String>,
    },
    /// With the cause.
    Reconnecting(String),
    Reconnected {
        is_continued: bool,
    },
    FellBehind,
    /// The words of its command follow.
    FromOtherClient,
    QuestionWaits {
        desk: String,
        seconds: u32,
    },
    QuestionExpired {
        seconds: u32,
    },
    AnsweredElsewhere {
        is_allowed: bool,
    },

    OverWindow {
        tokens: u64,
        window: u64,
    },
    LocalModelHasNoTools,
    LocalModelIsSmall(String),
    LargeModelRefused(Error),
    DoesNotReason(ModelName),
    CannotSeeImages,
    FilesLeftOut(Vec<(String, LeftOutBecause)>),
    MentionIsText(String),
    MentionIsUnused(String),
    /// How the reply ended.
    CopiedIsIncomplete(String),
    /// What was wrong with the first reply.
    AskingForJsonAgain(String),
    AskingOtherwise {
        refusal: String,
        how: String,
    },
    ServerLeftOut(Error),

    EndedInsideCall,
    EmptyReply,
    Trimmed {
        messages: usize,
        tokens: u64,
    },
    Compacting {
        model: String,
        is_full: bool,
    },
    Compacted {
        messages: usize,
        /// The lowest and the highest id among them.
        ids: Option<(NodeId, NodeId)>,
        summary: String,
    },
    SummaryIsExcerpts,
    SummaryDropped,
    NoTitle(Error),
    ForkLeavesPrompt {
        original: String,
    },
    IsInDigression(usize),
    AnswerFailed(Error),
    GoingOnFromAnswer(usize),
    Plan(Vec<PlanStep>),
    FilesStayChanged(Vec<String>),
    WriteCannotBeUndone,
    HooksChanged(String),
    NoSandbox(String),
    NewRepository(String),
    SetAside(String),
    JobEnded {
        id: usize,
        how: String,
    },
    RulesSaved(Vec<String>),
}

/// What stood at the path of a journal that had to be written again.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JournalFate {
    Missing,
    OlderCopy,
    Folder { kept_as: String },
    OtherVersion { kept_as: String, id: String },
    OtherWriter { new_id: String },
}
