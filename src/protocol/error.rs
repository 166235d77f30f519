//! Why a request failed.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::format::words;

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

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn not_found(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    pub(crate) fn busy(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Busy, message)
    }

    pub(crate) fn unknown(what: &str, typed: &str, choices: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self::not_found(words::unknown(what, typed, choices))
    }

    pub(crate) fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

/// The chain of causes, as `{:#}` gives it, but without a hint.
pub fn causes(error: &anyhow::Error) -> String {
    let messages = error.chain().map(|cause| match cause.downcast_ref::<Error>() {
        Some(error) => error.message.clone(),
        None => cause.to_string(),
    });
    messages.collect::<Vec<_>>().join(": ")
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

/// A failure that code branches on, or that several places share. `render/problem.rs` has the words.
#[derive(Debug)]
pub enum Problem {
    Busy(Arc<str>),
    Leaving,
    Interrupted,
    HeldElsewhere {
        id: String,
    },
    HeldByDesk {
        id: String,
        desk: String,
        /// If it is not this one.
        project: Option<String>,
    },
    AnswerNotOffered(u64),
    NoSaveIsOn,
    EmptyMessage,
    NothingToCompact,
    /// How it ended, if it was not whole.
    AnswerUnusable(crate::session::Stop),
    NotAttachable(String),
}
