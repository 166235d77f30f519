//! Changing files together with the journal, so that the two agree after any failure.

use std::rc::Rc;

use anyhow::Result;
use tokio::task::spawn_blocking;

use super::core::Core;
use super::job::Job;
use super::open_session::{OpenSession, Update};
use crate::protocol::Notice;
use crate::session::{Change, FileEdit, FileWrite, Session};
use crate::store::journal;
use crate::tool::transaction::{self, FileChange, JournalRecord, Recovery, Transaction};
use crate::tool::{Mask, Workspace};

impl Core {
    /// Finishes a change that a crash has interrupted. Returns what to say of it.
    pub(super) fn recover_files(&self, workspace: &Workspace) -> Option<Notice> {
        let is_written = |record: &JournalRecord| {
            let session = journal::read(&self.project.paths.journal(&record.session));
            session.map_or(true, |session| session.record_count() > record.index)
        };
        let recovered = transaction::recover(workspace, |commit| commit.record.as_ref().is_none_or(is_written));
        match recovered.transpose()? {
            Ok(Recovery { changed, conflicts }) => Some(Notice::FilesRecovered { changed, left: conflicts.paths() }),
            Err(error) => Some(Notice::Problem(self.describe(&error))),
        }
    }

    pub(super) async fn prepare_files(
        &self,
        session: &OpenSession,
        workspace: &Workspace,
        changes: Vec<FileChange>,
    ) -> Result<Transaction> {
        // Another process may have crashed since this one started.
        if let Some(notice) = self.recover_files(workspace) {
            self.notify_all(session, notice);
        }
        Transaction::prepare(workspace, changes).await
    }

    /// Commits the transaction and the update together. The caller then finishes the transaction.
    pub(super) async fn commit_with_files(
        self: &Rc<Self>,
        session: &Rc<OpenSession>,
        update: Option<Update>,
        mut transaction: Transaction,
    ) -> Result<Transaction> {
        let record = JournalRecord { session: session.stored_id(), index: session.read(Session::record_count) };
        let is_journalled = update.is_some() && !self.options.no_save;
        transaction.commit(is_journalled.then_some(record))?;
        let Some(update) = update else { return Ok(transaction) };
        let write = async {
            self.commit(session, update)?;
            anyhow::Ok(self.synced(session).await?)
        };
        match write.await {
            Ok(()) => Ok(transaction),
            Err(error) => {
                transaction.abort();
                Err(error)
            }
        }
    }
}

impl Job {
    pub async fn edit_files(&self, writes: &[FileWrite], record_with: Option<&Mask>) -> Result<()> {
        let workspace = self.session.workspace();
        let transaction = self.core.prepare_files(&self.approver, &workspace, workspace.as_changes(writes)?).await?;
        let mut update = None;
        if let Some(mask) = record_with.cloned() {
            let merged: Vec<FileWrite> =
                transaction.changes().iter().map(|change| workspace.as_write(change)).collect::<Result<_>>()?;
            // The diff of a large file takes a while.
            let as_edits = move || merged.iter().map(|write| Change::Edited(as_edit(write, &mask).into())).collect();
            update = Some(Update::of(spawn_blocking(as_edits).await?).in_frame(self.control.turn.place.id));
        }
        self.core.commit_with_files(&self.approver, update, transaction).await?.finish().await.map(drop)
    }
}

/// The unchanged lines around an edit may hold a secret.
fn as_edit(write: &FileWrite, mask: &Mask) -> FileEdit {
    let edit = FileEdit::new(write);
    let secrets = mask.find(write.before.as_deref().unwrap_or_default());
    if edit.holds_any_of(&secrets) { FileEdit::without_context(write) } else { edit }
}
