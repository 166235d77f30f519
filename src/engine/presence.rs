//! Who is in which session, and what went on while nobody was.

use std::rc::Rc;

use super::client::Client;
use super::core::Core;
use super::job::Turn;
use super::open_session::OpenSession;
use crate::desk::local;
use crate::protocol::{DeskStatus, Error, ErrorKind, Event, EventKind, Missed, Problem, SessionPresence};
use crate::session::{FrameId, NodeId, Role};
use crate::store::desk::Unseen;

/// More would bury the prompt; `/show` has the rest.
const MOST_MISSED: usize = 100;

impl Core {
    /// A client whose link has broken is not present, though it may come back.
    pub(super) fn set_present(self: &Rc<Self>, client: &Client, is_present: bool) {
        client.is_present.set(is_present);
        let session = client.current();
        if is_present {
            self.tell_unheard(client);
            self.note_arrival(client, &session);
        }
        self.note_departure(&session);
        self.close_questions_nobody_can_answer();
        self.work_ended.notify_waiters();
    }

    pub(super) fn viewers(&self, session: &OpenSession) -> usize {
        self.clients.borrow().iter().filter(|client| client.is_viewing(session)).count()
    }

    pub(super) fn note_arrival(self: &Rc<Self>, client: &Client, session: &OpenSession) {
        if client.is_viewing(session) && session.unseen.take().is_some() {
            self.store_desk();
        }
    }

    /// Call it when a person may have left the session, and when work starts there.
    pub(super) fn note_departure(self: &Rc<Self>, session: &OpenSession) {
        self.note_change(session);
        if self.own_name().is_some() && session.is_busy() && self.viewers(session) == 0 {
            let from = session.read(|session| session.head().unwrap_or(0));
            session.unseen.borrow_mut().get_or_insert(Unseen { from, failure: None });
            self.store_desk();
        }
    }

    pub(super) fn note_ending(self: &Rc<Self>, session: &OpenSession, failure: Option<&Error>) {
        let failure = failure.map(Error::to_string);
        let has_changed = session
            .unseen
            .borrow_mut()
            .as_mut()
            .is_some_and(|unseen| std::mem::replace(&mut unseen.failure, failure.clone()) != failure);
        if has_changed {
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
            if is_person {
                add(job.turn, EventKind::Missed(session.missed_in(*frame, unseen_from).into()));
            }
            for piece in job.shown_reply.borrow().iter().flat_map(|reply| reply.borrow().as_events()) {
                add(job.turn, piece);
            }
        }
        events
    }

    pub(super) fn desk_status(&self) -> DeskStatus {
        let presence = |session: &Rc<OpenSession>| SessionPresence {
            id: session.stored_id(),
            name: session.name().to_string(),
            is_running: session.is_busy(),
            is_waiting: self.open_question(session).is_some(),
            viewers: self.viewers(session),
        };
        DeskStatus {
            name: self.own_name().unwrap_or_default().into(),
            project: self.project.paths.project_name(),
            folder: self.project.paths.cwd.to_string_lossy().into(),
            sessions: self.open_sessions().iter().map(presence).collect(),
        }
    }

    /// Of every project.
    pub(super) async fn other_desks(&self) -> Vec<DeskStatus> {
        let project = self.project.paths.project_name();
        let mut desks = local::running(&self.project.paths).await;
        desks.retain(|desk| desk.project != project || self.own_name() != Some(&desk.name));
        desks
    }

    /// If the error is about a session that another desk holds, it then names that desk.
    pub(crate) async fn naming_holder(&self, error: anyhow::Error) -> anyhow::Error {
        let Some(Problem::HeldElsewhere { id }) = error.downcast_ref() else { return error };
        let holds_it = |desk: &DeskStatus| desk.sessions.iter().any(|session| session.id == *id);
        let Some(holder) = self.other_desks().await.into_iter().find(holds_it) else { return error };
        let project = Some(holder.project).filter(|project| *project != self.project.paths.project_name());
        Problem::HeldByDesk { id: id.clone(), desk: holder.name, project }.into()
    }
}

impl OpenSession {
    /// The frame's exchanges from the one that holds that message, and at least its last.
    fn missed_in(&self, frame: FrameId, from: NodeId) -> Missed {
        self.read(|session| {
            let mut messages = Vec::new();
            let mut left_out = 0;
            for node in session.tree.ancestry(session.frame(frame).head) {
                if messages.len() < MOST_MISSED {
                    messages.push(node.message.clone());
                } else {
                    left_out += 1;
                }
                if node.id <= from && node.message.role == Role::User {
                    break;
                }
            }
            messages.reverse();
            Missed { left_out, messages, failure: None }
        })
    }

    /// For a person who arrives while nothing is under way in view.
    pub(super) fn missed(&self) -> Option<EventKind> {
        let Unseen { from, failure } = self.unseen.borrow().clone()?;
        let failure = failure.map(|message| Error { kind: ErrorKind::Other, message, hint: None });
        Some(EventKind::Missed(Missed { failure, ..self.missed_in(self.top_frame(), from) }.into()))
    }
}
