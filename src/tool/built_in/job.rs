//! job: reads or stops a command that runs in the background.

use std::rc::Rc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::session::one_line;
use crate::tool::action::{Action, Effect, Running};
use crate::tool::context::CallContext;
use crate::tool::definition::{Tool, boolean_schema, integer_schema, object_schema};
use crate::tool::host::Preview;
use crate::tool::permission::{Judgement, Verdict};
use crate::tool::refusal::Refusal;
use crate::tool::shell;

/// An answer with nothing new would only cost the model another step.
const WAIT_FOR_NEWS: Duration = Duration::from_secs(2);
const LONGEST_QUOTED_LINE: usize = 60;

#[derive(Deserialize)]
pub struct JobTool {
    id: usize,
    stop: Option<bool>,
}

pub struct JobCall {
    job: Rc<shell::ShellJob>,
    stops: bool,
}

impl Tool for JobTool {
    const NAME: &str = "job";
    const TOOLSET: &str = "shell";
    const DESCRIPTION: &str =
        "Return what a background command has printed since you last looked, and whether it still runs.";

    type Action = JobCall;

    fn parameters() -> Value {
        object_schema(
            json!({"id": integer_schema("As shell gave it"), "stop": boolean_schema("End it first")}),
            &["id"],
        )
    }

    async fn prepare(self, context: &CallContext<'_>) -> Result<JobCall, Refusal> {
        let id = self.id;
        let jobs = context.shell.jobs();
        if let Some(job) = jobs.iter().find(|job| job.id == id) {
            return Ok(JobCall { job: job.clone(), stops: self.stop == Some(true) });
        }
        let running = jobs.iter().filter(|job| job.is_running());
        let listed: Vec<String> =
            running.map(|job| format!("{} ({})", job.id, one_line(&job.line, LONGEST_QUOTED_LINE))).collect();
        let others =
            if listed.is_empty() { "none is running".into() } else { format!("running: {}", listed.join(", ")) };
        Err(Refusal::invalid_arguments(format!("there is no job {id}, and jobs end when digress does; {others}")))
    }
}

impl Action for JobCall {
    fn judge(&self, tool: &str, context: &CallContext) -> Judgement {
        context.rules.judge_text(tool, "", Verdict::Allow)
    }

    fn effect(&self, _: &CallContext) -> Effect {
        Effect::Reads
    }

    fn preview(&self) -> Preview {
        Preview::plain(format!("{} job {}: {}", if self.stops { "stop" } else { "read" }, self.job.id, self.job.line))
    }

    fn run<'a>(self: Box<Self>, context: &'a CallContext) -> Running<'a> {
        Box::pin(context.unless_cancelled(async move {
            if self.stops {
                self.job.ask_to_stop();
                self.job.wait_for_end().await;
            }
            self.job.wait_for_news(WAIT_FOR_NEWS).await;
            Ok(self.job.report(&context.current_mask().await?))
        }))
    }
}
