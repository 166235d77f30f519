//! What a client can ask.

use serde::{Deserialize, Serialize};

use super::state::{Answer, Question};
use crate::command::Input;
use crate::session::Sigils;

/// Requests start in the order that they were sent, unless they say otherwise.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Gives `Done`.
    Execute { target: Target, input: Input },
    /// A line that a person typed in the current session. It waits behind that session's earlier lines, and is
    /// kept for recall. Its failure comes as an event.
    Type {
        text: String,
        #[serde(default)]
        sigils: Sigils,
    },
    /// It passes a slow command. Gives `Interrupted`.
    Interrupt { target: Target },
    /// At once. The model is told the reason for a denial.
    Answer {
        question: u64,
        answer: Answer,
        #[serde(default)]
        reason: Option<String>,
    },
    /// At once: this client answers no more questions.
    StopAnswering,
    /// It passes a slow command, and stops the commands and turns that this client has started, and holds back those that it has queued.
    StopOwnTurns,
    /// At once: stops all work, keeps what has arrived, and saves. It fails if a session is still not saved.
    /// A desk that has a process of its own goes on, and only this client leaves.
    ShutDown,
    /// Gives `Sessions`: the open ones.
    Sessions,
    /// Gives `History`: the current branch.
    History { target: Target },
    /// Gives `Details`, of an open session or a stored one.
    Details { id: String },
    /// Gives `Stored`, last used first.
    Stored { all_projects: bool },
    /// Gives `Stored`: those of all projects, and then the open sessions that have no journal.
    Choices,
    /// Gives `Stored`, with snippets.
    Search { text: String, all_projects: bool },
    /// Gives `Ids`: the sessions that a search finds.
    Matching { text: String },
    /// Gives `Ids`: the sessions that some process has open.
    Held,
    /// Gives `Desks`: the others that have a process of their own.
    OtherDesks,
    /// Gives `SpaceRows`: what the program of that space prints.
    SpaceRows { name: String },
    /// Gives `Name`: `wanted`, with a number if an open session has it.
    FreeName { wanted: String },
    /// Gives `Models`: those that the config and the catalogue know.
    Models,
    /// Gives `Models`: those that a provider's server lists.
    ServerModels { provider: String },
    /// At once. Gives `Completion`.
    Complete { line: String },
    /// At once: an `@` has been typed, so the names of files will soon be wanted.
    ExpectMention,
    /// At once: a message is being typed, so a connection to the current model's server will soon be wanted.
    ExpectMessage,
}

impl Request {
    /// It waits for none of the client's earlier requests.
    pub fn is_immediate(&self) -> bool {
        use Request::*;
        matches!(self, Answer { .. } | StopAnswering | ShutDown | Complete { .. } | ExpectMention | ExpectMessage)
    }

    /// `None` if the text is no answer.
    pub fn typed_answer(text: &str, question: &Question) -> Option<Self> {
        question.answer_in(text).map(|(answer, reason)| Self::Answer { question: question.id, answer, reason })
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    /// The client's, as it is when the request starts.
    #[default]
    Current,
    /// By name or id.
    Open(String),
    /// By id. It is opened for the while if it is not on the desk.
    Stored(String),
    /// By a key of the client's choice. It is opened or created if need be.
    Channel(String),
}
