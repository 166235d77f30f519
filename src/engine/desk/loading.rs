//! Opening a stored session, and mending what a crash left in it.

use std::path::Path;

use anyhow::{Result, ensure};
use tokio::task::spawn_local;

use super::{events, file_changes, queue, saving, sessions};
use crate::engine::state::engine_state::State;
use crate::engine::state::view::SessionRef;
use crate::engine::state::writer::Update;
use crate::format::words;
use crate::protocol::{Notice, Problem};
use crate::render;
use crate::session::{Change, FIRST_NAME, FileRecord, FrameId, Header, Message, Outcome, Session, Unrecorded};
use crate::store::journal::HeldElsewhere;
use crate::store::{Journal, journal, unfinished};
use crate::tool;

/// For the model.
const OUTCOME_UNKNOWN: &str =
    "outcome unknown: digress stopped during this call. It may have run, and is not run again.";

pub fn open_stored(state: &mut State, id: &str) -> Result<SessionRef> {
    if let Some(session) = state.find_open(id) {
        return Ok(session);
    }
    let session = load_stored(state, id)?;
    // The untouched session that every start opens gives way to a stored one of its name.
    let name = session.name();
    let untouched = state.find_open(&name).filter(|open| !state[open].is_used && open.name() == name);
    sessions::add(state, &session);
    if let Some(untouched) = untouched {
        sessions::remove(state, &untouched, Some(session.clone()));
        sessions::give_free_name(state, &session);
    }
    Ok(session)
}

/// The same, without putting it on the desk.
pub fn load_stored(state: &mut State, id: &str) -> Result<SessionRef> {
    if let Some(session) = state.loaded().into_iter().find(|session| *session.id == *id) {
        ensure!(!state[&session].helpers.contains(&0), Problem::Busy(session.name()));
        return Ok(session);
    }
    let path = state.services.project.paths.journal(id);
    let session = if state.services.options.no_save {
        state.load(journal::read(&path)?, Journal::default())
    } else {
        open_journal(state, id, &path)?
    };
    close_unfinished_calls(state, &session);
    if let joined @ 1.. = queue::join_all_waiting(state, &session) {
        events::notify_all(state, &session, Notice::Joined(joined));
    }
    Ok(session)
}

/// An open session, or a copy of a stored one that is never written. Another process may be writing that.
pub fn for_reading(state: &mut State, id: &str) -> Result<SessionRef> {
    if let Some(session) = state.find_open(id) {
        return Ok(session);
    }
    let copy = state.load(journal::read(&state.services.project.paths.journal(id))?, Journal::default());
    state[&copy].close();
    Ok(copy)
}

fn open_journal(state: &mut State, id: &str, path: &Path) -> Result<SessionRef> {
    let services = state.services.clone();
    let fallback = Header { id: id.into(), ..sessions::new_header(&services, FIRST_NAME, services.default_model()) };
    let opened = match Journal::open(path, fallback) {
        Err(error) if error.is::<HeldElsewhere>() => return Err(Problem::HeldElsewhere { id: id.into() }.into()),
        opened => opened?,
    };
    let session = state.load(opened.session, opened.journal);
    if let Some(torn) = opened.torn {
        let notice = format!("The last record of {} was torn; it is set aside in {}.", session.name(), torn.display());
        events::notify_all(state, &session, notice);
    }
    // That of a worktree is found only now.
    if let Some(notice) = file_changes::recover(&services, &session.workspace()) {
        events::notify_all(state, &session, notice);
    }
    store_unfinished_replies(state, &session, path);
    Ok(session)
}

fn store_unfinished_replies(state: &mut State, session: &SessionRef, path: &Path) {
    let replies = unfinished::read(path);
    if replies.is_empty() {
        return;
    }
    for reply in replies {
        if let Some(record) = session.read(|session| reply.as_cut_off(session)) {
            let place = render::status::frame(&session.name(), session.place_of(reply.origin.frame));
            let notice =
                format!("digress stopped during a reply in {place}. What had arrived is kept, marked as cut off.");
            events::notify_all(state, session, notice);
            keep_or_report(state, session, Update { label: None, frame: record.frame, changes: record.changes });
        }
    }
    state[session].has_reply_file = true;
    let (handle, session) = (state.handle.clone(), session.clone());
    spawn_local(async move {
        if saving::synced(&handle, &session).await.is_ok() {
            handle.post(move |state| saving::remove_reply_file_if_stored(state, &session));
        }
    });
}

/// A call without a result may or may not have run, so it is never run again.
fn close_unfinished_calls(state: &mut State, session: &SessionRef) {
    for frame in session.read(Session::frames_with_open_calls) {
        let chain = session.read(|session| {
            let mut chain = session.tree.chain(session.frame(frame).head);
            for call in session.unfinished_calls(session.frame(frame)) {
                chain.say(frame, Message::from(call.answer(Outcome::Unknown, OUTCOME_UNKNOWN)));
            }
            chain
        });
        if !chain.changes.is_empty() {
            let calls = words::count(chain.changes.len(), "tool call");
            events::notify_all(state, session, format!("{calls} did not finish: outcome unknown, and not run again."));
            let cut_off = session.read(|session| record_of_cut_off_command(session, frame));
            let changes = cut_off.map(|record| Change::Files(record.into())).into_iter().chain(chain.finish());
            keep_or_report(state, session, Update::of(changes.collect()).in_frame(frame));
        }
    }
}

/// What it changed cannot be told from what the user has changed since. In a private copy, the next scan finds it.
fn record_of_cut_off_command(session: &Session, frame: FrameId) -> Option<FileRecord> {
    let frame = Some(session.frame(frame)).filter(|frame| session.copy_of(frame).is_none())?;
    let line = tool::writing_command(session.unfinished_calls(frame).first()?)?;
    Some(FileRecord { unrecorded: [(line, Unrecorded::CutOff)].into(), ..FileRecord::default() })
}

/// A disk that takes no writes does not keep a session from being read.
pub fn keep_or_report(state: &mut State, session: &SessionRef, update: Update) {
    if let Err(error) = saving::keep(state, session, update) {
        let error = state.services.describe(&error);
        events::notify_all(state, session, Notice::Problem(error));
    }
}
