//! Getting a session's changes onto the disk.
//!
//! A write is quick, and made at once. A sync is slow, and left to the storage thread.
//!
//! |Step|Is for|If the disk fails|
//! |-|-|-|
//! |`OpenSession::stage`|bookkeeping that can wait for the next write||
//! |`Core::keep`|text that was typed or paid for|it stays in memory, for the next write|
//! |`Core::commit`|a command|nothing changes|
//! |`Core::synced`|before anything is acknowledged, sent or run|commands since the last kept text are taken back|
//! |`Core::save`|closing and quitting: writes and syncs whatever is left||

use std::io::{self, ErrorKind};
use std::rc::Rc;

use anyhow::{Result, ensure};
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, Shared};

use super::core::Core;
use super::open_session::{OpenSession, Update};
use crate::protocol::{JournalFate, Notice, Obstacle, Problem, SaveFailure};
use crate::session::{Record, Session};
use crate::store::restore::Restored;
use crate::store::{journal, unfinished};

pub type RunningSync = Shared<LocalBoxFuture<'static, Result<(), FailedSync>>>;

#[derive(Clone)]
pub struct FailedSync {
    failure: SaveFailure,
    has_taken_commands_back: bool,
}

impl Core {
    /// Writes an update and then applies it, so a failure changes nothing.
    pub(super) fn commit(self: &Rc<Self>, session: &Rc<OpenSession>, update: Update) -> Result<()> {
        ensure!(!session.is_closed.get(), Problem::Closed(session.name()));
        let records = session.records(update);
        self.write(session, &records).map_err(Problem::CommandNotSaved)?;
        let old_name = session.read(|session| session.name().to_owned());
        session.apply_written(records);
        if session.read(|session| session.name() != old_name) {
            self.give_free_name(session);
        }
        session.is_used.set(true);
        session.needs_sync.set(true);
        // Only the listing can be left, and the next write takes it along if this one fails.
        if session.stage_listing() {
            self.write(session, &[]).ok();
        }
        self.store_desk();
        Ok(())
    }

    /// Applies an update and then writes it. This is for text that was typed or paid for:
    /// after a failure it stays in memory, and goes with the next write.
    pub(super) fn keep(self: &Rc<Self>, session: &Rc<OpenSession>, update: Update) -> Result<()> {
        ensure!(!session.is_closed.get(), Problem::Closed(session.name()));
        session.stage(update);
        session.is_used.set(true);
        session.needs_sync.set(true);
        self.write_staged(session)?;
        self.store_desk();
        Ok(())
    }

    pub(super) fn write_staged(&self, session: &Rc<OpenSession>) -> Result<(), Problem> {
        self.write(session, &[]).map_err(|failure| text_not_saved(session, failure))
    }

    /// Waits until all that was committed or kept outlives a loss of power.
    pub(super) async fn synced(self: &Rc<Self>, session: &Rc<OpenSession>) -> Result<(), Problem> {
        match self.sync(session).await {
            Ok(()) => Ok(()),
            Err(failed) if failed.has_taken_commands_back => Err(Problem::CommandNotSaved(failed.failure)),
            Err(failed) => Err(text_not_saved(session, failed.failure)),
        }
    }

    /// Writes and syncs everything, even what need not be synced to be acknowledged.
    pub(super) async fn save(self: &Rc<Self>, session: &Rc<OpenSession>) -> Result<(), SaveFailure> {
        self.write(session, &[])?;
        session.needs_sync.set(true);
        // Another client may write during the wait.
        while session.needs_sync.get() {
            self.sync(session).await.map_err(|failed| failed.failure)?;
        }
        Ok(())
    }

    async fn sync(self: &Rc<Self>, session: &Rc<OpenSession>) -> Result<(), FailedSync> {
        // One that is under way may have begun before our write. All that is written during it shares the next.
        running_sync_of(session).await?;
        if session.running_sync.borrow().is_none() && session.needs_sync.take() {
            self.start_sync(session);
        }
        running_sync_of(session).await
    }

    fn start_sync(self: &Rc<Self>, session: &Rc<OpenSession>) {
        let Some(sync) = session.journal.borrow_mut().take_sync() else { return };
        let covered = session.checkpoint();
        let result = self.storage.run(|| sync.run());
        let core = self.clone();
        let owner = session.clone();
        // A task, so that the result is taken in even if nobody waits any more.
        let task = tokio::task::spawn_local(async move {
            let result = result.await;
            owner.running_sync.take();
            result.map(|()| owner.keep_up_to(covered)).map_err(|error| core.take_failed_sync(&owner, &error))
        });
        let running = task.map(|ended| ended.expect("the task neither panics nor is aborted"));
        session.running_sync.replace(Some(running.boxed_local().shared()));
    }

    fn take_failed_sync(&self, session: &Rc<OpenSession>, error: &io::Error) -> FailedSync {
        let has_taken_commands_back = session.take_back_unsynced_commands();
        self.give_free_name(session);
        self.set_unsaved(session, true);
        FailedSync { failure: save_failure(session, error), has_taken_commands_back }
    }

    fn write(&self, session: &Rc<OpenSession>, proposed: &[Record]) -> Result<(), SaveFailure> {
        let written = session.write(proposed);
        let is_behind = written.is_err() && session.is_used.get() && !session.journal.borrow().is_up_to_date();
        self.set_unsaved(session, is_behind);
        if let Some(restored) = written.map_err(|error| save_failure(session, &error))? {
            self.notify_all(session, Notice::JournalRestored { session: session.name(), found: fate(restored) });
        }
        Ok(())
    }

    fn set_unsaved(&self, session: &Rc<OpenSession>, is_unsaved: bool) {
        self.note_change(session);
        if session.is_unsaved.replace(is_unsaved) == is_unsaved {
            return;
        }
        let mut unsaved = self.unsaved.borrow_mut();
        unsaved.retain(|other| !Rc::ptr_eq(other, session));
        if is_unsaved {
            unsaved.push(session.clone());
        }
    }
}

impl OpenSession {
    /// Call it after a sync. A file that stays does no harm: its replies are found to be stored.
    pub(super) fn remove_reply_file_if_stored(&self) {
        let is_stored = self.streams.get() == 0 && !self.is_unsaved.get();
        if is_stored
            && self.has_reply_file.take()
            && let Some(journal) = self.journal_path()
        {
            unfinished::remove(&journal).ok();
        }
    }
}

async fn running_sync_of(session: &OpenSession) -> Result<(), FailedSync> {
    let running = session.running_sync.borrow().clone();
    match running {
        Some(running) => running.await,
        None => Ok(()),
    }
}

pub(super) fn text_not_saved(session: &OpenSession, failure: SaveFailure) -> Problem {
    Problem::TextNotSaved { failure, is_unanswered: session.read(Session::is_unanswered) }
}

fn save_failure(session: &OpenSession, error: &io::Error) -> SaveFailure {
    let obstacle = match error.kind() {
        ErrorKind::StorageFull => Obstacle::DiskFull,
        ErrorKind::QuotaExceeded => Obstacle::Quota,
        ErrorKind::FileTooLarge => Obstacle::FileSizeLimit,
        ErrorKind::PermissionDenied => Obstacle::Permission,
        ErrorKind::ReadOnlyFilesystem => Obstacle::ReadOnly,
        ErrorKind::NotADirectory | ErrorKind::AlreadyExists => Obstacle::FileInFoldersPlace,
        _ => Obstacle::Other,
    };
    let path = session.journal.borrow().path().map(|path| path.display().to_string()).unwrap_or_default();
    SaveFailure { session: session.name(), path, cause: error.to_string(), obstacle }
}

fn fate(restored: Restored) -> JournalFate {
    match restored {
        Restored::Missing => JournalFate::Missing,
        Restored::OverCopy => JournalFate::OlderCopy,
        Restored::OtherKeptAt(path) if path.is_dir() => JournalFate::Folder { kept_as: path.display().to_string() },
        Restored::OtherKeptAt(path) => {
            JournalFate::OtherVersion { kept_as: path.display().to_string(), id: journal::id_of(&path) }
        }
        Restored::MovedTo(path) => JournalFate::OtherWriter { new_id: journal::id_of(&path) },
    }
}
