//! Changing files together with the journal, so that the two agree after any failure.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::questions::Asker;
use super::{events, file_report, saving};
use crate::engine::services::Services;
use crate::engine::state::engine_state::State;
use crate::engine::state::writer::Update;
use crate::format::words;
use crate::protocol::{Error, ErrorKind, Notice};
use crate::session::{Change, FileRecord, FileRecords, FrameId, Session};
use crate::store::journal;
use crate::tool::checkpoint::{Recorder, Replay};
use crate::tool::transaction::{FileChange, JournalRecord, Recovery, Transaction};
use crate::tool::{GitHooks, Workspace, transaction};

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

/// Another process may have crashed since this one started.
pub fn recover_and_tell(asker: &Asker, workspace: &Workspace) {
    if let Some(notice) = recover(&asker.services, workspace) {
        let session = asker.session.clone();
        asker.handle.post(move |state| events::notify_all(state, &session, notice));
    }
}

pub async fn prepare(asker: &Asker, workspace: &Workspace, changes: Vec<FileChange>) -> Result<Transaction> {
    recover_and_tell(asker, workspace);
    Transaction::prepare(workspace, changes).await
}

/// Commits the transaction together with the update that `decide` gives. The caller then finishes the transaction.
pub async fn commit<T: 'static>(
    asker: &Asker,
    mut transaction: Transaction,
    decide: impl FnOnce(&mut State) -> Result<(Update, T)> + 'static,
) -> Result<(Transaction, T)> {
    let session = asker.session.clone();
    let write = move |state: &mut State| {
        let (update, decided) = decide(state)?;
        let record = JournalRecord { session: session.stored_id(), index: session.read(Session::record_count) };
        transaction.commit((!state.services.options.no_save).then_some(record))?;
        anyhow::Ok((saving::commit(state, &session, update), transaction, decided))
    };
    let (written, transaction, decided) = asker.handle.call(write).await?;
    let synced = async { anyhow::Ok(written.map(|()| saving::synced(&asker.handle, &asker.session))?.await?) };
    match synced.await {
        Ok(()) => Ok((transaction, decided)),
        Err(error) => {
            transaction.abort();
            Err(error)
        }
    }
}

/// Journals what has been changed already.
pub async fn keep(asker: &Asker, frame: FrameId, record: FileRecord) -> Result<()> {
    if record.is_empty() {
        return Ok(());
    }
    let (session, update) = (asker.session.clone(), Update::of(vec![Change::Files(record.into())]).in_frame(frame));
    asker.handle.call(move |state| saving::keep(state, &session, update)).await
}

/// Records that are to be applied to a folder, by an undo, a pop, a reopen or a pick.
pub struct Restore(Option<(Recorder, Replay)>);

#[derive(Default)]
pub struct Restored {
    pub changed: Vec<String>,
    /// Where the versions are that it has replaced.
    pub saved_in: Option<PathBuf>,
}

impl Restore {
    pub const NOTHING: Self = Self(None);

    /// It fails on a conflict, unless it is forced, which with `None` the command cannot be. `way_out` is what else the user can do.
    pub async fn plan(
        recorder: Recorder,
        records: FileRecords,
        is_forced: Option<bool>,
        way_out: &str,
    ) -> Result<Self> {
        if records.is_empty() {
            return Ok(Self::NOTHING);
        }
        // A project that has moved is taken to be this one.
        let mut roots = records.iter().map(|record| Path::new(&record.root));
        if let Some(other) = roots.find(|root| *root != recorder.workspace.shown_root() && root.exists()) {
            let error = Error::invalid(format!("it changed files in {}", other.display()));
            bail!(error.with_hint("To take that back, start digress there"));
        }
        let replay = recorder
            .replay(records)
            .await
            .map_err(|error| Error::new(ErrorKind::Other, format!("{error:#}")).with_hint(way_out))?;
        let paths = Vec::from_iter(replay.conflicts.iter().cloned());
        if replay.has_conflict_without_version || !paths.is_empty() && is_forced != Some(true) {
            let verb = if paths.len() == 1 { "has" } else { "have" };
            let message = format!("{} {verb} changed since, so nothing changed", file_report::names(&paths));
            let force = if replay.has_conflict_without_version || is_forced.is_none() {
                ""
            } else {
                "; force=yes goes ahead, and saves what it replaces"
            };
            bail!(Error::new(ErrorKind::Other, message).with_hint(format!("{way_out}{force}")));
        }
        Ok(Self(Some((recorder, replay))))
    }

    /// Changes the files and writes the update that `decide` gives, or does neither. `decide` gets the record of the
    /// change, and `back` reverses its update.
    pub async fn apply<T: 'static>(
        self,
        asker: &Asker,
        back: Change,
        decide: impl FnOnce(&mut State, Option<FileRecord>) -> Result<(Update, T)> + 'static,
    ) -> Result<(T, Restored)> {
        let session = asker.session.clone();
        let Some((recorder, mut replay)) = self.0 else {
            let write = move |state: &mut State| {
                let (update, decided) = decide(state, None)?;
                saving::commit(state, &session, update).map(|()| (decided, Restored::default()))
            };
            return asker.handle.call(write).await;
        };
        let root = &recorder.workspace.root;
        let hooks = GitHooks::of(&recorder.workspace);
        let transaction = prepare(asker, &recorder.workspace, std::mem::take(&mut replay.changes)).await?;
        let saved_in = recorder.back_up(transaction.changes().to_vec()).await?;
        let mut record = recorder.record(transaction.changes().to_vec()).await?;
        record.deltas.retain(|delta| delta.is_of_file());
        record.deltas.extend(replay.folder_deltas(root));
        let record = Some(record).filter(|record| !record.is_empty());
        let (transaction, decided) = commit(asker, transaction, |state| decide(state, record)).await?;
        let steps = session.read(|session| session.undo.len());
        let finished = transaction.finish().await;
        let hooks = hooks.first_changed().map(|path| Notice::HooksChanged(path.display().to_string()));
        let has_failed = finished.is_err();
        let conclude = move |state: &mut State| {
            hooks.into_iter().for_each(|notice| events::notify_all(state, &session, notice));
            if has_failed && session.read(|session| session.undo.len()) == steps {
                saving::keep(state, &session, Update::of(vec![back]))?;
            }
            anyhow::Ok(())
        };
        asker.handle.call(conclude).await?;
        let changed = finished?;
        replay.settle_folders(root);
        Ok((decided, Restored { changed, saved_in }))
    }
}

impl Restored {
    /// Such as ` Restored a, b. What that replaced is saved in …`
    pub fn report(&self, start: &str) -> String {
        file_report::listing(start, &self.changed) + &file_report::saved_in(self.saved_in.as_deref())
    }
}
