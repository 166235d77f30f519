//! The session's queue in the journal, and what pops have left waiting for a frame.

use anyhow::Result;

use super::{events, saving};
use crate::engine::state::engine_state::State;
use crate::engine::state::inbox::InboxEntry;
use crate::engine::state::job::JobTicket;
use crate::engine::state::view::{ClientRef, SessionRef};
use crate::engine::state::writer::Update;
use crate::protocol::EventKind;
use crate::session::{Change, FrameId, Queued};

/// Returns the item's id.
pub fn enqueue(state: &mut State, session: &SessionRef, item: Queued) -> Result<u32> {
    let id = item.id;
    saving::keep(state, session, Update::of(vec![Change::Enqueue(item)]))?;
    Ok(id)
}

/// Has a queued message go out by itself.
pub fn make_due(state: &mut State, client: &ClientRef, session: &SessionRef, item: u32, is_steer: bool) -> JobTicket {
    let (listener, ticket) = JobTicket::new(client, session);
    let inbox = &mut state[session].inbox;
    inbox.hold_messages(|other, _| other == item);
    inbox.entries.push(InboxEntry::Message { item, listener, is_steer });
    ticket
}

/// After a failure or an interruption, nothing more goes out by itself in that frame.
pub fn hold(state: &mut State, session: &SessionRef, frame: FrameId) {
    let is_for_frame = |id| session.read(|stored| stored.queued_in(frame).any(|item| item.id == id));
    state[session].inbox.hold_messages(|item, _| is_for_frame(item));
    // For a frame under the top one, the pop that returns there gives the notice.
    if let Some(notice) = state[session].queue_notice().filter(|_| frame == session.top_frame()) {
        events::notify_all(state, session, notice);
    }
}

/// Puts the inbox's lines in the queue too, so that they outlive a crash.
pub fn journal_lines(state: &mut State, session: &SessionRef) {
    loop {
        let Some(line) = state[session].inbox.unjournalled() else { return };
        let item = Queued { is_line: true, sigils: line.sigils.clone(), ..session.next_queue_item(&line.text) };
        // After a failure the item is in the queue too, and goes with the next write.
        line.item = Some(item.id);
        let client = line.client.clone();
        if let Err(error) = enqueue(state, session, item) {
            let error = state.services.describe(&error);
            events::tell(state, &client, session, EventKind::Error(error.into()));
        }
    }
}

/// The reverse, for lines that will not run in this session's journal.
pub fn unjournal_lines(state: &mut State, session: &SessionRef) {
    let items = state[session].inbox.lines_mut().filter_map(|line| line.item.take());
    let changes = Vec::from_iter(items.map(Change::Dequeue));
    if !changes.is_empty() {
        // The next write tries again, and reports a disk that still fails.
        saving::keep(state, session, Update::of(changes)).ok();
    }
}

/// The lines that have not run stay in the queue, until they are asked for.
pub fn hold_lines(state: &mut State, session: &SessionRef) {
    journal_lines(state, session);
    let lines = state[session].inbox.take_lines(|_| true);
    // The end of a job gives this notice too.
    if let Some(line) = lines.first().filter(|_| state[session].job_in_view().is_none())
        && let Some(notice) = state[session].queue_notice()
    {
        events::tell(state, &line.client, session, notice);
    }
}

/// Adds to a frame what pops have retained for it, unless it is at work. Returns how many messages that is.
pub fn join_waiting(state: &mut State, session: &SessionRef, frame: FrameId) -> usize {
    let changes = session.read(|session| session.join_waiting(frame));
    if changes.is_empty() || state[session].jobs.contains_key(&frame) {
        return 0;
    }
    let count = session.read(|session| session.frame(frame).waiting_messages());
    // The pop is on disk, so nothing is lost if this is not. The next write reports a disk that still fails.
    saving::keep(state, session, Update::of(changes).in_frame(frame)).ok();
    count
}

/// The same for every frame, after a crash or an undo.
pub fn join_all_waiting(state: &mut State, session: &SessionRef) -> usize {
    let frames = session.read(|session| session.frames_with_waiting());
    frames.into_iter().map(|frame| join_waiting(state, session, frame)).sum()
}
