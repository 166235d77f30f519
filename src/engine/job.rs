//! Work that takes time. A session has one job at most, and messages typed meanwhile queue behind it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use anyhow::Result;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{Engine, Kind, Seat, State};
use crate::session::{Change, Queued, Stop, Text, Usage, one_line};
use crate::words;

#[derive(Clone, Debug, Default)]
pub struct Finished {
    pub turn: u64,
    pub text: String,
    pub stop: Stop,
    /// Summed over every request that the job made.
    pub usage: Usage,
}

/// A job's error. The job's last event has reported it already.
#[derive(Clone, Debug)]
pub struct Failed {
    pub message: String,
    /// Summed over every request that the job made.
    pub usage: Usage,
}

impl std::fmt::Display for Failed {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failed {}

/// The user stopped a job; this is no failure.
#[derive(Debug)]
pub(super) struct Interrupted;

impl std::fmt::Display for Interrupted {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("interrupted")
    }
}

impl std::error::Error for Interrupted {}

pub(super) type Listener = oneshot::Sender<Result<Finished, Failed>>;

/// The promise of a job's result.
pub struct Ticket {
    pub session: Rc<str>,
    result: oneshot::Receiver<Result<Finished, Failed>>,
}

impl Ticket {
    fn new(seat: &Seat) -> (Listener, Self) {
        let (listener, result) = oneshot::channel();
        (listener, Self { session: seat.id.clone(), result })
    }

    pub async fn finished(self) -> Result<Finished> {
        Ok(self
            .result
            .await
            .map_err(|_| anyhow::anyhow!("the queued message was not sent; /queue shows what is left"))??)
    }
}

#[derive(Default)]
pub(super) struct Control {
    pub turn: u64,
    pub cancel: CancellationToken,
    /// Ends a stream or a wait, but no tool. It fires with `cancel` too.
    pub wake: RefCell<CancellationToken>,
    /// Queued messages that break into this job.
    pub steers: RefCell<Vec<u32>>,
    pub can_steer: Cell<bool>,
    pub listeners: RefCell<Vec<Listener>>,
    pub usage: Cell<Usage>,
}

impl Control {
    pub fn new(turn: u64, cancel: CancellationToken) -> Rc<Self> {
        Rc::new(Self { turn, wake: RefCell::new(cancel.child_token()), cancel, ..Self::default() })
    }
}

#[derive(Clone)]
pub(super) struct Job {
    pub engine: Engine,
    pub seat: Rc<Seat>,
    /// Whose user watches, approves and pays: for a delegated task, the parent.
    pub audience: Rc<Seat>,
    pub control: Rc<Control>,
}

impl Job {
    pub fn emit(&self, kind: Kind) {
        self.engine.emit(&self.audience, Some(self.control.turn), kind);
    }

    pub fn notice(&self, text: impl Into<String>) {
        self.emit(Kind::Notice(text.into()));
    }

    pub fn keep(&self, changes: Vec<Change>) -> Result<()> {
        self.engine.keep(&self.seat, None, changes)
    }

    pub fn is_delegated(&self) -> bool {
        !Rc::ptr_eq(&self.seat, &self.audience)
    }

    /// Runs `work` until the user interrupts or steers.
    pub async fn unless_woken<T>(&self, work: impl Future<Output = T>) -> Result<T, Interrupted> {
        let wake = self.control.wake.borrow().clone();
        wake.run_until_cancelled(work).await.ok_or(Interrupted)
    }
}

impl Engine {
    pub(super) fn start_job(
        &self,
        seat: &Rc<Seat>,
        work: impl AsyncFnOnce(Job) -> Result<Finished> + 'static,
    ) -> Ticket {
        let (listener, ticket) = Ticket::new(seat);
        let control = Control::new(self.next_number(), CancellationToken::new());
        control.listeners.borrow_mut().push(listener);
        seat.job.replace(Some(control.clone()));
        seat.state.set(State::Streaming);
        let job = Job { engine: self.clone(), seat: seat.clone(), audience: seat.clone(), control };
        tokio::task::spawn_local(async move {
            let result = match work(job.clone()).await {
                Err(error) if error.is::<Interrupted>() => {
                    Ok(Finished { stop: Stop::Interrupted, ..Finished::default() })
                }
                Err(error) => {
                    let message = job.engine.client.redact(format!("{error:#}"));
                    Err(Failed { message, usage: job.control.usage.get() })
                }
                Ok(finished) => Ok(finished),
            };
            job.engine.end_job(
                &job,
                result.map(|finished| Finished { turn: job.control.turn, usage: job.control.usage.get(), ..finished }),
            );
        });
        ticket
    }

    fn end_job(&self, job: &Job, result: Result<Finished, Failed>) {
        let seat = &job.seat;
        seat.job.take();
        seat.state.set(match &result {
            Err(_) => State::Failed,
            Ok(_) if Rc::ptr_eq(seat, &self.current()) => State::Idle,
            Ok(_) => State::Done,
        });
        job.emit(Kind::Ended(result.clone()));
        job.control.listeners.take().into_iter().for_each(|listener| drop(listener.send(result.clone())));
        if result.is_err() || job.control.cancel.is_cancelled() {
            seat.due.take();
            self.offer_queue(seat);
        } else {
            self.send_next(seat);
        }
        self.settled.notify_waiters();
    }

    /// Sends a message, or queues it behind the job under way.
    pub fn send(&self, seat: &Rc<Seat>, text: &str) -> Result<Ticket> {
        anyhow::ensure!(!text.trim().is_empty(), "the message is empty");
        if !seat.is_busy() {
            return self.begin_turn(seat, text, Vec::new());
        }
        let ticket = self.enqueue(seat, text)?.1;
        self.emit(seat, None, Kind::Queued(text.into()));
        Ok(ticket)
    }

    pub(super) fn enqueue(&self, seat: &Rc<Seat>, text: &str) -> Result<(u32, Ticket)> {
        let item =
            seat.read(|session| Queued { id: session.next_queue_id(), frame: session.top().id, text: Text::new(text) });
        let (id, (listener, ticket)) = (item.id, Ticket::new(seat));
        self.keep(seat, None, vec![Change::Enqueue(item)])?;
        seat.due.borrow_mut().insert(id, listener);
        Ok((id, ticket))
    }

    fn begin_turn(&self, seat: &Rc<Seat>, text: &str, mut changes: Vec<Change>) -> Result<Ticket> {
        changes.extend(seat.read(|session| session.prompt(text)));
        self.keep(seat, Some(&format!("the turn “{}”", one_line(text, 40))), changes)?;
        let text = text.to_owned();
        Ok(self.start_job(seat, async move |job| {
            job.emit(Kind::Prompt(text));
            job.converse().await
        }))
    }

    /// Makes the held messages of the current frame due, and returns the ticket of the last.
    pub(super) fn release_queue(&self, seat: &Rc<Seat>) -> Option<Ticket> {
        let mut last = None;
        for id in seat.read(|session| session.queued_here().map(|item| item.id).collect::<Vec<_>>()) {
            let (listener, ticket) = Ticket::new(seat);
            seat.due.borrow_mut().insert(id, listener);
            last = Some(ticket);
        }
        if !seat.is_busy() {
            self.send_next(seat);
        }
        last
    }

    fn send_next(&self, seat: &Rc<Seat>) {
        let Some(item) =
            seat.read(|session| session.queued_here().find(|item| seat.due.borrow().contains_key(&item.id)).cloned())
        else {
            // What is left was typed in another frame.
            return drop(seat.due.take());
        };
        let listener = seat.due.borrow_mut().remove(&item.id);
        if let Err(error) = self.begin_turn(seat, &item.text.get(), vec![Change::Dequeue(item.id)]) {
            self.start_job(seat, async |_| Err(error));
        }
        seat.job.borrow().iter().next().expect("a job has just started").listeners.borrow_mut().extend(listener);
    }

    pub(super) fn offer_queue(&self, seat: &Seat) {
        if let held @ 1.. = seat.read(|session| session.queued_here().count()) {
            self.notice(
                seat,
                format!(
                    "{} holds {}: /queue shows, /queue send sends.",
                    seat.name(),
                    words::count(held, "queued message")
                ),
            );
        }
    }

    /// Returns whether there was anything to stop.
    pub fn interrupt(&self, seat: &Seat) -> bool {
        seat.job.borrow().as_ref().inspect(|control| control.cancel.cancel()).is_some()
    }

    pub(super) async fn until(&self, is_settled: impl Fn() -> bool) {
        while !is_settled() {
            self.settled.notified().await;
        }
    }

    pub async fn all_idle(&self) {
        self.until(|| self.errands.get() == 0 && self.seats().iter().all(|seat| !seat.is_busy())).await;
    }
}
