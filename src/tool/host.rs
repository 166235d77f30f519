//! What a tool needs of the engine.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use futures_util::future::LocalBoxFuture;

use super::output::ToolOutput;
use super::permission::Judgement;
use super::refusal::Refusal;
use super::workspace::Place;
use crate::session::{FileWrite, Message, PlanStep, Recallable};

pub trait ToolHost {
    /// Succeeds if the rules, an earlier answer or the user allow it.
    fn approve(&self, approval: Approval) -> LocalBoxFuture<'_, Result<(), Refusal>>;

    /// Stores writes for /undo, and returns once the record is on disk. The files are written only afterwards.
    fn record_writes<'a>(&'a self, writes: &'a [FileWrite]) -> LocalBoxFuture<'a, Result<()>>;

    /// Has a helper carry out a task.
    fn delegate<'a>(&'a self, delegation: Delegation<'a>) -> LocalBoxFuture<'a, Result<ToolOutput>>;

    fn set_plan(&self, plan: Vec<PlanStep>);

    fn notify(&self, notice: ToolNotice);

    /// Every message of the branch that made the call, newest first.
    fn history(&self) -> Vec<Arc<Message>>;

    fn with_recallable(&self, read: &dyn Fn(&Recallable) -> Result<String, Refusal>) -> Result<String, Refusal>;

    /// The text without any key that digress knows.
    fn redact(&self, text: String) -> String;
}

pub struct Delegation<'a> {
    pub task: &'a str,
    /// The helper is a digression from this history, and not a child session.
    pub with_context: bool,
    pub agent: Option<&'a str>,
}

/// What the user should learn of a call.
#[derive(Clone, Debug, PartialEq)]
pub enum ToolNotice {
    /// A write replaces text that may be secret, so no copy is kept.
    WriteCannotBeUndone,
    /// The git hooks in this folder have changed, and git runs them outside the sandbox.
    HooksChanged(PathBuf),
    /// A command has made this git repository, whose hooks and config git obeys outside the sandbox.
    NewRepository(PathBuf),
}

/// Something that needs permission, with what the rules say of it and what a user would be shown.
pub struct Approval {
    /// The tool that a rule would have to name.
    pub tool: String,
    pub judgement: Judgement,
    pub topic: ApprovalTopic,
    pub preview: Preview,
    /// The one command or path that an answer for the session covers; otherwise it covers every call.
    pub only: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ApprovalTopic {
    Call,
    /// A call that replaces text which may be secret, so that /undo will keep no copy.
    CallWithoutUndo,
    /// The tool of this name must read a file before its call can be judged.
    ReadFor(String),
    /// Sending the file that the user named so.
    Attachment(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Preview {
    pub text: String,
    /// What to highlight it as; empty for plain text.
    pub language: &'static str,
}

impl Preview {
    pub fn plain(text: impl Into<String>) -> Self {
        Self { text: text.into(), language: "" }
    }
}

impl Approval {
    pub fn of_reading(place: &Place, judgement: Judgement, topic: ApprovalTopic) -> Self {
        let path = place.absolute_text();
        Self { tool: "read_file".into(), judgement, topic, preview: Preview::plain(&path), only: Some(path) }
    }
}
