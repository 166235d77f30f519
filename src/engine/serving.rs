//! A desk's own process: it listens on its socket until it is stopped or has been idle for a while.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::SetOnce;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::desk::{desk_file, events, joining, opening, quit, status};
use super::main_loop;
use super::port::LocalPort;
use super::remote_client::RemoteClient;
use super::services::{DeskUse, Options, Services};
use super::state::client::Presence;
use super::state::engine_state::{Handle, State};
use super::state::open_session::OpenSession;
use crate::config;
use crate::config::Additions;
use crate::desk::address::{DeskAddress, DeskLock, Holder};
use crate::desk::greeting::{Admission, Entry, Hello, VERSION, Welcome, Wish};
use crate::desk::link;
use crate::desk::link::{Link, TIME_TO_COME_BACK};
use crate::os::files::MIB;
use crate::os::paths::Paths;
use crate::protocol::{LinkChange, Notice, ServerMessage};

const LONGEST_GREETING: usize = MIB as usize;
/// For a greeting, and for the entry after it, which may come from another machine.
const TIME_TO_GREET: Duration = Duration::from_secs(30);
/// For last words to a client that may have stopped reading.
const LAST_WAIT: Duration = Duration::from_secs(1);
/// After a failure to accept, such as for want of file descriptors.
const PAUSE: Duration = Duration::from_millis(100);

pub struct Server {
    shared: Rc<Desk>,
    listener: UnixListener,
    lock: DeskLock,
}

struct Desk {
    handle: Handle,
    services: Rc<Services>,
    clients: RefCell<Vec<Weak<RemoteClient>>>,
    links: Cell<usize>,
    /// Of those, the ones that have been welcomed and have yet to send their entry.
    entering: Cell<usize>,
    stop: CancellationToken,
    /// Why something could not be saved, if so.
    stopped: SetOnce<Option<String>>,
}

impl Server {
    /// `None` if another process has that desk.
    pub fn open(paths: Paths, options: Options, name: &str) -> Result<Option<Self>> {
        let Some(lock) = DeskAddress::of(&paths, name).lock(Holder::OwnProcess)? else { return Ok(None) };
        let services = Services::new(paths, options, DeskUse::OwnProcess(name.into()), Additions::default())?;
        let (handle, ()) = main_loop::start(services.clone(), |state| {
            opening::open_named_desk(state, name);
            Ok(())
        })?;
        let listener = lock.listen()?;
        let shared = Desk {
            handle,
            services,
            clients: RefCell::default(),
            links: 0.into(),
            entering: 0.into(),
            stop: CancellationToken::new(),
            stopped: SetOnce::new(),
        };
        Ok(Some(Self { shared: shared.into(), listener, lock }))
    }

    /// It stops when `signalled` ends, too.
    pub async fn serve(self, signalled: impl Future) {
        let Self { shared, listener, lock } = self;
        let Desk { handle, services, .. } = &*shared;
        tokio::select! {
            () = shared.accept(listener) => {}
            () = shared.stop.cancelled() => {}
            () = shared.idle_for_long() => {}
            _ = signalled => {}
        }
        shared.stop.cancel();
        let failure = quit::shut_down(handle, services).await.err().map(|error| services.describe(&error));
        if let Some(failure) = failure.clone() {
            handle.post(|state| {
                events::notify_all(state, &state.last_current(), Notice::Problem(failure));
                state.changes.desk_file = true;
            });
            desk_file::stored(handle).await;
        }
        // Whoever has stopped it may open its sessions at once.
        handle.call(|state| state.sessions.values_mut().for_each(OpenSession::close)).await;
        drop(lock);
        for client in handle.call(|state| state.clients_where(|_| true)).await {
            client.outbox.push_own(ServerMessage::Link(LinkChange::Stopped { is_saved: failure.is_none() }));
        }
        shared.stopped.set(failure.map(|failure| failure.to_string())).ok();
        let own = shared.clone();
        timeout(LAST_WAIT, handle.until(move |_| own.links.get() == 0)).await.ok();
    }
}

impl Desk {
    fn is_idle(&self, state: &State) -> bool {
        self.entering.get() == 0 && joining::is_idle(state)
    }

    /// Has the loop look at these counts again.
    fn count(&self, count: &Cell<usize>, change: isize) {
        count.update(|count| count.saturating_add_signed(change));
        self.handle.post(|_| {});
    }

    async fn idle_for_long(self: &Rc<Self>) {
        let until_idle_is = |is_idle: bool| {
            let own = self.clone();
            self.handle.until(move |state| own.is_idle(state) == is_idle)
        };
        loop {
            until_idle_is(true).await;
            let limit = config::seconds(self.services.config().limits.idle_seconds);
            if timeout(limit, until_idle_is(false)).await.is_err() {
                return;
            }
        }
    }

    async fn accept(self: &Rc<Self>, listener: UnixListener) {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(tokio::task::spawn_local(self.clone().serve_link(stream))),
                Err(_) => tokio::time::sleep(PAUSE).await,
            }
        }
    }

    async fn serve_link(self: Rc<Self>, stream: UnixStream) {
        self.count(&self.links, 1);
        let left = self.greet_and_serve(stream).await;
        self.count(&self.links, -1);
        // The client is removed when the last reference to it goes.
        if let Some((_client, replaced)) = left {
            timeout(TIME_TO_COME_BACK, replaced.cancelled()).await.ok();
        }
    }

    /// Returns the client if it may come back, and what fires when it has.
    async fn greet_and_serve(&self, stream: UnixStream) -> Option<(Rc<RemoteClient>, CancellationToken)> {
        let (mut link, peer) = Link::of_socket(stream);
        link.reader.longest_line = LONGEST_GREETING;
        // It is read even from a stranger, who would otherwise never get to read the refusal.
        let hello = read_greeting(&mut link).await;
        let granted = match peer.and(hello) {
            Ok(hello) => self.grant(hello).await,
            Err(error) => Err(error),
        };
        let joins = matches!(granted, Ok(Wish::Join));
        // Without a welcome, the client starts the next process.
        if joins && self.stop.is_cancelled() {
            return None;
        }
        let welcome = Welcome {
            version: VERSION.into(),
            status: if granted.is_ok() {
                self.handle.call(|state| status::desk_status(state)).await
            } else {
                Default::default()
            },
            refusal: granted.err().map(|error| format!("{error:#}")),
        };
        link.writer.send(&welcome).await.ok()?;
        if joins { self.serve_client(&mut link).await } else { None }
    }

    async fn grant(&self, hello: Hello) -> Result<Wish> {
        let Hello { version, wish } = hello;
        ensure!(wish != Wish::Join || version == VERSION, "the client is digress {version}, and the desk {VERSION}");
        let is_idle = self.handle.call(|state| joining::is_idle(state)).await && self.entering.get() == 0;
        ensure!(wish != Wish::StopIfIdle || is_idle, "it has a client or work under way");
        if matches!(wish, Wish::Stop | Wish::StopIfIdle) {
            self.stop.cancel();
            if let Some(failure) = self.stopped.wait().await {
                anyhow::bail!("it has stopped, but: {failure}");
            }
        }
        Ok(wish)
    }

    async fn serve_client(&self, link: &mut Link) -> Option<(Rc<RemoteClient>, CancellationToken)> {
        self.count(&self.entering, 1);
        let admitted = async { self.admit(read_greeting(link).await?).await }.await;
        self.count(&self.entering, -1);
        let (client, first) = match admitted {
            Ok(admitted) => admitted,
            Err(error) => {
                let refusal = Admission::Refused(self.services.describe(&self.services.naming_holder(error).await));
                link.writer.send(&refusal).await.ok();
                return None;
            }
        };
        let replaced = client.take_new_link();
        let ended = tokio::select! {
            // A link that has been replaced must not take in or send one more line.
            biased;
            () = replaced.cancelled() => return None,
            ended = client.converse(link, first) => ended,
        };
        if let Err(error) = ended {
            let refusal = ServerMessage::Response { id: 0, result: Box::new(Err(self.services.describe(&error))) };
            timeout(LAST_WAIT, link.writer.send_lines(&client.encode(&refusal))).await.ok();
        }
        if !client.can_come_back().await || replaced.is_cancelled() {
            return None;
        }
        client.set_presence(Presence::LinkBroken);
        Some((client, replaced))
    }

    /// With the first lines that it is to get.
    async fn admit(&self, entry: Entry) -> Result<(Rc<RemoteClient>, Vec<u8>)> {
        ensure!(!self.stop.is_cancelled(), "the desk is stopping; try again");
        self.clients.borrow_mut().retain(|client| client.strong_count() > 0);
        if let Some(progress) = &entry.continues
            && let Some(client) = self.client_with(&progress.token)
        {
            // So that the old link takes in no further request.
            client.take_new_link();
            if let Some(lacking) = client.lines_after(progress.messages_received) {
                client.set_presence(Presence::Present);
                let admission = Admission::Continued { last_request: client.last_request.get() };
                return Ok((client, [link::encode(&admission), lacking].concat()));
            }
        }
        let (client, snapshot) = self.handle.call(move |state| joining::join(state, &entry)).await?;
        let client = Rc::new(RemoteClient::new(LocalPort { handle: self.handle.clone(), client }));
        self.clients.borrow_mut().push(Rc::downgrade(&client));
        let admission = link::encode(&Admission::Joined { token: client.token.clone() });
        let snapshot = client.encode(&ServerMessage::Snapshot(snapshot.into()));
        Ok((client, [admission, snapshot].concat()))
    }

    fn client_with(&self, token: &str) -> Option<Rc<RemoteClient>> {
        self.clients.borrow().iter().filter_map(Weak::upgrade).find(|client| client.token == token)
    }
}

async fn read_greeting<T: serde::de::DeserializeOwned>(link: &mut Link) -> Result<T> {
    timeout(TIME_TO_GREET, link.reader.expect()).await.context("the client has not greeted")?
}
