//! A reply's tool calls: check each, get leave for it, run it, and store its result in the model's order.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use futures_util::future::join_all;

use super::Kind;
use super::job::{Control, Job};
use super::turn::Lane;
use crate::session::{Call, Change, Header, Message, Outcome, Setup, ToolResult, plan_text};
use crate::tool::mcp::Server;
use crate::tool::shell::{self, Sandbox};
use crate::tool::{self, Action, Edit, Hooks, Refusal, Seen, Workspace};

/// How a call that ran has ended.
struct Performed {
    outcome: Outcome,
    text: String,
    seen: Seen,
}

impl From<(Outcome, String)> for Performed {
    fn from((outcome, text): (Outcome, String)) -> Self {
        Self { outcome, text, seen: Seen::default() }
    }
}

fn is_read_only(call: &Call) -> bool {
    tool::toolset("read").is_ok_and(|read| read.tools.contains(&call.name.as_str()))
}

impl Job {
    pub async fn run_calls(
        &self,
        lane: &mut Lane,
        reply: &Message,
        setup: &Setup,
        servers: &[Rc<Server>],
    ) -> Result<()> {
        let (workspace, calls) = (self.engine.workspace(&self.seat), reply.calls().collect::<Vec<_>>());
        for batch in calls.chunk_by(|one, next| is_read_only(one) && is_read_only(next)) {
            let mut admitted = Vec::new();
            for call in batch {
                self.emit(Kind::Call((*call).clone()));
                let stopped = |_| Err(Refusal::new(Outcome::Cancelled, "the user interrupted before this call"));
                admitted.push(
                    self.unless_woken(self.admit(call, setup, servers, &workspace)).await.unwrap_or_else(stopped),
                );
            }
            let settling = batch.iter().zip(admitted).map(|(call, action)| self.settle(call, action, &workspace));
            for (result, seen) in join_all(settling).await {
                let mut message = Message::from(result.clone());
                message.parts.splice(..0, seen.into_part());
                self.append(lane, Arc::new(message))?;
                self.emit(Kind::Result(result));
            }
        }
        Ok(())
    }

    async fn settle(&self, call: &Call, action: Result<Action, Refusal>, workspace: &Workspace) -> (ToolResult, Seen) {
        let for_model = |text: String| tool::clip(self.engine.client.redact(text));
        let refuse = |refusal: Refusal| (call.refuse(refusal.outcome, &for_model(refusal.reason)), Seen::default());
        let performed = match action {
            Err(refusal) => return refuse(refusal),
            Ok(action) => match self.perform(action, workspace).await.map_err(Refusal::from) {
                Ok(performed) => performed,
                Err(Refusal { outcome: outcome @ (Outcome::Error | Outcome::Cancelled), reason }) => {
                    (outcome, format!("{}: {reason}", outcome.name())).into()
                }
                Err(refusal) => return refuse(refusal),
            },
        };
        (call.answer(performed.outcome, &for_model(performed.text)), performed.seen)
    }

    async fn unless_cancelled<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let stopped = || Refusal::new(Outcome::Cancelled, "the user interrupted this call, which may have partly run");
        self.control.cancel.run_until_cancelled(work).await.ok_or_else(stopped)?
    }

    async fn perform(&self, action: Action, workspace: &Workspace) -> Result<Performed> {
        let engine = &self.engine;
        Ok(match action {
            Action::Read(read) => {
                let (workspace, rules) = (workspace.clone(), engine.rules.clone());
                let reading = async { tokio::task::spawn_blocking(move || read.run(&workspace, &rules)).await? };
                let (text, seen) = self.unless_cancelled(reading).await?;
                Performed { outcome: Outcome::Ok, text, seen }
            }
            Action::Write(edit) => {
                let hooks = Hooks::of(&workspace.root);
                self.write_files(&edit, workspace)?;
                self.report_change_of(hooks);
                Performed { outcome: Outcome::Ok, text: edit.report(), seen: edit.seen() }
            }
            Action::Shell(line) => {
                let hooks = Hooks::of(&workspace.root);
                let ended = self.run_shell(&line, workspace).await;
                self.report_change_of(hooks);
                let (outcome, text) = ended?;
                Performed { outcome, text, seen: Seen::named_by(&line, workspace) }
            }
            Action::Plan(plan) => {
                self.notice(plan_text(&plan));
                self.seat.stage(None, vec![Change::Plan(plan)]);
                (Outcome::Ok, "The plan is updated.".into()).into()
            }
            Action::Delegate(task) => Box::pin(self.delegate(&task)).await?.into(),
            Action::Mcp { server, tool, arguments } => {
                let calling = async { engine.servers.connect(&server).await?.call(&tool, arguments).await };
                self.unless_cancelled(calling).await?.into()
            }
        })
    }

    fn write_files(&self, edit: &Edit, workspace: &Workspace) -> Result<()> {
        workspace.check(&edit.writes)?;
        if edit.can_be_undone() {
            let records = edit.writes.iter().map(|write| Change::Wrote(Arc::new(write.clone())));
            self.engine.commit(&self.audience, None, records.collect())?;
        } else {
            self.notice("This replaces text that may be secret, so /undo keeps no copy of it.");
        }
        workspace.write(&edit.writes)
    }

    fn report_change_of(&self, hooks: Hooks) {
        if let Some(folder) = hooks.changed_folder() {
            let warning = format!(
                "The git hooks in {} have changed. git runs them outside the sandbox: look at them before you use git.",
                folder.display()
            );
            self.engine.notice(&self.audience, warning);
        }
    }

    async fn run_shell(&self, line: &str, workspace: &Workspace) -> Result<(Outcome, String)> {
        let config = &self.engine.config;
        if !config.sandbox.enabled {
            return self.unless_cancelled(shell::run_unconfined(line, workspace, config)).await;
        }
        let sandbox = self.unless_cancelled(Sandbox::new(workspace, &self.engine.rules, config)).await?;
        let ended = self.unless_cancelled(sandbox.run(line)).await;
        // Also after an interruption, and at once, whichever session is in view.
        for repository in sandbox.new_repositories().await? {
            let warning = format!(
                "A command has made the git repository {}. git runs that repository's hooks, and programs that its \
                 config names, outside the sandbox: look at them before you use git there.",
                repository.display()
            );
            self.engine.notice(&self.audience, warning);
        }
        ended
    }

    /// The child has its parent's settings and approvals, but cannot delegate in turn.
    async fn delegate(&self, task: &str) -> Result<(Outcome, String)> {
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
        self.unless_cancelled(async { Ok(()) }).await?;
        finished.map(|finished| match finished.stop.shortfall() {
            None => (Outcome::Ok, finished.text),
            Some(shortfall) => (Outcome::Error, format!("{}\n[{shortfall}]", finished.text)),
        })
    }
}
