//! A reply's tool calls: check each, get permission for it, run it, and store its result in the model's order.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use futures_util::future::join_all;

use super::delegate;
use super::host::TurnHost;
use super::job::{Job, ReplyBranch};
use crate::config::Config;
use crate::engine::agents;
use crate::engine::desk::hooks;
use crate::engine::state::engine_state::State;
use crate::protocol::{EventKind, Notice};
use crate::session::{Call, Message, Outcome, Part, Setup};
use crate::tool;
use crate::tool::mcp::McpServer;
use crate::tool::sandbox::ScanDepth;
use crate::tool::{CallContext, Mask, Refusal, Rules};

pub async fn context_of<'a>(
    host: &'a TurnHost<'a>,
    rules: &'a Arc<Rules>,
    config: &'a Config,
) -> Result<CallContext<'a>> {
    let job = host.job;
    let workspace = &host.recorder.workspace;
    let mask = Mask::load(job.services.models.redactor(), workspace, rules, ScanDepth::Whole).await?;
    let granted = |state: &mut State, job: &Job| {
        (state[&job.approver].permission_mode(), state[&job.approver].allowed_prefixes.clone())
    };
    let (mode, prefixes) = job.with(granted).await;
    Ok(CallContext {
        workspace: workspace.clone().with_shell_folders(job.approver.shell.shown_folders(workspace)),
        recorder: &host.recorder,
        config,
        rules,
        mask,
        mode: agents::mode_under(config, &host.agents(), mode),
        prefixes,
        sandboxing: &job.session.project.sandboxing,
        shell: &job.approver.shell,
        servers: &job.session.project.servers,
        host,
        cancel: job.cancel.clone(),
    })
}

pub async fn run_calls(
    host: &TurnHost<'_>,
    branch: &mut ReplyBranch,
    reply: &Message,
    setup: &Setup,
    servers: &[Rc<McpServer>],
) -> Result<()> {
    let job = host.job;
    // Before a hook or a user sees them, so that no other spelling gets past either.
    let calls: Vec<Call> = reply.calls().map(tool::with_own_argument_names).collect();
    for batch in calls.chunk_by(tool::run_together) {
        // A reload may have changed them during the last batch.
        let rules = match host.rules() {
            Ok(rules) => rules,
            Err(error) => {
                refuse_calls(job, branch, batch.iter(), Outcome::Denied, &error.to_string()).await?;
                continue;
            }
        };
        let config = job.services.config();
        let context = context_of(host, &rules, &config).await?;
        let mut running = Vec::new();
        for call in batch {
            job.emit(EventKind::Call(call.clone()));
            delegate::show_step(job, &call.name);
            let admit = async {
                hooks::before_call(&job.services, &job.approver, call).await?;
                tool::admit(call, &setup.tools, servers, &context).await
            };
            let admitted = match job.unless_stopped(admit).await {
                Ok(admitted) => admitted,
                Err(_) => Err(Refusal::new(Outcome::Cancelled, "the user interrupted before this call")),
            };
            running.push(tool::run(call, admitted, &context));
        }
        let mut results = Vec::new();
        let mut instructions = Vec::new();
        for mut ended in join_all(running).await {
            instructions.extend(keep_new_instructions(job, branch, &mut ended.message));
            job.append(branch, Arc::new(ended.message)).await?;
            results.push(ended.result);
        }
        job.synced().await?;
        for result in results {
            job.emit(EventKind::Result(result));
        }
        if !instructions.is_empty() {
            job.emit(Notice::Instructions(instructions));
        }
    }
    Ok(())
}

/// Takes those out of a result that the model has been given already, and returns the names of the rest.
fn keep_new_instructions(job: &Job, branch: &ReplyBranch, result: &mut Message) -> Vec<String> {
    let is_known = |file: &Part| {
        job.session
            .read(|session| session.tree.context(branch.head).iter().any(|node| node.message.parts.contains(file)))
    };
    result.parts.retain(|part| !matches!(part, Part::File(_)) || !is_known(part));
    let files = result.parts.iter().filter(|part| matches!(part, Part::File(_)));
    files.filter_map(Part::attachment).map(Into::into).collect()
}

pub async fn refuse_calls<'a>(
    job: &Job,
    branch: &mut ReplyBranch,
    calls: impl Iterator<Item = &'a Call>,
    outcome: Outcome,
    why: &str,
) -> Result<()> {
    for call in calls {
        let result = call.refuse(outcome, why);
        if branch.is_history() {
            job.emit(EventKind::Call(call.clone()));
            job.emit(EventKind::Result(result.clone()));
        }
        job.append(branch, Arc::new(result.into())).await?;
    }
    Ok(())
}
