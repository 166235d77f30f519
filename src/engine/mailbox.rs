//! How a task reaches state that a loop owns: it sends a closure, which the loop calls with `&mut` access.

use tokio::sync::oneshot;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

pub enum Letter<S> {
    Run(Box<dyn FnOnce(&mut S)>),
    /// It is tried whenever the state has settled, until it returns true.
    Watch(Box<dyn FnMut(&S) -> bool>),
    Stop,
}

/// Letters are taken in the order that they were sent.
pub struct Mailbox<S>(UnboundedSender<Letter<S>>);

impl<S> Clone for Mailbox<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S: 'static> Mailbox<S> {
    pub fn new() -> (Self, UnboundedReceiver<Letter<S>>) {
        let (sender, letters) = unbounded_channel();
        (Self(sender), letters)
    }

    pub fn post(&self, work: impl FnOnce(&mut S) + 'static) {
        self.0.send(Letter::Run(Box::new(work))).ok();
    }

    /// The work is done even if the future is dropped. Its panic is the caller's.
    pub async fn call<T: 'static>(&self, work: impl FnOnce(&mut S) -> T + 'static) -> T {
        let (sender, result) = oneshot::channel();
        self.post(|state| drop(sender.send(catch_unwind(AssertUnwindSafe(|| work(state))))));
        unless_stopped(result).await.unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// Other letters may come between this and the caller's next.
    pub async fn until(&self, holds: impl Fn(&S) -> bool + 'static) {
        let (sender, held) = oneshot::channel();
        let mut sender = Some(sender);
        let watch = move |state: &S| {
            sender.take_if(|sender| sender.is_closed() || holds(state)).map(|sender| sender.send(())).is_some()
        };
        self.0.send(Letter::Watch(Box::new(watch))).ok();
        unless_stopped(held).await;
    }

    /// Has the work done when the result is dropped, so also if its task is.
    pub fn on_drop<F: FnOnce(&mut S) + 'static>(&self, work: F) -> OnDrop<S> {
        OnDrop(self.clone(), Some(Box::new(work)))
    }

    pub fn stop(&self) {
        self.0.send(Letter::Stop).ok();
    }
}

type Closure<S> = Box<dyn FnOnce(&mut S)>;

pub struct OnDrop<S>(Mailbox<S>, Option<Closure<S>>);

impl<S> Drop for OnDrop<S> {
    fn drop(&mut self) {
        self.1.take().map(|work| self.0.0.send(Letter::Run(work)));
    }
}

/// Once the loop has stopped, its tasks have nothing more to do.
pub async fn unless_stopped<T>(answer: oneshot::Receiver<T>) -> T {
    match answer.await {
        Ok(answer) => answer,
        Err(_) => std::future::pending().await,
    }
}
