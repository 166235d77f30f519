//! What goes on at a named desk while no person is there, and how the next one is shown it.

use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use super::client::Client;
use super::core::Core;
use super::job::Turn;
use super::open_session::OpenSession;
use crate::desk::link::{HEARTBEAT, LONGEST_SILENCE};
use crate::protocol::{Error, ErrorKind, Event, EventKind, Heading, Missed, Notice};
use crate::render;
use crate::session::{FrameId, Message, NodeId, Role, Session};
use crate::store::desk::Unseen;

/// More would bury the prompt; `/show` has the rest.
const MOST_MISSED: usize = 100;
const MOST_OFF_BRANCH: usize = 20;
/// A desk that nobody comes back to must not grow without end.
const MOST_UNHEARD: usize = 50;

/// It waits for a person. A program gets it once.
pub struct UnheardNotice {
    pub text: String,
    has_reached_program: bool,
}

impl UnheardNotice {
    pub fn of_earlier_process(text: String) -> Self {
        Self { text, has_reached_program: true }
    }
}

impl Core {
    /// Returns whether it has.
    pub(super) fn keep_if_no_person_hears(&self, event: &Event) -> bool {
        let EventKind::Notice(notice) = &event.kind else { return false };
        let clients = self.clients.borrow();
        let mut present = clients.iter().filter(|client| client.is_present.get());
        // Whoever goes to a session is told of its queue.
        let is_worth_keeping = self.own_name().is_some() && !matches!(**notice, Notice::QueueHeld { .. });
        if !is_worth_keeping || present.clone().any(|client| client.abilities.is_person) {
            return false;
        }
        let mut unheard = self.unheard.borrow_mut();
        if unheard.len() == MOST_UNHEARD {
            unheard.remove(0);
        }
        let text = format!("{}: {}", event.name, render::notice(notice));
        unheard.push(UnheardNotice { text, has_reached_program: present.next().is_some() });
        true
    }

    pub(super) fn tell_unheard(&self, client: &Client) {
        for notice in self.unheard.borrow_mut().iter_mut() {
            if client.abilities.is_person || !std::mem::replace(&mut notice.has_reached_program, true) {
                self.tell(client, &client.current(), None, Notice::Remark(notice.text.clone()));
            }
        }
        if client.abilities.is_person {
            self.unheard.take();
        }
    }

    pub(super) fn note_arrival(self: &Rc<Self>, client: &Client, session: &OpenSession) {
        if client.is_viewing(session) && session.unseen.take().is_some() {
            self.store_desk();
        }
    }

    /// Call it when a person may have left the session, and when work starts there.
    pub(super) fn note_departure(self: &Rc<Self>, session: &OpenSession) {
        self.note_change(session);
        if self.own_name().is_none() || !self.viewers(session).is_empty() {
            return;
        }
        if let Some(from) = session.jobs.borrow().keys().map(|frame| session.last_prompt_in(*frame)).min() {
            session.unseen.borrow_mut().get_or_insert(Unseen { from, failure: None });
            self.store_desk();
        }
    }

    /// What was sent in the last moments before a link was found dead may never have arrived.
    pub(super) fn note_broken_link(self: &Rc<Self>, client: &Client, session: &OpenSession) {
        if client.is_leaving.get() {
            session.perhaps_unseen.take();
        } else if self.viewers(session).is_empty() {
            session.take_recent_as_unseen();
            self.store_desk();
        }
    }

    pub(super) fn note_ending(self: &Rc<Self>, session: &OpenSession, frame: FrameId, failure: Option<&Error>) {
        let failure = failure.map(Error::to_string);
        let viewers = self.viewers(session);
        if !viewers.is_empty() && viewers.iter().all(|viewer| viewer.is_on_other_machine.get()) {
            let mut recent = session.perhaps_unseen.borrow_mut();
            recent.retain(|(ended, _)| is_recent(*ended));
            recent.push((Instant::now(), Unseen { from: session.last_prompt_in(frame), failure }));
        } else if let Some(unseen) = session.unseen.take() {
            session.unseen.replace(Some(Unseen { failure, ..unseen }));
            self.store_desk();
        }
    }

    /// For a client that has no earlier events: what each turn that it will hear of has given so far.
    pub(super) fn unfinished_turns(&self, session: &OpenSession, client: &Client) -> Vec<Event> {
        let mut events = Vec::new();
        let mut add = |turn: Turn, kind: EventKind| events.push(session.event(self.last_event.get(), Some(turn), kind));
        let is_person = client.abilities.is_person;
        // A pop shows these.
        for (place, _) in session.ended_out_of_view.borrow().values().filter(|(place, _)| is_person && !place.is_aside)
        {
            add(Turn { id: 0, place: *place }, EventKind::Missed(session.missed_in(place.id, NodeId::MAX).into()));
        }
        let unseen_from = session.unseen.borrow().as_ref().map_or(NodeId::MAX, |unseen| unseen.from);
        for (frame, job) in session.jobs.borrow().iter().filter(|(_, job)| client.hears(session, Some(job.turn))) {
            if is_person && job.turn.place.is_aside {
                add(job.turn, EventKind::Heading(Heading::Aside));
                add(job.turn, EventKind::Missed(session.missed_in(*frame, NodeId::MAX).into()));
            } else if is_person {
                add(job.turn, EventKind::Missed(session.missed_in(*frame, unseen_from).into()));
            }
            for piece in job.shown_reply.borrow().iter().flat_map(|reply| reply.borrow().as_events()) {
                add(job.turn, piece);
            }
        }
        events
    }
}

fn is_recent(time: Instant) -> bool {
    time.elapsed() < LONGEST_SILENCE + HEARTBEAT
}

impl OpenSession {
    fn last_prompt_in(&self, frame: FrameId) -> NodeId {
        self.read(|session| session.tree.tail(session.frame(frame).head, 1).first().map_or(0, |node| node.id))
    }

    /// Also for a person who joins, who may be the one at the end of such a link.
    pub(super) fn take_recent_as_unseen(&self) {
        let mut recent = self.perhaps_unseen.take();
        recent.retain(|(ended, _)| is_recent(*ended));
        if let (Some((_, first)), Some((_, last))) = (recent.first(), recent.last()) {
            self.unseen.replace(Some(Unseen { from: first.from, failure: last.failure.clone() }));
        }
    }

    /// The frame's exchanges from the one that holds that message, and at least its last.
    fn missed_in(&self, frame: FrameId, from: NodeId) -> Missed {
        self.read(|session| {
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
                off_branch: self.said_off_branch(session, frame, from, &on_branch),
                failure: None,
            }
        })
    }

    /// The questions and answers of asides, popped frames and comparisons, from that message on.
    fn said_off_branch(
        &self,
        session: &Session,
        own: FrameId,
        from: NodeId,
        on_branch: &HashSet<NodeId>,
    ) -> Vec<Arc<Message>> {
        // Those frames are shown in their turn.
        let is_open = |frame: FrameId| session.frames().any(|open| open.id == frame) || self.job_in(frame).is_some();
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

    /// For a person who arrives while nothing is under way in view.
    pub(super) fn missed(&self) -> Option<EventKind> {
        let Unseen { from, failure } = self.unseen.borrow().clone()?;
        let failure = failure.map(|message| Error { kind: ErrorKind::Other, message, hint: None });
        Some(EventKind::Missed(Missed { failure, ..self.missed_in(self.top_frame(), from) }.into()))
    }
}
