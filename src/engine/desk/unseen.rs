//! What goes on at a named desk while no person is there, and how the next one is shown it.

use std::collections::HashSet;
use std::sync::Arc;

use crate::engine::state::client::Client;
use crate::engine::state::engine_state::State;
use crate::engine::state::job::Turn;
use crate::engine::state::open_session::OpenSession;
use crate::engine::state::view::{ClientRef, SessionRef};
use crate::protocol::{Error, ErrorKind, Event, EventKind, Heading, Missed, Notice};
use crate::session::{FrameId, Message, NodeId, Role, Session};
use crate::store::desk::Unseen;

/// More would bury the prompt; `/show` has the rest.
const MOST_MISSED: usize = 100;
const MOST_OFF_BRANCH: usize = 20;

fn set_unseen(state: &mut State, session: &SessionRef, unseen: Option<Unseen>) {
    state[session].unseen = unseen;
    state.changes.desk_file = true;
}

pub fn note_arrival(state: &mut State, client: &ClientRef) {
    let session = state[client].current.clone();
    if state[client].is_viewing(&session) && state[&session].unseen.is_some() {
        set_unseen(state, &session, None);
    }
}

/// Call it when a person may have left the session, and when work starts there.
pub fn note_departure(state: &mut State, session: &SessionRef) {
    state.note_change(session);
    let is_watched = state.services.desk_name().is_none() || !state.viewers(session).is_empty();
    if is_watched || state[session].unseen.is_some() {
        return;
    }
    if let Some(from) = state[session].jobs.keys().map(|frame| last_prompt_in(session, *frame)).min() {
        set_unseen(state, session, Some(Unseen { from, failure: None }));
    }
}

pub fn note_ending(state: &mut State, session: &SessionRef, frame: FrameId, failure: Option<&Error>) {
    let failure = failure.map(Error::to_string);
    let viewers = state.viewers(session);
    if !viewers.is_empty() && viewers.iter().all(|viewer| viewer.is_on_other_machine) {
        let earlier = state[session].unconfirmed.as_ref().map(|earlier| earlier.from);
        let from = earlier.unwrap_or_else(|| last_prompt_in(session, frame));
        state[session].unconfirmed = Some(Unseen { from, failure });
    } else if let Some(unseen) = state[session].unseen.take() {
        set_unseen(state, session, Some(Unseen { failure, ..unseen }));
    }
}

/// For when a link is found dead. A person who joins may be the one at the end of such a link, too.
pub fn take_unconfirmed_as_unseen(state: &mut State, session: &SessionRef) {
    if let Some(unconfirmed) = state[session].unconfirmed.take() {
        set_unseen(state, session, Some(unconfirmed));
    }
}

fn last_prompt_in(session: &SessionRef, frame: FrameId) -> NodeId {
    session.read(|session| session.tree.tail(session.frame(frame).head, 1).first().map_or(0, |node| node.id))
}

/// For a client that has no earlier events: what each turn that it will hear of has given so far.
pub fn unfinished_turns(open: &OpenSession, client: &Client, last_event: u64) -> Vec<Event> {
    let mut events = Vec::new();
    let mut add = |turn: Turn, kind: EventKind| events.push(open.event(last_event, Some(turn), kind));
    let is_person = client.is_person();
    // A pop shows these.
    for (place, _) in open.ended_out_of_view.values().filter(|(place, _)| is_person && !place.is_aside) {
        add(Turn { id: 0, place: *place }, EventKind::Missed(missed_in(open, place.id, NodeId::MAX).into()));
    }
    let unseen_from = open.unseen.as_ref().map_or(NodeId::MAX, |unseen| unseen.from);
    for (frame, job) in open.jobs.iter().filter(|(_, job)| client.hears(open.view(), Some(job.turn))) {
        if is_person && job.turn.place.is_aside {
            add(job.turn, EventKind::Heading(Heading::Aside));
            add(job.turn, EventKind::Missed(missed_in(open, *frame, NodeId::MAX).into()));
        } else if is_person {
            add(job.turn, EventKind::Missed(missed_in(open, *frame, unseen_from).into()));
        }
        for piece in &job.shown_reply {
            add(job.turn, piece.clone());
        }
    }
    events
}

/// For a person who arrives while nothing is under way in view.
pub fn missed(open: &OpenSession) -> Option<EventKind> {
    let Unseen { from, failure } = open.unseen.clone()?;
    let failure = failure.map(|message| Error { kind: ErrorKind::Other, message, hint: None });
    Some(EventKind::Missed(Missed { failure, ..missed_in(open, open.view().top_frame(), from) }.into()))
}

/// The frame's exchanges from the one that holds that message, and at least its last.
fn missed_in(open: &OpenSession, frame: FrameId, from: NodeId) -> Missed {
    open.view().read(|session| {
        let mut branch = Vec::new();
        for node in session.tree.ancestry(session.frame(frame).head) {
            branch.push(node);
            if node.id <= from && node.message.role == Role::User {
                break;
            }
        }
        let on_branch: HashSet<NodeId> = branch.iter().map(|node| node.origin).collect();
        Missed {
            left_out: branch.len().saturating_sub(MOST_MISSED),
            messages: branch.iter().take(MOST_MISSED).rev().map(|node| node.message.clone()).collect(),
            off_branch: said_off_branch(open, session, frame, from, &on_branch),
            failure: None,
        }
    })
}

/// The questions and answers of asides, popped frames and comparisons, from that message on.
fn said_off_branch(
    open: &OpenSession,
    session: &Session,
    own: FrameId,
    from: NodeId,
    on_branch: &HashSet<NodeId>,
) -> Vec<Arc<Message>> {
    // Those frames are shown in their turn.
    let is_open = |frame: FrameId| session.frames().any(|open| open.id == frame) || open.jobs.contains_key(&frame);
    let later = session.tree.nodes().iter().rev().take_while(|node| node.id >= from);
    let mut said: Vec<Arc<Message>> = later
        .filter(|node| node.origin == node.id && !on_branch.contains(&node.id))
        .filter(|node| node.frame == own || !is_open(node.frame))
        .filter(|node| node.message.role == Role::User || node.message.is_answer())
        .map(|node| node.message.clone())
        .take(MOST_OFF_BRANCH)
        .collect();
    said.reverse();
    said
}

/// Shows where a stored session stands: what was `missed`, or else its last exchange.
pub fn greeting(open: &OpenSession, missed: Option<EventKind>) -> Vec<EventKind> {
    let session = open.view();
    let mut events = vec![Notice::Resumed(session.position()).into()];
    events.extend(missed.map_or_else(|| session.tail(1), |missed| vec![missed]));
    if session.read(Session::is_unanswered) {
        events.push(Notice::Unanswered.into());
    }
    events.extend(open.queue_notice().map(Into::into));
    events
}
