//! How a call that ran has ended.

use super::seen::Seen;
use crate::session::{Outcome, Part};

pub struct ToolOutput {
    pub outcome: Outcome,
    pub text: String,
    /// Images, and instructions, that the model gets after the text.
    pub attachments: Vec<Part>,
    /// From the project's root.
    pub changed_files: Vec<String>,
    pub(super) seen: Seen,
    /// The user has typed or allowed all of it, so only providers' keys are masked.
    pub(super) is_allowed_whole: bool,
}

impl ToolOutput {
    pub fn new(outcome: Outcome, text: impl Into<String>) -> Self {
        Self {
            outcome,
            text: text.into(),
            attachments: Vec::new(),
            changed_files: Vec::new(),
            seen: Seen::default(),
            is_allowed_whole: false,
        }
    }

    pub fn ok(text: impl Into<String>) -> Self {
        Self::new(Outcome::Ok, text)
    }

    /// From digress, after the tool's own text.
    pub fn add_note(&mut self, note: &str) {
        self.text = format!("{}\n[{note}]", self.text.trim_end()).trim_start_matches('\n').into();
    }

    pub fn with_changed_files(self, changed_files: Vec<String>) -> Self {
        Self { changed_files, ..self }
    }

    pub(super) fn allowed_whole(self, is_allowed_whole: bool) -> Self {
        Self { is_allowed_whole, ..self }
    }

    /// Records which versions of files the text shows to the model.
    pub(super) fn showing(self, seen: Seen) -> Self {
        Self { seen, ..self }
    }
}
