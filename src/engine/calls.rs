//! A reply's tool calls: check each, get leave for it, run it, and store its result in the model's order.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use futures_util::future::join_all;

use super::job::{Control, Job};
use super::turn::Lane;
use super::{Answer, Kind, Question};
use crate::session::{Call, Change, Header, Message, Outcome, Setup, ToolResult, plan_text};
use crate::tool::mcp::Server;
use crate::tool::{self, Action, Refusal, Verdict, Workspace};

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
            for result in
                join_all(batch.iter().zip(admitted).map(|(call, action)| self.settle(call, action, &workspace))).await
            {
                self.append(lane, Arc::new(result.clone().into()))?;
                self.emit(Kind::Result(result));
            }
        }
        Ok(())
    }

    async fn admit(
        &self,
        call: &Call,
        setup: &Setup,
        servers: &[Rc<Server>],
        workspace: &Workspace,
    ) -> Result<Action, Refusal> {
        let spec = setup.tools.iter().find(|spec| spec.name == call.name);
        let spec =
            spec.ok_or_else(|| Refusal::new(Outcome::Unavailable, format!("no tool called {} is loaded", call.name)))?;
        let served = servers
            .iter()
            .find_map(|server| Some((server, &server.tools.iter().find(|(spec, _)| spec.name == call.name)?.1)));
        let action = match served {
            Some((server, tool)) => Action::mcp(call, &server.name, tool, &spec.parameters)?,
            None => Action::built_in(call, workspace, &self.engine.rules)?,
        };
        let grant = (call.name.clone(), action.grant());
        match self.engine.rules.judge(&call.name, &action.subjects(workspace)) {
            Verdict::Allow => return Ok(action),
            Verdict::Deny => return Err(Refusal::new(Outcome::Denied, "a permission rule forbids this")),
            Verdict::Ask if self.audience.grants.borrow().contains(&grant) => return Ok(action),
            Verdict::Ask => {}
        }
        let (exhibit, language) = action.exhibit();
        let for_session =
            Some(if grant.1.is_some() { "this very call".into() } else { format!("every {} call", call.name) });
        let question =
            Question { text: format!("Allow {}?", call.name), exhibit, language, for_session, ..Question::default() };
        match self.engine.ask(&self.audience, Some(self.control.turn), question).await {
            None => {
                return Err(Refusal::new(
                    Outcome::Denied,
                    format!("it needs approval, and there is nobody to ask (--allow {} permits it)", call.name),
                ));
            }
            Some(Answer::Deny) => return Err(Refusal::new(Outcome::Denied, "the user declined")),
            Some(Answer::Session) => drop(self.audience.grants.borrow_mut().insert(grant)),
            Some(Answer::Once) => {}
        }
        Ok(action)
    }

    async fn settle(&self, call: &Call, action: Result<Action, Refusal>, workspace: &Workspace) -> ToolResult {
        let (outcome, text) = match action {
            Err(refusal) => {
                return call.refuse(refusal.outcome, &tool::clip(self.engine.client.redact(refusal.reason)));
            }
            Ok(action) => match self.perform(action, workspace).await.map_err(Refusal::from) {
                Ok(ended) => ended,
                Err(Refusal { outcome: outcome @ (Outcome::Error | Outcome::Cancelled), reason }) => {
                    (outcome, format!("{}: {reason}", outcome.name()))
                }
                Err(refusal) => return call.refuse(refusal.outcome, &refusal.reason),
            },
        };
        call.answer(outcome, &tool::clip(self.engine.client.redact(text)))
    }

    async fn unless_cancelled<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let stopped = || Refusal::new(Outcome::Cancelled, "the user interrupted this call, which may have partly run");
        self.control.cancel.run_until_cancelled(work).await.ok_or_else(stopped)?
    }

    async fn perform(&self, action: Action, workspace: &Workspace) -> Result<(Outcome, String)> {
        let engine = &self.engine;
        let text = match action {
            Action::Read(read) => {
                let (workspace, rules) = (workspace.clone(), engine.rules.clone());
                self.unless_cancelled(async {
                    tokio::task::spawn_blocking(move || read.run(&workspace, &rules)).await?
                })
                .await?
            }
            Action::Write(writes) => {
                workspace.check(&writes)?;
                // The earlier text is journalled for /undo, and a key must not go with it.
                let holds_key = |text: &String| engine.client.redact(text.clone()) != *text;
                let (kept, secret): (Vec<_>, Vec<_>) =
                    writes.iter().cloned().partition(|write| !write.before.iter().chain(&write.after).any(holds_key));
                secret.iter().for_each(|write| {
                    self.notice(format!("{} holds a provider's key, so /undo keeps no copy of it.", write.path))
                });
                engine.commit(&self.audience, None, kept.into_iter().map(Arc::new).map(Change::Wrote).collect())?;
                workspace.write(&writes)?;
                let verb = |after: &Option<String>| if after.is_some() { "Wrote" } else { "Deleted" };
                writes
                    .iter()
                    .map(|write| format!("{} {}", verb(&write.after), write.path))
                    .collect::<Vec<_>>()
                    .join("\n")
            }
            Action::Shell(line) => {
                return self
                    .unless_cancelled(tool::shell::run(
                        &line,
                        workspace,
                        &engine.paths.project.join(".git"),
                        &engine.config,
                    ))
                    .await;
            }
            Action::Plan(plan) => {
                self.notice(plan_text(&plan));
                self.seat.stage(None, vec![Change::Plan(plan)]);
                "The plan is updated.".into()
            }
            Action::Delegate(task) => return Box::pin(self.delegate(&task)).await,
            Action::Mcp { server, tool, arguments } => {
                return self
                    .unless_cancelled(async { engine.servers.connect(&server).await?.call(&tool, arguments).await })
                    .await;
            }
        };
        Ok((Outcome::Ok, text))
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
