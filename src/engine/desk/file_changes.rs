//! Changing files together with the journal, so that the two agree after any failure.

use anyhow::Result;

use super::questions::Asker;
use super::{events, saving};
use crate::engine::services::Services;
use crate::engine::state::engine_state::{Handle, State};
use crate::engine::state::view::SessionRef;
use crate::engine::state::writer::Update;
use crate::format::words;
use crate::protocol::Notice;
use crate::session::Session;
use crate::store::journal;
use crate::tool::transaction::{JournalRecord, Recovery, Transaction};
use crate::tool::{Workspace, transaction};

/// Finishes a change that a crash has interrupted. Returns what to say of it.
pub fn recover(services: &Services, workspace: &Workspace) -> Option<Notice> {
    let is_written = |record: &JournalRecord| {
        let session = journal::read(&services.project.paths.journal(&record.session));
        session.map_or(true, |session| session.record_count() > record.index)
    };
    let recovered = transaction::recover(workspace, |commit| commit.record.as_ref().is_none_or(is_written));
    match recovered.transpose()? {
        Ok(Recovery { changed, conflicts }) => {
            let files = words::count(changed, "file");
            let mut text = format!("digress stopped while it was changing files. It has now finished {files}.");
            let left = conflicts.paths();
            if !left.is_empty() {
                text += &format!(" These were edited meanwhile, and stay as they are: {}.", left.join(", "));
            }
            Some(text.into())
        }
        Err(error) => Some(Notice::Problem(services.describe(&error))),
    }
}

pub async fn prepare(
    asker: &Asker,
    workspace: &Workspace,
    changes: Vec<transaction::FileChange>,
) -> Result<Transaction> {
    // Another process may have crashed since this one started.
    if let Some(notice) = recover(&asker.services, workspace) {
        let session = asker.session.clone();
        asker.handle.post(move |state| events::notify_all(state, &session, notice));
    }
    Transaction::prepare(workspace, changes).await
}

/// Commits the transaction together with the update that `decide` gives. The caller then finishes the transaction.
pub async fn commit(
    handle: &Handle,
    session: &SessionRef,
    mut transaction: Transaction,
    decide: impl FnOnce(&Session) -> Result<Update> + 'static,
) -> Result<Transaction> {
    let own = session.clone();
    let write = move |state: &mut State| {
        let update = own.read(decide)?;
        let record = JournalRecord { session: own.stored_id(), index: own.read(Session::record_count) };
        transaction.commit((!state.services.options.no_save).then_some(record))?;
        anyhow::Ok((saving::commit(state, &own, update), transaction))
    };
    let (written, transaction) = handle.call(write).await?;
    let synced = async { anyhow::Ok(written.map(|()| saving::synced(handle, session))?.await?) };
    match synced.await {
        Ok(()) => Ok(transaction),
        Err(error) => {
            transaction.abort();
            Err(error)
        }
    }
}
