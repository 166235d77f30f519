//! How a call that ran has ended.

use super::seen::Seen;
use crate::session::Outcome;

pub struct ToolOutput {
    pub outcome: Outcome,
    pub text: String,
    pub(super) seen: Seen,
}

impl ToolOutput {
    pub fn new(outcome: Outcome, text: impl Into<String>) -> Self {
        Self { outcome, text: text.into(), seen: Seen::default() }
    }

    pub fn ok(text: impl Into<String>) -> Self {
        Self::new(Outcome::Ok, text)
    }

    /// Records which versions of files the text shows to the model.
    pub(super) fn showing(self, seen: Seen) -> Self {
        Self { seen, ..self }
    }
}
