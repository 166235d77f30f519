//! What a tool needs of the engine.

use std::sync::Arc;

use anyhow::Result;
use futures_util::future::LocalBoxFuture;

use super::output::ToolOutput;
use super::permission::Judgement;
use super::refusal::Refusal;
use super::workspace::Place;
use crate::os::paths::is_home_or_above;
use crate::preferences::permission_mode::Access;
use crate::protocol::Notice;
use crate::session::{FileRecord, FileWrite, Message, PlanStep, Recallable};

pub trait ToolHost {
    /// Succeeds if the rules, an earlier answer or the user allow it.
    fn approve(&self, approval: Approval) -> LocalBoxFuture<'_, Result<(), Refusal>>;

    /// What the call of that id would write, if it is approved.
    fn show_writes(&self, call: &str, writes: &[FileWrite]);

    /// Makes all the writes or none, and records them for /undo first. Unless `keeps_text`, that is only by their names.
    fn write_files<'a>(&'a self, writes: &'a [FileWrite], keeps_text: bool) -> LocalBoxFuture<'a, Result<()>>;

    /// Journals what a command has changed.
    fn record_files(&self, record: FileRecord) -> LocalBoxFuture<'_, ()>;

    /// Has a helper carry out a task.
    fn delegate<'a>(&'a self, delegation: Delegation<'a>) -> LocalBoxFuture<'a, Result<ToolOutput>>;

    fn set_plan(&self, plan: Vec<PlanStep>);

    fn notify(&self, notice: Notice);

    /// The same, for what outlives the turn.
    fn lasting_notifier(&self) -> Box<dyn Fn(Notice)>;

    /// The last lines of a command that is running, or none once it has ended.
    fn show_output(&self, lines: Vec<String>);

    /// Every message of the branch that made the call, newest first.
    fn history(&self) -> Vec<Arc<Message>>;

    fn with_recallable(&self, read: &dyn Fn(&Recallable) -> Result<String, Refusal>) -> Result<String, Refusal>;
}

pub struct Delegation<'a> {
    pub task: &'a str,
    /// The helper is a digression from this history, and not a child session.
    pub with_context: bool,
    pub agent: Option<&'a str>,
}

/// Something that needs permission, with what the rules say of it and what a user would be shown.
pub struct Approval {
    /// The tool that a rule would have to name.
    pub tool: String,
    pub judgement: Judgement,
    pub topic: ApprovalTopic,
    pub preview: Preview,
    /// Without any, only this one call can be allowed.
    pub offers: Option<Offers>,
}

/// What an answer may cover besides the one call.
pub struct Offers {
    /// For the session: this tool or toolset, and with `only`, just that command, path or host.
    pub tool: String,
    pub only: Option<String>,
    /// An earlier answer for one of these, with the same `only`, covers it too.
    pub wider_tools: Vec<&'static str>,
    /// For the session: every command that starts with the words of one of these.
    pub prefixes: Vec<String>,
    /// For config.toml.
    pub rules: Vec<String>,
}

impl Offers {
    pub fn every_call(tool: &str) -> Self {
        Self { tool: tool.into(), only: None, wider_tools: Vec::new(), prefixes: Vec::new(), rules: vec![tool.into()] }
    }

    pub fn only(tool: &str, only: String) -> Self {
        Self { only: Some(only), rules: Vec::new(), ..Self::every_call(tool) }
    }

    pub fn of_reading(tool: &str, place: &Place) -> Self {
        let path = place.absolute_text();
        let pattern = if place.is_folder { format!("{path}/*") } else { path.clone() };
        let is_too_wide = path.contains('*') || place.is_folder && is_home_or_above(&place.absolute);
        Self { rules: Vec::from_iter((!is_too_wide).then(|| format!("read({pattern})"))), ..Self::only(tool, path) }
    }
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
    Redirect {
        from: String,
    },
    Command(Access),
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
        let tool = "read_file";
        let offers = Some(Offers::of_reading(tool, place));
        Self { tool: tool.into(), judgement, topic, preview: Preview::plain(place.absolute_text()), offers }
    }
}
