//! What the user did not ask for, but should know.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::desk::DeskPlace;
use super::error::Error;
use super::state::Position;
use crate::session::{ModelName, PlanStep};

/// Most are [`Notice::Text`]. The others are for what code branches on, or several places share, and
/// `render/notice.rs` has their words.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    Text(String),
    /// Something failed, and the work goes on.
    Problem(Error),
    LocalServerChosen(ModelName),
    Instructions(Vec<String>),
    Resumed(Position),
    Unanswered,
    QueueHeld {
        session: Arc<str>,
        messages: usize,
        commands: usize,
    },
    /// Messages that a pop retained during the turn.
    Joined(usize),
    WorkInterrupted(Vec<Arc<str>>),
    AtDesk {
        place: DeskPlace,
        /// The rules of `--allow` that it was started with.
        allowed: Vec<String>,
    },
    MentionIsText(String),
    AskingOtherwise {
        refusal: String,
        how: String,
    },
    Trimmed {
        messages: usize,
        tokens: u64,
    },
    SummaryIsExcerpts,
    Plan(Vec<PlanStep>),
    /// A write replaces text that may be secret, so no copy is kept.
    WriteCannotBeUndone,
    HooksChanged(String),
    JobEnded {
        id: usize,
        how: String,
    },
}

impl From<String> for Notice {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Notice {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}
