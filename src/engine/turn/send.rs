//! Sending a message, or queueing it behind the job of its frame.

use std::rc::Rc;

use anyhow::{Result, ensure};

use super::job::Job;
use super::reply_schema::ReplySchema;
use super::{conversation, lifecycle};
use crate::engine::desk::{queue, saving};
use crate::engine::schedule::FrameState;
use crate::engine::state::engine_state::State;
use crate::engine::state::job::{JobKind, JobTicket, Listener};
use crate::engine::state::view::{ClientRef, SessionRef};
use crate::engine::state::writer::Update;
use crate::protocol::{EventKind, Problem};
use crate::session::{Change, FrameId, Part, Queued, one_line};

/// How much of a prompt names its turn, for `/undo`.
const LONGEST_LABEL: usize = 40;

pub fn label_of_turn(prompt: &str) -> String {
    format!("the turn “{}”", one_line(prompt, LONGEST_LABEL))
}

pub struct Prompt {
    pub text: String,
    pub attachments: Vec<Part>,
    pub schema: Option<Rc<ReplySchema>>,
}

/// Returns the ticket, and whether the message was queued.
pub fn send(state: &mut State, client: &ClientRef, session: &SessionRef, prompt: Prompt) -> Result<(JobTicket, bool)> {
    ensure!(!prompt.text.trim().is_empty(), Problem::EmptyMessage);
    if state[session].top_state() != FrameState::Idle {
        ensure!(prompt.schema.is_none(), Problem::Busy(session.name()));
        let item = enqueue_with_waiting_attachments(state, session, prompt)?;
        return Ok((queue::make_due(state, client, session, item, false), true));
    }
    let frame = session.top_frame();
    let changes = session.read(|session| session.prompt_with(frame, &prompt.text, prompt.attachments));
    keep_prompt(state, session, frame, &prompt.text, changes)?;
    let (listener, ticket) = JobTicket::new(client, session);
    start_turn(state, session, frame, listener, prompt.text, prompt.schema);
    Ok((ticket, false))
}

/// Returns the item's id. What is attached later is for a later message.
fn enqueue_with_waiting_attachments(state: &mut State, session: &SessionRef, prompt: Prompt) -> Result<u32> {
    let waiting: Vec<Part> = session.read(|session| session.attached().map(|part| (**part).clone()).collect());
    let is_replaced = |old: &Part| prompt.attachments.iter().any(|new| new.attachment() == old.attachment());
    let mut attachments: Vec<Part> = waiting.iter().filter(|old| !is_replaced(old)).cloned().collect();
    attachments.extend(prompt.attachments);
    let item = Queued { attachments, ..session.next_queue_item(&prompt.text) };
    let id = item.id;
    let mut changes = vec![Change::Enqueue(item)];
    if !waiting.is_empty() {
        changes.push(Change::Detach((0..waiting.len()).collect()));
    }
    saving::keep(state, session, Update::of(changes))?;
    Ok(id)
}

/// Its frame must be idle.
pub fn send_queued(state: &mut State, session: &SessionRef, item: Queued, listener: Listener) {
    let frame = session.read(|stored| stored.frame_for(&item));
    let text = item.text.get().into_owned();
    let mut changes = vec![Change::Dequeue(item.id)];
    changes.extend(session.read(|stored| stored.prompt_with_only(frame, &text, item.attachments)));
    match keep_prompt(state, session, frame, &text, changes) {
        Ok(()) => start_turn(state, session, frame, listener, text, None),
        // Nobody waits here, so a job reports it, as it would any failure of a turn.
        Err(error) => lifecycle::start_job(state, session, frame, JobKind::Other, listener, async |_| Err(error)),
    }
}

fn keep_prompt(
    state: &mut State,
    session: &SessionRef,
    frame: FrameId,
    text: &str,
    changes: Vec<Change>,
) -> Result<()> {
    let mut label = label_of_turn(text);
    if frame != session.top_frame() {
        label += &format!(" at depth {}", session.read(|session| session.frame(frame).depth));
    }
    saving::keep(state, session, Update::step(&label, changes).in_frame(frame))
}

/// Answers the prompt that is the frame's head.
pub fn start_turn(
    state: &mut State,
    session: &SessionRef,
    frame: FrameId,
    listener: Listener,
    prompt: String,
    reply_schema: Option<Rc<ReplySchema>>,
) {
    lifecycle::start_job(state, session, frame, JobKind::Conversation, listener, async move |job| {
        job.emit(EventKind::Prompt(prompt));
        let job = Job { reply_schema, ..job };
        match &job.reply_schema {
            Some(schema) => conversation::answer_in_json(&job, schema).await,
            None => conversation::converse(&job).await,
        }
    });
}
