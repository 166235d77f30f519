//! All that the engine's loop owns.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::{Index, IndexMut};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::oneshot;

use super::client::{ActiveCommand, Client, Presence};
use super::job::Turn;
use super::open_session::OpenSession;
use super::view::{ClientRef, ClientView, SessionRef};
use crate::desk::address::DeskLock;
use crate::engine::mailbox::Mailbox;
use crate::engine::services::Services;
use crate::os::files;
use crate::os::files::Stamp;
use crate::protocol::{Answer, Error, Question};
use crate::session::Session;
use crate::store::Journal;
use crate::store::desk::StoredDesk;

/// How a task reaches the loop.
pub type Handle = Mailbox<State>;

/// `state[&session]` and `state[&client]` give the loop's side of what a task holds. Changing a session that way is
/// all it takes for its inbox to be looked at again, and for clients to hear of it.
pub struct State {
    pub handle: Handle,
    pub services: Rc<Services>,
    /// By key. Those off the desk stay while a task holds them, or while they are unsaved.
    pub sessions: BTreeMap<u64, OpenSession>,
    pub desk: Vec<SessionRef>,
    /// The one that any client went to last, for `-c` and for a client that joins.
    pub last_current: Option<SessionRef>,
    pub desk_file: DeskFile,
    /// By key. One that has gone stays while a task holds it.
    pub clients: BTreeMap<u64, Client>,
    pub commands: BTreeMap<u64, ActiveCommand>,
    pub questions: Vec<OpenQuestion>,
    pub pending_notices: Vec<PendingNotice>,
    pub today: DailySpending,
    /// Titles that are being written, which keep no session busy.
    pub titles_under_way: usize,
    pub running_hooks: usize,
    pub has_declined_local_server: bool,
    pub is_shutting_down: bool,
    pub last_event: u64,
    pub changes: Changes,
    /// Turns and questions share one count.
    last_id: u64,
    last_key: u64,
}

/// What the loop has yet to act on.
#[derive(Default)]
pub struct Changes {
    /// The keys of the sessions whose inbox may be able to go on.
    pub unscheduled: BTreeSet<u64>,
    /// The keys of those whose state clients have yet to be sent.
    pub unpublished: BTreeSet<u64>,
    pub order: bool,
    pub desk_file: bool,
    /// A channel has been opened, or may have fallen idle.
    pub channels: bool,
}

#[derive(Default)]
pub struct DeskFile {
    /// Of a desk without a name, once it has been stored or brought back.
    pub id: Option<String>,
    /// Shows others that the desk of that id is in use.
    pub lock: Option<DeskLock>,
    /// What was last put in the file, and how that left it.
    pub stored: Option<StoredDesk>,
    pub stamp: Option<Stamp>,
    pub writes_under_way: usize,
}

pub struct OpenQuestion {
    pub session: SessionRef,
    /// `None` for a command's own question.
    pub turn: Option<Turn>,
    pub question: Arc<Question>,
    /// `None` once it is answered. Whoever asked then closes it.
    pub reply: Option<oneshot::Sender<GivenAnswer>>,
}

pub struct GivenAnswer {
    pub answer: Answer,
    pub reason: Option<String>,
}

/// It waits for a person. A program gets it once.
pub struct PendingNotice {
    pub text: String,
    pub has_reached_program: bool,
}

/// What this process knows of a day's spending, beyond the journals. Money is in billionths of a dollar.
#[derive(Default)]
pub struct DailySpending {
    day: jiff::civil::Date,
    /// Under `--no-save`.
    pub unstored: i64,
    /// How far a yes has moved the day's limit.
    pub granted: i64,
}

impl State {
    pub fn new(handle: Handle, services: Rc<Services>) -> Self {
        Self {
            // An answer can outlive a desk's process, and must not fit a question of the next.
            last_id: if services.desk_name().is_some() { files::now() } else { 0 },
            handle,
            services,
            sessions: BTreeMap::new(),
            desk: Vec::new(),
            last_current: None,
            desk_file: DeskFile::default(),
            clients: BTreeMap::new(),
            commands: BTreeMap::new(),
            questions: Vec::new(),
            pending_notices: Vec::new(),
            today: DailySpending::default(),
            titles_under_way: 0,
            running_hooks: 0,
            has_declined_local_server: false,
            is_shutting_down: false,
            last_event: 0,
            changes: Changes::default(),
            last_key: 0,
        }
    }

    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn next_key(&mut self) -> u64 {
        self.last_key += 1;
        self.last_key
    }

    pub fn today(&mut self) -> &mut DailySpending {
        let day = jiff::ZonedDateTime::now().date();
        if self.today.day != day {
            self.today = DailySpending { day, ..DailySpending::default() };
        }
        &mut self.today
    }

    /// It is not on the desk yet.
    pub fn load(&mut self, session: Session, journal: Journal) -> SessionRef {
        let key = self.next_key();
        let open = OpenSession::new(key, session, journal, self.services.project.clone());
        self.sessions.entry(key).or_insert(open).view().clone()
    }

    pub fn add_client(&mut self, view: ClientView, current: SessionRef) -> ClientRef {
        let view = Rc::new(view);
        let client = Client {
            can_answer: view.abilities.can_answer,
            view: view.clone(),
            current,
            presence: Presence::Present,
            is_leaving: false,
            pending: VecDeque::new(),
            own_turns: BTreeSet::new(),
            refused_mentions: Vec::new(),
        };
        self.clients.insert(view.key, client);
        view
    }

    /// On the desk or not.
    pub fn loaded(&self) -> Vec<SessionRef> {
        self.sessions.values().filter(|open| !open.is_closed).map(|open| open.view().clone()).collect()
    }

    pub fn last_current(&self) -> SessionRef {
        self.last_current.clone().expect("opening the desk opens a session")
    }

    /// By name or id.
    pub fn find_open(&self, wanted: &str) -> Option<SessionRef> {
        let is_wanted = |open: &&SessionRef| {
            *open.name() == *wanted || *open.id == *wanted || open.read(|session| session.header.id == wanted)
        };
        self.desk.iter().find(is_wanted).cloned()
    }

    pub fn open_session(&self, wanted: &str) -> Result<SessionRef, Error> {
        let names = || self.desk.iter().map(|session| session.name());
        self.find_open(wanted).ok_or_else(|| Error::unknown("open session", wanted, names()))
    }

    /// Those that have not gone, of which that holds.
    pub fn clients_where(&self, holds: impl Fn(&Client) -> bool) -> Vec<ClientRef> {
        let connected = self.clients.values().filter(|client| client.presence != Presence::Gone);
        connected.filter(|client| holds(client)).map(|client| client.view.clone()).collect()
    }

    pub fn has_client(&self, holds: impl Fn(&Client) -> bool) -> bool {
        self.clients.values().any(|client| client.presence != Presence::Gone && holds(client))
    }

    pub fn viewers(&self, session: &SessionRef) -> Vec<ClientRef> {
        self.clients_where(|client| client.is_viewing(session))
    }

    /// Whether the macros and the waiting lines of that client are to stop.
    pub fn ends_with(&self, client: &ClientRef) -> bool {
        self.is_shutting_down || self[client].is_leaving && self.services.desk_name().is_none()
    }

    pub fn note_change(&mut self, session: &SessionRef) {
        self.changes.unscheduled.insert(session.key);
        self.changes.unpublished.insert(session.key);
    }
}

impl Index<&SessionRef> for State {
    type Output = OpenSession;

    fn index(&self, session: &SessionRef) -> &OpenSession {
        &self.sessions[&session.key]
    }
}

impl IndexMut<&SessionRef> for State {
    fn index_mut(&mut self, session: &SessionRef) -> &mut OpenSession {
        self.note_change(session);
        self.sessions.get_mut(&session.key).expect("a session stays while it is held")
    }
}

impl Index<&ClientRef> for State {
    type Output = Client;

    fn index(&self, client: &ClientRef) -> &Client {
        &self.clients[&client.key]
    }
}

impl IndexMut<&ClientRef> for State {
    fn index_mut(&mut self, client: &ClientRef) -> &mut Client {
        self.clients.get_mut(&client.key).expect("a client stays while it is held")
    }
}
