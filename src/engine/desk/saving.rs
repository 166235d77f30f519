//! Getting a session's changes onto the disk.
//!
//! A write is quick, and made at once. A sync is slow, and left to the storage thread.
//!
//! |Step|Is for|If the disk fails|
//! |-|-|-|
//! |`SessionWriter::stage`|bookkeeping that can wait for the next write||
//! |`keep`|text that was typed or paid for|it stays in memory, for the next write|
//! |`commit`|a command|nothing changes|
//! |`synced`|before anything is acknowledged, sent or run|commands since the last kept text are taken back|

use std::io;

use anyhow::{Result, ensure};
use tokio::sync::oneshot;
use tokio::task::spawn_local;

use super::{events, sessions};
use crate::engine::mailbox;
use crate::engine::state::engine_state::{Handle, State};
use crate::engine::state::open_session::OpenSession;
use crate::engine::state::view::SessionRef;
use crate::engine::state::writer::{FailedSync, RunningSync, SyncWaiter, Update, WritePosition};
use crate::protocol::{Error, ErrorKind, SaveFailure};
use crate::session::Session;
use crate::store::restore::Restored;
use crate::store::{journal, unfinished};

/// Writes an update and then applies it, so a failure changes nothing.
pub fn commit(state: &mut State, session: &SessionRef, update: Update) -> Result<()> {
    ensure!(!state[session].is_closed, closed(session));
    let old_name = session.read(|session| session.name().to_owned());
    write(state, session, Some(update)).map_err(command_not_saved)?;
    if session.read(|session| session.name() != old_name) {
        sessions::give_free_name(state, session);
    }
    note_use(state, session);
    // Only the listing can be left, and the next write takes it along if this one fails.
    if state[session].writer.stage_listing() {
        write(state, session, None).ok();
    }
    Ok(())
}

/// Applies an update and then writes it.
pub fn keep(state: &mut State, session: &SessionRef, update: Update) -> Result<()> {
    ensure!(!state[session].is_closed, closed(session));
    state[session].writer.stage(update);
    note_use(state, session);
    Ok(write_staged(state, session)?)
}

fn note_use(state: &mut State, session: &SessionRef) {
    state[session].is_used = true;
    state[session].writer.needs_sync = true;
    state.changes.desk_file = true;
}

pub fn write_staged(state: &mut State, session: &SessionRef) -> Result<(), Error> {
    write(state, session, None).map_err(|failure| text_not_saved(session, failure))
}

fn write(state: &mut State, session: &SessionRef, update: Option<Update>) -> Result<(), SaveFailure> {
    let open = &mut state[session];
    let written = open.writer.write(update);
    open.is_unsaved = written.is_err() && open.is_used && !open.writer.journal.is_up_to_date();
    if let Some(restored) = written.map_err(|error| save_failure(open, &error))? {
        events::notify_all(state, session, journal_restored(&session.name(), restored));
    }
    Ok(())
}

/// Waits until all that was committed or kept outlives a loss of power.
pub async fn synced(handle: &Handle, session: &SessionRef) -> Result<(), Error> {
    match sync(handle, session).await {
        Ok(()) => Ok(()),
        Err(failed) if failed.has_taken_commands_back => Err(command_not_saved(failed.failure)),
        Err(failed) => Err(text_not_saved(session, failed.failure)),
    }
}

/// For closing and quitting: writes and syncs whatever is left.
pub async fn save(handle: &Handle, session: &SessionRef) -> Result<(), SaveFailure> {
    let own = session.clone();
    handle.call(move |state| write(state, &own, None).map(|()| state[&own].writer.needs_sync = true)).await?;
    loop {
        sync(handle, session).await.map_err(|failed| failed.failure)?;
        // Another client may have written during the wait.
        let own = session.clone();
        if !handle.call(move |state| state[&own].writer.needs_sync).await {
            return Ok(());
        }
    }
}

async fn sync(handle: &Handle, session: &SessionRef) -> Result<(), FailedSync> {
    let (waiter, result) = oneshot::channel();
    let session = session.clone();
    handle.post(move |state| match &mut state[&session].writer.running_sync {
        // It may have begun before our write. All that is written during it shares the next.
        Some(running) => running.later.push(waiter),
        None => start_sync(state, &session, vec![waiter]),
    });
    mailbox::unless_stopped(result).await
}

fn start_sync(state: &mut State, session: &SessionRef, waiters: Vec<SyncWaiter>) {
    let writer = &mut state[session].writer;
    let Some(sync) = std::mem::take(&mut writer.needs_sync).then(|| writer.journal.take_sync()).flatten() else {
        return release(waiters, &Ok(()));
    };
    writer.running_sync = Some(RunningSync { covered: waiters, later: Vec::new() });
    let covered = writer.position();
    let result = state.services.storage.run(|| sync.run());
    let (handle, session) = (state.handle.clone(), session.clone());
    spawn_local(async move {
        let result = result.await;
        handle.post(move |state| end_sync(state, &session, result.map(|()| covered)));
    });
}

fn end_sync(state: &mut State, session: &SessionRef, synced: io::Result<WritePosition>) {
    let open = &mut state[session];
    let RunningSync { covered, later } = open.writer.running_sync.take().unwrap_or_default();
    match synced {
        Ok(position) => {
            open.writer.keep_up_to(position);
            release(covered, &Ok(()));
            if !later.is_empty() {
                start_sync(state, session, later);
            }
        }
        Err(error) => {
            let has_taken_commands_back = open.writer.take_back_unsynced_commands();
            open.is_unsaved = true;
            sessions::give_free_name(state, session);
            let failure = save_failure(&state[session], &error);
            release(covered.into_iter().chain(later), &Err(FailedSync { failure, has_taken_commands_back }));
        }
    }
}

fn release(waiters: impl IntoIterator<Item = SyncWaiter>, result: &Result<(), FailedSync>) {
    for waiter in waiters {
        waiter.send(result.clone()).ok();
    }
}

/// Call it after a sync. A file that stays does no harm: its replies are found to be stored.
pub fn remove_reply_file_if_stored(state: &mut State, session: &SessionRef) {
    let open = &mut state[session];
    if open.streams == 0
        && !open.is_unsaved
        && std::mem::take(&mut open.has_reply_file)
        && let Some(journal) = open.writer.path()
    {
        unfinished::remove(&journal).ok();
    }
}

fn closed(session: &SessionRef) -> Error {
    Error::not_found(format!("{} has been closed", session.name()))
}

fn command_not_saved(failure: SaveFailure) -> Error {
    Error::new(ErrorKind::NotSaved, format!("NOT SAVED, so nothing changed: {failure}"))
        .with_hint(format!("{}, and try again", failure.remedy))
}

pub fn text_not_saved(session: &SessionRef, failure: SaveFailure) -> Error {
    let message = format!(
        "NOT SAVED: {failure}. The conversation is still in memory, and nothing is sent until it can be written"
    );
    let is_unanswered = session.read(Session::is_unanswered);
    let next = if is_unanswered { "/retry" } else { "it is saved with the next change, or when you quit" };
    let hint = format!("{}; then {next}. `/session save PATH stack=yes` keeps it elsewhere", failure.remedy);
    Error::new(ErrorKind::NotSaved, message).with_hint(hint)
}

fn save_failure(open: &OpenSession, error: &io::Error) -> SaveFailure {
    let remedy = match error.kind() {
        io::ErrorKind::StorageFull => "Free some space on that disk",
        io::ErrorKind::QuotaExceeded => "Get back under your disk quota",
        io::ErrorKind::FileTooLarge => "Raise the limit on a file's size (ulimit -f)",
        io::ErrorKind::PermissionDenied => "Give yourself permission to write there",
        io::ErrorKind::ReadOnlyFilesystem => "Make that file system writable",
        io::ErrorKind::NotADirectory | io::ErrorKind::AlreadyExists => {
            "Move the file that stands in the folder's place"
        }
        _ => "Check that disk and folder",
    };
    let path = open.writer.journal.path().map(|path| path.display().to_string()).unwrap_or_default();
    SaveFailure { session: open.view().name(), path, cause: error.to_string(), remedy: remedy.into() }
}

fn journal_restored(name: &str, restored: Restored) -> String {
    match restored {
        Restored::Missing => {
            format!("The journal of {name} was deleted or moved while it was open. It has been written again, whole.")
        }
        Restored::OverCopy => format!(
            "The journal of {name} was replaced by a copy with nothing new in it. It has been written again, whole."
        ),
        Restored::OtherKeptAt(path) if path.is_dir() => format!(
            "A folder stood in the place of the journal of {name}. The journal has been written again, whole, and the \
             folder is now {}.",
            path.display()
        ),
        Restored::OtherKeptAt(path) => format!(
            "The journal of {name} was changed by another program. It has been written again, whole, and the other \
             version is kept as {}; `/resume {}` opens it.",
            path.display(),
            journal::id_of(&path)
        ),
        Restored::MovedTo(path) => format!(
            "The journal of {name} was replaced, and another digress now writes to it. This version goes on, whole, \
             as session {}.",
            journal::id_of(&path)
        ),
    }
}
