//! A call, checked and made concrete, so that what a user approves is exactly what runs.

use anyhow::Result;
use futures_util::future::LocalBoxFuture;

use super::context::CallContext;
use super::host::{ApprovalTopic, Preview};
use super::output::ToolOutput;
use super::permission::Judgement;

pub type Running<'a> = LocalBoxFuture<'a, Result<ToolOutput>>;

pub trait Action {
    /// What the rules say of the files, commands or text that it touches. `tool` is the name that was called.
    fn judge(&self, tool: &str, context: &CallContext) -> Judgement;

    /// What a user is shown before approving.
    fn preview(&self) -> Preview;

    fn approval_topic(&self) -> ApprovalTopic {
        ApprovalTopic::Call
    }

    /// The command or paths to which an approval for the session is limited. Without any, it covers the whole tool.
    fn approval_limit(&self, _judgement: &Judgement) -> Option<String> {
        None
    }

    fn run<'a>(self: Box<Self>, context: &'a CallContext) -> Running<'a>;
}
