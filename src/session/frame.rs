//! A frame, on the stack or off it.

use std::sync::Arc;

use super::{DigressionKind, FrameId, NodeId, Retained, Settings, Waiting};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Frame {
    pub id: FrameId,
    /// The id of its first push. A digression that is reopened gets a new `id`, and keeps this.
    pub first_id: FrameId,
    pub depth: u32,
    pub head: Option<NodeId>,
    pub settings: Arc<Settings>,
    /// What pops have retained for it during its turn.
    pub waiting: Vec<Arc<Waiting>>,
    /// One for each earlier pop of it that brought something back.
    pub retained: Vec<Arc<Retained>>,
    pub trim: Trim,
    /// Estimated tokens that digressions have kept out of its context.
    pub left_out: u64,
    /// It works in a copy of the project of its own, and so do the frames above it.
    pub is_private: bool,
    /// Index into `Session::parked`.
    pub(super) below: Option<usize>,
    /// The number, from 1, of the undo step that last set its head. The rest of a turn belongs to that step.
    pub(super) step: usize,
    /// Where the messages lie that pops have last added in a row.
    pub(super) joined: Option<Joined>,
    /// The key of the digression that it takes up again.
    pub(super) reopens: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Joined {
    pub head_before: Option<NodeId>,
    pub head_after: Option<NodeId>,
}

impl Frame {
    /// Its head, less the messages that pops have added at the very end.
    pub(super) fn head_before_joins(&self) -> Option<NodeId> {
        self.joined.filter(|joined| joined.head_after == self.head).map_or(self.head, |joined| joined.head_before)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Trim {
    /// How many messages from the start of the branch.
    pub length: u32,
    /// The usage of an older node than this was reported for another prompt.
    pub(super) since: NodeId,
}

/// A popped frame, an aside or a helper.
#[derive(Clone, Debug, PartialEq)]
pub struct Digression {
    /// From 1, in the order in which they were first left. One in which nothing was said has none.
    pub number: Option<usize>,
    /// The first id of the frame that it was taken from, and where that stood.
    pub parent: FrameId,
    pub from: Option<NodeId>,
    pub frame: Frame,
    pub kind: DigressionKind,
    /// The same in every entry of one digression.
    pub(super) key: usize,
    /// How many have a number, up to this entry.
    pub(super) count: usize,
    pub(super) previous: Option<usize>,
}
