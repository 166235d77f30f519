//! A job as its own task knows it. It reads its session directly, and sends every change to the loop.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::budget::Budget;
use super::reply_schema::ReplySchema;
use crate::engine::desk::questions::Asker;
use crate::engine::desk::{events, saving};
use crate::engine::services::Services;
use crate::engine::state::engine_state::{Handle, State};
use crate::engine::state::job::{JobProgress, Turn};
use crate::engine::state::view::SessionRef;
use crate::engine::state::writer::Update;
use crate::protocol::{Answer, EventKind, HelperProgress, Notice, Problem, Progress, Topic};
use crate::provider::{Delta, Model};
use crate::session::{Change, Frame, FrameId, Message, NodeId, Settings, Totals};
use crate::store::unfinished::ReplyUse;

/// Each is a stream of requests, and providers limit those.
const MOST_HELPERS_AT_ONCE: usize = 4;

#[derive(Clone)]
pub struct Job {
    pub handle: Handle,
    pub services: Rc<Services>,
    pub session: SessionRef,
    pub frame: FrameId,
    /// Whose user watches, approves and pays: for a delegated task, the parent.
    pub approver: SessionRef,
    pub turn: Turn,
    /// The approver's frame whose files it works on, and whose undo step gets its changes to them.
    pub files_frame: FrameId,
    /// Its name, if it is an attempt of a comparison.
    pub attempt: Option<String>,
    pub cancel: CancellationToken,
    pub own: Rc<JobProgress>,
    /// With one, it works for another job's call, and its replies are not shown.
    pub helper_id: Option<u64>,
    pub helpers: Rc<Helpers>,
    pub budget: Rc<Budget>,
    /// For a helper, the agent of the job that called it. A model cannot shed those rules by naming another agent.
    pub outer_agent: Option<String>,
    pub reply_schema: Option<Rc<ReplySchema>>,
}

/// The helpers of one turn.
pub struct Helpers {
    pub places: Semaphore,
    pub at_work: RefCell<Vec<HelperProgress>>,
}

impl Default for Helpers {
    fn default() -> Self {
        Self { places: Semaphore::new(MOST_HELPERS_AT_ONCE), at_work: RefCell::default() }
    }
}

/// One line of replies. A comparison grows its own beside the frame's history.
pub struct ReplyBranch {
    pub model: Model,
    pub head: Option<NodeId>,
    pub used_as: ReplyUse,
    pub is_shown: bool,
    pub spent: Totals,
    /// For the request after a trim: how far the cache still holds, and the estimated tokens that it has lost.
    pub before_last_trim: Option<NodeId>,
    pub rewritten_by_trim: u64,
}

impl ReplyBranch {
    pub fn new(model: Model, head: Option<NodeId>, used_as: ReplyUse) -> Self {
        Self {
            model,
            head,
            used_as,
            is_shown: used_as != ReplyUse::Choice,
            spent: Totals::default(),
            before_last_trim: None,
            rewritten_by_trim: 0,
        }
    }

    /// Only this kind moves the frame's head and runs tools.
    pub fn is_history(&self) -> bool {
        self.used_as == ReplyUse::History
    }
}

impl Job {
    /// Has the loop do this. What it decides from the session cannot be out of date when it is written.
    pub async fn with<T: 'static>(&self, work: impl FnOnce(&mut State, &Job) -> T + 'static) -> T {
        let job = self.clone();
        self.handle.call(move |state| work(state, &job)).await
    }

    /// The same, without waiting.
    pub fn post(&self, work: impl FnOnce(&mut State, &Job) + 'static) {
        let job = self.clone();
        self.handle.post(move |state| work(state, &job));
    }

    pub fn emit(&self, kind: impl Into<EventKind>) {
        let (session, turn, kind) = (self.approver.clone(), self.turn, kind.into());
        self.handle.post(move |state| events::broadcast(state, &session, Some(turn), kind));
    }

    pub fn notify(&self, notice: impl Into<Notice>) {
        self.emit(notice.into());
    }

    pub fn show(&self, delta: Delta) {
        self.emit(match delta {
            Delta::Text(text) => EventKind::Text(text.into()),
            Delta::Reasoning(text) => EventKind::Reasoning(text.into()),
            Delta::Notice(text) => Notice::from(text).into(),
            Delta::Progress("") => EventKind::Progress(None),
            Delta::Progress(text) => EventKind::Progress(Some(Progress::Provider(text.into()))),
        });
    }

    pub fn asker(&self) -> Asker {
        let Self { handle, services, approver, turn, attempt, .. } = self.clone();
        Asker { handle, services, session: approver, turn: Some(turn), attempt }
    }

    pub fn read_frame<T>(&self, look: impl FnOnce(&Frame) -> T) -> T {
        self.session.read(|session| look(session.frame(self.frame)))
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.own.settings.borrow().clone()
    }

    pub fn is_delegated(&self) -> bool {
        self.helper_id.is_some()
    }

    pub fn add_spent(&self, more: &Totals) {
        let mut spent = self.own.spent.get();
        spent.merge(more);
        self.own.spent.set(spent);
    }

    pub fn stage(&self, state: &mut State, changes: Vec<Change>) {
        state[&self.session].writer.stage(Update::of(changes).in_frame(self.read_frame(|frame| frame.id)));
    }

    pub fn keep(&self, state: &mut State, update: Update) -> Result<()> {
        saving::keep(state, &self.session, update.in_frame(self.read_frame(|frame| frame.id)))
    }

    pub async fn append(&self, branch: &mut ReplyBranch, message: Arc<Message>) -> Result<()> {
        let (parent, moves_head) = (branch.head, branch.is_history());
        let say = move |state: &mut State, job: &Job| {
            let mut chain = job.session.read(|session| session.tree.chain(parent));
            let id = chain.say(job.frame, message);
            job.keep(state, Update::of(if moves_head { chain.finish() } else { chain.changes })).map(|()| id)
        };
        branch.head = Some(self.with(say).await?);
        Ok(())
    }

    pub async fn synced(&self) -> Result<()> {
        Ok(saving::synced(&self.handle, &self.session).await?)
    }

    /// Runs `work` until the user interrupts or steers.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T, Problem> {
        let stop = self.own.stop_waiting.borrow().clone();
        stop.run_until_cancelled(work).await.ok_or(Problem::Interrupted)
    }

    /// A program may answer only the questions that it knows.
    pub async fn may_go_on(&self, topic: Topic) -> Result<bool> {
        if !self.handle.call(|state| state.has_client(|client| client.is_person() && client.can_answer)).await {
            return Ok(false);
        }
        Ok(self.unless_stopped(self.asker().ask(topic)).await?.is_some_and(|answer| answer != Answer::Deny))
    }
}
