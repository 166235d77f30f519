//! Work that takes time, such as a turn. A job belongs to a frame, which has one at most.

use std::cell::{Cell, RefCell};
use std::panic::AssertUnwindSafe;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use futures_util::FutureExt;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::budget::Budget;
use super::client::Client;
use super::core::Core;
use super::delegate::Helpers;
use super::json_reply::ReplySchema;
use super::model_request::ReplySoFar;
use super::open_session::{OpenSession, Update};
use crate::protocol::{Activity, EventKind, Failed, Finished, FramePlace, Notice, Problem};
use crate::render;
use crate::session::{Change, Frame, FrameId, Settings, Stop, Totals};

/// `None` while its message is queued.
pub type TurnNumber = Cell<Option<u64>>;

/// The other end of a ticket.
pub struct Listener {
    result: oneshot::Sender<Result<Finished, Failed>>,
    pub turn: Rc<TurnNumber>,
}

/// The promise of a job's result.
pub struct JobTicket {
    pub session: Rc<OpenSession>,
    /// It goes when the job ends.
    pub turn: Weak<TurnNumber>,
    result: oneshot::Receiver<Result<Finished, Failed>>,
}

impl JobTicket {
    pub fn new(session: &Rc<OpenSession>) -> (Listener, Self) {
        let (sender, result) = oneshot::channel();
        let listener = Listener { result: sender, turn: Rc::default() };
        let ticket = Self { session: session.clone(), turn: Rc::downgrade(&listener.turn), result };
        (listener, ticket)
    }

    pub async fn finished(self) -> Result<Finished, Failed> {
        let never_sent = || Failed::before_any_request(render::describe(&Problem::QueuedNotSent.into()));
        self.result.await.unwrap_or_else(|_| Err(never_sent()))
    }
}

/// What a job's events and questions are known by.
#[derive(Clone, Copy, PartialEq)]
pub struct Turn {
    pub id: u64,
    pub place: FramePlace,
}

/// How the rest of the engine reaches a job.
pub struct JobControl {
    pub turn: Turn,
    pub started: Instant,
    /// Its frame's, as they were when its prompt was sent.
    pub settings: RefCell<Arc<Settings>>,
    /// It ends by popping its frame.
    pub is_popping: Cell<bool>,
    pub cancel: CancellationToken,
    /// Ends a stream or a wait, but no tool. It fires with `cancel` too.
    pub stop_waiting: RefCell<CancellationToken>,
    /// The queued messages that break into this job.
    pub steers: RefCell<Vec<u32>>,
    pub can_steer: Cell<bool>,
    listeners: RefCell<Vec<Listener>>,
    /// By its own requests and those of its helpers.
    pub spent: Cell<Totals>,
    /// What clients have been shown of the reply that is streaming.
    pub shown_reply: RefCell<Option<Rc<RefCell<ReplySoFar>>>>,
}

impl JobControl {
    pub fn new(turn: Turn, settings: Arc<Settings>, cancel: CancellationToken) -> Rc<Self> {
        Rc::new(Self {
            turn,
            started: Instant::now(),
            settings: settings.into(),
            is_popping: false.into(),
            stop_waiting: cancel.child_token().into(),
            cancel,
            steers: RefCell::default(),
            can_steer: false.into(),
            listeners: RefCell::default(),
            spent: Cell::default(),
            shown_reply: RefCell::default(),
        })
    }

    pub fn add_listener(&self, listener: Option<Listener>) {
        self.listeners.borrow_mut().extend(listener.inspect(|listener| listener.turn.set(Some(self.turn.id))));
    }

    pub fn has_begun_reply(&self) -> bool {
        self.shown_reply.borrow().as_ref().is_some_and(|reply| !reply.borrow().is_empty())
    }

    pub fn add_spent(&self, more: &Totals) {
        let mut spent = self.spent.get();
        spent.merge(more);
        self.spent.set(spent);
    }
}

#[derive(Clone)]
pub struct Job {
    pub core: Rc<Core>,
    pub session: Rc<OpenSession>,
    pub frame: FrameId,
    /// Whose user watches, approves and pays: for a delegated task, the parent.
    pub approver: Rc<OpenSession>,
    pub control: Rc<JobControl>,
    /// With one, it works for another job's call, and its replies are not shown.
    pub helper_id: Option<u64>,
    pub helpers: Rc<Helpers>,
    pub budget: Rc<Budget>,
    /// For a helper, the agent of the job that called it. A model cannot shed those rules by naming another agent.
    pub outer_agent: Option<String>,
    pub reply_schema: Option<Rc<ReplySchema>>,
}

pub fn is_interruption(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Problem::Interrupted))
}

/// A panic ends only the work that it happens in.
pub async fn catching_panic<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|_| {
        tracing::error!("a panic has ended a job or a request");
        Err(Problem::Panicked.into())
    })
}

impl Job {
    pub fn emit(&self, kind: impl Into<EventKind>) {
        self.core.broadcast(&self.approver, Some(self.control.turn), kind);
    }

    pub fn read_frame<T>(&self, look: impl FnOnce(&Frame) -> T) -> T {
        self.session.read(|session| look(session.frame(self.frame)))
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.control.settings.borrow().clone()
    }

    fn in_own_frame(&self, update: Update) -> Update {
        update.in_frame(self.read_frame(|frame| frame.id))
    }

    pub fn stage(&self, changes: Vec<Change>) {
        self.session.stage(self.in_own_frame(Update::of(changes)));
    }

    pub fn keep(&self, update: Update) -> Result<()> {
        self.core.keep(&self.session, self.in_own_frame(update))
    }

    pub async fn synced(&self) -> Result<()> {
        Ok(self.core.synced(&self.session).await?)
    }

    /// Runs `work` until the user interrupts or steers.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T, Problem> {
        let stop = self.control.stop_waiting.borrow().clone();
        stop.run_until_cancelled(work).await.ok_or(Problem::Interrupted)
    }

    async fn result_of(&self, work: impl AsyncFnOnce(Job) -> Result<Finished>) -> Result<Finished, Failed> {
        // What started the job is on disk before the job does anything, and what it did before it ends.
        let worked = catching_panic(async {
            self.synced().await?;
            work(self.clone()).await
        });
        let finished = match worked.await {
            Err(error) if is_interruption(&error) => Ok(Finished { stop: Stop::Interrupted, ..Finished::default() }),
            other => other,
        };
        let synced = self.synced().await;
        let spent = self.control.spent.get();
        let usage = spent.usage;
        let cost = spent.dollars();
        match finished.and_then(|finished| synced.map(|()| finished)) {
            Ok(finished) => Ok(Finished { turn: self.control.turn.id, usage, cost, ..finished }),
            Err(error) => Err(Failed { error: self.core.describe(&error), usage, cost }),
        }
    }

    fn end(&self, result: Result<Finished, Failed>) {
        let Self { core, session, control, .. } = self;
        tracing::debug!(turn = control.turn.id, failure = ?result.as_ref().err().map(|failed| failed.error.kind), "job ended");
        let was_in_view = session.frame_in_view() == self.frame;
        session.jobs.borrow_mut().remove(&self.frame);
        self.note_activity(result.is_err(), was_in_view);
        core.note_ending(session, self.frame, result.as_ref().err().map(|failed| &failed.error));
        self.start_turn_end_hook(&result);
        // An aside and a pop hold up the queue of the frame below them.
        let frame = session.read(|session| session.frame_on_stack(self.frame).id);
        if let joined @ 1.. = core.join_waiting(session, frame) {
            self.emit(Notice::Joined(joined));
        }
        self.emit(EventKind::Ended(Box::new(result.clone())));
        if was_in_view {
            core.announce_view(session);
        }
        for listener in control.listeners.take() {
            listener.result.send(result.clone()).ok();
        }
        if result.is_ok() && !control.cancel.is_cancelled() {
            core.send_next_due(session, frame);
        } else if session.job_in(frame).is_none() {
            core.hold_queue(session, frame);
        }
        core.close_idle_channels();
        core.state_changed.notify_waiters();
    }

    fn note_activity(&self, has_failed: bool, was_in_view: bool) {
        let session = &self.session;
        let is_in_sight = self.core.clients.borrow().iter().any(|client| client.is_in(session));
        let is_in_sight = is_in_sight && session.unseen.borrow().is_none();
        let ending = if has_failed { Activity::Failed } else { Activity::Done };
        session.activity_at_rest.set(if is_in_sight && !has_failed { Activity::Idle } else { ending });
        if !was_in_view {
            session.ended_out_of_view.borrow_mut().insert(self.frame, (self.control.turn.place, ending));
        }
    }
}

impl Core {
    /// Starts a job in a frame or an aside, which must be idle.
    pub(super) fn start_job(
        self: &Rc<Self>,
        session: &Rc<OpenSession>,
        frame: FrameId,
        work: impl AsyncFnOnce(Job) -> Result<Finished> + 'static,
    ) -> JobTicket {
        let (listener, ticket) = JobTicket::new(session);
        let turn = Turn { id: self.next_id(), place: session.place_of(frame) };
        let settings = session.read(|session| session.frame(frame).settings.clone());
        let control = JobControl::new(turn, settings, CancellationToken::new());
        control.add_listener(Some(listener));
        tracing::debug!(turn = control.turn.id, session = &*session.id, frame, "job started");
        session.jobs.borrow_mut().insert(frame, control.clone());
        session.ended_out_of_view.borrow_mut().remove(&frame);
        self.note_departure(session);
        let job = Job {
            core: self.clone(),
            session: session.clone(),
            frame,
            approver: session.clone(),
            control,
            helper_id: None,
            helpers: Rc::default(),
            budget: Rc::default(),
            outer_agent: None,
            reply_schema: None,
        };
        tokio::task::spawn_local(async move { job.end(job.result_of(work).await) });
        ticket
    }

    /// Adds to a frame what pops have retained for it, unless it is at work. Returns how many messages that is.
    pub(super) fn join_waiting(self: &Rc<Self>, session: &Rc<OpenSession>, frame: FrameId) -> usize {
        let changes = session.read(|session| session.join_waiting(frame));
        if changes.is_empty() || session.job_in(frame).is_some() {
            return 0;
        }
        let count = session.read(|session| session.frame(frame).waiting_messages());
        // The pop is on disk, so nothing is lost if this is not. The next write reports a disk that still fails.
        self.keep(session, Update::of(changes).in_frame(frame)).ok();
        count
    }

    /// The same for every frame, after a crash or an undo. Returns how many messages joined.
    pub(super) fn join_all_waiting(self: &Rc<Self>, session: &Rc<OpenSession>) -> usize {
        let frames = session.read(|session| session.frames_with_waiting());
        frames.into_iter().map(|frame| self.join_waiting(session, frame)).sum()
    }

    pub(super) async fn until(&self, holds: impl Fn() -> bool) {
        while !holds() {
            self.state_changed.notified().await;
        }
    }

    /// Waits for all the work that the client hears of.
    pub(super) async fn all_idle(&self, client: &Client) {
        if client.abilities.keeps_to_own_turns {
            return self.until(|| client.own_turns().is_empty()).await;
        }
        let is_any_busy = || self.open_sessions().iter().any(|session| session.is_busy());
        self.until(|| self.background_tasks.get() == 0 && self.running_hooks.get() == 0 && !is_any_busy()).await;
    }

    /// Its queued messages stay in their queues.
    pub(super) fn stop_own_turns(&self, client: &Client) {
        client.stops.update(|count| count + 1);
        client.stop_commands.take().cancel();
        let own = client.own_turns();
        for session in self.loaded_sessions() {
            session.due.borrow_mut().retain(|_, listener| !own.iter().any(|turn| Rc::ptr_eq(turn, &listener.turn)));
            for job in session.jobs.borrow().values().filter(|job| client.has_started(job.turn)) {
                job.cancel.cancel();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::{DeskUse, Opening, Options, runtime};
    use crate::paths::Paths;
    use crate::protocol::{ClientAbilities, ErrorKind};

    #[test]
    fn a_panic_fails_its_job_and_the_session_goes_on() {
        let home = tempfile::tempdir().unwrap();
        let options = Options { model: Some("ollama:none".into()), no_save: true, allow: Vec::new() };
        runtime().unwrap().block_on(async {
            let core = Core::new(Paths::under(home.path(), home.path().into()), options, DeskUse::Ignore).unwrap();
            let _port = core.open(Opening::Fresh, ClientAbilities::default()).unwrap();
            let session = core.last_current();
            let failing = core.start_job(&session, 0, async |job| job.session.read(|_| panic!("on purpose")));
            assert_eq!(failing.finished().await.unwrap_err().error.kind, ErrorKind::Internal);
            assert!(!session.is_busy());
            let next =
                core.start_job(&session, 0, async |job| job.keep(Update::default()).map(|()| Finished::default()));
            assert!(next.finished().await.is_ok());
        });
    }
}
