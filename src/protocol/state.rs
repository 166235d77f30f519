//! How sessions stand.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::preferences::permission_mode::{Access, PermissionMode};
use crate::session::{FrameId, Gauge, Header, Labels, ModelName, Session, Settings, Totals};

/// Stays the same while a session is open, even if its journal has to move.
pub type SessionId = Arc<str>;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Idle,
    Streaming,
    /// For the answer to a question.
    Waiting,
    /// It finished out of sight.
    Done,
    Failed,
}

/// Where the next message would go.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Position {
    pub name: Arc<str>,
    pub frame: FrameId,
    pub depth: u32,
    pub exchanges: usize,
    pub model: ModelName,
}

/// Where a turn runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FramePlace {
    pub id: FrameId,
    /// For an aside, that of the frame it was asked in.
    pub depth: u32,
    pub is_aside: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SessionState {
    pub id: SessionId,
    pub stored_id: String,
    pub position: Position,
    pub activity: Activity,
    pub is_busy: bool,
    /// The frame in view has work under way.
    pub is_replying: bool,
    /// The frames that are at work, or have finished, out of view. The lowest comes first.
    pub out_of_view: Vec<(FramePlace, Activity)>,
    pub is_current: bool,
    /// The other terminals that are in it.
    pub other_viewers: usize,
    pub is_used: bool,
    pub is_unsaved: bool,
    pub queued: usize,
    /// That of a command, or of the frame in view. Typed text may answer it.
    pub question: Option<Arc<Question>>,
    /// The oldest of any other frame, which only `/answer` reaches.
    pub question_out_of_view: Option<(FramePlace, Arc<Question>)>,
    /// Only in a desk's snapshot or update, for the current session of a client with a screen.
    pub status: Option<Box<Status>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    /// `None` if the model's provider is unknown.
    pub context: Option<ContextUse>,
    pub attached: usize,
    pub attached_tokens: u64,
    pub title: String,
    pub agent: Option<String>,
    /// Only if the frame has tools.
    pub mode: Option<PermissionMode>,
    /// Commands that run in the background.
    pub jobs: usize,
    /// Retained messages that join this frame when its turn ends.
    pub joining: usize,
    /// The starts of the first few messages that wait in this frame, and the number of all.
    pub first_queued: Vec<String>,
    pub queued_here: usize,
    /// The start of the typed line that is under way, and of the first few that wait for it.
    pub typed_lines: Vec<String>,
    /// The first of those is a pop that waits for the reply.
    pub is_pop_waiting: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ContextUse {
    pub gauge: Gauge,
    pub window: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    pub id: u64,
    pub topic: Topic,
    /// For a question of permission.
    pub offers: Option<Offers>,
    /// The frame whose turn asks, unless the session had no other at the time.
    pub asker: Option<FramePlace>,
    /// The attempt of a comparison that asks.
    pub attempt: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Once,
    Session,
    Prefix,
    Rule,
    Deny,
}

impl Question {
    /// The answer that a text gives, and the reason for a denial.
    pub fn answer_in(&self, text: &str) -> Option<(Answer, Option<String>)> {
        let text = text.trim();
        let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        let answer = match word.trim_end_matches([',', ':']).to_lowercase().as_str() {
            "y" | "yes" | "once" => Answer::Once,
            "n" | "no" | "deny" => Answer::Deny,
            "s" | "session" | "a" | "always" if self.offers.is_some() => Answer::Session,
            "p" | "prefix" => Answer::Prefix,
            "r" | "rule" => Answer::Rule,
            _ => return None,
        };
        let reason = Some(rest.trim().to_owned()).filter(|reason| !reason.is_empty());
        let takes_reason = answer == Answer::Deny && self.offers.is_some();
        (self.takes(answer) && (reason.is_none() || takes_reason)).then_some((answer, reason))
    }

    pub fn takes(&self, answer: Answer) -> bool {
        match answer {
            Answer::Once | Answer::Deny => true,
            Answer::Session => self.offers.as_ref().is_none_or(|offers| offers.grant.is_some()),
            Answer::Prefix => self.offers.as_ref().is_some_and(|offers| !offers.prefixes.is_empty()),
            Answer::Rule => self.offers.as_ref().is_some_and(|offers| !offers.rules.is_empty()),
        }
    }
}

/// What the answers `session`, `prefix` and `rule` would allow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Offers {
    pub grant: Option<Grant>,
    pub prefixes: Vec<String>,
    pub rules: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    /// `preview` is the exact command or diff.
    Call {
        tool: String,
        preview: String,
        language: String,
        can_be_undone: bool,
    },
    Read {
        tool: String,
        path: String,
    },
    Redirect {
        from: String,
        to: String,
    },
    Command {
        line: String,
        access: Access,
    },
    /// A turn has made this many requests, and would go on.
    StepLimit(u32),
    SpendingLimit(Overspending),
    /// `cost` is in billionths of a dollar, if the price is known.
    LargeMessage {
        tokens: u64,
        cost: Option<i64>,
    },
    AttachSecret {
        typed: String,
        path: String,
    },
    Delete {
        name: String,
        id: String,
    },
    QuitUnsaved(Vec<SaveFailure>),
    DownloadModel,
    /// A server on this machine has that model, and this many others.
    UseLocalServer {
        model: String,
        others: usize,
    },
    /// After a prompt was edited that this many messages follow.
    AskAgain {
        later: usize,
    },
    /// That desk holds a session which the user wants.
    JoinDesk {
        desk: String,
        /// Work under way here would end.
        interrupts: bool,
    },
}

impl Topic {
    /// Nothing waits for its answer, so another line may pass it by.
    pub fn is_offer(&self) -> bool {
        matches!(self, Self::AskAgain { .. } | Self::JoinDesk { .. } | Self::UseLocalServer { .. })
    }
}

/// A request would pass a limit. Money is in billionths of a dollar.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Overspending {
    pub period: Period,
    pub limit: i64,
    pub spent: i64,
    /// An estimate for its prompt, and for those of the turn's other requests that are under way.
    pub next: i64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Period {
    Turn,
    Day,
}

/// Leave for a tool, until the session is closed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Grant {
    pub tool: String,
    /// The one command or path, if it is not for every call.
    pub only: Option<String>,
    /// It holds only under the agents that it was given under, since another may ask for more.
    pub agents: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SaveFailure {
    pub session: Arc<str>,
    pub path: String,
    pub cause: String,
    /// What the user can do about it.
    pub remedy: String,
}

impl std::fmt::Display for SaveFailure {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "cannot write {}: {}", self.path, self.cause)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SessionDetails {
    pub header: Header,
    pub labels: Labels,
    pub title: String,
    pub updated: u64,
    pub journal: Option<String>,
    pub settings: Settings,
    pub depth: u32,
    pub exchanges: usize,
    pub on_branch: usize,
    pub in_tree: usize,
    pub total: Totals,
    pub context: Option<ContextUse>,
}

impl SessionDetails {
    pub fn of(session: &Session, journal: Option<String>, context: Option<ContextUse>) -> Self {
        Self {
            header: session.header.clone(),
            labels: (*session.undoable.labels).clone(),
            title: session.title().into(),
            updated: session.updated,
            settings: session.settings().clone(),
            depth: session.top().depth,
            exchanges: session.exchanges(),
            on_branch: session.tree.length(session.head()),
            in_tree: session.tree.nodes().len(),
            total: session.total(),
            journal,
            context,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModelChoices {
    pub current: ModelName,
    /// From the config and the catalogue.
    pub known: Vec<ModelChoice>,
    /// The providers whose servers can be asked for more.
    pub servers: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModelChoice {
    pub name: ModelName,
    pub window: Option<u64>,
    /// Of input and of output, in US dollars per million tokens.
    pub price: Option<(f64, f64)>,
}

/// A session as lists show it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StoredSession {
    pub id: String,
    pub name: String,
    pub title: String,
    pub model: String,
    pub project: String,
    pub updated: u64,
    pub favorite: bool,
    pub space: Option<String>,
    /// Another session delegated to it.
    pub is_child: bool,
    pub messages: u32,
    /// The start of the latest message.
    pub preview: String,
    /// What a search found in it.
    pub snippet: Option<String>,
    pub is_snippet_in_digression: bool,
}

/// Where the rows of a space come from that the config defines.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SpaceSource {
    Search(String),
    Program,
}

/// A row of a space, as its program prints it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SpaceRow {
    pub title: String,
    pub badge: Option<String>,
    /// The id or name of the session that it opens.
    pub session: Option<String>,
    /// Or else the first message of the session that it starts.
    pub prompt: Option<String>,
}
