//! update_plan: the list of steps that the user sees.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::session::{PlanStep, plan_text};
use crate::tool::action::{Action, Effect, Running};
use crate::tool::context::CallContext;
use crate::tool::definition::{Tool, object_schema};
use crate::tool::host::Preview;
use crate::tool::output::ToolOutput;
use crate::tool::permission::{Judgement, Verdict};
use crate::tool::refusal::Refusal;

#[derive(Deserialize)]
pub struct UpdatePlan {
    plan: Vec<PlanStep>,
}

impl Tool for UpdatePlan {
    const NAME: &str = "update_plan";
    const TOOLSET: &str = "plan";
    const DESCRIPTION: &str = "Replace the plan that the user sees.";

    type Action = Self;

    fn parameters() -> Value {
        let status = json!({"type": "string", "enum": ["pending", "in_progress", "completed"]});
        let step = object_schema(json!({"step": {"type": "string"}, "status": status}), &["step", "status"]);
        object_schema(json!({"plan": {"type": "array", "items": step}}), &["plan"])
    }

    async fn prepare(self, _: &CallContext<'_>) -> Result<Self, Refusal> {
        Ok(self)
    }
}

impl Action for UpdatePlan {
    fn judge(&self, tool: &str, context: &CallContext) -> Judgement {
        context.rules.judge_text(tool, "", Verdict::Allow)
    }

    fn effect(&self, _: &CallContext) -> Effect {
        Effect::Reads
    }

    fn preview(&self) -> Preview {
        Preview::plain(plan_text(&self.plan))
    }

    fn run<'a>(self: Box<Self>, context: &'a CallContext) -> Running<'a> {
        Box::pin(async move {
            context.host.set_plan(self.plan);
            Ok(ToolOutput::ok("The plan is updated."))
        })
    }
}
