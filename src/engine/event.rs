//! What views are told. These are neither journal records nor RPC messages.

use std::rc::Rc;
use std::sync::Arc;

use super::{Failed, Finished, Question};
use crate::session::{Call, Message, ToolResult};

#[derive(Clone, Debug)]
pub struct Event {
    /// The session's id.
    pub session: Rc<str>,
    pub name: Rc<str>,
    pub depth: u32,
    /// Absent for the result of a command.
    pub turn: Option<u64>,
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub enum Kind {
    /// This session is now the current one.
    Switched,
    /// A message is in the journal, and waits for the job under way.
    Queued(String),
    /// A message is in the journal, and about to be sent.
    Prompt(String),
    Text(String),
    Reasoning(String),
    Call(Call),
    Result(ToolResult),
    /// Introduces a summary, or one answer of several.
    Heading(String),
    /// The line under a reply: model, time, tokens.
    Closing(String),
    /// A passing state; empty when it has passed.
    Progress(String),
    Ended(Result<Finished, Failed>),
    Question(Question),
    /// What a command gives.
    Output(String),
    Notice(String),
    /// A stored message, shown again.
    Shown(Arc<Message>),
    Clipboard(String),
    /// Only a terminal is asked for these.
    Screen(Screen),
}

#[derive(Clone, Debug)]
pub enum Screen {
    Picker,
    Tree,
    Editor { message: String, text: String },
}
