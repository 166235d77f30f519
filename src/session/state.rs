//! A session as it stands, and what can be read off it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    Change, FileEdit, Header, Labels, Listing, ModelRequest, Node, NodeId, Part, Queued, Settings, Setup, Totals, Tree,
    Usage,
};

/// Frames are numbered in the order they were pushed; the root is 0.
pub type FrameId = u32;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Frame {
    pub id: FrameId,
    pub depth: u32,
    pub head: Option<NodeId>,
    pub settings: Arc<Settings>,
    /// Index into `Session::parked`.
    pub(super) below: Option<usize>,
    /// Index into `Session::digressions` of the latest one that returned to this frame.
    pub(super) digression: Option<usize>,
}

/// A popped frame or an aside.
#[derive(Clone, Debug, PartialEq)]
pub struct Digression {
    /// Where the parent stood.
    pub from: Option<NodeId>,
    pub frame: Frame,
    pub is_aside: bool,
    pub(super) previous: Option<usize>,
}

/// All that `/undo` restores. Cloning one costs the same at any depth and length.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Undoable {
    pub top: Frame,
    pub labels: Arc<Labels>,
    pub attached: Arc<Vec<Part>>,
    pub choices: Arc<Vec<Option<NodeId>>>,
}

/// A command or turn that can be undone or redone, and what doing so restores.
#[derive(Clone, Debug, PartialEq)]
pub struct UndoStep {
    pub label: String,
    pub undoable: Undoable,
    pub edits: Vec<Arc<FileEdit>>,
}

/// How full the context is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gauge {
    /// The latest reported prompt, or else an estimate.
    pub shown: u64,
    pub is_estimate: bool,
    /// The best guess at the size of the next prompt.
    pub next: u64,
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
    /// The listing that the journal last stated.
    pub listed: Listing,
    pub(super) log: super::log::Log,
    pub(super) first_prompt: Option<String>,
    pub(super) parked: Vec<Frame>,
    pub(super) digressions: Vec<Digression>,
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
        std::iter::successors(Some(self.top()), |frame| frame.below.map(|index| &self.parked[index]))
    }

    /// The frame of that id, or the nearest below it if it has been popped.
    pub fn frame(&self, id: FrameId) -> &Frame {
        self.frames().find(|frame| frame.id <= id).expect("the first frame is 0")
    }

    /// The digressions that returned to `frame`, newest first.
    pub fn digressions(&self, frame: &Frame) -> impl Iterator<Item = &Digression> {
        let get = |index: Option<usize>| index.map(|index| &self.digressions[index]);
        std::iter::successors(get(frame.digression), move |digression| get(digression.previous))
    }

    /// The last message of every aside.
    pub fn asides(&self) -> impl Iterator<Item = Option<NodeId>> {
        self.digressions.iter().filter(|digression| digression.is_aside).map(|digression| digression.frame.head)
    }

    /// The changes that add a user's message to a frame's branch.
    pub fn prompt(&self, frame: FrameId, text: &str) -> Vec<Change> {
        let mut chain = self.tree.chain(self.frame(frame).head);
        chain.prompt(frame, text);
        chain.finish()
    }

    /// What was queued in the current frame. A line also passes to the parent if a macro pops its frame.
    pub fn queued_here(&self) -> impl Iterator<Item = &Queued> {
        self.queue.iter().filter(|item| self.is_for_here(item))
    }

    pub fn is_for_here(&self, item: &Queued) -> bool {
        let frame = if item.is_line { self.frame(item.frame).id } else { item.frame };
        frame == self.top().id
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
    pub fn gauge(&self, head: Option<NodeId>, model: &str, overhead: u64) -> Gauge {
        let node = self.tree.get(head);
        let history = node.map_or(0, |node| node.estimate);
        let guess = |tokens| Gauge { shown: tokens, is_estimate: true, next: tokens };
        let Some(measured) = self.tree.get(node.and_then(|node| node.measured)) else {
            return guess(history + overhead);
        };
        let prompt = measured.message.usage().unwrap_or_default().input;
        let next = prompt.saturating_add(measured.message.estimate() + history - measured.estimate);
        if measured.message.reply.as_ref().is_none_or(|reply| reply.model != model) {
            guess(next.max(history + overhead))
        } else if Some(measured.id) == head {
            Gauge { shown: prompt, is_estimate: false, next }
        } else {
            guess(next)
        }
    }

    /// The push points worth keeping warm: the main line's and the two nearest.
    pub fn cache_marks(&self, above: FrameId) -> Vec<NodeId> {
        const NEAREST: usize = 2;
        let below = self.frames().filter(|frame| frame.id < above);
        let mut marks: Vec<NodeId> = below.filter_map(|frame| frame.head).collect();
        marks.dedup();
        if marks.len() > NEAREST + 1 {
            marks.drain(NEAREST..marks.len() - 1);
        }
        marks
    }
}
