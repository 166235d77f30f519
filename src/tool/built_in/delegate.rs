//! delegate: a task for a helper.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::config::{self, Config};
use crate::session::ToolSpec;
use crate::tool::action::{Action, Effect, Running};
use crate::tool::context::CallContext;
use crate::tool::definition::{Tool, boolean_schema, object_schema, string_schema};
use crate::tool::host::{Delegation, Preview};
use crate::tool::permission::{Judgement, Verdict};
use crate::tool::refusal::Refusal;

#[derive(Deserialize)]
pub struct Delegate {
    task: String,
    context: Option<bool>,
    agent: Option<String>,
}

impl Tool for Delegate {
    const NAME: &str = "delegate";
    const TOOLSET: &str = "delegate";
    const DESCRIPTION: &str = "Give a task to a helper, which has your other tools. Only its final reply comes back. \
         Several calls in one step run at once.";
    const OTHER_ARGUMENTS: &[&str] = &["agent"];

    type Action = Self;

    fn parameters() -> Value {
        let task = string_schema("The whole task, with all that the helper needs to know");
        let context = boolean_schema("The helper starts from this conversation, not from nothing");
        object_schema(json!({"task": task, "context": context}), &["task"])
    }

    async fn prepare(mut self, context: &CallContext<'_>) -> Result<Self, Refusal> {
        if self.task.trim().is_empty() {
            return Err(Refusal::invalid_arguments("the task is empty"));
        }
        // Some models fill in every optional argument.
        self.agent.take_if(|name| name.is_empty());
        if let Some(name) = &self.agent {
            config::lookup(&context.config.agents, "agent", name).map_err(Refusal::invalid_arguments)?;
        }
        Ok(self)
    }
}

/// Adds the argument `agent` to `delegate`, if there are any to name.
pub fn offer_agents(specs: &mut [ToolSpec], config: &Config) {
    let delegate = specs.iter_mut().find(|spec| spec.name == Delegate::NAME);
    let agents: Vec<_> = config.agents.iter().filter(|(_, agent)| !agent.is_built_in).collect();
    let Some(spec) = delegate.filter(|_| !agents.is_empty()) else { return };
    let mut description = String::from("The helper takes this agent's model, instructions and tools");
    for (name, agent) in &agents {
        if let Some(purpose) = &agent.description {
            description += &format!("\n{name}: {purpose}");
        }
    }
    let names: Vec<_> = agents.iter().map(|(name, _)| name).collect();
    spec.parameters["properties"]["agent"] = json!({"type": "string", "enum": names, "description": description});
}

impl Action for Delegate {
    fn judge(&self, tool: &str, context: &CallContext) -> Judgement {
        context.rules.judge_text(tool, &self.task, Verdict::Allow)
    }

    fn effect(&self, _: &CallContext) -> Effect {
        Effect::Reads
    }

    fn preview(&self) -> Preview {
        Preview::plain(&self.task)
    }

    fn run<'a>(self: Box<Self>, context: &'a CallContext) -> Running<'a> {
        Box::pin(async move {
            let delegation =
                Delegation { task: &self.task, with_context: self.context == Some(true), agent: self.agent.as_deref() };
            // The child is awaited even after an interruption, so that it can store what it has.
            let result = context.host.delegate(delegation).await;
            context.ensure_not_cancelled()?;
            result
        })
    }
}
