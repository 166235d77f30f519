//! An open session: its journal, its inbox, and the work under way in it.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use anyhow::Result;

use super::inbox::Inbox;
use super::job::{JobKind, RunningJob, Turn};
use super::view::{SessionRef, SessionView};
use super::writer::SessionWriter;
use crate::command;
use crate::engine::schedule::FrameState;
use crate::preferences::permission_mode::{Access, PermissionMode};
use crate::project::Project;
use crate::protocol::{Activity, Event, EventKind, FramePlace, Grant, Notice, Problem};
use crate::session::{FrameId, Queued, Session};
use crate::store::Journal;
use crate::store::desk::Unseen;
use crate::tool::ShellState;

pub struct OpenSession {
    pub writer: SessionWriter,
    pub inbox: Inbox,
    /// An aside has a frame of its own.
    pub jobs: BTreeMap<FrameId, RunningJob>,
    /// The frames of the helpers that are at work. Each runs inside another frame's job.
    pub helpers: BTreeSet<FrameId>,
    /// The frame that clients were last told is in view.
    pub announced_frame: FrameId,
    /// How the jobs of the frames under that one have ended.
    pub ended_out_of_view: BTreeMap<FrameId, (FramePlace, Activity)>,
    pub activity_at_rest: Activity,
    /// Only on a desk that has a process of its own.
    pub unseen: Option<Unseen>,
    /// What has gone only to other machines since their last request. Their links may have died unnoticed.
    pub unconfirmed: Option<Unseen>,
    /// Only if it was opened by a channel's key. The lowest is closed first.
    pub last_use_as_channel: Option<u64>,
    pub grants: BTreeSet<Grant>,
    pub allowed_prefixes: BTreeSet<(Access, String)>,
    /// In place of the config's. It is not stored, since a journal can grant nothing.
    pub chosen_mode: Option<PermissionMode>,
    /// It holds something worth a file.
    pub is_used: bool,
    /// It holds something that a write or a sync has failed on.
    pub is_unsaved: bool,
    pub is_closed: bool,
    /// How many requests to a model are under way.
    pub streams: usize,
    pub has_reply_file: bool,
}

impl OpenSession {
    pub(super) fn new(key: u64, session: Session, journal: Journal, project: Rc<Project>) -> Self {
        let is_used = journal.exists() || !session.tree.nodes().is_empty();
        let view = Rc::new(SessionView {
            key,
            id: session.header.id.as_str().into(),
            project,
            shell: ShellState::default(),
            name: RefCell::new(session.name().into()),
            session: session.into(),
        });
        Self {
            announced_frame: view.top_frame(),
            writer: SessionWriter::new(view, journal),
            inbox: Inbox::default(),
            jobs: BTreeMap::new(),
            helpers: BTreeSet::new(),
            ended_out_of_view: BTreeMap::new(),
            activity_at_rest: Activity::Idle,
            unseen: None,
            unconfirmed: None,
            last_use_as_channel: None,
            grants: BTreeSet::new(),
            allowed_prefixes: BTreeSet::new(),
            chosen_mode: None,
            is_used,
            is_unsaved: false,
            is_closed: false,
            streams: 0,
            has_reply_file: false,
        }
    }

    pub fn view(&self) -> &SessionRef {
        self.writer.view()
    }

    pub fn event(&self, number: u64, turn: Option<Turn>, kind: EventKind) -> Event {
        let view = self.view();
        let in_view = || (self.announced_frame, view.read(|session| session.top().depth));
        let (frame, depth) = turn.map_or_else(in_view, |turn| (turn.place.id, turn.place.depth));
        Event {
            number,
            session: view.id.clone(),
            name: view.name(),
            frame,
            depth,
            turn: turn.map(|turn| turn.id),
            kind,
        }
    }

    pub fn permission_mode(&self) -> PermissionMode {
        self.chosen_mode.unwrap_or_else(|| self.view().project.config.get().permissions.mode)
    }

    pub fn is_busy(&self) -> bool {
        !self.jobs.is_empty()
    }

    /// It is busy, or has a command running in the background.
    pub fn is_at_work(&self) -> bool {
        self.is_busy() || self.view().shell.running_jobs() > 0
    }

    /// Of a frame on the stack. The job of an aside, or of a child that has just been popped, counts as its own.
    pub fn frame_state(&self, frame: FrameId) -> FrameState {
        let is_own = |id: FrameId| self.view().read(|session| session.frame_on_stack(id).id == frame);
        match self.jobs.range(frame..).rfind(|(id, _)| is_own(**id)) {
            None => FrameState::Idle,
            Some((_, job)) if job.cancel.is_cancelled() => FrameState::Stopping,
            Some((_, job)) if job.kind == JobKind::Pop => FrameState::Popping,
            Some(_) => FrameState::Replying,
        }
    }

    pub fn top_state(&self) -> FrameState {
        self.frame_state(self.view().top_frame())
    }

    /// The top frame, unless a later one is still at work: an aside, or one that is finishing its own pop.
    pub fn frame_in_view(&self) -> FrameId {
        self.jobs.keys().next_back().copied().unwrap_or(0).max(self.view().top_frame())
    }

    pub fn job_in_view(&self) -> Option<&RunningJob> {
        self.jobs.get(&self.frame_in_view())
    }

    pub fn job_on_top(&self) -> Option<&RunningJob> {
        self.jobs.get(&self.view().top_frame())
    }

    /// For what changes only the top frame.
    pub fn ensure_top_is_idle(&self) -> Result<(), Problem> {
        if self.top_state() == FrameState::Idle { Ok(()) } else { Err(Problem::Busy(self.view().name())) }
    }

    /// For what may change any frame.
    pub fn ensure_idle(&self) -> Result<(), Problem> {
        if self.is_busy() { Err(Problem::Busy(self.view().name())) } else { Ok(()) }
    }

    /// Frees the journal's lock. Nothing is written after this.
    pub fn close(&mut self) {
        self.is_closed = true;
        self.writer.journal = Journal::default();
        drop(self.view().shell.close());
    }

    /// A frame's queue, less the lines that wait for the running one.
    pub fn left_in_queue(&self, frame: FrameId) -> Vec<Queued> {
        let is_waiting = |item: &Queued| item.is_line && self.inbox.has(item.id);
        self.view().read(|session| session.queued_in(frame).filter(|item| !is_waiting(item)).cloned().collect())
    }

    /// What the top frame's queue holds that does not go out by itself.
    pub fn held(&self) -> Vec<Queued> {
        let is_held = |item: &&Queued| !self.inbox.has(item.id);
        self.view().read(|session| session.queued_in(session.top().id).filter(is_held).cloned().collect())
    }

    pub fn queue_notice(&self) -> Option<Notice> {
        let held = self.held();
        let is_command = |item: &&Queued| item.is_line && (item.sigils.shell || command::is_command(&item.text.get()));
        let commands = held.iter().filter(is_command).count();
        (!held.is_empty()).then(|| Notice::QueueHeld {
            session: self.view().name(),
            messages: held.len() - commands,
            commands,
        })
    }
}
