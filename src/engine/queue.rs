//! Sending a message, or queueing it behind the job of its frame.

use std::rc::Rc;

use anyhow::{Result, ensure};

use super::core::Core;
use super::job::JobTicket;
use super::open_session::{OpenSession, Update};
use crate::command;
use crate::protocol::{EventKind, Notice, Problem};
use crate::session::{Change, Queued, Text, one_line};

/// How much of a prompt names its turn, for `/undo`.
const LONGEST_LABEL: usize = 40;

pub struct Sent {
    pub ticket: JobTicket,
    pub is_queued: bool,
}

impl Core {
    pub(super) fn send(self: &Rc<Self>, session: &Rc<OpenSession>, text: &str) -> Result<Sent> {
        ensure!(!text.trim().is_empty(), Problem::EmptyMessage);
        let is_queued = session.job_on_top().is_some();
        let ticket = if is_queued {
            session.make_due(self.enqueue(session, text, false)?)
        } else {
            self.begin_turn(session, text, Vec::new())?
        };
        Ok(Sent { ticket, is_queued })
    }

    /// Returns the item's id.
    pub(super) fn enqueue(self: &Rc<Self>, session: &Rc<OpenSession>, text: &str, is_line: bool) -> Result<u32> {
        let id = session.read(|session| session.next_queue_id());
        let item = Queued { id, frame: session.top_frame(), text: Text::new(text), is_line };
        self.keep(session, Update::of(vec![Change::Enqueue(item)]))?;
        Ok(id)
    }

    fn begin_turn(
        self: &Rc<Self>,
        session: &Rc<OpenSession>,
        text: &str,
        mut changes: Vec<Change>,
    ) -> Result<JobTicket> {
        changes.extend(session.read(|session| session.prompt(session.top().id, text)));
        self.keep(session, Update::step(&format!("the turn “{}”", one_line(text, LONGEST_LABEL)), changes))?;
        let text = text.to_owned();
        Ok(self.start_job(session, async move |job| {
            job.emit(EventKind::Prompt(text));
            job.converse().await
        }))
    }

    /// Starts the top frame's next due message, if that frame is idle.
    pub(super) fn send_next_due(self: &Rc<Self>, session: &Rc<OpenSession>) {
        if session.job_on_top().is_some() {
            return;
        }
        let is_due = |item: &&Queued| session.due.borrow().contains_key(&item.id);
        let Some(item) = session.read(|stored| stored.queued_here().find(is_due).cloned()) else {
            // What is left was typed in another frame.
            session.due.take();
            return;
        };
        if let Err(error) = self.begin_turn(session, &item.text.get(), vec![Change::Dequeue(item.id)]) {
            // Nobody waits here, so a job reports it, as it would any failure of a turn.
            self.start_job(session, async |_| Err(error));
        }
        let job = session.job_on_top().expect("a job has just started");
        job.listeners.borrow_mut().extend(session.due.borrow_mut().remove(&item.id));
    }

    /// After a failure or an interruption, nothing more goes out by itself.
    pub(super) fn hold_queue(&self, session: &OpenSession) {
        session.due.take();
        if let Some(notice) = session.queue_notice() {
            self.notify_all(session, notice);
        }
    }
}

impl OpenSession {
    pub(super) fn make_due(self: &Rc<Self>, item: u32) -> JobTicket {
        let (listener, ticket) = JobTicket::new(self);
        self.due.borrow_mut().insert(item, listener);
        ticket
    }

    /// The top frame's queue, less the lines that wait for a macro or a `/wait` which is still under way.
    pub(super) fn left_in_queue(&self) -> Vec<Queued> {
        let typed_lines = self.typed_lines.borrow();
        let is_waiting = |item: &Queued| typed_lines.as_ref().is_some_and(|lines| lines.holds(item.id));
        self.read(|session| session.queued_here().filter(|item| !is_waiting(item)).cloned().collect())
    }

    pub(super) fn queue_notice(&self) -> Option<Notice> {
        let items = self.left_in_queue();
        let commands = items.iter().filter(|item| item.is_line && command::is_command(&item.text.get())).count();
        (!items.is_empty()).then(|| Notice::QueueHeld {
            session: self.name(),
            messages: items.len() - commands,
            commands,
        })
    }
}
