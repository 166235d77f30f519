//! An open session: its state, its journal, and the work under way in it.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Result, anyhow, ensure};

use super::job::{Control, Listener};
use super::{Engine, Kind};
use crate::files;
use crate::session::{Change, Record, Session};
use crate::store::Journal;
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

    /// Closes the journal and frees its lock. Nothing is written after this.
    pub(super) fn let_go(&self) {
        self.is_closed.set(true);
        self.journal.replace(Journal::create(None, &Default::default()));
    }

    pub(super) fn ensure_idle(&self) -> Result<()> {
        let name = self.name();
        ensure!(
            !self.is_busy(),
            "{name} is busy with a reply, so nothing changed. /wait for it, stop it with Esc, or /fork to go on beside it"
        );
        Ok(())
    }

    /// Applies changes, which reach the disk with the next commit.
    pub(super) fn note(&self, label: Option<&str>, mut changes: Vec<Change>) {
        let (mut session, mut journal) = (self.session.borrow_mut(), self.journal.borrow_mut());
        let mut append = |session: &mut Session, label, changes| {
            let record = Record { at: files::now(), label, changes };
            journal.push(&record);
            session.apply(record);
        };
        // A reader holds a whole line at once. New nodes change nothing until a head points at them, so they can go ahead.
        let is_bulk = changes.len() > NODES_A_LINE;
        let mut nodes = changes
            .extract_if(.., |change| is_bulk && matches!(change, Change::Say { .. } | Change::Link { .. }))
            .peekable();
        while nodes.peek().is_some() {
            append(&mut session, None, nodes.by_ref().take(NODES_A_LINE).collect());
        }
        drop(nodes);
        append(&mut session, label.map(Into::into), changes);
        let listing = session.listing();
        if listing != session.listed {
            let record = Record { at: session.updated, label: None, changes: vec![Change::Listing(listing)] };
            journal.push(&record);
            session.apply(record);
        }
    }

    pub(super) fn flush(&self, sync: bool) -> Result<()> {
        let mut journal = self.journal.borrow_mut();
        let flushed = journal.flush(sync);
        self.is_unsaved.set(flushed.is_err());
        flushed.map_err(|error| {
            let path = journal.path().map(|path| path.display().to_string()).unwrap_or_default();
            anyhow!(
                "NOT SAVED: cannot write {path}: {error}. The conversation is still in memory, and nothing is sent until it can be \
                 written. Free the disk and /retry, or keep it with `/session save PATH stack=yes` elsewhere"
            )
        })
    }
}

impl Engine {
    /// Makes changes durable. With a `label`, they start something that `/undo` takes back.
    pub(super) fn commit(&self, seat: &Rc<Seat>, label: Option<&str>, changes: Vec<Change>) -> Result<()> {
        ensure!(!seat.is_closed.get(), "{} has been closed", seat.name());
        let name = seat.read(|session| session.name().to_owned());
        seat.note(label, changes);
        if seat.read(|session| session.name() != name) {
            self.rename(seat);
        }
        seat.is_used.set(true);
        seat.flush(true)?;
        self.store_desk();
        Ok(())
    }

    pub(super) fn workspace(&self, seat: &Seat) -> Workspace {
        seat.read(|session| Workspace::new(&self.paths, session.header.worktree.as_deref()))
    }

    pub(super) fn show_tail(&self, seat: &Seat, exchanges: usize) {
        let messages: Vec<_> = seat.read(|session| {
            session.tree.tail(session.head(), exchanges).iter().map(|node| node.message.clone()).collect()
        });
        messages.into_iter().for_each(|message| self.emit(seat, None, Kind::Shown(message)));
    }
}
