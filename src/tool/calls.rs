//! The way of one call: it is checked and approved by [`admit`], then [`run`] makes its result.

use std::rc::Rc;

use super::action::Action;
use super::clip::clip;
use super::context::CallContext;
use super::definition::Arguments;
use super::host::Approval;
use super::mcp::Server;
use super::mcp_call::McpCall;
use super::output::ToolOutput;
use super::permission::Verdict;
use super::refusal::Refusal;
use super::seen::Seen;
use super::toolsets::definition;
use crate::session::{Call, Message, Outcome, ToolResult, ToolSpec, placeholder_in};

/// A call that may run. Only [`admit`] makes one.
pub struct Admitted(Box<dyn Action>);

pub struct CallResult {
    pub result: ToolResult,
    /// The result as the history holds it, with the versions of the files that it shows.
    pub message: Message,
}

/// Whether the call may run beside others of which that is true.
pub fn is_read_only(call: &Call) -> bool {
    definition(&call.name).is_some_and(|tool| tool.is_read_only)
}

/// `offered` are the tools that the model was told of, and `servers` those that some of them belong to.
pub async fn admit(
    call: &Call,
    offered: &[ToolSpec],
    servers: &[Rc<Server>],
    context: &CallContext<'_>,
) -> Result<Admitted, Refusal> {
    let action = prepare(call, offered, servers, context).await?;
    let judgement = action.judge(&call.name, context);
    // A preview can cost a diff, so none is made for nobody to see.
    if judgement.verdict != Verdict::Allow {
        let approval = Approval {
            tool: call.name.clone(),
            topic: action.approval_topic(),
            preview: action.preview(),
            only: action.approval_limit(&judgement),
            judgement,
        };
        context.host.approve(approval).await?;
    }
    Ok(Admitted(action))
}

async fn prepare(
    call: &Call,
    offered: &[ToolSpec],
    servers: &[Rc<Server>],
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
        if let Some((spec, own_name)) = server.tools.iter().find(|(spec, _)| spec.name == call.name) {
            return Ok(Box::new(McpCall::new(&server.name, own_name, &spec.parameters, arguments)?));
        }
    }
    let tool = definition(&call.name).ok_or_else(not_loaded)?;
    (tool.prepare)(arguments, context).await
}

/// Runs the call if it was admitted. Either way it gets a result, without keys and of a bounded size.
pub async fn run(call: &Call, admitted: Result<Admitted, Refusal>, context: &CallContext<'_>) -> CallResult {
    // A name that no tool has is the model's own text, which stays out of the log.
    let is_known = admitted.is_ok() || definition(&call.name).is_some();
    let tool = if is_known { &call.name } else { "(other)" };
    let for_model = |text: String| clip(context.host.redact(text));
    let (result, seen) = match perform(admitted, context).await {
        Ok(output) => (call.answer(output.outcome, &for_model(output.text)), output.seen),
        Err(refusal) => (call.refuse(refusal.outcome, &for_model(refusal.reason)), Seen::default()),
    };
    tracing::info!(tool, outcome = result.outcome.name(), "tool call ended");
    let mut message = Message::from(result.clone());
    if let Some(part) = seen.into_part() {
        message.parts.insert(0, part);
    }
    CallResult { result, message }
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
