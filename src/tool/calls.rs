//! The way of one call: it is checked and approved by [`admit`], then [`run`] makes its result.

use std::rc::Rc;

use super::action::{Action, Effect};
use super::built_in::DELEGATE;
use super::clip::clip;
use super::context::CallContext;
use super::definition::Arguments;
use super::host::Approval;
use super::mcp::McpServer;
use super::mcp_call::McpCall;
use super::output::ToolOutput;
use super::permission::{Judgement, Reason, Verdict};
use super::refusal::Refusal;
use super::toolsets::definition;
use crate::preferences::permission_mode::PermissionMode;
use crate::session::{Call, Message, Outcome, Part, Role, ToolResult, ToolSpec, placeholder_in};

/// A call that may run. Only [`admit`] makes one.
pub struct Admitted(Box<dyn Action>);

pub struct CallResult {
    pub result: ToolResult,
    /// The result as the history holds it, with the versions of the files that it shows.
    pub message: Message,
}

/// Whether two calls in a row may run at once.
pub fn run_together(one: &Call, next: &Call) -> bool {
    let are_helpers = one.name == DELEGATE && next.name == DELEGATE;
    are_helpers || is_read_only(one) && is_read_only(next)
}

fn is_read_only(call: &Call) -> bool {
    definition(&call.name).is_some_and(|tool| tool.is_read_only)
}

/// `offered` are the tools that the model was told of, and `servers` those that some of them belong to.
pub async fn admit(
    call: &Call,
    offered: &[ToolSpec],
    servers: &[Rc<McpServer>],
    context: &CallContext<'_>,
) -> Result<Admitted, Refusal> {
    let action = prepare(call, offered, servers, context).await?;
    let judgement = in_mode(action.judge(&call.name, context), action.effect(context), context.mode);
    if judgement.verdict != Verdict::Deny && !action.writes().is_empty() {
        context.host.show_writes(&call.id, action.writes());
    }
    // A preview can cost a diff, so none is made for nobody to see.
    if judgement.verdict != Verdict::Allow {
        let approval = Approval {
            tool: action.rule_name(&call.name).into(),
            topic: action.approval_topic(),
            preview: action.preview(),
            offers: action.takes_lasting_answer().then(|| action.offers(&call.name, &judgement, context)),
            judgement,
        };
        context.host.approve(approval).await?;
    }
    Ok(Admitted(action))
}

/// A mode never lifts what a rule says.
fn in_mode(judgement: Judgement, effect: Effect, mode: PermissionMode) -> Judgement {
    match mode {
        PermissionMode::ReadOnly if effect != Effect::Reads => {
            judgement.stricter(Judgement { verdict: Verdict::Deny, reason: Reason::ReadOnlyMode })
        }
        PermissionMode::Auto if effect == Effect::Project && judgement.asks_by_default() => {
            Judgement::by_default(Verdict::Allow)
        }
        _ => judgement,
    }
}

async fn prepare(
    call: &Call,
    offered: &[ToolSpec],
    servers: &[Rc<McpServer>],
    context: &CallContext<'_>,
) -> Result<Box<dyn Action>, Refusal> {
    let not_loaded = || Refusal::new(Outcome::Unavailable, format!("no tool called {} is loaded", call.name));
    if offered.iter().all(|spec| spec.name != call.name) {
        return Err(not_loaded());
    }
    if let Some(placeholder) = placeholder_in(&call.arguments).filter(|_| !is_read_only(call)) {
        return Err(Refusal::invalid_arguments(format!(
            "the arguments hold {placeholder}, which is a placeholder and not the text itself. Call recall with its id, \
             and write out what that returns"
        )));
    }
    let arguments: Arguments = serde_json::from_str(&call.arguments).map_err(Refusal::invalid_arguments)?;
    for server in servers {
        if let Some(tool) = server.tools.iter().find(|tool| tool.spec.name == call.name) {
            return Ok(Box::new(McpCall::new(&server.name, tool, arguments)?));
        }
    }
    let tool = definition(&call.name).ok_or_else(not_loaded)?;
    (tool.prepare)(arguments, context).await
}

/// Runs the call if it was admitted. Either way it gets a result, without secrets and of a bounded size.
pub async fn run(call: &Call, admitted: Result<Admitted, Refusal>, context: &CallContext<'_>) -> CallResult {
    // A name that no tool has is the model's own text, which stays out of the log.
    let is_known = admitted.is_ok() || definition(&call.name).is_some();
    let tool = if is_known { &call.name } else { "(other)" };
    let mut parts = Vec::new();
    let mut attachments = Vec::new();
    let shown = |text| context.workspace.with_shown_paths(text);
    let result = match perform(admitted, context).await {
        Ok(output) => {
            parts.extend(output.seen.into_part());
            if !output.changed_files.is_empty() {
                parts.push(Part::changed_files(&output.changed_files));
            }
            attachments = output.attachments;
            call.answer(output.outcome, &clip(context.mask.for_file(output.is_allowed_whole).apply(shown(output.text))))
        }
        Err(refusal) => call.refuse(refusal.outcome, &clip(context.mask.apply(shown(refusal.reason)))),
    };
    tracing::info!(tool, outcome = result.outcome.name(), "tool call ended");
    parts.push(Part::Result(result.clone().into()));
    parts.extend(attachments);
    CallResult { result, message: Message::new(Role::Tool, parts) }
}

/// Only a call that has had no effect is refused. One that fails or is interrupted may have partly run.
async fn perform(admitted: Result<Admitted, Refusal>, context: &CallContext<'_>) -> Result<ToolOutput, Refusal> {
    let Admitted(action) = admitted?;
    match action.run(context).await.map_err(Refusal::from) {
        Err(Refusal { outcome: outcome @ (Outcome::Error | Outcome::Cancelled), reason }) => {
            Ok(ToolOutput::new(outcome, format!("{}: {reason}", outcome.name())))
        }
        other => other,
    }
}
