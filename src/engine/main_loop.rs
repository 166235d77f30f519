//! The loop that owns the engine's state. It takes a letter, starts what that has made possible, and then publishes.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use anyhow::Result;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::spawn_local;

use super::desk::{channels, desk_file, status};
use super::mailbox::{Letter, Mailbox};
use super::schedule::{FrameState, Pending};
use super::services::Services;
use super::state::client::{Client, Presence};
use super::state::engine_state::{Handle, State};
use super::state::inbox::InboxEntry;
use super::turn::send;
use super::{requests, schedule, typed_lines};
use crate::session::Queued;

/// Clients hear of changes at least this often during a flood.
const MOST_LETTERS_AT_ONCE: usize = 256;

/// `open` prepares the state, before any letter is taken.
pub fn start<T>(services: Rc<Services>, open: impl FnOnce(&mut State) -> Result<T>) -> Result<(Handle, T)> {
    let (handle, letters) = Mailbox::new();
    let mut state = State::new(handle.clone(), services);
    let opened = open(&mut state)?;
    spawn_local(run(state, letters));
    Ok((handle, opened))
}

async fn run(mut state: State, mut letters: UnboundedReceiver<Letter<State>>) {
    let mut watches = Vec::new();
    let mut batch = Vec::new();
    while letters.recv_many(&mut batch, MOST_LETTERS_AT_ONCE).await > 0 {
        for letter in batch.drain(..) {
            match letter {
                Letter::Run(work) => despite_panic(|| work(&mut state)),
                Letter::Watch(watch) => watches.push(watch),
                Letter::Stop => return,
            }
            despite_panic(|| while start_from_inbox(&mut state) || start_request(&mut state) {});
        }
        despite_panic(|| publish(&mut state));
        watches.retain_mut(|watch| despite_panic(|| !watch(&state)));
    }
}

/// A fault must not cut a client off from the request that saves its work.
fn despite_panic<T: Default>(work: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        tracing::error!("a panic in the engine's loop");
        T::default()
    })
}

/// Returns whether there may be more to start.
fn start_from_inbox(state: &mut State) -> bool {
    let Some(key) = state.changes.unscheduled.pop_first() else { return false };
    let Some(open) = state.sessions.get(&key).filter(|_| !state.is_shutting_down) else { return true };
    let session = open.view().clone();
    let frame_of = |item: u32| {
        session.read(|stored| Some(stored.frame_for(stored.queue.iter().find(|queued| queued.id == item)?)))
    };
    let pending = open.inbox.entries.iter().map(|entry| match entry {
        InboxEntry::Line(_) => Pending::Line,
        InboxEntry::Message { item, .. } => {
            Pending::Message(frame_of(*item).map_or(FrameState::Idle, |frame| open.frame_state(frame)))
        }
    });
    let Some(next) = schedule::next_in_inbox(open.inbox.running.is_some(), pending) else { return true };
    match state[&session].inbox.entries.remove(next) {
        InboxEntry::Line(line) => typed_lines::start_waiting_line(state, &session, line),
        InboxEntry::Message { item, listener, .. } => {
            let is_on_stack =
                |item: &Queued| session.read(|stored| stored.frames().any(|frame| frame.id == stored.frame_for(item)));
            if let Some(item) = session.queue_item(item).filter(is_on_stack) {
                send::send_queued(state, &session, item, listener);
            }
        }
    }
    true
}

/// Returns whether it has started one.
fn start_request(state: &mut State) -> bool {
    let next_of = |client: &Client| {
        let own = state.commands.values().filter(|command| command.client == client.view);
        let own = Vec::from_iter(own.map(|command| (command.phase, command.holds_up_requests)));
        Some((
            client.view.clone(),
            schedule::next_request(&own, client.pending.iter().map(|message| &message.request))?,
        ))
    };
    let Some((client, index)) = state.clients.values().filter(|client| !client.pending.is_empty()).find_map(next_of)
    else {
        return false;
    };
    let message = state[&client].pending.remove(index).expect("it was chosen among them");
    requests::start(state, &client, message);
    true
}

fn publish(state: &mut State) {
    let is_held = |holders: usize| holders > 1;
    state.clients.retain(|_, client| {
        client.presence != Presence::Gone || !client.pending.is_empty() || is_held(Rc::strong_count(&client.view))
    });
    if std::mem::take(&mut state.changes.channels) {
        channels::close_idle(state);
    }
    if state.sessions.len() > state.desk.len() {
        state.sessions.retain(|_, open| is_held(Rc::strong_count(open.view())) || open.is_unsaved && !open.is_closed);
    }
    if std::mem::take(&mut state.changes.desk_file) {
        desk_file::store(state);
    }
    status::publish(state);
}
