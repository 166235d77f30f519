//! Questions for the user: approvals and confirmations. Any client may answer, and the first answer counts.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::oneshot;

use super::events::OwnEvent;
use super::{events, hooks};
use crate::config;
use crate::engine::mailbox::OnDrop;
use crate::engine::services::Services;
use crate::engine::state::client::Client;
use crate::engine::state::engine_state::{GivenAnswer, Handle, OpenQuestion, State};
use crate::engine::state::job::Turn;
use crate::engine::state::view::{ClientRef, SessionRef};
use crate::protocol::{Answer, Error, EventKind, FramePlace, Notice, Offers, Problem, Question, Topic};
use crate::render;

/// Who wants to know.
#[derive(Clone)]
pub struct Asker {
    pub handle: Handle,
    pub services: Rc<Services>,
    pub session: SessionRef,
    /// `None` for a command.
    pub turn: Option<Turn>,
    pub attempt: Option<String>,
}

impl Asker {
    /// `None` if there is nobody to ask.
    pub async fn ask(&self, topic: Topic) -> Option<Answer> {
        Some(self.ask_with_offers(topic, None).await?.answer)
    }

    pub async fn ask_with_offers(&self, topic: Topic, offers: Option<Offers>) -> Option<GivenAnswer> {
        let asker = self.clone();
        let (_closes, answer) = self.handle.call(move |state| open_question(state, &asker, topic, offers)).await?;
        tokio::select! {
            biased;
            answered = answer => answered.ok(),
            () = self.unattended_for_long(), if self.services.desk_name().is_some() && self.turn.is_some() => None,
        }
    }

    /// The time starts anew whenever the last client that can answer leaves.
    async fn unattended_for_long(&self) {
        let seconds = self.services.config().limits.question_seconds;
        loop {
            self.handle.until(|state| !has_answering_client(state)).await;
            if tokio::time::timeout(config::seconds(seconds), self.handle.until(has_answering_client)).await.is_err() {
                let session = self.session.clone();
                let time = render::desks::duration(seconds);
                let notice = format!("Nobody came within {time} to answer a question, so it was denied.");
                return self.handle.post(move |state| events::notify_all(state, &session, notice));
            }
        }
    }
}

/// The question is closed when the first of the two is dropped, so also when whoever asked has been stopped.
fn open_question(
    state: &mut State,
    Asker { session, turn, services, attempt, .. }: &Asker,
    topic: Topic,
    offers: Option<Offers>,
) -> Option<(OnDrop<State>, oneshot::Receiver<GivenAnswer>)> {
    let turn = *turn;
    if !can_ask(state, turn) {
        return None;
    }
    let has_other_frames = state[session].frame_in_view() > 0 || state[session].jobs.len() > 1;
    let asker = turn.map(|turn| turn.place).filter(|_| has_other_frames);
    let id = state.next_id();
    let question = Arc::new(Question { id, topic, offers, asker, attempt: attempt.clone() });
    let (reply, answer) = oneshot::channel();
    state.questions.push(OpenQuestion {
        session: session.clone(),
        turn,
        question: question.clone(),
        reply: Some(reply),
    });
    state.note_change(session);
    if turn.is_some() {
        hooks::on_question(state, session, &question);
    }
    let is_next = in_view(state, session).is_some_and(|open| open.question.id == id);
    if is_next || !is_in_view(state, session, turn) {
        events::broadcast(state, session, turn, EventKind::Question(question));
    } else {
        // A person answers without an id, so the question on their screen must stay the one that is meant.
        for program in state.clients_where(|client| !client.is_person() && client.hears(session, turn)) {
            events::tell_each(state, &program, [(session.clone(), turn, EventKind::Question(question.clone()))]);
        }
    }
    if let Some(desk) = services.desk_name().filter(|_| turn.is_some()) {
        for client in state.clients_where(|client| !client.view.abilities.can_answer && client.hears(session, turn)) {
            let join = render::desks::command(desk, None);
            let time = render::desks::duration(services.config().limits.question_seconds);
            let notice =
                Notice::Text(format!("`{join}` can answer this. If no client is there for {time}, it is denied."));
            events::tell_each(state, &client, [(session.clone(), turn, notice.into())]);
        }
    }
    let session = session.clone();
    Some((state.handle.on_drop(move |state| close_question(state, &session, id)), answer))
}

fn close_question(state: &mut State, session: &SessionRef, id: u64) {
    let was_first = in_view(state, session).is_some_and(|open| open.question.id == id);
    state.questions.retain(|open| open.question.id != id);
    state.note_change(session);
    if was_first {
        repeat(state, session);
    }
}

/// A command's question is in view wherever its user is.
fn is_in_view(state: &State, session: &SessionRef, turn: Option<Turn>) -> bool {
    turn.is_none_or(|turn| turn.place.id == state[session].frame_in_view())
}

/// On a desk that has a process of its own, a turn's question waits for a client to come.
fn can_ask(state: &State, turn: Option<Turn>) -> bool {
    has_answering_client(state) || state.services.desk_name().is_some() && turn.is_some()
}

fn has_answering_client(state: &State) -> bool {
    state.has_client(|client| client.can_answer && client.is_present())
}

pub fn of_session<'a>(
    state: &'a State,
    session: &SessionRef,
) -> impl DoubleEndedIterator<Item = &'a OpenQuestion> + use<'a> {
    let key = session.key;
    state.questions.iter().filter(move |open| open.session.key == key)
}

/// The question that typed text answers: a command's own, or else the oldest of the frame in view.
pub fn in_view<'a>(state: &'a State, session: &SessionRef) -> Option<&'a OpenQuestion> {
    let of_command = of_session(state, session).rfind(|open| open.turn.is_none());
    of_command.or_else(|| of_session(state, session).find(|open| is_in_view(state, session, open.turn)))
}

/// The oldest of any other frame.
pub fn out_of_view(state: &State, session: &SessionRef) -> Option<(FramePlace, Arc<Question>)> {
    let open = of_session(state, session).find(|open| !is_in_view(state, session, open.turn))?;
    Some((open.turn?.place, open.question.clone()))
}

pub fn as_event(open: &OpenQuestion) -> OwnEvent {
    (open.session.clone(), open.turn, EventKind::Question(open.question.clone()))
}

/// Nobody should approve what has scrolled away.
fn repeat(state: &mut State, session: &SessionRef) {
    let Some(open) = in_view(state, session) else { return };
    let job = open.turn.and_then(|turn| state[session].jobs.get(&turn.place.id));
    if job.is_some_and(|job| job.cancel.is_cancelled()) {
        return;
    }
    let event = as_event(open);
    for person in state.clients_where(Client::is_person) {
        events::tell_each(state, &person, [event.clone()]);
    }
}

/// Call it when a frame may have come into view, once what brought it there has been said.
pub fn announce_view(state: &mut State, session: &SessionRef) {
    let frame = state[session].frame_in_view();
    let previous = state[session].announced_frame;
    if previous == frame {
        return;
    }
    state[session].announced_frame = frame;
    state[session].ended_out_of_view.retain(|ended, _| *ended < frame);
    events::broadcast(state, session, None, EventKind::InView);
    if frame < previous {
        repeat(state, session);
    }
}

/// The first answer wins, and the others who were asked are told.
pub fn answer_for(state: &mut State, client: &ClientRef, id: u64, answered: GivenAnswer) -> Result<()> {
    let said = if answered.answer == Answer::Deny { "no" } else { "yes" };
    let session = settle(state, id, answered)?;
    let was_asked = |other: &Client| other.can_answer && (other.current == session || !other.is_person());
    for other in state.clients_where(|other| was_asked(other) && other.view != *client) {
        events::tell(state, &other, &session, Notice::Text(format!("Another client has answered {said}.")));
    }
    Ok(())
}

/// An answer that lasts also settles what other helpers have asked of the same. Returns the question's session.
fn settle(state: &mut State, id: u64, answered: GivenAnswer) -> Result<SessionRef> {
    let closed = || Error::not_found("that question is not open: it has been answered, or its turn has ended");
    let open = state.questions.iter_mut().find(|open| open.question.id == id).ok_or_else(closed)?;
    if !open.question.takes(answered.answer) {
        return Err(Problem::AnswerNotOffered(id).into());
    }
    let lasts = !matches!(answered.answer, Answer::Once | Answer::Deny);
    open.reply.take().and_then(|reply| reply.send(answered).ok()).ok_or_else(closed)?;
    let (session, offers) = (open.session.clone(), open.question.offers.clone());
    let is_alike = |other: &&mut OpenQuestion| other.session == session && other.question.offers == offers;
    let alike = state.questions.iter_mut().filter(|_| lasts && offers.is_some()).filter(is_alike);
    for reply in alike.filter_map(|other| other.reply.take()) {
        reply.send(GivenAnswer { answer: Answer::Once, reason: None }).ok();
    }
    Ok(session)
}

/// Any line but an answer declines a command's question.
pub fn decline_of_command(state: &mut State, session: &SessionRef) {
    pass_offers_by(state, session);
    if let Some(id) = in_view(state, session).filter(|open| open.turn.is_none()).map(|open| open.question.id) {
        settle(state, id, GivenAnswer { answer: Answer::Deny, reason: None }).ok();
    }
}

/// They end without an answer.
pub fn pass_offers_by(state: &mut State, session: &SessionRef) {
    let is_offer =
        |open: &&mut OpenQuestion| open.session == *session && open.turn.is_none() && open.question.topic.is_offer();
    for open in state.questions.iter_mut().filter(is_offer) {
        open.reply = None;
    }
}

pub fn close_unanswerable(state: &mut State) {
    let mut questions = std::mem::take(&mut state.questions);
    questions.retain(|open| can_ask(state, open.turn));
    state.questions = questions;
}
