//! An open session: its state, its journal, and the work under way in it.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Result, ensure};

use super::job::{Control, Listener};
use super::{Engine, Kind};
use crate::files;
use crate::session::{Change, Record, Session};
use crate::store::restore::Restored;
use crate::store::{Durability, Journal, journal};
use crate::tool::Workspace;

const NODES_A_LINE: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Idle,
    Streaming,
    /// For the user's answer to a question.
    Waiting,
    /// It finished out of sight.
    Done,
    Failed,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            State::Idle => "idle",
            State::Streaming => "streaming",
            State::Waiting => "waiting for approval",
            State::Done => "done",
            State::Failed => "failed",
        }
    }
}

pub struct Seat {
    /// Stays the same while the session is open; see [`Seat::stored_id`].
    pub id: Rc<str>,
    /// The session's name, with a number if another on the desk has it too.
    pub(super) name: RefCell<Rc<str>>,
    session: RefCell<Session>,
    journal: RefCell<Journal>,
    pub(super) job: RefCell<Option<Rc<Control>>>,
    pub(super) state: Cell<State>,
    /// The queued messages that go out by themselves. The others wait to be asked for.
    pub(super) due: RefCell<HashMap<u32, Listener>>,
    /// Each tool that was allowed for this session, with the one command or path if it is only that.
    pub(super) grants: RefCell<BTreeSet<(String, Option<String>)>>,
    pub(super) is_used: Cell<bool>,
    pub(super) is_unsaved: Cell<bool>,
    is_closed: Cell<bool>,
}

impl Seat {
    pub(super) fn new(session: Session, journal: Journal) -> Rc<Self> {
        Rc::new(Self {
            id: session.header.id.as_str().into(),
            name: RefCell::new(session.name().into()),
            is_used: Cell::new(journal.exists() || !session.tree.nodes().is_empty()),
            session: RefCell::new(session),
            journal: RefCell::new(journal),
            job: RefCell::default(),
            state: Cell::new(State::Idle),
            due: RefCell::default(),
            grants: RefCell::default(),
            is_unsaved: Cell::new(false),
            is_closed: Cell::new(false),
        })
    }

    pub fn name(&self) -> Rc<str> {
        self.name.borrow().clone()
    }

    /// The id that the session is stored under. It differs from `id` once its journal has had to move.
    pub fn stored_id(&self) -> String {
        self.read(|session| session.header.id.clone())
    }

    pub fn state(&self) -> State {
        self.state.get()
    }

    pub fn read<T>(&self, look: impl FnOnce(&Session) -> T) -> T {
        look(&self.session.borrow())
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed.get()
    }

    pub fn is_unsaved(&self) -> bool {
        self.is_unsaved.get()
    }

    pub fn is_used(&self) -> bool {
        self.is_used.get()
    }

    pub fn is_busy(&self) -> bool {
        self.job.borrow().is_some()
    }

    /// Where the journal is, once there is one.
    pub fn path(&self) -> Option<PathBuf> {
        let journal = self.journal.borrow();
        journal.path().filter(|_| journal.exists()).map(Into::into)
    }

    /// Where the journal is or will be.
    pub(super) fn intended_path(&self) -> Option<PathBuf> {
        self.journal.borrow().path().map(Into::into)
    }

    pub(super) fn is_up_to_date(&self) -> bool {
        self.journal.borrow().is_up_to_date()
    }

    /// Closes the journal and frees its lock. Nothing is written after this.
    pub(super) fn let_go(&self) {
        self.is_closed.set(true);
        self.journal.take();
    }

    pub(super) fn ensure_idle(&self) -> Result<()> {
        let name = self.name();
        ensure!(
            !self.is_busy(),
            "{name} is busy with a reply, so nothing changed. /wait for it, stop it with Esc, or /fork to go on beside it"
        );
        Ok(())
    }

    /// Applies changes, which reach the disk with the next write.
    pub(super) fn stage(&self, label: Option<&str>, changes: Vec<Change>) {
        for record in records(label, changes) {
            self.stage_record(record);
        }
        self.stage_listing();
    }

    fn stage_record(&self, record: Record) {
        self.journal.borrow_mut().stage(&record);
        self.session.borrow_mut().apply(record);
    }

    /// Returns whether the way that lists show the session has changed.
    pub(super) fn stage_listing(&self) -> bool {
        let listing = self.read(Session::listing);
        if self.read(|session| session.listed == listing) {
            return false;
        }
        let at = self.read(|session| session.updated);
        self.stage_record(Record { at, label: None, changes: vec![Change::Listing(listing)] });
        true
    }

    pub(super) fn write(&self, proposed: &[Record], durability: Durability) -> io::Result<Option<Restored>> {
        let restored = self.journal.borrow_mut().flush(&self.session.borrow(), proposed, durability)?;
        if let Some(Restored::MovedTo(path)) = &restored {
            self.session.borrow_mut().header.id = journal::id_of(path);
        }
        Ok(restored)
    }

    pub(super) fn apply_written(&self, records: Vec<Record>) {
        let mut session = self.session.borrow_mut();
        for record in records {
            session.apply(record);
        }
    }
}

/// The lines for some changes. A reader holds a whole line at once, so many new nodes go ahead in
/// lines of their own; they change nothing until a head points at them.
pub(super) fn records(label: Option<&str>, mut changes: Vec<Change>) -> Vec<Record> {
    let at = files::now();
    let mut records = Vec::new();
    if changes.len() > NODES_A_LINE {
        let is_node = |change: &mut Change| matches!(change, Change::Say { .. } | Change::Link { .. });
        let mut nodes = changes.extract_if(.., is_node).peekable();
        while nodes.peek().is_some() {
            records.push(Record { at, label: None, changes: nodes.by_ref().take(NODES_A_LINE).collect() });
        }
    }
    records.push(Record { at, label: label.map(Into::into), changes });
    records
}

impl Engine {
    pub(super) fn workspace(&self, seat: &Seat) -> Workspace {
        seat.read(|session| self.project.workspace(session.header.worktree.as_deref()))
    }

    pub(super) fn show_tail(&self, seat: &Seat, exchanges: usize) {
        let messages: Vec<_> = seat.read(|session| {
            session.tree.tail(session.head(), exchanges).iter().map(|node| node.message.clone()).collect()
        });
        messages.into_iter().for_each(|message| self.emit(seat, None, Kind::Shown(message)));
    }
}
