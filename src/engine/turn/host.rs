//! What a tool gets of the job that calls it.

use std::cell::Cell;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use futures_util::future::LocalBoxFuture;

use super::delegate;
use super::delegate::AnswerHead;
use super::job::Job;
use crate::engine::desk::{copies, events, file_changes, permission};
use crate::engine::state::client::Client;
use crate::engine::state::writer::Update;
use crate::protocol::{EventKind, Notice, Progress};
use crate::session::{Change, FileRecord, FileWrite, Message, PlanStep, Recallable, Unrecorded};
use crate::tool::checkpoint::Recorder;
use crate::tool::{Approval, Delegation, Refusal, Rules, ToolHost, ToolOutput};

const SHORT_DIFF_LINES: usize = 12;

pub struct TurnHost<'a> {
    pub job: &'a Job,
    answer: AnswerHead,
    pub recorder: Recorder,
    /// In the question about the edit that is being made.
    has_shown_diff: Cell<bool>,
}

impl<'a> TurnHost<'a> {
    pub async fn new(job: &'a Job, answer: AnswerHead) -> Result<Self> {
        let recorder = copies::recorder_of(&job.asker(), job.files_frame).await?;
        Ok(Self { job, answer, recorder, has_shown_diff: false.into() })
    }

    async fn edit_files(&self, writes: &[FileWrite], keeps_text: bool) -> Result<()> {
        let (asker, recorder) = (&self.job.asker(), &self.recorder);
        let transaction =
            file_changes::prepare(asker, &recorder.workspace, recorder.workspace.as_changes(writes)?).await?;
        let record = Arc::new(if keeps_text {
            recorder.record(transaction.changes().to_vec()).await?
        } else {
            let unrecorded = writes.iter().map(|write| (write.path.clone(), Unrecorded::Secret)).collect();
            FileRecord { unrecorded, ..recorder.new_record() }
        });
        let update = Update::of(vec![Change::Files(record.clone())]).in_frame(self.job.files_frame);
        file_changes::commit(asker, transaction, |_| Ok((update, ()))).await?.0.finish().await?;
        if !self.has_shown_diff.take() {
            self.show_diff(record).await;
        }
        Ok(())
    }

    async fn show_diff(&self, record: Arc<FileRecord>) {
        let has_screen = |client: &Client| client.view.abilities.has_screen;
        if record.deltas.is_empty()
            || self.job.attempt.is_some()
            || !self.job.handle.call(move |state| state.has_client(has_screen)).await
        {
            return;
        }
        let Some(diff) = self.recorder.diff(vec![record], 0).await.ok().filter(|diff| !diff.is_empty()) else { return };
        let diff = EventKind::ShortDiff(diff.short(SHORT_DIFF_LINES));
        self.job.post(move |state, job| {
            for client in state.clients_where(has_screen) {
                events::tell_each(state, &client, [(job.approver.clone(), Some(job.turn), diff.clone())]);
            }
        });
    }

    pub fn rules(&self) -> Result<Arc<Rules>> {
        self.job.session.project.rules(&Vec::from_iter(self.agents().iter().map(String::as_str)))
    }

    /// Those whose rules hold for it.
    pub fn agents(&self) -> Vec<String> {
        let mut agents = Vec::from_iter(self.job.outer_agent.iter().chain(&self.job.settings().agent).cloned());
        agents.dedup();
        agents
    }
}

impl ToolHost for TurnHost<'_> {
    fn approve(&self, approval: Approval) -> LocalBoxFuture<'_, Result<(), Refusal>> {
        Box::pin(async {
            let is_diff = approval.preview.language == "diff";
            let has_asked = permission::approve(&self.job.asker(), self.agents(), approval, true).await?;
            self.has_shown_diff.set(is_diff && has_asked);
            Ok(())
        })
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

    fn write_files<'a>(&'a self, writes: &'a [FileWrite], keeps_text: bool) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(self.edit_files(writes, keeps_text))
    }

    fn record_files(&self, record: FileRecord) -> LocalBoxFuture<'_, ()> {
        Box::pin(async {
            // After a failure it is in memory, and the call's result meets the same disk.
            file_changes::keep(&self.job.asker(), self.job.files_frame, record.clone()).await.ok();
            self.show_diff(record.into()).await;
        })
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
