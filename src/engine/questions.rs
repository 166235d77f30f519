//! Questions for the user: approvals and confirmations. Any client may answer, and the first answer counts.

use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::oneshot;

use super::client::Client;
use super::core::Core;
use super::job::Turn;
use super::open_session::OpenSession;
use crate::config;
use crate::protocol::{Answer, EventKind, FramePlace, Notice, Offers, Problem, Question, SessionId, Topic};

pub struct OpenQuestion {
    session: SessionId,
    /// `None` for a command's own question.
    turn: Option<Turn>,
    question: Arc<Question>,
    /// `None` once it is answered. Whoever asked then closes it.
    reply: Option<oneshot::Sender<Answered>>,
}

pub struct Answered {
    pub answer: Answer,
    pub reason: Option<String>,
}

/// Closes a question when it is answered, and also when whoever asked has been stopped.
struct Asking<'a> {
    core: &'a Core,
    session: &'a OpenSession,
    id: u64,
}

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        self.core.close_question(self.session, self.id);
    }
}

/// A command's question is in view wherever its user is.
fn is_in_view(session: &OpenSession, turn: Option<Turn>) -> bool {
    turn.is_none_or(|turn| turn.place.id == session.frame_in_view())
}

impl Core {
    /// `None` if there is nobody to ask.
    pub(super) async fn ask(
        self: &Rc<Self>,
        session: &OpenSession,
        turn: Option<Turn>,
        topic: Topic,
    ) -> Option<Answer> {
        Some(self.ask_with_offers(session, turn, topic, None).await?.answer)
    }

    pub(super) async fn ask_with_offers(
        self: &Rc<Self>,
        session: &OpenSession,
        turn: Option<Turn>,
        topic: Topic,
        offers: Option<Offers>,
    ) -> Option<Answered> {
        if !self.can_ask(turn) {
            return None;
        }
        let has_other_frames = session.frame_in_view() > 0 || session.jobs.borrow().len() > 1;
        let asker = turn.map(|turn| turn.place).filter(|_| has_other_frames);
        let question = Arc::new(Question { id: self.next_id(), topic, offers, asker });
        let _asking = Asking { core: self, session, id: question.id };
        let (reply, answer) = oneshot::channel();
        let open = OpenQuestion { session: session.id.clone(), turn, question: question.clone(), reply: Some(reply) };
        self.questions.borrow_mut().push(open);
        if turn.is_some() {
            self.start_question_hook(session, &question);
        }
        let is_next = self.open_question(session).is_some_and(|(first, _)| first.id == question.id);
        if is_next || !is_in_view(session, turn) {
            self.broadcast(session, turn, EventKind::Question(question));
        } else {
            // A person answers without an id, so the question on their screen must stay the one that is meant.
            let clients = self.clients.borrow().clone();
            for program in clients.iter().filter(|client| !client.abilities.is_person && client.hears(session, turn)) {
                self.tell(program, session, turn, EventKind::Question(question.clone()));
            }
            self.note_change(session);
        }
        tokio::select! {
            biased;
            answered = answer => answered.ok(),
            () = self.unattended_for_long(session, turn), if self.own_name().is_some() && turn.is_some() => None,
        }
    }

    /// The time starts anew whenever the last client that can answer leaves.
    async fn unattended_for_long(&self, session: &OpenSession, turn: Option<Turn>) {
        let seconds = self.config().limits.question_seconds;
        let desk = self.own_name().unwrap_or_default();
        for client in
            self.clients.borrow().iter().filter(|client| !client.abilities.can_answer && client.hears(session, turn))
        {
            self.tell(client, session, turn, Notice::QuestionWaits { desk: desk.into(), seconds });
        }
        loop {
            self.until(|| !self.has_answering_client()).await;
            let someone_comes = self.until(|| self.has_answering_client());
            if tokio::time::timeout(config::seconds(seconds), someone_comes).await.is_err() {
                return self.notify_all(session, Notice::QuestionExpired { seconds });
            }
        }
    }

    /// On a desk that has a process of its own, a turn's question waits for a client to come.
    pub(super) fn can_ask(&self, turn: Option<Turn>) -> bool {
        self.has_answering_client() || self.own_name().is_some() && turn.is_some()
    }

    fn has_answering_client(&self) -> bool {
        self.clients.borrow().iter().any(|client| client.can_answer.get() && client.is_present.get())
    }

    /// The question that typed text answers, and its turn: a command's own, or else the oldest of the frame in view.
    pub(super) fn open_question(&self, session: &OpenSession) -> Option<(Arc<Question>, Option<Turn>)> {
        let questions = self.questions.borrow();
        let in_view = || questions.iter().filter(|open| open.session == session.id && is_in_view(session, open.turn));
        let open = in_view().rfind(|open| open.turn.is_none()).or_else(|| in_view().next())?;
        Some((open.question.clone(), open.turn))
    }

    /// The oldest of any other frame.
    pub(super) fn question_out_of_view(&self, session: &OpenSession) -> Option<(FramePlace, Arc<Question>)> {
        let questions = self.questions.borrow();
        let open = questions.iter().find(|open| open.session == session.id && !is_in_view(session, open.turn))?;
        Some((open.turn?.place, open.question.clone()))
    }

    pub(super) fn has_question(&self, session: &OpenSession) -> bool {
        self.questions.borrow().iter().any(|open| open.session == session.id)
    }

    fn close_question(&self, session: &OpenSession, id: u64) {
        let was_first = self.open_question(session).is_some_and(|(first, _)| first.id == id);
        self.questions.borrow_mut().retain(|open| open.question.id != id);
        self.note_change(session);
        if was_first {
            self.repeat_question(session);
        }
    }

    pub(super) fn is_asking(&self, turn: Turn) -> bool {
        self.questions.borrow().iter().any(|open| open.turn == Some(turn))
    }

    /// Nobody should approve what has scrolled away.
    pub(super) fn repeat_question(&self, session: &OpenSession) {
        let Some((question, turn)) = self.open_question(session) else { return };
        if turn.and_then(|turn| session.job_in(turn.place.id)).is_some_and(|job| job.cancel.is_cancelled()) {
            return;
        }
        let clients = self.clients.borrow().clone();
        for client in clients.iter().filter(|client| client.abilities.is_person) {
            self.tell(client, session, turn, EventKind::Question(question.clone()));
        }
    }

    /// For a program that has just joined.
    pub(super) fn repeat_all_questions(&self, client: &Client) {
        for session in self.loaded_sessions() {
            let questions = self.questions.borrow();
            for open in questions.iter().filter(|open| open.session == session.id) {
                self.tell(client, &session, open.turn, EventKind::Question(open.question.clone()));
            }
        }
    }

    /// The first answer wins, and the others who were asked are told.
    pub(super) fn answer_for(
        &self,
        client: &Rc<Client>,
        id: u64,
        answer: Answer,
        reason: Option<String>,
    ) -> Result<(), Problem> {
        let asked_in =
            self.questions.borrow().iter().find(|open| open.question.id == id).map(|open| open.session.clone());
        self.answer(id, answer, reason)?;
        let Some(session) = asked_in.and_then(|id| self.find_open(&id)) else { return Ok(()) };
        let clients = self.clients.borrow().clone();
        let was_asked =
            |other: &&Rc<Client>| other.can_answer.get() && (other.is_in(&session) || !other.abilities.is_person);
        for other in clients.iter().filter(was_asked).filter(|other| !Rc::ptr_eq(other, client)) {
            self.tell(other, &session, None, Notice::AnsweredElsewhere { is_allowed: answer != Answer::Deny });
        }
        Ok(())
    }

    /// An answer that lasts also settles what other helpers have asked of the same.
    fn answer(&self, id: u64, answer: Answer, reason: Option<String>) -> Result<(), Problem> {
        let mut questions = self.questions.borrow_mut();
        let open = questions.iter_mut().find(|open| open.question.id == id).ok_or(Problem::QuestionClosed)?;
        if !open.question.takes(answer) {
            return Err(Problem::AnswerNotOffered(id));
        }
        let sent = open.reply.take().and_then(|reply| reply.send(Answered { answer, reason }).ok());
        sent.ok_or(Problem::QuestionClosed)?;
        let session = open.session.clone();
        let offers = open.question.offers.clone();
        if offers.is_none() || matches!(answer, Answer::Once | Answer::Deny) {
            return Ok(());
        }
        let alike = questions.iter_mut().filter(|other| other.session == session && other.question.offers == offers);
        for reply in alike.filter_map(|other| other.reply.take()) {
            reply.send(Answered { answer: Answer::Once, reason: None }).ok();
        }
        Ok(())
    }

    /// Any line but an answer declines it.
    pub(super) fn decline_question_of_command(&self, session: &OpenSession) {
        self.pass_offers_by(session);
        if let Some((question, None)) = self.open_question(session) {
            self.answer(question.id, Answer::Deny, None).ok();
        }
    }

    /// They end without an answer.
    pub(super) fn pass_offers_by(&self, session: &OpenSession) {
        for open in self.questions.borrow_mut().iter_mut() {
            if open.session == session.id && open.turn.is_none() && open.question.topic.is_offer() {
                open.reply = None;
            }
        }
    }

    pub(super) fn stop_answering(&self, client: &Client) {
        client.can_answer.set(false);
        self.close_questions_nobody_can_answer();
        self.state_changed.notify_waiters();
    }

    pub(super) fn close_questions_nobody_can_answer(&self) {
        self.questions.borrow_mut().retain(|open| self.can_ask(open.turn));
    }
}
