//! Sending a message, or queueing it behind the job of its frame.

use std::rc::Rc;

use anyhow::{Result, ensure};

use super::core::Core;
use super::job::{Job, JobTicket};
use super::json_reply::ReplySchema;
use super::open_session::{OpenSession, Update};
use crate::command;
use crate::protocol::{EventKind, Notice, Problem};
use crate::session::{Change, FrameId, Part, Queued, Text, TypedSigns, one_line};

/// How much of a prompt names its turn, for `/undo`.
const LONGEST_LABEL: usize = 40;

pub fn label_of_turn(prompt: &str) -> String {
    format!("the turn “{}”", one_line(prompt, LONGEST_LABEL))
}

pub struct Prompt<'a> {
    pub text: &'a str,
    pub attachments: Vec<Part>,
    pub schema: Option<Rc<ReplySchema>>,
}

pub struct Sent {
    pub ticket: JobTicket,
    pub is_queued: bool,
}

impl Core {
    pub(super) fn send(self: &Rc<Self>, session: &Rc<OpenSession>, prompt: Prompt) -> Result<Sent> {
        ensure!(!prompt.text.trim().is_empty(), Problem::EmptyMessage);
        let is_queued = session.job_in_view().is_some();
        let ticket = if is_queued {
            ensure!(prompt.schema.is_none(), Problem::Busy(session.name()));
            session.make_due(self.enqueue_with_waiting_attachments(session, prompt)?)
        } else {
            let frame = session.top_frame();
            let changes = session.read(|session| session.prompt_with(frame, prompt.text, prompt.attachments));
            self.begin_turn(session, frame, prompt.text, prompt.schema, changes)?
        };
        Ok(Sent { ticket, is_queued })
    }

    /// Returns the item's id. What is attached later is for a later message.
    fn enqueue_with_waiting_attachments(self: &Rc<Self>, session: &Rc<OpenSession>, prompt: Prompt) -> Result<u32> {
        let waiting: Vec<Part> = session.read(|session| session.attached().map(|part| (**part).clone()).collect());
        let is_replaced = |old: &Part| prompt.attachments.iter().any(|new| new.attachment() == old.attachment());
        let mut attachments: Vec<Part> = waiting.iter().filter(|old| !is_replaced(old)).cloned().collect();
        attachments.extend(prompt.attachments);
        let item = Queued { attachments, ..session.next_queue_item(prompt.text) };
        let id = item.id;
        let mut changes = vec![Change::Enqueue(item)];
        if !waiting.is_empty() {
            changes.push(Change::Detach((0..waiting.len()).collect()));
        }
        self.keep(session, Update::of(changes))?;
        Ok(id)
    }

    /// Returns the item's id.
    pub(super) fn enqueue(self: &Rc<Self>, session: &Rc<OpenSession>, item: Queued) -> Result<u32> {
        let id = item.id;
        self.keep(session, Update::of(vec![Change::Enqueue(item)]))?;
        Ok(id)
    }

    /// `changes` add the prompt.
    fn begin_turn(
        self: &Rc<Self>,
        session: &Rc<OpenSession>,
        frame: FrameId,
        text: &str,
        schema: Option<Rc<ReplySchema>>,
        changes: Vec<Change>,
    ) -> Result<JobTicket> {
        let mut label = label_of_turn(text);
        if frame != session.top_frame() {
            label += &format!(" at depth {}", session.read(|session| session.frame(frame).depth));
        }
        self.keep(session, Update::step(&label, changes).in_frame(frame))?;
        Ok(self.start_turn(session, frame, text, schema))
    }

    /// Answers the prompt that is the frame's head.
    pub(super) fn start_turn(
        self: &Rc<Self>,
        session: &Rc<OpenSession>,
        frame: FrameId,
        prompt: &str,
        reply_schema: Option<Rc<ReplySchema>>,
    ) -> JobTicket {
        let prompt = prompt.to_owned();
        self.start_job(session, frame, async move |job| {
            job.emit(EventKind::Prompt(prompt));
            let job = Job { reply_schema, ..job };
            match &job.reply_schema {
                Some(schema) => job.answer_in_json(schema).await,
                None => job.converse().await,
            }
        })
    }

    /// Starts a frame's next due message, if that frame is idle.
    pub(super) fn send_next_due(self: &Rc<Self>, session: &Rc<OpenSession>, frame: FrameId) {
        if session.job_in(frame).is_some() {
            return;
        }
        let is_due = |item: &&Queued| session.due.borrow().contains_key(&item.id);
        let Some(item) = session.read(|stored| stored.queued_in(frame).find(is_due).cloned()) else { return };
        let text = item.text.get();
        let mut changes = vec![Change::Dequeue(item.id)];
        changes.extend(session.read(|stored| stored.prompt_with_only(frame, &text, item.attachments)));
        if let Err(error) = self.begin_turn(session, frame, &text, None, changes) {
            // Nobody waits here, so a job reports it, as it would any failure of a turn.
            self.start_job(session, frame, async |_| Err(error));
        }
        let job = session.job_in(frame).expect("a job has just started");
        job.add_listener(session.due.borrow_mut().remove(&item.id));
    }

    /// After a failure or an interruption, nothing more goes out by itself in that frame.
    pub(super) fn hold_queue(&self, session: &OpenSession, frame: FrameId) {
        let is_for_other_frame = |id: &u32| {
            session.read(|stored| stored.queue.iter().any(|item| item.id == *id && stored.frame_for(item) != frame))
        };
        session.due.borrow_mut().retain(|id, _| is_for_other_frame(id));
        // For a frame under the top one, the pop that returns there gives the notice.
        if let Some(notice) = session.queue_notice().filter(|_| frame == session.top_frame()) {
            self.notify_all(session, notice);
        }
    }
}

impl OpenSession {
    /// A message for the top frame.
    pub(super) fn next_queue_item(&self, text: &str) -> Queued {
        Queued {
            id: self.read(|session| session.next_queue_id()),
            frame: self.top_frame(),
            text: Text::new(text),
            is_line: false,
            signs: TypedSigns::default(),
            attachments: Vec::new(),
        }
    }

    pub(super) fn make_due(self: &Rc<Self>, item: u32) -> JobTicket {
        let (listener, ticket) = JobTicket::new(self);
        self.due.borrow_mut().insert(item, listener);
        ticket
    }

    /// A frame's queue, less the lines that wait for a macro or a `/wait` which is still under way.
    pub(super) fn left_in_queue(&self, frame: FrameId) -> Vec<Queued> {
        let typed_lines = self.typed_lines.borrow();
        let is_waiting = |item: &Queued| typed_lines.as_ref().is_some_and(|lines| lines.holds(item.id));
        self.read(|session| session.queued_in(frame).filter(|item| !is_waiting(item)).cloned().collect())
    }

    /// Of what the top frame holds that does not go out by itself.
    pub(super) fn queue_notice(&self) -> Option<Notice> {
        let mut items = self.left_in_queue(self.top_frame());
        items.retain(|item| !self.due.borrow().contains_key(&item.id));
        let is_command = |item: &&Queued| item.is_line && (item.signs.shell || command::is_command(&item.text.get()));
        let commands = items.iter().filter(is_command).count();
        (!items.is_empty()).then(|| Notice::QueueHeld {
            session: self.name(),
            messages: items.len() - commands,
            commands,
        })
    }
}
