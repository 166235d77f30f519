//! `/steer` and `/queue`.

use anyhow::Result;

use super::attach;
use super::run::Run;
use crate::command::Input;
use crate::engine::desk::{queue, saving};
use crate::engine::state::engine_state::State;
use crate::engine::state::job::JobKind;
use crate::engine::state::view::SessionRef;
use crate::engine::state::writer::Update;
use crate::protocol::{Error, Output, QueueItem, QueueState};
use crate::render;
use crate::session::{Change, Queued, Session, Sigils, Text};

pub async fn steer(run: &Run, text: String) -> Result<()> {
    let attachments = attach::mentioned_files(run, &text, &run.settings()).await?;
    let break_in = move |state: &mut State, run: &Run| {
        let session = run.session();
        let job = state[&session].job_in_view().filter(|job| job.kind == JobKind::Conversation);
        let Some(stop_waiting) = job.map(|job| job.progress.stop_waiting.borrow().clone()) else {
            return run.send(state, &session, text, attachments).map(drop);
        };
        let item = queue::enqueue(state, &session, Queued { attachments, ..session.next_queue_item(&text) })?;
        run.set_ticket(queue::make_due(state, &run.client, &session, item, true));
        stop_waiting.cancel();
        Ok(())
    };
    run.with(break_in).await
}

/// A message then goes out by itself. A line is returned, for the caller to carry out.
pub fn release(state: &mut State, run: &Run, session: &SessionRef, item: &Queued) -> Result<Option<Input>> {
    // An earlier line may have dropped or sent it.
    if !session.read(|stored| stored.queue.contains(item)) {
        return Ok(None);
    }
    if !item.is_line {
        run.set_ticket(queue::make_due(state, &run.client, session, item.id, false));
        return Ok(None);
    }
    let input = run.services.parse(&item.text.get(), &item.sigils)?;
    saving::keep(state, session, Update::of(vec![Change::Dequeue(item.id)]))?;
    Ok(Some(input))
}

pub fn edit_item(state: &mut State, run: &Run, number: usize, text: &str) -> Result<()> {
    let item = Queued { text: Text::new(text), sigils: Sigils::default(), ..numbered_item(run, number)? };
    saving::commit(state, &run.session(), Update::of(vec![Change::Enqueue(item)]))?;
    list_queue(state, run)
}

pub fn drop_item(state: &mut State, run: &Run, number: usize) -> Result<()> {
    let session = run.session();
    let item = numbered_item(run, number)?;
    saving::commit(state, &session, Update::of(vec![Change::Dequeue(item.id)]))?;
    state[&session].inbox.entries.retain(|entry| entry.item() != Some(item.id));
    run.print(format!("Dropped: {}", render::reports::quote(&item.text.get())));
    Ok(())
}

fn numbered_item(run: &Run, number: usize) -> Result<Queued, Error> {
    run.read(|session| {
        let item = number.checked_sub(1).and_then(|index| session.queue.get(index));
        let length = session.queue.len();
        item.cloned().ok_or_else(|| Error::not_found(format!("there is no item {number}: the queue holds {length}")))
    })
}

pub fn list_queue(state: &mut State, run: &Run) -> Result<()> {
    let inbox = &state[&run.session()].inbox;
    let listed = |session: &Session, item: &Queued| {
        let state = if session.frame_for(item) != session.top().id {
            QueueState::ForAnotherFrame
        } else if inbox.has(item.id) {
            QueueState::Due
        } else {
            QueueState::Held
        };
        QueueItem { text: item.text.get().into(), state }
    };
    run.print(Output::Queue(run.read(|session| session.queue.iter().map(|item| listed(session, item)).collect())));
    Ok(())
}
