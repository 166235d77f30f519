//! A session as it stands, and what can be read off it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::log::Log;
use super::{
    Change, Digression, Frame, FrameId, Header, Labels, Listing, Message, ModelRequest, Node, NodeId, Part, Queued,
    Settings, Setup, StepFiles, Totals, Tree, Trim, Usage,
};

/// All that `/undo` restores. Cloning one costs the same at any depth and length.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Undoable {
    pub top: Frame,
    pub labels: Arc<Labels>,
    pub(super) attached: Attached,
    pub choices: Arc<Vec<Option<NodeId>>>,
    /// Index into `Session::digressions` of the one that was left last.
    pub(super) last_digression: Option<usize>,
    /// Index into `Session::removals`.
    pub(super) last_removal: Option<usize>,
}

/// The attachments that wait for the next message, as ranges of `Session::attachments`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Attached(pub Vec<Range<usize>>);

/// A command or turn that can be undone or redone, and what doing so restores.
#[derive(Clone, Debug, PartialEq)]
pub struct UndoStep {
    pub label: String,
    pub undoable: Undoable,
    pub files: Vec<StepFiles>,
}

/// What a delete, an edit or a reset took off a branch.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Removal {
    /// It concerns only nodes with lower ids. A later copy was made from a branch that still had the message.
    pub end: NodeId,
    /// The origin of each that left the branch, and its next version if it was edited.
    pub messages: Vec<(NodeId, Option<NodeId>)>,
    /// The first id of the frame, if that was cleared together with its digressions.
    pub cleared_frame: Option<FrameId>,
    pub previous: Option<usize>,
}

/// What the one-hour cache would have done for this session so far, in tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pauses {
    /// What it would have kept through a pause, and the five-minute one not.
    pub outlasted: u64,
    /// The writes that either would have made, and it at a higher price.
    pub written: u64,
    pub(super) last_request_at: Option<u64>,
    pub(super) last_prompt: u64,
    pub(super) is_after_pause: bool,
    /// The next spending is for a request that holds the history.
    pub(super) awaits_usage: bool,
}

/// How full the context is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gauge {
    /// The latest reported prompt with its reply, or else an estimate.
    pub shown: u64,
    pub is_estimate: bool,
    /// The best guess at the size of the next prompt.
    pub next: u64,
    /// How much of that this model has reported itself.
    pub counted: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Session {
    pub header: Header,
    pub updated: u64,
    pub tree: Tree,
    pub undoable: Undoable,
    pub undo: Vec<UndoStep>,
    pub redo: Vec<UndoStep>,
    pub queue: Vec<Queued>,
    /// Per model. Nothing takes spending back.
    pub spent: BTreeMap<String, Totals>,
    pub requests: Vec<(Arc<Setup>, ModelRequest)>,
    pub setup: Option<Arc<Setup>>,
    pub(super) pauses: Pauses,
    /// One for each of `requests`.
    pub(super) request_times: Vec<u64>,
    /// The listing that the journal last stated.
    pub listed: Listing,
    pub(super) log: Log,
    pub(super) first_prompt: Option<String>,
    pub(super) parked: Vec<Frame>,
    /// Each pop adds one, also for a digression that was popped before.
    pub(super) digressions: Vec<Digression>,
    /// By its frame, the entries of `digressions` that hold an aside or a helper. Its turn runs there, off the stack.
    pub(super) asides: BTreeMap<FrameId, Vec<usize>>,
    pub(super) attachments: Vec<Arc<Part>>,
    pub(super) removals: Vec<Removal>,
    pub(super) last_frame: FrameId,
    pub(super) last_queued: u32,
}

impl Session {
    pub fn new(header: Header) -> Self {
        let settings = Arc::new(Settings { model: header.model.clone(), ..Settings::default() });
        let undoable = Undoable {
            top: Frame { depth: 1, settings, ..Frame::default() },
            labels: Arc::new(Labels { name: header.name.clone(), ..Labels::default() }),
            ..Undoable::default()
        };
        let mut session = Self { updated: header.created, header, undoable, ..Self::default() };
        session.listed = session.listing();
        session
    }

    pub fn name(&self) -> &str {
        &self.undoable.labels.name
    }

    pub fn title(&self) -> &str {
        self.undoable.labels.title.as_deref().or(self.first_prompt.as_deref()).unwrap_or_default()
    }

    /// For a file that leaves the machine: nothing in it comes from a deleted message or another branch.
    pub fn branch_title(&self) -> String {
        let first_prompt = || self.path().into_iter().find_map(|node| node.message.as_title());
        self.undoable.labels.title.clone().or_else(first_prompt).unwrap_or_else(|| self.name().into())
    }

    pub fn listing(&self) -> Listing {
        Listing { labels: (*self.undoable.labels).clone(), model: self.settings().model.id.clone() }
    }

    pub fn top(&self) -> &Frame {
        &self.undoable.top
    }

    pub fn head(&self) -> Option<NodeId> {
        self.undoable.top.head
    }

    pub fn settings(&self) -> &Settings {
        &self.undoable.top.settings
    }

    pub fn path(&self) -> Vec<&Node> {
        self.tree.path(self.head())
    }

    pub fn exchanges(&self) -> usize {
        self.tree.exchanges(self.head())
    }

    /// The stack, from the current frame down to the root.
    pub fn frames(&self) -> impl Iterator<Item = &Frame> {
        self.frames_of(&self.undoable)
    }

    pub(super) fn frames_of<'a>(&'a self, state: &'a Undoable) -> impl Iterator<Item = &'a Frame> {
        std::iter::successors(Some(&state.top), |frame| frame.below.map(|index| &self.parked[index]))
    }

    pub(super) fn frame_of<'a>(&'a self, state: &'a Undoable, id: FrameId) -> Option<&'a Frame> {
        self.frames_of(state).find(|frame| frame.id <= id).filter(|frame| frame.id == id)
    }

    /// The frame or aside of that id, or the nearest frame below it if it has been popped.
    pub fn frame(&self, id: FrameId) -> &Frame {
        match self.asides.get(&id) {
            Some(entries) => &self.digressions[entries[0]].frame,
            None => self.frame_on_stack(id),
        }
    }

    /// The frame of that id, or the one below it if it is an aside or has been popped.
    pub fn frame_on_stack(&self, id: FrameId) -> &Frame {
        self.frames().find(|frame| frame.id <= id).expect("the first frame is 0")
    }

    /// Whether going over to the state of `step` leaves a frame that is at work as it is.
    pub fn spares(&self, step: &UndoStep, frame: FrameId) -> bool {
        let present = self.frame(frame);
        if self.asides.contains_key(&frame) {
            let takes_it_back = self.undo.last().is_some_and(|last| std::ptr::eq(last, step));
            return !takes_it_back || present.step < self.undo.len();
        }
        let restored = self.frame_of(&step.undoable, frame);
        restored.is_some_and(|restored| {
            present.id == frame && restored.step == present.step && restored.head == present.head
        })
    }

    pub fn prompt(&self, frame: FrameId, text: &str) -> Vec<Change> {
        self.prompt_with(frame, text, Vec::new())
    }

    /// The changes that add a user's message to a frame's branch. In the top frame, the waiting attachments join its own.
    pub fn prompt_with(&self, frame: FrameId, text: &str, parts: Vec<Part>) -> Vec<Change> {
        if frame != self.top().id {
            return self.prompt_with_only(frame, text, parts);
        }
        let mut changes = Vec::from_iter(self.detach_older_versions(&parts));
        let mut chain = self.tree.chain(self.frame(frame).head);
        chain.prompt(frame, Message::prompt(text, parts));
        changes.extend(chain.finish());
        changes
    }

    /// The same, and what waits stays for another message.
    pub fn prompt_with_only(&self, frame: FrameId, text: &str, parts: Vec<Part>) -> Vec<Change> {
        let mut chain = self.tree.chain(self.frame(frame).head);
        chain.say(frame, Message::prompt(text, parts));
        chain.finish()
    }

    pub fn queued_in(&self, frame: FrameId) -> impl Iterator<Item = &Queued> {
        self.queue.iter().filter(move |item| self.frame_for(item) == frame)
    }

    /// The frame that it was queued in. A line passes to the parent if a macro pops that frame.
    pub fn frame_for(&self, item: &Queued) -> FrameId {
        if item.is_line { self.frame(item.frame).id } else { item.frame }
    }

    pub fn next_queue_id(&self) -> u32 {
        self.last_queued.saturating_add(1)
    }

    pub fn total(&self) -> Totals {
        let mut total = Totals::default();
        for totals in self.spent.values() {
            total.merge(totals);
        }
        total
    }

    pub fn latest_usage(&self) -> Option<Usage> {
        self.tree.ancestry(self.head()).find(|node| node.message.reply.is_some())?.message.usage()
    }

    /// `overhead` is the estimate for the system prompt and tools, which a report already counts.
    pub fn gauge(&self, head: Option<NodeId>, trim: Trim, model: &str, overhead: u64) -> Gauge {
        let node = self.tree.get(head);
        let history = node.map_or(0, |node| node.estimate);
        let estimate = history.saturating_sub(self.tree.trimmed_tokens(head, trim.length)) + overhead;
        let guess = |tokens| Gauge { shown: tokens, is_estimate: true, next: tokens, counted: 0 };
        let Some(measured) = self.tree.get(node.and_then(|node| node.measured).filter(|id| *id >= trim.since)) else {
            return guess(estimate);
        };
        let usage = measured.message.usage().unwrap_or_default();
        let next = usage.input.saturating_add(measured.message.estimate() + history - measured.estimate);
        if measured.message.reply.as_ref().is_none_or(|reply| reply.model != model) {
            guess(next.max(estimate))
        } else if Some(measured.id) == head {
            Gauge { shown: usage.input.saturating_add(usage.output), is_estimate: false, next, counted: usage.input }
        } else {
            Gauge { counted: usage.input, ..guess(next) }
        }
    }
}
