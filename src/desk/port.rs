//! A client's end of a link to a desk. It makes a broken link again, and never sends a request twice.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use futures_util::future::LocalBoxFuture;
use tokio::sync::Notify;

use super::greeting::{Admission, Entry, LinkPosition};
use super::host::Unreachable;
use super::link::{self, LONGEST_REQUEST, LONGEST_SILENCE, LineReader, LineWriter, Link, TIME_TO_COME_BACK};
use crate::os::files::MIB;
use crate::preferences::{DisplayPreferences, KeyBindings};
use crate::protocol::{
    ClientAbilities, ClientMessage, DeskSnapshot, Error, ErrorKind, EventKind, JoinOptions, LinkChange, Notice, Port,
    ProjectInfo, Request, RequestId, Response, ServerMessage,
};

/// A desk gives some sign of life this soon after a request.
const TIME_TO_REACT: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// For one try at a new link.
const TIME_TO_CONNECT: Duration = Duration::from_secs(40);
/// A desk that ends this many times in a row, each time within `SHORT_LIFE`, is not started again.
const MOST_SHORT_LIVES: usize = 5;
const SHORT_LIFE: Duration = Duration::from_secs(1);

/// The way to one desk.
pub struct Route {
    pub desk: String,
    pub options: JoinOptions,
    pub host: Option<OtherMachine>,
    /// Gives a link that is ready for an entry.
    pub connect_again: Box<dyn Fn() -> LocalBoxFuture<'static, Result<Link>>>,
}

/// With the settings that stay those of the machine where the user sits.
pub struct OtherMachine {
    pub name: String,
    pub display: DisplayPreferences,
    pub keys: KeyBindings,
}

#[derive(Clone)]
enum LinkState {
    Up,
    Down,
    Stopped { is_saved: bool },
    Lost(String),
}

struct DeskPort(Rc<LinkEnd>);

struct LinkEnd {
    route: Route,
    abilities: ClientAbilities,
    state: RefCell<LinkState>,
    progress: RefCell<LinkPosition>,
    current_session: RefCell<Option<String>>,
    received: RefCell<VecDeque<ServerMessage>>,
    has_received: Notify,
    /// Each request's line, until its response has come.
    unanswered: RefCell<BTreeMap<RequestId, Vec<u8>>>,
    last_written: Cell<RequestId>,
    has_request: Notify,
    has_written: Notify,
    is_silent: Cell<bool>,
}

pub async fn join(mut link: Link, route: Route, abilities: ClientAbilities) -> Result<(Box<dyn Port>, DeskSnapshot)> {
    let shared = Rc::new(LinkEnd {
        route,
        abilities,
        state: LinkState::Up.into(),
        progress: RefCell::default(),
        current_session: RefCell::default(),
        received: RefCell::default(),
        has_received: Notify::new(),
        unanswered: RefCell::default(),
        last_written: 0.into(),
        has_request: Notify::new(),
        has_written: Notify::new(),
        is_silent: false.into(),
    });
    let admission = shared.enter(&mut link, shared.route.options.clone(), None).await?;
    let Admission::Joined { token } = admission else { bail!("the desk took this client for an earlier one") };
    shared.progress.replace(LinkPosition { token, messages_received: 0 });
    let first = shared.note(link.reader.expect().await?);
    let ServerMessage::Snapshot(snapshot) = first else { bail!("the desk sent no snapshot") };
    tokio::task::spawn_local(shared.clone().keep_linked(link));
    // What came with the snapshot belongs in the first frame.
    tokio::task::yield_now().await;
    Ok((Box::new(DeskPort(shared)), *snapshot))
}

impl LinkEnd {
    async fn enter(&self, link: &mut Link, options: JoinOptions, continues: Option<LinkPosition>) -> Result<Admission> {
        let is_on_other_machine = self.route.host.is_some();
        let entry = Entry { abilities: self.abilities, options, is_on_other_machine, continues };
        // As an I/O error, it could pass for that of a reader which has seen enough.
        link.writer
            .send(&entry)
            .await
            .map_err(|error| anyhow!("the link to the desk broke as it was made: {error}"))?;
        match link.reader.expect().await? {
            Admission::Refused(error) => bail!(error),
            admission => Ok(admission),
        }
    }

    async fn keep_linked(self: Rc<Self>, mut link: Link) {
        let mut short_lives = 0;
        let cause = loop {
            let began = Instant::now();
            let token = self.progress.borrow().token.clone();
            let broken = match self.exchange(link).await {
                Ok(is_saved) => return self.end(LinkState::Stopped { is_saved }, LinkChange::Stopped { is_saved }),
                Err(broken) => broken,
            };
            let cause = match &self.route.host {
                Some(host) => format!("the link to {} has dropped", host.name),
                None => format!("the process of desk {} has ended", self.route.desk),
            };
            tracing::debug!(%broken, "link broken");
            let was_short = began.elapsed() < SHORT_LIFE;
            // A program is better told at once, unless the desk may well be running still.
            let is_worth_mending = self.abilities.is_person || self.route.host.is_some();
            if !is_worth_mending || short_lives >= MOST_SHORT_LIVES {
                break format!("{cause}. All that it had acknowledged is kept");
            }
            self.state.replace(LinkState::Down);
            self.deliver(ServerMessage::Link(LinkChange::Down(cause.clone())));
            match self.link_again().await {
                Ok(next) => link = next,
                Err(error) => break format!("{cause}, and cannot be made again: {error:#}"),
            }
            let is_new_process = self.progress.borrow().token != token;
            short_lives = if is_new_process && was_short { short_lives + 1 } else { 0 };
        };
        self.end(LinkState::Lost(cause.clone()), LinkChange::Lost(cause));
    }

    /// Returns without an error only if the desk has been stopped, with whether it could save.
    async fn exchange(&self, mut link: Link) -> Result<bool> {
        self.is_silent.set(false);
        link.reader.longest_silence = self.route.host.is_some().then_some(LONGEST_SILENCE);
        // After a failed write, all that the desk has said is still worth reading.
        let write = async {
            self.write_requests(&mut link.writer).await.ok();
            std::future::pending().await
        };
        tokio::select! {
            biased;
            ended = self.read_messages(&mut link.reader) => ended,
            never = write => never,
            never = self.watch_for_silence() => match never {},
        }
    }

    async fn read_messages(&self, reader: &mut LineReader) -> Result<bool> {
        loop {
            let message = self.note(reader.expect().await?);
            self.set_silent(false);
            match message {
                ServerMessage::Link(LinkChange::Stopped { is_saved }) => return Ok(is_saved),
                message => self.deliver(message),
            }
        }
    }

    async fn watch_for_silence(&self) -> Infallible {
        loop {
            self.has_written.notified().await;
            let received = self.progress.borrow().messages_received;
            tokio::time::sleep(TIME_TO_REACT).await;
            if self.progress.borrow().messages_received == received && !self.unanswered.borrow().is_empty() {
                self.set_silent(true);
            }
        }
    }

    fn set_silent(&self, is_silent: bool) {
        if self.is_silent.replace(is_silent) != is_silent {
            self.deliver(ServerMessage::Link(LinkChange::Silent(is_silent)));
        }
    }

    async fn write_requests(&self, writer: &mut LineWriter) -> Result<Infallible> {
        loop {
            let lines = tokio::select! {
                biased;
                lines = self.unwritten_requests() => lines,
                empty = link::heartbeat(self.route.host.is_some()) => empty,
            };
            writer.send_lines(&lines).await?;
        }
    }

    async fn unwritten_requests(&self) -> Vec<u8> {
        loop {
            let mut lines = Vec::new();
            for (id, line) in self.unanswered.borrow().range(self.last_written.get() + 1..) {
                lines.extend_from_slice(line);
                self.last_written.set(*id);
            }
            if !lines.is_empty() {
                self.has_written.notify_one();
                return lines;
            }
            self.has_request.notified().await;
        }
    }

    async fn link_again(&self) -> Result<Link> {
        let began = Instant::now();
        let mut pause = FIRST_PAUSE;
        loop {
            ensure!(self.abilities.is_person || began.elapsed() < TIME_TO_COME_BACK, "the host stayed out of reach");
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
            match tokio::time::timeout(TIME_TO_CONNECT, self.try_link_again()).await {
                Ok(Err(error)) if !error.is::<Unreachable>() => return Err(error),
                Ok(Ok(link)) => return Ok(link),
                Ok(Err(_)) | Err(_) => {}
            }
        }
    }

    async fn try_link_again(&self) -> Result<Link> {
        let mut link = (self.route.connect_again)().await?;
        let options = JoinOptions { returns_to: self.current_session.borrow().clone(), ..JoinOptions::default() };
        let progress = self.progress.borrow().clone();
        let admission = match self.enter(&mut link, options, Some(progress)).await {
            Err(error) if !error.is::<Error>() => bail!(Unreachable(format!("{error:#}"))),
            entered => entered?,
        };
        let is_continued = matches!(admission, Admission::Continued { .. });
        self.state.replace(LinkState::Up);
        self.deliver(ServerMessage::Link(LinkChange::Up { is_continued }));
        match admission {
            Admission::Continued { last_request } => self.last_written.set(last_request),
            Admission::Joined { token } => {
                self.progress.replace(LinkPosition { token, messages_received: 0 });
                self.fail_unanswered("the link broke before the desk had confirmed your last line");
            }
            Admission::Refused(error) => bail!(error),
        }
        Ok(link)
    }

    fn end(&self, state: LinkState, change: LinkChange) {
        self.state.replace(state);
        // First, so that a view leaves and does not report each failure.
        self.deliver(ServerMessage::Link(change));
        self.fail_unanswered(&self.cause_of_end());
    }

    fn cause_of_end(&self) -> String {
        match &*self.state.borrow() {
            LinkState::Lost(cause) => cause.clone(),
            LinkState::Stopped { is_saved: false } => {
                format!("desk {} has been stopped, with something NOT SAVED", self.route.desk)
            }
            _ => format!("desk {} has been stopped", self.route.desk),
        }
    }

    /// Whether the desk has carried them out is unknown, so none is sent again.
    fn fail_unanswered(&self, cause: &str) {
        for id in self.unanswered.take().into_keys() {
            let hint = "It is not sent again; /history and /queue show whether it arrived";
            self.respond(id, Err(Error::new(ErrorKind::Interrupted, cause).with_hint(hint)));
        }
    }

    fn respond(&self, id: RequestId, result: Result<Response, Error>) {
        self.deliver(ServerMessage::Response { id, result: Box::new(result) });
    }

    fn deliver(&self, message: ServerMessage) {
        self.received.borrow_mut().push_back(message);
        self.has_received.notify_one();
    }

    /// Keeps what a new link will need, and adds what only this end knows.
    fn note(&self, mut message: ServerMessage) -> ServerMessage {
        self.progress.borrow_mut().messages_received += 1;
        match &mut message {
            ServerMessage::Response { id, .. } => drop(self.unanswered.borrow_mut().remove(id)),
            ServerMessage::Snapshot(desk) => self.add_own_side(&mut desk.project),
            ServerMessage::Project(project) => self.add_own_side(project),
            ServerMessage::Event(event) => match &mut event.kind {
                EventKind::Switched => drop(self.current_session.replace(Some(event.session.to_string()))),
                EventKind::Notice(notice) => {
                    if let Notice::AtDesk { place, .. } = &mut **notice {
                        place.host = self.route.host.as_ref().map(|host| host.name.clone());
                    }
                }
                _ => {}
            },
            _ => {}
        }
        message
    }

    fn add_own_side(&self, project: &mut ProjectInfo) {
        let (Some(host), Some(place)) = (&self.route.host, &mut project.desk) else { return };
        place.host = Some(host.name.clone());
        project.display = host.display.clone();
        project.keys = host.keys.clone();
    }

    /// `None` if the request is on its way.
    fn send(&self, message: &ClientMessage) -> Result<Option<Response>> {
        let is_leaving = matches!(message.request, Request::ShutDown);
        match self.state.borrow().clone() {
            LinkState::Up => {}
            LinkState::Down if is_leaving => return Ok(Some(Response::Accepted)),
            // A program would only fail, where a person gets the line back.
            LinkState::Down if !self.abilities.is_person => {}
            LinkState::Down => return Err(anyhow!("not sent, since the link to the desk is down")),
            LinkState::Stopped { is_saved: true } if is_leaving && self.abilities.is_person => {
                return Ok(Some(Response::Accepted));
            }
            LinkState::Stopped { .. } | LinkState::Lost(_) => bail!(self.cause_of_end()),
        }
        let line = link::encode(message);
        ensure!(line.len() <= LONGEST_REQUEST, "not sent: as JSON it is over {} MiB", LONGEST_REQUEST / MIB as usize);
        self.unanswered.borrow_mut().insert(message.id, line);
        self.has_request.notify_one();
        Ok(None)
    }
}

impl Port for DeskPort {
    fn send(&self, message: ClientMessage) {
        match self.0.send(&message) {
            Ok(None) => {}
            Ok(Some(response)) => self.0.respond(message.id, Ok(response)),
            Err(error) => self.0.respond(message.id, Err(Error::new(ErrorKind::Other, error.to_string()))),
        }
    }

    fn receive(&self) -> LocalBoxFuture<'_, ServerMessage> {
        Box::pin(async {
            loop {
                if let Some(message) = self.try_receive() {
                    return message;
                }
                self.0.has_received.notified().await;
            }
        })
    }

    fn try_receive(&self) -> Option<ServerMessage> {
        self.0.received.borrow_mut().pop_front()
    }
}
