//! A call, checked and made concrete, so that what a user approves is exactly what runs.

use anyhow::Result;
use futures_util::future::LocalBoxFuture;

use super::context::CallContext;
use super::host::{ApprovalTopic, Offers, Preview};
use super::output::ToolOutput;
use super::permission::Judgement;
use crate::session::FileWrite;

pub type Running<'a> = LocalBoxFuture<'a, Result<ToolOutput>>;

/// What a call may change, which decides what the permission modes make of it.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Reads,
    Project,
    Anything,
}

pub trait Action {
    /// What the rules say of the files, commands or text that it touches. `tool` is the name that was called.
    fn judge(&self, tool: &str, context: &CallContext) -> Judgement;

    fn effect(&self, context: &CallContext) -> Effect;

    /// What a user is shown before approving.
    fn preview(&self) -> Preview;

    /// Those that may be shown whole.
    fn writes(&self) -> &[FileWrite] {
        &[]
    }

    fn approval_topic(&self) -> ApprovalTopic {
        ApprovalTopic::Call
    }

    /// What an answer may cover besides this one call.
    fn offers(&self, tool: &str, _judgement: &Judgement, _context: &CallContext) -> Offers {
        Offers::every_call(tool)
    }

    /// Otherwise each call needs an answer of its own.
    fn takes_lasting_answer(&self) -> bool {
        true
    }

    /// The name that a rule would have to give it.
    fn rule_name<'a>(&self, tool: &'a str) -> &'a str {
        tool
    }

    fn run<'a>(self: Box<Self>, context: &'a CallContext) -> Running<'a>;
}
