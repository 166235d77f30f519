//! Work that takes time, such as a turn. A job belongs to a frame, which has one at most.

use std::cell::{Cell, RefCell};
use std::panic::AssertUnwindSafe;
use std::rc::Rc;

use anyhow::Result;
use futures_util::FutureExt;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::core::Core;
use super::model_request::ReplySoFar;
use super::open_session::{OpenSession, Update};
use crate::protocol::{Activity, EventKind, Failed, Finished, Problem};
use crate::render;
use crate::session::{Change, Frame, FrameId, Stop, Usage};

pub type Listener = oneshot::Sender<Result<Finished, Failed>>;

/// The promise of a job's result.
pub struct JobTicket {
    pub session: Rc<OpenSession>,
    result: oneshot::Receiver<Result<Finished, Failed>>,
}

impl JobTicket {
    pub fn new(session: &Rc<OpenSession>) -> (Listener, Self) {
        let (listener, result) = oneshot::channel();
        (listener, Self { session: session.clone(), result })
    }

    pub async fn finished(self) -> Result<Finished, Failed> {
        let never_sent = || Failed { error: render::describe(&Problem::QueuedNotSent.into()), usage: Usage::default() };
        self.result.await.unwrap_or_else(|_| Err(never_sent()))
    }
}

/// How the rest of the engine reaches a job.
#[derive(Default)]
pub struct JobControl {
    pub turn: u64,
    pub cancel: CancellationToken,
    /// Ends a stream or a wait, but no tool. It fires with `cancel` too.
    pub stop_waiting: RefCell<CancellationToken>,
    /// The queued messages that break into this job.
    pub steers: RefCell<Vec<u32>>,
    pub can_steer: Cell<bool>,
    pub listeners: RefCell<Vec<Listener>>,
    pub usage: Cell<Usage>,
    /// What clients have been shown of the reply that is streaming.
    pub shown_reply: RefCell<Option<Rc<RefCell<ReplySoFar>>>>,
}

impl JobControl {
    pub fn new(turn: u64, cancel: CancellationToken) -> Rc<Self> {
        Rc::new(Self { turn, stop_waiting: RefCell::new(cancel.child_token()), cancel, ..Self::default() })
    }

    pub fn add_usage(&self, more: Usage) {
        let mut usage = self.usage.get();
        usage += more;
        self.usage.set(usage);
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

    fn in_own_frame(&self, update: Update) -> Update {
        Update { frame: Some(self.read_frame(|frame| frame.id)), ..update }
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

    /// For a job that has popped its own frame.
    pub fn move_to_top_frame(&self) {
        let mut jobs = self.session.jobs.borrow_mut();
        jobs.remove(&self.frame);
        jobs.insert(self.session.top_frame(), self.control.clone());
    }

    pub fn is_delegated(&self) -> bool {
        !Rc::ptr_eq(&self.session, &self.approver)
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
        let usage = self.control.usage.get();
        match finished.and_then(|finished| synced.map(|()| finished)) {
            Ok(finished) => Ok(Finished { turn: self.control.turn, usage, ..finished }),
            Err(error) => Err(Failed { error: self.core.describe(&error), usage }),
        }
    }

    fn end(&self, result: Result<Finished, Failed>) {
        let Self { core, session, control, .. } = self;
        tracing::debug!(turn = control.turn, failure = ?result.as_ref().err().map(|failed| failed.error.kind), "job ended");
        session.jobs.borrow_mut().retain(|_, job| !Rc::ptr_eq(job, control));
        let is_in_sight = core.clients.borrow().iter().any(|client| client.is_in(session));
        session.activity_at_rest.set(match &result {
            Err(_) => Activity::Failed,
            Ok(_) if is_in_sight => Activity::Idle,
            Ok(_) => Activity::Done,
        });
        self.emit(EventKind::Ended(Box::new(result.clone())));
        for listener in control.listeners.take() {
            listener.send(result.clone()).ok();
        }
        if result.is_err() || control.cancel.is_cancelled() {
            core.hold_queue(session);
        } else {
            core.send_next_due(session);
        }
        core.work_ended.notify_waiters();
    }
}

impl Core {
    /// Starts a job in the top frame, which must be idle.
    pub(super) fn start_job(
        self: &Rc<Self>,
        session: &Rc<OpenSession>,
        work: impl AsyncFnOnce(Job) -> Result<Finished> + 'static,
    ) -> JobTicket {
        let (listener, ticket) = JobTicket::new(session);
        let control = JobControl::new(self.next_id(), CancellationToken::new());
        control.listeners.borrow_mut().push(listener);
        let frame = session.top_frame();
        tracing::debug!(turn = control.turn, session = &*session.id, frame, "job started");
        session.jobs.borrow_mut().insert(frame, control.clone());
        self.note_change(session);
        let job = Job { core: self.clone(), session: session.clone(), frame, approver: session.clone(), control };
        tokio::task::spawn_local(async move { job.end(job.result_of(work).await) });
        ticket
    }

    pub(super) async fn until(&self, holds: impl Fn() -> bool) {
        while !holds() {
            self.work_ended.notified().await;
        }
    }

    pub(super) async fn all_idle(&self) {
        let is_any_busy = || self.open_sessions().iter().any(|session| session.is_busy());
        self.until(|| self.background_tasks.get() == 0 && !is_any_busy()).await;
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
            let failing = core.start_job(&session, async |job| job.session.read(|_| panic!("on purpose")));
            assert_eq!(failing.finished().await.unwrap_err().error.kind, ErrorKind::Internal);
            assert!(!session.is_busy());
            let next = core.start_job(&session, async |job| job.keep(Update::default()).map(|()| Finished::default()));
            assert!(next.finished().await.is_ok());
        });
    }
}
