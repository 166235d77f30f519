//! The programs that the user's config has run at a turn's end, at a question and before a call.

use std::rc::Rc;

use anyhow::Result;
use serde_json::{Value, json};

use super::core::Core;
use super::job::Job;
use super::open_session::OpenSession;
use crate::config::CommandLine;
use crate::protocol::{Failed, Finished, Notice, Question};
use crate::render::status;
use crate::session::Call;
use crate::tool::Refusal;
use crate::{json_line, program};

impl Core {
    fn hook_input(&self, event: &str, session: &OpenSession, more: Value) -> Vec<u8> {
        let about = json!({
            "event": event,
            "session": session.stored_id(),
            "name": session.name(),
            "desk": self.own_name(),
            "project": self.project.paths.project_name(),
            "folder": session.workspace().cwd.to_string_lossy(),
        });
        format!("{}\n", json_line::merge(about, more)).into()
    }

    pub(super) async fn run_configured(&self, command: &CommandLine, input: &[u8]) -> Result<Vec<u8>> {
        let config = self.config();
        program::run(command, &config.folder, input, config.limits.hook_seconds).await?.into_output()
    }

    /// Nothing waits for it but the way out.
    fn start_hook(self: &Rc<Self>, event: &'static str, command: CommandLine, session: &OpenSession, more: Value) {
        let input = self.hook_input(event, session, more);
        let core = self.clone();
        core.running_hooks.update(|count| count + 1);
        tokio::task::spawn_local(async move {
            if let Err(error) = core.run_configured(&command, &input).await {
                let error = error.context(format!("The {event} hook failed"));
                core.notify_all(&core.last_current(), Notice::Problem(core.describe(&error)));
            }
            core.running_hooks.update(|count| count - 1);
            core.state_changed.notify_waiters();
        });
    }

    pub(super) fn start_question_hook(self: &Rc<Self>, session: &OpenSession, question: &Question) {
        let Some(command) = self.config().hooks.question.clone() else { return };
        let text = status::question(&session.name(), question);
        let more = json!({"question": question.id, "text": text, "exhibit": status::preview(&question.topic).0});
        self.start_hook("question", command, session, more);
    }
}

impl Job {
    pub(super) fn start_turn_end_hook(&self, result: &Result<Finished, Failed>) {
        let Some(command) = self.core.config().hooks.turn_end.clone() else { return };
        let ending = match result {
            Ok(finished) => json!({"text": finished.text, "stop": finished.stop, "cost": finished.cost}),
            Err(failed) => json!({"error": failed.to_string(), "stop": "error", "cost": failed.cost}),
        };
        self.core.start_hook("turn_end", command, &self.session, ending);
    }

    /// It can only forbid: a call that it lets pass still needs the leave that it would need anyway.
    pub(super) async fn pass_hook(&self, call: &Call) -> Result<(), Refusal> {
        let Some(command) = self.core.config().hooks.before_call.clone() else { return Ok(()) };
        let arguments: Value = serde_json::from_str(&call.arguments).map_err(Refusal::invalid_arguments)?;
        let more = json!({"tool": call.name, "arguments": arguments});
        let input = self.core.hook_input("before_call", &self.approver, more);
        match self.core.run_configured(&command, &input).await {
            Ok(_) => Ok(()),
            Err(error) => Err(Refusal::denied(format!("the user's before_call hook forbids this: {error:#}"))),
        }
    }
}
