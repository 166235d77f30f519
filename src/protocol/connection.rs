//! A client's side of the protocol: it matches responses to requests, and keeps a copy of how the desk stands.

use std::cell::{Cell, Ref, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;

use super::desk::LinkChange;
use super::error::{Error, ErrorKind};
use super::event::{Event, EventKind};
use super::message::{
    ClientMessage, DeskSnapshot, DeskUpdate, Done, Port, RequestId, Response, ServerMessage, TurnEnding,
};
use super::notice::Notice;
use super::request::{Request, Target};
use super::state::SessionState;
use crate::command::Input;

#[derive(Clone)]
pub struct Connection(Rc<Shared>);

struct Shared {
    port: Box<dyn Port>,
    desk: RefCell<DeskSnapshot>,
    desk_changed: Notify,
    is_leaving: Cell<bool>,
    link: Cell<LinkHealth>,
    /// The typed lines that have had no response, if a link could lose them.
    unconfirmed: RefCell<BTreeMap<RequestId, String>>,
    /// Fires when the desk has been stopped, or the link to it is lost for good.
    link_ended: CancellationToken,
    closed: CancellationToken,
    last_id: Cell<RequestId>,
    responses: RefCell<HashMap<RequestId, oneshot::Sender<Answered>>>,
    endings: RefCell<HashMap<RequestId, oneshot::Sender<TurnEnding>>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum LinkHealth {
    Sound,
    /// Requests are taken, and go on if the link is mended.
    Silent,
    /// Requests fail until it is up again.
    Down,
}

type Answered = Result<(Response, Option<Ticket>), Error>;

/// The promise of a turn's ending.
pub struct Ticket {
    pub is_elsewhere: bool,
    ending: oneshot::Receiver<TurnEnding>,
}

fn broken(message: &str) -> Error {
    Error::new(ErrorKind::Internal, message)
}

impl Ticket {
    pub async fn ending(self) -> Result<TurnEnding, Error> {
        let message = "the link to the desk broke before the turn ended; /history shows how far it got";
        self.ending.await.map_err(|_| Error::new(ErrorKind::Interrupted, message))
    }

    pub async fn finished(self) -> anyhow::Result<super::event::Finished> {
        Ok(self.ending().await?.result?)
    }
}

impl Connection {
    /// `listen` is called for every event, in order, from a task of its own.
    pub fn open(port: Box<dyn Port>, desk: DeskSnapshot, listen: impl Fn(Event) + 'static) -> Self {
        for event in desk.unfinished.clone() {
            listen(event);
        }
        let connection = Self(Rc::new(Shared {
            port,
            desk: desk.into(),
            desk_changed: Notify::new(),
            is_leaving: false.into(),
            link: LinkHealth::Sound.into(),
            unconfirmed: RefCell::default(),
            link_ended: CancellationToken::new(),
            closed: CancellationToken::new(),
            last_id: 0.into(),
            responses: RefCell::default(),
            endings: RefCell::default(),
        }));
        let shared = connection.0.clone();
        // What the start has to say belongs in the first frame.
        shared.take_waiting(&listen);
        tokio::task::spawn_local(async move {
            while let Some(message) = shared.closed.run_until_cancelled(shared.port.receive()).await {
                shared.take(message, &listen);
                shared.take_waiting(&listen);
            }
        });
        connection
    }

    /// No response comes after this. The port goes with the last clone.
    pub fn close(&self) {
        self.0.closed.cancel();
    }

    pub fn desk(&self) -> Ref<'_, DeskSnapshot> {
        self.0.desk.borrow()
    }

    pub fn current(&self) -> Ref<'_, SessionState> {
        Ref::map(self.desk(), DeskSnapshot::current_state)
    }

    /// For one task at a time.
    pub async fn desk_changed(&self) {
        self.0.desk_changed.notified().await;
    }

    pub fn is_leaving(&self) -> bool {
        self.0.is_leaving.get()
    }

    pub fn link(&self) -> LinkHealth {
        self.0.link.get()
    }

    pub fn unconfirmed_lines(&self) -> Vec<String> {
        self.0.unconfirmed.borrow().values().cloned().collect()
    }

    /// `ShutDown` then fails with the cause, unless the client need not worry.
    pub async fn link_ended(&self) {
        self.0.link_ended.cancelled().await;
    }

    /// Sends the request at once, whether or not its response is awaited.
    fn send(&self, request: Request) -> impl Future<Output = Answered> + use<> {
        let id = self.0.last_id.get() + 1;
        self.0.last_id.set(id);
        let (sender, answered) = oneshot::channel();
        self.0.responses.borrow_mut().insert(id, sender);
        if let (Request::Type { text, .. }, Some(_)) = (&request, &self.desk().project.desk) {
            self.0.unconfirmed.borrow_mut().insert(id, text.clone());
        }
        self.0.port.send(ClientMessage { id, request });
        async { answered.await.unwrap_or_else(|_| Err(broken("the engine has gone"))) }
    }

    /// The request is sent at once.
    pub fn request(&self, request: Request) -> impl Future<Output = Result<Response, Error>> + use<> {
        let answered = self.send(request);
        async { Ok(answered.await?.0) }
    }

    /// For a request whose response says nothing.
    pub fn post(&self, request: Request) {
        drop(self.send(request));
    }

    /// The request is sent at once.
    pub fn execute(
        &self,
        target: Target,
        input: Input,
    ) -> impl Future<Output = Result<(Done, Option<Ticket>), Error>> + use<> {
        let answered = self.send(Request::Execute { target, input });
        async {
            match answered.await? {
                (Response::Done(done), ticket) => Ok((done, ticket)),
                (other, _) => Err(other.unexpected()),
            }
        }
    }

    pub fn parse(&self, line: &str) -> anyhow::Result<Input> {
        crate::command::parse(line, &self.desk().project.macros)
    }
}

impl Response {
    /// The error for a response that is not of the kind that its request gives.
    pub fn unexpected(&self) -> Error {
        broken("the engine gave a response of the wrong kind")
    }
}

impl Shared {
    fn take_waiting(&self, listen: &impl Fn(Event)) {
        while let Some(message) = self.port.try_receive() {
            self.take(message, listen);
        }
    }

    fn take(&self, message: ServerMessage, listen: &impl Fn(Event)) {
        match message {
            ServerMessage::Snapshot(desk) => {
                let unfinished = desk.unfinished.clone();
                self.desk.replace(*desk);
                self.take(self.own_event(EventKind::StartingOver), listen);
                for event in unfinished {
                    self.take(ServerMessage::Event(event), listen);
                }
                self.desk_changed.notify_one();
            }
            ServerMessage::Link(change) => self.follow_link(change, listen),
            ServerMessage::Desk(update) => self.update_desk(update),
            ServerMessage::Project(project) => {
                self.desk.borrow_mut().project = *project;
                self.desk_changed.notify_one();
            }
            ServerMessage::Event(event) => {
                if let EventKind::Leaving = event.kind {
                    self.is_leaving.set(true);
                }
                // A fault in showing one event must not cut the client off from the request that saves its work.
                catch_unwind(AssertUnwindSafe(|| listen(event))).ok();
            }
            ServerMessage::Response { id, result } => self.respond(id, *result),
            ServerMessage::TurnEnded { id, ending } => {
                if let Some(sender) = self.endings.borrow_mut().remove(&id) {
                    sender.send(*ending).ok();
                }
            }
        }
    }

    fn follow_link(&self, change: LinkChange, listen: &impl Fn(Event)) {
        self.link.set(match change {
            LinkChange::Down(_) => LinkHealth::Down,
            LinkChange::Silent(true) => LinkHealth::Silent,
            _ => LinkHealth::Sound,
        });
        match change {
            LinkChange::Silent(_) => {}
            LinkChange::Stopped { .. } | LinkChange::Lost(_) => {
                self.endings.take();
                self.is_leaving.set(true);
                self.link_ended.cancel();
            }
            LinkChange::Down(cause) => {
                let notice = Notice::Text(format!("Reconnecting, since {cause}."));
                self.take(self.own_event(notice.into()), listen);
            }
            LinkChange::Up { is_continued } => {
                if !is_continued {
                    self.endings.take();
                }
                let text = if is_continued { "Reconnected, and nothing was missed." } else { "Reconnected." };
                self.take(self.own_event(Notice::from(text).into()), listen);
            }
        }
        self.desk_changed.notify_one();
    }

    /// One that the engine knows nothing of.
    fn own_event(&self, kind: EventKind) -> ServerMessage {
        let desk = self.desk.borrow();
        let position = &desk.current_state().position;
        ServerMessage::Event(Event {
            number: desk.last_event,
            session: desk.current.clone(),
            name: position.name.clone(),
            frame: position.frame,
            depth: position.depth,
            turn: None,
            kind,
        })
    }

    fn respond(&self, id: RequestId, result: Result<Response, Error>) {
        self.unconfirmed.borrow_mut().remove(&id);
        let mut ticket = None;
        if let Ok(Response::Done(Done { turn: Some(turn), .. })) = &result {
            let (sender, ending) = oneshot::channel();
            self.endings.borrow_mut().insert(id, sender);
            ticket = Some(Ticket { is_elsewhere: turn.is_elsewhere, ending });
        }
        if let Some(sender) = self.responses.borrow_mut().remove(&id) {
            sender.send(result.map(|response| (response, ticket))).ok();
        }
    }

    fn update_desk(&self, update: DeskUpdate) {
        let mut desk = self.desk.borrow_mut();
        desk.current = update.current;
        for state in update.changed {
            match desk.sessions.iter_mut().find(|known| known.id == state.id) {
                Some(known) => *known = state,
                None => desk.sessions.push(state),
            }
        }
        if let Some(order) = update.order {
            desk.sessions.retain(|session| order.contains(&session.id));
            desk.sessions.sort_by_cached_key(|session| order.iter().position(|id| *id == session.id));
        }
        self.desk_changed.notify_one();
    }
}
