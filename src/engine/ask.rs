//! Questions for the user: approvals and confirmations.

use std::rc::Rc;

use anyhow::{Context, Result};
use serde::Deserialize;
use tokio::sync::oneshot;

use super::{Engine, Kind, Seat, State};

#[derive(Clone, Debug, Default)]
pub struct Question {
    pub id: u64,
    pub text: String,
    /// The exact command or diff.
    pub exhibit: String,
    pub language: &'static str,
    /// What [`Answer::Session`] would allow, if it is on offer.
    pub for_session: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Once,
    Session,
    Deny,
}

pub struct Pending {
    session: Rc<str>,
    turn: Option<u64>,
    question: Rc<Question>,
    reply: oneshot::Sender<Answer>,
}

/// Puts a session's state back when its question is answered or dropped.
struct Asking<'a>(&'a Seat);

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        self.0.state.set(if self.0.is_busy() { State::Streaming } else { State::Idle });
    }
}

impl Engine {
    /// `None` if there is nobody to ask. Dropping the future withdraws the question.
    pub(super) async fn ask(&self, seat: &Seat, turn: Option<u64>, question: Question) -> Option<Answer> {
        if self.is_unattended.get() {
            return None;
        }
        let (question, (reply, answer)) = (Question { id: self.next_number(), ..question }, oneshot::channel());
        self.questions.borrow_mut().retain(|pending| !pending.reply.is_closed());
        self.questions.borrow_mut().push(Pending {
            session: seat.id.clone(),
            turn,
            question: Rc::new(question.clone()),
            reply,
        });
        seat.state.set(State::Waiting);
        let _asking = Asking(seat);
        self.emit(seat, turn, Kind::Question(question));
        answer.await.ok()
    }

    /// The latest question that a session waits on.
    pub fn open_question(&self, seat: &Seat) -> Option<Rc<Question>> {
        self.questions
            .borrow()
            .iter()
            .rfind(|pending| pending.session == seat.id && !pending.reply.is_closed())
            .map(|pending| pending.question.clone())
    }

    /// Nobody should approve what has scrolled away.
    pub(super) fn repeat_question(&self, seat: &Seat) {
        let open = self.open_question(seat).filter(|_| self.options.front.is_typed()).map(|open| open.id);
        if let Some(pending) = self.questions.borrow().iter().find(|pending| Some(pending.question.id) == open) {
            self.emit(seat, pending.turn, Kind::Question((*pending.question).clone()));
        }
    }

    pub fn answer(&self, id: u64, answer: Answer) -> Result<()> {
        let mut questions = self.questions.borrow_mut();
        let pending =
            questions.iter().position(|pending| pending.question.id == id).map(|index| questions.remove(index));
        pending
            .and_then(|pending| pending.reply.send(answer).ok())
            .with_context(|| format!("question {id} is not open"))
    }

    /// From now on, and for every open question, there is nobody to ask.
    pub fn leave_unattended(&self) {
        self.is_unattended.set(true);
        self.questions.take();
    }
}
