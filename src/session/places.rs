//! Where a snapshot holds a session's messages.

use std::sync::Arc;

use super::{Message, Node, NodeId, Retained, Session};

/// Both lists go by node id.
pub(super) struct Places {
    /// Whether a node has been seen, and then its place.
    of_nodes: Vec<Option<Option<usize>>>,
    /// The first place of the content that a node first held.
    of_origins: Vec<Option<u32>>,
}

impl Places {
    pub fn new(session: &Session) -> Self {
        let length = session.tree.next_id() as usize;
        Self { of_nodes: vec![None; length], of_origins: vec![None; length] }
    }

    pub fn add(&mut self, node: &Node, place: Option<usize>) {
        self.of_nodes[node.id as usize] = Some(place);
        self.add_content(node, place);
    }

    /// For a message that is saved elsewhere than where the node stands.
    pub fn add_content(&mut self, node: &Node, place: Option<usize>) {
        let first = &mut self.of_origins[node.origin as usize];
        *first = first.or(place.map(|place| place as u32));
    }

    pub fn has_seen(&self, node: &Node) -> bool {
        self.of_nodes[node.id as usize].is_some()
    }

    pub fn of_node(&self, id: Option<NodeId>) -> Option<usize> {
        self.of_nodes[id? as usize]?
    }

    pub fn of_origin(&self, origin: NodeId) -> Option<usize> {
        self.of_origins.get(origin as usize).copied().flatten().map(|place| place as usize)
    }

    pub fn of_node_or_copy(&self, node: &Node) -> Option<usize> {
        self.of_node(Some(node.id)).or(self.of_origin(node.origin))
    }
}

/// In a snapshot, `retained` has places where a session has ids.
pub(super) fn with_ids(retained: &Retained, node_id: impl Fn(usize) -> NodeId) -> Arc<Retained> {
    Arc::new(Retained { covers: retained.covers.iter().map(|place| node_id(*place as usize)).collect(), ..*retained })
}

/// The usage that was reported with a message is about the history that it was first said in.
pub(super) fn content_of(node: &Node, has_same_history: bool) -> Arc<Message> {
    let is_usage_stale = node.message.usage().is_some() && (!has_same_history || node.origin != node.id);
    if is_usage_stale { (*node.message).clone().without_usage().into() } else { node.message.clone() }
}
