//! What a tool gets of the job that calls it.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use futures_util::future::LocalBoxFuture;

use super::delegate;
use super::delegate::AnswerHead;
use super::job::Job;
use crate::engine::desk::{events, file_changes, permission};
use crate::engine::state::writer::Update;
use crate::protocol::{EventKind, Notice, Progress};
use crate::session::{Change, FileEdit, FileWrite, Message, PlanStep, Recallable};
use crate::tool::{Approval, Delegation, Mask, Refusal, ToolHost, ToolOutput};

pub struct TurnHost<'a> {
    pub job: &'a Job,
    pub answer: AnswerHead,
}

impl TurnHost<'_> {
    /// Those whose rules hold for it.
    pub fn agents(&self) -> Vec<String> {
        let mut agents = Vec::from_iter(self.job.outer_agent.iter().chain(&self.job.settings().agent).cloned());
        agents.dedup();
        agents
    }
}

impl ToolHost for TurnHost<'_> {
    fn approve(&self, approval: Approval) -> LocalBoxFuture<'_, Result<(), Refusal>> {
        Box::pin(async { permission::approve(&self.job.asker(), self.agents(), approval, true).await })
    }

    fn show_writes(&self, call: &str, writes: &[FileWrite]) {
        let change = |write: &FileWrite| crate::protocol::ShownChange {
            path: Path::new(&write.root).join(&write.path).display().to_string(),
            before: write.before.clone(),
            after: write.after.clone(),
        };
        let changes = EventKind::Changes { call: call.into(), files: writes.iter().map(change).collect() };
        self.job.post(move |state, job| {
            for client in state.clients_where(|client| client.view.abilities.wants_changes) {
                events::tell_each(state, &client, [(job.approver.clone(), Some(job.turn), changes.clone())]);
            }
        });
    }

    fn write_files<'a>(
        &'a self,
        writes: &'a [FileWrite],
        record_with: Option<&'a Mask>,
    ) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(edit_files(self.job, writes, record_with))
    }

    fn delegate<'a>(&'a self, delegation: Delegation<'a>) -> LocalBoxFuture<'a, Result<ToolOutput>> {
        Box::pin(delegate::run_helper(self.job, delegation, self.answer))
    }

    fn set_plan(&self, plan: Vec<PlanStep>) {
        self.job.emit(Notice::Plan(plan.clone()));
        self.job.post(|state, job| job.stage(state, vec![Change::Plan(plan)]));
    }

    fn notify(&self, notice: Notice) {
        match notice {
            Notice::WriteCannotBeUndone => self.job.emit(notice),
            // Outside the turn, so that it is shown at once, whichever session is in view.
            _ => self.lasting_notifier()(notice),
        }
    }

    fn lasting_notifier(&self) -> Box<dyn Fn(Notice)> {
        let (handle, session) = (self.job.handle.clone(), self.job.approver.clone());
        Box::new(move |notice| {
            let session = session.clone();
            handle.post(move |state| events::notify_all(state, &session, notice));
        })
    }

    fn show_output(&self, lines: Vec<String>) {
        if !self.job.is_delegated() {
            self.job.emit(EventKind::Progress((!lines.is_empty()).then_some(Progress::Output(lines))));
        }
    }

    fn history(&self) -> Vec<Arc<Message>> {
        let head = self.job.read_frame(|frame| frame.head);
        self.job.session.read(|session| session.tree.ancestry(head).map(|node| node.message.clone()).collect())
    }

    fn with_recallable(&self, read: &dyn Fn(&Recallable) -> Result<String, Refusal>) -> Result<String, Refusal> {
        self.job.session.read(|session| read(&session.recallable(session.frame(self.job.frame))))
    }
}

async fn edit_files(job: &Job, writes: &[FileWrite], record_with: Option<&Mask>) -> Result<()> {
    let workspace = job.session.workspace();
    let mut transaction = file_changes::prepare(&job.asker(), &workspace, workspace.as_changes(writes)?).await?;
    if let Some(mask) = record_with.cloned() {
        let merged: Vec<FileWrite> =
            transaction.changes().iter().map(|change| workspace.as_write(change)).collect::<Result<_>>()?;
        // The diff of a large file takes a while.
        let as_edits = move || merged.iter().map(|write| Change::Edited(as_edit(write, &mask).into())).collect();
        let update = Update::of(tokio::task::spawn_blocking(as_edits).await?).in_frame(job.turn.place.id);
        transaction = file_changes::commit(&job.handle, &job.approver, transaction, |_| Ok(update)).await?;
    } else {
        transaction.commit(None)?;
    }
    transaction.finish().await.map(drop)
}

/// The unchanged lines around an edit may hold a secret.
fn as_edit(write: &FileWrite, mask: &Mask) -> FileEdit {
    let edit = FileEdit::new(write);
    let secrets = mask.find(write.before.as_deref().unwrap_or_default());
    if edit.holds_any_of(&secrets) { FileEdit::without_context(write) } else { edit }
}
