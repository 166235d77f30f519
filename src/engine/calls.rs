//! A reply's tool calls: check each, get leave for it, run it, and store its result in the model's order.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use futures_util::future::{LocalBoxFuture, join_all};

use super::Kind;
use super::job::{Control, Job};
use super::turn::Lane;
use crate::session::{Change, FileWrite, Header, Message, Outcome, PlanStep, Setup, plan_text};
use crate::tool::mcp::Server;
use crate::tool::{self, Approval, Refusal, ToolHost, ToolNotice, ToolOutput};

impl Job {
    pub async fn run_calls(
        &self,
        lane: &mut Lane,
        reply: &Message,
        setup: &Setup,
        servers: &[Rc<Server>],
    ) -> Result<()> {
        let worktree = self.seat.read(|session| session.header.worktree.clone());
        let context = self.engine.project.call_context(worktree.as_deref(), self, self.control.cancel.clone());
        let calls: Vec<_> = reply.calls().collect();
        for batch in calls.chunk_by(|one, next| tool::is_read_only(one) && tool::is_read_only(next)) {
            let mut running = Vec::new();
            for call in batch {
                self.emit(Kind::Call((*call).clone()));
                let admitted = match self.unless_woken(tool::admit(call, &setup.tools, servers, &context)).await {
                    Ok(admitted) => admitted,
                    Err(_) => Err(Refusal::new(Outcome::Cancelled, "the user interrupted before this call")),
                };
                running.push(tool::run(call, admitted, &context));
            }
            for ended in join_all(running).await {
                self.append(lane, Arc::new(ended.message))?;
                self.emit(Kind::Result(ended.result));
            }
        }
        Ok(())
    }

    /// The child has its parent's settings and approvals, but cannot delegate in turn.
    async fn run_child(&self, task: &str) -> Result<ToolOutput> {
        let (mut settings, worktree) =
            self.seat.read(|session| (session.settings().clone(), session.header.worktree.clone()));
        settings.tools.toolsets.remove("delegate");
        settings.plan.clear();
        let header = self.engine.header(&format!("{}-task", self.seat.name()), settings.model.clone());
        let seat =
            self.engine.create(Header { parent: Some(self.seat.id.to_string()), worktree, ..header }, Some(settings));
        let child =
            Job { seat, control: Control::new(self.control.turn, self.control.cancel.child_token()), ..self.clone() };
        child.keep(child.seat.read(|session| session.prompt(task)))?;
        let finished = child.converse().await;
        let mut usage = self.control.usage.get();
        usage += child.control.usage.get();
        self.control.usage.set(usage);
        finished.map(|finished| match finished.stop.shortfall() {
            None => ToolOutput::ok(finished.text),
            Some(shortfall) => ToolOutput::new(Outcome::Error, format!("{}\n[{shortfall}]", finished.text)),
        })
    }
}

impl ToolHost for Job {
    fn approve(&self, approval: Approval) -> LocalBoxFuture<'_, Result<(), Refusal>> {
        Box::pin(self.engine.approve(&self.audience, Some(self.control.turn), approval))
    }

    fn record_writes<'a>(&'a self, writes: &'a [FileWrite]) -> LocalBoxFuture<'a, Result<()>> {
        let changes = writes.iter().map(|write| Change::Wrote(Arc::new(write.clone()))).collect();
        Box::pin(async { self.engine.commit(&self.audience, None, changes) })
    }

    fn delegate<'a>(&'a self, task: &'a str) -> LocalBoxFuture<'a, Result<ToolOutput>> {
        Box::pin(self.run_child(task))
    }

    fn set_plan(&self, plan: Vec<PlanStep>) {
        self.notice(plan_text(&plan));
        self.seat.stage(None, vec![Change::Plan(plan)]);
    }

    fn notify(&self, notice: ToolNotice) {
        let warning = match notice {
            ToolNotice::WriteCannotBeUndone => {
                return self.notice("This replaces text that may be secret, so /undo keeps no copy of it.");
            }
            ToolNotice::HooksChanged(folder) => format!(
                "The git hooks in {} have changed. git runs them outside the sandbox: look at them before you use git.",
                folder.display()
            ),
            ToolNotice::NewRepository(repository) => format!(
                "A command has made the git repository {}. git runs that repository's hooks, and programs that its \
                 config names, outside the sandbox: look at them before you use git there.",
                repository.display()
            ),
        };
        // At once, whichever session is in view.
        self.engine.notice(&self.audience, warning);
    }

    fn history(&self) -> Vec<Arc<Message>> {
        self.seat.read(|session| session.tree.ancestry(session.head()).map(|node| node.message.clone()).collect())
    }

    fn redact(&self, text: String) -> String {
        self.engine.client.redact(text)
    }
}
