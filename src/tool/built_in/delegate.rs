//! delegate: a task for a helper.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::tool::action::{Action, Running};
use crate::tool::context::CallContext;
use crate::tool::definition::{Tool, object_schema, string_schema};
use crate::tool::host::Preview;
use crate::tool::permission::{Judgement, Verdict};
use crate::tool::refusal::Refusal;

#[derive(Deserialize)]
pub struct Delegate {
    task: String,
    context: Option<bool>,
}

impl Tool for Delegate {
    const NAME: &str = "delegate";
    const TOOLSET: &str = "delegate";
    const DESCRIPTION: &str = "Give a task to a helper, which has your other tools. Only its final reply comes back.";

    type Action = Self;

    fn parameters() -> Value {
        let task = string_schema("The whole task, with all that the helper needs to know");
        let context =
            json!({"type": "boolean", "description": "The helper starts from this conversation, not from nothing"});
        object_schema(json!({"task": task, "context": context}), &["task"])
    }

    async fn prepare(self, _: &CallContext<'_>) -> Result<Self, Refusal> {
        if self.task.trim().is_empty() {
            return Err(Refusal::invalid_arguments("the task is empty"));
        }
        Ok(self)
    }
}

impl Action for Delegate {
    fn judge(&self, tool: &str, context: &CallContext) -> Judgement {
        context.rules.judge_text(tool, &self.task, Verdict::Allow)
    }

    fn preview(&self) -> Preview {
        Preview::plain(&self.task)
    }

    fn run<'a>(self: Box<Self>, context: &'a CallContext) -> Running<'a> {
        Box::pin(async move {
            // The child is awaited even after an interruption, so that it can store what it has.
            let result = context.host.delegate(&self.task, self.context == Some(true)).await;
            context.ensure_not_cancelled()?;
            result
        })
    }
}
