//! A reply's tool calls: check each, get leave for it, run it, and store its result in the model's order.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use futures_util::future::{LocalBoxFuture, join_all};

use super::job::{Job, JobControl};
use super::model_request::ReplyBranch;
use super::open_session::Update;
use crate::protocol::{EventKind, Notice};
use crate::session::{Change, FileEdit, FileWrite, Header, Message, Outcome, PlanStep, Setup};
use crate::tool::mcp::Server;
use crate::tool::{self, Approval, Refusal, ToolHost, ToolNotice, ToolOutput};

impl Job {
    pub async fn run_calls(
        &self,
        branch: &mut ReplyBranch,
        reply: &Message,
        setup: &Setup,
        servers: &[Rc<Server>],
    ) -> Result<()> {
        let worktree = self.session.read(|session| session.header.worktree.clone());
        let context = self.session.project.call_context(worktree.as_deref(), self, self.control.cancel.clone());
        let calls: Vec<_> = reply.calls().collect();
        for batch in calls.chunk_by(|one, next| tool::is_read_only(one) && tool::is_read_only(next)) {
            let mut running = Vec::new();
            for call in batch {
                self.emit(EventKind::Call((*call).clone()));
                let admitted = match self.unless_stopped(tool::admit(call, &setup.tools, servers, &context)).await {
                    Ok(admitted) => admitted,
                    Err(_) => Err(Refusal::new(Outcome::Cancelled, "the user interrupted before this call")),
                };
                running.push(tool::run(call, admitted, &context));
            }
            let mut results = Vec::new();
            for ended in join_all(running).await {
                self.append(branch, Arc::new(ended.message))?;
                results.push(ended.result);
            }
            self.synced().await?;
            for result in results {
                self.emit(EventKind::Result(result));
            }
        }
        Ok(())
    }

    /// The child has its parent's settings and approvals, but cannot delegate in turn.
    async fn run_child(&self, task: &str) -> Result<ToolOutput> {
        let mut settings = (*self.settings()).clone();
        settings.tools.toolsets.remove("delegate");
        settings.plan.clear();
        let header = Header {
            parent: Some(self.session.id.to_string()),
            worktree: self.session.read(|session| session.header.worktree.clone()),
            ..self.core.new_header(&format!("{}-task", self.session.name()), settings.model.clone())
        };
        let session = self.core.create(header, Some(settings));
        let settings = session.read(|session| session.top().settings.clone());
        let control = JobControl::new(self.control.turn, settings, self.control.cancel.child_token());
        let child = Job { frame: session.top_frame(), session, control, ..self.clone() };
        child.keep(Update::of(child.session.read(|session| session.prompt(child.frame, task))))?;
        let finished = child.converse().await;
        self.control.add_usage(child.control.usage.get());
        let finished = finished?;
        Ok(match finished.stop.incomplete_reason() {
            None => ToolOutput::ok(finished.text),
            Some(reason) => ToolOutput::new(Outcome::Error, format!("{}\n[{reason}]", finished.text)),
        })
    }

    async fn record_edits(&self, writes: &[FileWrite]) -> Result<()> {
        let writes = writes.to_vec();
        // The diff of a large file takes a while.
        let as_edits = move || writes.iter().map(|write| Change::Edited(FileEdit::new(write).into())).collect();
        let changes = tokio::task::spawn_blocking(as_edits).await?;
        self.core.commit(&self.approver, Update::of(changes).in_frame(self.control.turn.place.id))?;
        Ok(self.core.synced(&self.approver).await?)
    }
}

impl ToolHost for Job {
    fn approve(&self, approval: Approval) -> LocalBoxFuture<'_, Result<(), Refusal>> {
        Box::pin(self.core.approve(&self.approver, Some(self.control.turn), approval))
    }

    fn record_writes<'a>(&'a self, writes: &'a [FileWrite]) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(self.record_edits(writes))
    }

    fn delegate<'a>(&'a self, task: &'a str) -> LocalBoxFuture<'a, Result<ToolOutput>> {
        Box::pin(self.run_child(task))
    }

    fn set_plan(&self, plan: Vec<PlanStep>) {
        self.emit(Notice::Plan(plan.clone()));
        self.stage(vec![Change::Plan(plan)]);
    }

    fn notify(&self, notice: ToolNotice) {
        let warning = match notice {
            ToolNotice::WriteCannotBeUndone => return self.emit(Notice::WriteCannotBeUndone),
            ToolNotice::HooksChanged(folder) => Notice::HooksChanged(folder.display().to_string()),
            ToolNotice::NewRepository(path) => Notice::NewRepository(path.display().to_string()),
        };
        // Outside the turn, so that it is shown at once, whichever session is in view.
        self.core.notify_all(&self.approver, warning);
    }

    fn history(&self) -> Vec<Arc<Message>> {
        let head = self.read_frame(|frame| frame.head);
        self.session.read(|session| session.tree.ancestry(head).map(|node| node.message.clone()).collect())
    }

    fn redact(&self, text: String) -> String {
        self.core.models.redact(text)
    }
}
