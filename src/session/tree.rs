//! Every message of a session, each with its parent.

use std::sync::Arc;

use super::{Change, FrameId, Message, NodeId, Role};

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub id: NodeId,
    pub parent: Option<NodeId>,
    pub frame: FrameId,
    /// The node that first held this content.
    pub origin: NodeId,
    pub message: Arc<Message>,
    // Running sums from the root, so that no status line has to walk a history.
    pub length: u32,
    pub exchanges: u32,
    /// Estimated tokens since the latest summary.
    pub estimate: u64,
    /// How many of those trimming can take away.
    pub trimmable: u32,
    /// The nearest reply whose reported usage is about this very branch.
    pub measured: Option<NodeId>,
}

/// An arena, so that nothing recurses over a long history.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tree {
    nodes: Vec<Node>,
}

impl Tree {
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn next_id(&self) -> NodeId {
        self.nodes.len() as NodeId + 1
    }

    pub fn contains(&self, id: NodeId) -> bool {
        (1..self.next_id()).contains(&id)
    }

    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize - 1]
    }

    pub fn get(&self, id: Option<NodeId>) -> Option<&Node> {
        id.map(|id| self.node(id))
    }

    pub fn length(&self, head: Option<NodeId>) -> usize {
        self.get(head).map_or(0, |node| node.length as usize)
    }

    pub fn exchanges(&self, head: Option<NodeId>) -> usize {
        self.get(head).map_or(0, |node| node.exchanges as usize)
    }

    pub fn awaits_reply(&self, head: Option<NodeId>) -> bool {
        self.get(head).is_some_and(|node| matches!(node.message.role, Role::User | Role::Tool))
    }

    /// From `head` back to the root.
    pub fn ancestry(&self, head: Option<NodeId>) -> impl Iterator<Item = &Node> {
        std::iter::successors(self.get(head), |node| self.get(node.parent))
    }

    /// From the root to `head`.
    pub fn path(&self, head: Option<NodeId>) -> Vec<&Node> {
        back_to(self.ancestry(head), |_| false)
    }

    /// What a model is sent: the path from its latest summary on.
    pub fn context(&self, head: Option<NodeId>) -> Vec<&Node> {
        back_to(self.ancestry(head), |node| node.message.role == Role::Summary)
    }

    /// The last `count` exchanges of the path to `head`.
    pub fn tail(&self, head: Option<NodeId>, count: usize) -> Vec<&Node> {
        let mut left = count;
        let nodes = self.ancestry(head.filter(|_| count > 0));
        back_to(nodes, |node| {
            left -= usize::from(node.message.role == Role::User);
            left == 0
        })
    }

    pub(super) fn add(&mut self, parent: Option<NodeId>, frame: FrameId, origin: NodeId, message: Arc<Message>) {
        let id = self.next_id();
        let before = self.get(parent);
        let context = before.filter(|_| message.role != Role::Summary);
        let is_measured = origin == id && message.usage().is_some_and(|usage| usage.input > 0);
        let node = Node {
            id,
            parent,
            frame,
            origin,
            length: before.map_or(0, |node| node.length) + 1,
            exchanges: before.map_or(0, |node| node.exchanges) + u32::from(message.role == Role::User),
            estimate: context.map_or(0, |node| node.estimate) + message.estimate(),
            trimmable: context.map_or(0, |node| node.trimmable).saturating_add(self.trimmable_in(&message, parent)),
            measured: if is_measured { Some(id) } else { context.and_then(|node| node.measured) },
            message,
        };
        self.nodes.push(node);
    }

    pub fn chain(&self, from: Option<NodeId>) -> Chain {
        Chain { next: self.next_id(), head: from, changes: Vec::new() }
    }
}

/// Takes newest-first nodes up to and including the first that `is_start`, and returns them oldest first.
pub(super) fn back_to<'a>(
    nodes: impl Iterator<Item = &'a Node>,
    mut is_start: impl FnMut(&Node) -> bool,
) -> Vec<&'a Node> {
    let mut taken = Vec::new();
    for node in nodes {
        taken.push(node);
        if is_start(node) {
            break;
        }
    }
    taken.reverse();
    taken
}

/// Builds the changes that grow a branch, one node after another.
pub struct Chain {
    next: NodeId,
    pub head: Option<NodeId>,
    pub changes: Vec<Change>,
}

impl Chain {
    fn step(&mut self) -> (NodeId, Option<NodeId>) {
        let id = self.next;
        self.next += 1;
        (id, self.head.replace(id))
    }

    pub fn say(&mut self, frame: FrameId, message: impl Into<Arc<Message>>) -> NodeId {
        let (id, parent) = self.step();
        self.changes.push(Change::Say { id, parent, frame, attach: false, message: message.into() });
        id
    }

    /// Says a user message together with the attachments that wait for it.
    pub fn prompt(&mut self, frame: FrameId, message: Message) -> NodeId {
        let (id, parent) = self.step();
        self.changes.push(Change::Say { id, parent, frame, attach: true, message: message.into() });
        id
    }

    pub fn link(&mut self, frame: FrameId, node: &Node) {
        let (id, parent) = self.step();
        self.changes.push(Change::Link { id, parent, frame, of: node.origin });
    }

    /// Repeats nodes on this branch; each stays with the frame that owned it.
    pub fn relink(&mut self, nodes: &[&Node]) {
        for node in nodes {
            self.link(node.frame, node);
        }
    }

    /// The changes, ending with the one that makes this branch current.
    pub fn finish(mut self) -> Vec<Change> {
        self.changes.push(Change::Head(self.head));
        self.changes
    }
}
