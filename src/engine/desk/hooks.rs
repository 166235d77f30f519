//! The programs that the user's config has run at a turn's end, at a question and before a call.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tokio::task::spawn_local;

use super::events;
use crate::config::CommandLine;
use crate::engine::services::Services;
use crate::engine::state::engine_state::State;
use crate::engine::state::view::SessionRef;
use crate::format::json_line;
use crate::protocol::{Failed, Finished, Notice, Question};
use crate::render;
use crate::session::Call;
use crate::tool::Refusal;

fn hook_input(services: &Services, event: &str, session: &SessionRef, more: Value) -> Vec<u8> {
    let about = json!({
        "event": event,
        "session": session.stored_id(),
        "name": session.name(),
        "desk": services.desk_name(),
        "project": services.project.paths.project_name(),
        "folder": session.workspace().cwd.to_string_lossy(),
    });
    format!("{}\n", json_line::merge(about, more)).into()
}

/// Nothing waits for it but the way out.
fn start_hook(state: &mut State, event: &'static str, command: CommandLine, session: &SessionRef, more: Value) {
    let (handle, services) = (state.handle.clone(), state.services.clone());
    let input = hook_input(&services, event, session, more);
    state.running_hooks += 1;
    spawn_local(async move {
        let ran = services.run_configured(&command, &input).await.with_context(|| format!("The {event} hook failed"));
        handle.post(move |state| {
            state.running_hooks -= 1;
            if let Err(error) = ran {
                events::notify_all(state, &state.last_current(), Notice::Problem(services.describe(&error)));
            }
        });
    });
}

pub fn on_question(state: &mut State, session: &SessionRef, question: &Question) {
    let Some(command) = state.services.config().hooks.question.clone() else { return };
    let text = render::status::question(&session.name(), question);
    let more = json!({"question": question.id, "text": text, "exhibit": render::status::preview(&question.topic).0});
    start_hook(state, "question", command, session, more);
}

pub fn on_turn_end(state: &mut State, session: &SessionRef, result: &Result<Finished, Failed>) {
    let Some(command) = state.services.config().hooks.turn_end.clone() else { return };
    let ending = match result {
        Ok(finished) => json!({"text": finished.text, "stop": finished.stop, "cost": finished.cost}),
        Err(failed) => json!({"error": failed.to_string(), "stop": "error", "cost": failed.cost}),
    };
    start_hook(state, "turn_end", command, session, ending);
}

/// It can only forbid: a call that it lets pass still needs the permission that it would need anyway.
pub async fn before_call(services: &Services, session: &SessionRef, call: &Call) -> Result<(), Refusal> {
    let Some(command) = services.config().hooks.before_call.clone() else { return Ok(()) };
    let arguments: Value = serde_json::from_str(&call.arguments).map_err(Refusal::invalid_arguments)?;
    let input = hook_input(services, "before_call", session, json!({"tool": call.name, "arguments": arguments}));
    match services.run_configured(&command, &input).await {
        Ok(_) => Ok(()),
        Err(error) => Err(Refusal::denied(format!("the user's before_call hook forbids this: {error:#}"))),
    }
}
