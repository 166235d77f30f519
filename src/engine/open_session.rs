//! An open session: its state, its journal, and the work under way in it.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use super::job::{JobControl, Listener, Turn};
use super::saving::RunningSync;
use super::typed_lines::TypedLines;
use crate::files;
use crate::permission_mode::{Access, PermissionMode};
use crate::project::Project;
use crate::protocol::{Activity, Event, EventKind, FramePlace, Grant, Position, Problem, SessionId};
use crate::session::{Change, FrameId, Message, Record, Session};
use crate::store::desk::Unseen;
use crate::store::restore::Restored;
use crate::store::{Journal, JournalEnd, journal};
use crate::tool::{ShellState, Workspace};

/// A reader holds a whole line at once.
const NODES_A_LINE: usize = 32;

pub struct OpenSession {
    pub id: SessionId,
    pub project: Rc<Project>,
    /// The session's name, with a number if another on the desk has it too.
    pub name: RefCell<Arc<str>>,
    session: RefCell<Session>,
    pub journal: RefCell<Journal>,
    /// A frame has one at most. An aside has a frame of its own.
    pub jobs: RefCell<BTreeMap<FrameId, Rc<JobControl>>>,
    /// The frame that clients were last told is in view.
    pub announced_frame: Cell<FrameId>,
    /// How the jobs of the frames under that one have ended.
    pub ended_out_of_view: RefCell<BTreeMap<FrameId, (FramePlace, Activity)>>,
    /// The frames of the helpers that are at work. Each runs inside another frame's job.
    pub helpers: RefCell<BTreeSet<FrameId>>,
    pub activity_at_rest: Cell<Activity>,
    /// Only on a desk that has a process of its own.
    pub unseen: RefCell<Option<Unseen>>,
    /// The turns that have just ended in sight of other machines alone, whose links may have died unnoticed.
    pub perhaps_unseen: RefCell<Vec<(Instant, Unseen)>>,
    /// Only if it was opened by a channel's key. The lowest is closed first.
    pub last_use_as_channel: Cell<Option<u64>>,
    /// The queued messages that go out by themselves. The others wait to be asked for.
    pub due: RefCell<HashMap<u32, Listener>>,
    pub typed_lines: RefCell<Option<TypedLines>>,
    pub grants: RefCell<BTreeSet<Grant>>,
    pub allowed_prefixes: RefCell<BTreeSet<(Access, String)>>,
    /// In place of the config's. It is not stored, since a journal can grant nothing.
    pub chosen_mode: Cell<Option<PermissionMode>>,
    pub shell: ShellState,
    /// It holds something worth a file.
    pub is_used: Cell<bool>,
    /// It holds something that a write or a sync has failed on.
    pub is_unsaved: Cell<bool>,
    pub is_closed: Cell<bool>,
    /// Something has been written that must not be acknowledged before it is synced.
    pub needs_sync: Cell<bool>,
    pub running_sync: RefCell<Option<RunningSync>>,
    /// All after this are commands that have yet to be synced.
    kept: Cell<Checkpoint>,
    /// How many requests to a model are under way.
    pub streams: Cell<usize>,
    pub has_reply_file: Cell<bool>,
}

#[derive(Clone, Copy)]
pub struct Checkpoint {
    records: usize,
    journal: JournalEnd,
}

/// Changes, and what they belong to.
#[derive(Default)]
pub struct Update {
    /// With one, they start something that `/undo` takes back.
    pub label: Option<String>,
    /// `None` is whichever frame is on top.
    pub frame: Option<FrameId>,
    pub changes: Vec<Change>,
}

impl Update {
    pub fn of(changes: Vec<Change>) -> Self {
        Self { changes, ..Self::default() }
    }

    pub fn step(label: &str, changes: Vec<Change>) -> Self {
        Self { label: Some(label.into()), ..Self::of(changes) }
    }

    pub fn in_frame(self, frame: FrameId) -> Self {
        Self { frame: Some(frame), ..self }
    }
}

impl OpenSession {
    pub fn new(session: Session, journal: Journal, project: Rc<Project>) -> Rc<Self> {
        Rc::new(Self {
            id: session.header.id.as_str().into(),
            project,
            kept: Cell::new(Checkpoint { records: session.record_count(), journal: journal.end() }),
            name: RefCell::new(session.name().into()),
            is_used: Cell::new(journal.exists() || !session.tree.nodes().is_empty()),
            announced_frame: Cell::new(session.top().id),
            ended_out_of_view: RefCell::default(),
            session: RefCell::new(session),
            journal: RefCell::new(journal),
            jobs: RefCell::default(),
            helpers: RefCell::default(),
            activity_at_rest: Cell::new(Activity::Idle),
            unseen: RefCell::default(),
            perhaps_unseen: RefCell::default(),
            last_use_as_channel: Cell::default(),
            due: RefCell::default(),
            typed_lines: RefCell::default(),
            grants: RefCell::default(),
            allowed_prefixes: RefCell::default(),
            chosen_mode: Cell::default(),
            shell: ShellState::default(),
            is_unsaved: false.into(),
            is_closed: false.into(),
            needs_sync: false.into(),
            running_sync: RefCell::default(),
            streams: 0.into(),
            has_reply_file: false.into(),
        })
    }

    pub fn read<T>(&self, look: impl FnOnce(&Session) -> T) -> T {
        look(&self.session.borrow())
    }

    pub fn name(&self) -> Arc<str> {
        self.name.borrow().clone()
    }

    /// It differs from `id` once the journal has had to move.
    pub fn stored_id(&self) -> String {
        self.read(|session| session.header.id.clone())
    }

    pub fn top_frame(&self) -> FrameId {
        self.read(|session| session.top().id)
    }

    pub fn position(&self) -> Position {
        self.read(|session| Position {
            name: self.name(),
            frame: session.top().id,
            depth: session.top().depth,
            exchanges: session.exchanges(),
            model: session.settings().model.clone(),
        })
    }

    pub fn event(&self, number: u64, turn: Option<Turn>, kind: EventKind) -> Event {
        let place = turn.map_or_else(|| self.place_in_view(), |turn| turn.place);
        let turn = turn.map(|turn| turn.id);
        Event { number, session: self.id.clone(), name: self.name(), frame: place.id, depth: place.depth, turn, kind }
    }

    pub fn place_of(&self, frame: FrameId) -> FramePlace {
        self.read(|session| {
            let on_stack = session.frame_on_stack(frame);
            FramePlace { id: frame, depth: on_stack.depth, is_aside: on_stack.id != frame }
        })
    }

    fn place_in_view(&self) -> FramePlace {
        let depth = self.read(|session| session.top().depth);
        FramePlace { id: self.announced_frame.get(), depth, is_aside: false }
    }

    pub fn workspace(&self) -> Workspace {
        self.read(|session| self.project.workspace(session.header.worktree.as_deref()))
    }

    pub fn permission_mode(&self) -> PermissionMode {
        self.chosen_mode.get().unwrap_or_else(|| self.project.config.get().permissions.mode)
    }

    pub fn is_busy(&self) -> bool {
        !self.jobs.borrow().is_empty()
    }

    /// It is busy, or has a command running in the background.
    pub fn is_at_work(&self) -> bool {
        self.is_busy() || self.shell.running_jobs() > 0
    }

    pub fn job_in(&self, frame: FrameId) -> Option<Rc<JobControl>> {
        self.jobs.borrow().get(&frame).cloned()
    }

    pub fn job_on_top(&self) -> Option<Rc<JobControl>> {
        self.job_in(self.top_frame())
    }

    /// The top frame, unless a later one is still at work: an aside, or one that is finishing its own pop.
    pub fn frame_in_view(&self) -> FrameId {
        let last_at_work = self.jobs.borrow().keys().next_back().copied();
        last_at_work.unwrap_or(0).max(self.top_frame())
    }

    pub fn job_in_view(&self) -> Option<Rc<JobControl>> {
        self.job_in(self.frame_in_view())
    }

    /// The top frame's own job, and those of its asides.
    pub fn jobs_of_top(&self) -> Vec<Rc<JobControl>> {
        self.jobs.borrow().range(self.top_frame()..).map(|(_, job)| job.clone()).collect()
    }

    /// Returns whether there was a job to stop.
    pub fn interrupt_in_view(&self) -> bool {
        let Some(job) = self.job_in_view() else { return false };
        if job.cancel.is_cancelled() {
            self.shell.skip_grace_periods();
        }
        job.cancel.cancel();
        true
    }

    /// For what changes only the top frame.
    pub fn ensure_top_is_idle(&self) -> Result<(), Problem> {
        if self.job_in_view().is_some() { Err(Problem::Busy(self.name())) } else { Ok(()) }
    }

    /// For what may change any frame.
    pub fn ensure_idle(&self) -> Result<(), Problem> {
        if self.is_busy() { Err(Problem::Busy(self.name())) } else { Ok(()) }
    }

    /// Where the journal is, once there is one.
    pub fn journal_path(&self) -> Option<PathBuf> {
        let journal = self.journal.borrow();
        journal.path().filter(|_| journal.exists()).map(Into::into)
    }

    /// Frees the journal's lock. Nothing is written after this.
    pub fn close(&self) {
        self.is_closed.set(true);
        self.journal.take();
        drop(self.shell.close());
    }

    /// The lines for an update. Many new nodes go ahead in lines of their own; they change nothing until a head
    /// points at them.
    pub fn records(&self, update: Update) -> Vec<Record> {
        let Update { label, frame, mut changes } = update;
        let at = files::now();
        let mut records = Vec::new();
        if changes.len() > NODES_A_LINE {
            let is_node = |change: &mut Change| matches!(change, Change::Say { .. } | Change::Link { .. });
            let mut nodes = changes.extract_if(.., is_node).peekable();
            while nodes.peek().is_some() {
                records.push(Record::new(at, nodes.by_ref().take(NODES_A_LINE).collect()));
            }
        }
        records.push(Record { at, label, frame: frame.filter(|frame| *frame != self.top_frame()), changes });
        records
    }

    /// Applies an update, which reaches the disk with the next write.
    pub fn stage(&self, update: Update) {
        for record in self.records(update) {
            self.stage_record(record);
        }
        self.stage_listing();
        self.keep_up_to(self.checkpoint());
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint { records: self.read(Session::record_count), journal: self.journal.borrow().end() }
    }

    pub fn keep_up_to(&self, checkpoint: Checkpoint) {
        if checkpoint.records > self.kept.get().records {
            self.kept.set(checkpoint);
        }
    }

    /// After a failed sync. Returns whether there were commands to take back.
    pub fn take_back_unsynced_commands(&self) -> bool {
        let kept = self.kept.get();
        self.journal.borrow_mut().note_failed_sync(kept.journal);
        let has_any = kept.records < self.read(Session::record_count);
        if has_any {
            self.session.replace_with(|session| session.as_of(kept.records));
        }
        has_any
    }

    pub fn stage_record(&self, record: Record) {
        self.journal.borrow_mut().stage(&record);
        self.session.borrow_mut().apply(record);
    }

    /// Returns whether the way that lists show the session has changed.
    pub fn stage_listing(&self) -> bool {
        let listing = self.read(Session::listing);
        if self.read(|session| session.listed == listing) {
            return false;
        }
        let at = self.read(|session| session.updated);
        self.stage_record(Record::new(at, vec![Change::Listing(listing)]));
        true
    }

    pub fn write(&self, proposed: &[Record]) -> io::Result<Option<Restored>> {
        let restored = self.journal.borrow_mut().flush(&self.session.borrow(), proposed)?;
        if let Some(Restored::MovedTo(path)) = &restored {
            self.session.borrow_mut().header.id = journal::id_of(path);
        }
        Ok(restored)
    }

    pub fn apply_written(&self, records: Vec<Record>) {
        let mut session = self.session.borrow_mut();
        for record in records {
            session.apply(record);
        }
    }

    pub fn last_exchanges(&self, count: usize) -> Vec<Arc<Message>> {
        self.read(|session| session.tree.tail(session.head(), count).iter().map(|node| node.message.clone()).collect())
    }

    /// The same, to be shown again.
    pub fn tail(&self, exchanges: usize) -> Vec<EventKind> {
        self.last_exchanges(exchanges).into_iter().map(EventKind::Shown).collect()
    }
}
