//! Work that takes time, such as a turn, as the loop knows it. A frame has one job at most.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::view::{ClientRef, SessionRef};
use crate::protocol::{Error, ErrorKind, EventKind, Failed, Finished, FramePlace};
use crate::session::{Settings, Totals};

/// What a job's events and questions are known by.
#[derive(Clone, Copy, PartialEq)]
pub struct Turn {
    pub id: u64,
    pub place: FramePlace,
}

#[derive(Clone, Copy, PartialEq)]
pub enum JobKind {
    /// A steer can break into it.
    Conversation,
    /// It ends by popping its frame.
    Pop,
    Other,
}

pub struct RunningJob {
    pub turn: Turn,
    pub kind: JobKind,
    pub cancel: CancellationToken,
    pub progress: Rc<JobProgress>,
    pub listeners: Vec<Listener>,
    /// What clients have been shown of the reply that is streaming.
    pub shown_reply: Vec<EventKind>,
}

/// Its task shares this.
pub struct JobProgress {
    /// Its frame's, as they were when its prompt was sent.
    pub settings: RefCell<Arc<Settings>>,
    /// Ends a stream or a wait, but no tool. It fires with `cancel` too.
    pub stop_waiting: RefCell<CancellationToken>,
    /// By its own requests and those of its helpers.
    pub spent: Cell<Totals>,
}

impl JobProgress {
    pub fn new(settings: Arc<Settings>, stop_waiting: CancellationToken) -> Rc<Self> {
        Rc::new(Self { settings: settings.into(), stop_waiting: stop_waiting.into(), spent: Cell::default() })
    }
}

/// The other end of a ticket.
pub struct Listener {
    pub client: ClientRef,
    pub result: oneshot::Sender<Result<Finished, Failed>>,
    /// Fires once the command that has asked for the job has said what it did.
    pub may_start: CancellationToken,
}

/// The promise of a job's result.
pub struct JobTicket {
    pub session: SessionRef,
    /// The job shows nothing until this is dropped.
    pub hold: Option<DropGuard>,
    result: oneshot::Receiver<Result<Finished, Failed>>,
}

impl JobTicket {
    pub fn new(client: &ClientRef, session: &SessionRef) -> (Listener, Self) {
        let (sender, result) = oneshot::channel();
        let may_start = CancellationToken::new();
        let ticket = Self { session: session.clone(), hold: Some(may_start.clone().drop_guard()), result };
        (Listener { client: client.clone(), result: sender, may_start }, ticket)
    }

    pub async fn finished(self) -> Result<Finished, Failed> {
        let never_sent = || {
            let error = Error::new(ErrorKind::Interrupted, "the queued message was not sent");
            Failed::before_any_request(error.with_hint("/queue shows what is left"))
        };
        self.result.await.unwrap_or_else(|_| Err(never_sent()))
    }
}
