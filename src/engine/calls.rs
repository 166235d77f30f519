//! A reply's tool calls: check each, get permission for it, run it, and store its result in the model's order.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use futures_util::future::{LocalBoxFuture, join_all};

use super::job::Job;
use super::model_request::ReplyBranch;
use crate::config;
use crate::permission_mode::PermissionMode;
use crate::protocol::{EventKind, FileChange, Notice, Progress};
use crate::session::{Call, Change, FileWrite, Message, Outcome, Part, PlanStep, Recallable, Setup};
use crate::tool::mcp::Server;
use crate::tool::{self, Approval, CallContext, Delegation, Mask, Refusal, ToolHost, ToolNotice, ToolOutput};

impl Job {
    pub async fn run_calls(
        &self,
        branch: &mut ReplyBranch,
        reply: &Message,
        setup: &Setup,
        servers: &[Rc<Server>],
    ) -> Result<()> {
        let project = &self.session.project;
        let workspace = self.session.workspace();
        // Before a hook or a user sees them, so that no other spelling gets past either.
        let calls: Vec<Call> = reply.calls().map(tool::with_own_argument_names).collect();
        for batch in calls.chunk_by(tool::run_together) {
            // A reload may have changed them during the last batch.
            let rules = match project.rules(&Vec::from_iter(self.agents().iter().map(String::as_str))) {
                Ok(rules) => rules,
                Err(error) => {
                    self.refuse_calls(branch, batch.iter(), Outcome::Denied, &error.to_string())?;
                    continue;
                }
            };
            let mask =
                Mask::load(self.core.models.redactor(), &workspace, &rules, tool::sandbox::Search::Whole).await?;
            let context = CallContext {
                workspace: workspace.clone().with_shell_folders(self.approver.shell.shown_folders()),
                config: &project.config.get(),
                rules: &rules,
                mask,
                mode: self.permission_mode(),
                prefixes: self.approver.allowed_prefixes.borrow().clone(),
                sandboxing: &project.sandboxing,
                shell: &self.approver.shell,
                servers: &project.servers,
                host: self,
                cancel: self.control.cancel.clone(),
            };
            let mut running = Vec::new();
            for call in batch {
                self.emit(EventKind::Call(call.clone()));
                self.show_step_of_helper(call);
                let admit = async {
                    self.pass_hook(call).await?;
                    tool::admit(call, &setup.tools, servers, &context).await
                };
                let admitted = match self.unless_stopped(admit).await {
                    Ok(admitted) => admitted,
                    Err(_) => Err(Refusal::new(Outcome::Cancelled, "the user interrupted before this call")),
                };
                running.push(tool::run(call, admitted, &context));
            }
            let mut results = Vec::new();
            let mut instructions = Vec::new();
            for mut ended in join_all(running).await {
                instructions.extend(self.keep_new_instructions(branch, &mut ended.message));
                self.append(branch, Arc::new(ended.message))?;
                results.push(ended.result);
            }
            self.synced().await?;
            for result in results {
                self.emit(EventKind::Result(result));
            }
            if !instructions.is_empty() {
                self.emit(Notice::Instructions(instructions));
            }
        }
        Ok(())
    }

    /// Takes those out of a result that the model has been given already, and returns the names of the rest.
    fn keep_new_instructions(&self, branch: &ReplyBranch, result: &mut Message) -> Vec<String> {
        let is_known = |file: &Part| {
            self.session
                .read(|session| session.tree.context(branch.head).iter().any(|node| node.message.parts.contains(file)))
        };
        result.parts.retain(|part| !matches!(part, Part::File(_)) || !is_known(part));
        let files = result.parts.iter().filter(|part| matches!(part, Part::File(_)));
        files.filter_map(Part::attachment).map(Into::into).collect()
    }

    /// Those whose rules hold for it.
    fn agents(&self) -> Vec<String> {
        let mut agents: Vec<String> = self.outer_agent.iter().chain(&self.settings().agent).cloned().collect();
        agents.dedup();
        agents
    }

    fn permission_mode(&self) -> PermissionMode {
        let config = self.session.project.config.get();
        let is_read_only = |name: &String| config::find(&config.agents, name).is_some_and(|(_, agent)| agent.read_only);
        if self.agents().iter().any(is_read_only) { PermissionMode::ReadOnly } else { self.approver.permission_mode() }
    }

    pub fn refuse_calls<'a>(
        &self,
        branch: &mut ReplyBranch,
        calls: impl Iterator<Item = &'a Call>,
        outcome: Outcome,
        why: &str,
    ) -> Result<()> {
        for call in calls {
            let result = call.refuse(outcome, why);
            if branch.is_history() {
                self.emit(EventKind::Call(call.clone()));
                self.emit(EventKind::Result(result.clone()));
            }
            self.append(branch, Arc::new(result.into()))?;
        }
        Ok(())
    }
}

fn notice_of(notice: ToolNotice) -> Notice {
    match notice {
        ToolNotice::WriteCannotBeUndone => Notice::WriteCannotBeUndone,
        ToolNotice::HooksChanged(folder) => Notice::HooksChanged(folder.display().to_string()),
        ToolNotice::NewRepository(path) => Notice::NewRepository(path.display().to_string()),
        ToolNotice::SetAside(path) => Notice::SetAside(path.display().to_string()),
        ToolNotice::NoSandbox(advice) => Notice::NoSandbox(advice),
        ToolNotice::JobEnded { id, how } => Notice::JobEnded { id, how },
    }
}

impl ToolHost for Job {
    fn approve(&self, approval: Approval) -> LocalBoxFuture<'_, Result<(), Refusal>> {
        Box::pin(self.core.approve(&self.approver, Some(self.control.turn), self.agents(), approval, true))
    }

    fn show_writes(&self, call: &str, writes: &[FileWrite]) {
        let change = |write: &FileWrite| FileChange {
            path: Path::new(&write.root).join(&write.path).display().to_string(),
            before: write.before.clone(),
            after: write.after.clone(),
        };
        for client in self.core.clients.borrow().iter().filter(|client| client.abilities.wants_changes) {
            let changes = EventKind::Changes { call: call.into(), files: writes.iter().map(change).collect() };
            self.core.tell(client, &self.approver, Some(self.control.turn), changes);
        }
    }

    fn write_files<'a>(
        &'a self,
        writes: &'a [FileWrite],
        record_with: Option<&'a Mask>,
    ) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(self.edit_files(writes, record_with))
    }

    fn delegate<'a>(&'a self, delegation: Delegation<'a>) -> LocalBoxFuture<'a, Result<ToolOutput>> {
        Box::pin(self.run_helper(delegation))
    }

    fn set_plan(&self, plan: Vec<PlanStep>) {
        self.emit(Notice::Plan(plan.clone()));
        self.stage(vec![Change::Plan(plan)]);
    }

    fn notify(&self, notice: ToolNotice) {
        match notice {
            ToolNotice::WriteCannotBeUndone => self.emit(notice_of(notice)),
            // Outside the turn, so that it is shown at once, whichever session is in view.
            _ => self.core.notify_all(&self.approver, notice_of(notice)),
        }
    }

    fn lasting_notifier(&self) -> Box<dyn Fn(ToolNotice)> {
        let core = self.core.clone();
        let session = self.approver.clone();
        Box::new(move |notice| {
            core.notify_all(&session, notice_of(notice));
            core.state_changed.notify_waiters();
        })
    }

    fn show_output(&self, lines: Vec<String>) {
        if !self.is_delegated() {
            self.emit(EventKind::Progress((!lines.is_empty()).then_some(Progress::Output(lines))));
        }
    }

    fn history(&self) -> Vec<Arc<Message>> {
        let head = self.read_frame(|frame| frame.head);
        self.session.read(|session| session.tree.ancestry(head).map(|node| node.message.clone()).collect())
    }

    fn with_recallable(&self, read: &dyn Fn(&Recallable) -> Result<String, Refusal>) -> Result<String, Refusal> {
        self.session.read(|session| read(&session.recallable(session.frame(self.frame))))
    }
}
