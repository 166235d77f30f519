//! Why a call did not run, in words for the model.

use std::fmt::Display;

use crate::session::Outcome;

#[derive(Debug)]
pub struct Refusal {
    pub outcome: Outcome,
    pub reason: String,
}

impl Refusal {
    pub fn new(outcome: Outcome, reason: impl Into<String>) -> Self {
        Self { outcome, reason: reason.into() }
    }

    pub fn denied(reason: impl Into<String>) -> Self {
        Self::new(Outcome::Denied, reason)
    }

    pub fn invalid_arguments(cause: impl Display) -> Self {
        Self::new(Outcome::InvalidArguments, cause.to_string())
    }
}

impl Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.reason)
    }
}

impl std::error::Error for Refusal {}

/// An error that began as a refusal keeps its outcome.
impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        let outcome = error.downcast_ref::<Refusal>().map_or(Outcome::Error, |refusal| refusal.outcome);
        // A hint is for the user, and this goes to the model.
        Self::new(outcome, crate::protocol::causes(&error))
    }
}
