//! Which messages a model may ask for again.

use std::collections::BTreeMap;

use super::{Frame, Node, NodeId, Role, Session};

/// By the id that a placeholder or a summary gives them.
pub struct Recallable<'a> {
    pub messages: BTreeMap<NodeId, &'a Node>,
    /// Each digression's number, and its first and last id.
    pub digressions: Vec<(usize, NodeId, NodeId)>,
}

impl Session {
    /// The frame's whole branch and the digressions, without what the user has deleted, edited away or cleared.
    pub fn recallable(&self, frame: &Frame) -> Recallable<'_> {
        let visibility = self.visibility_from(&[frame]);
        let mut nodes: Vec<&Node> =
            self.tree.ancestry(frame.head).filter(|node| node.message.role != Role::Note).collect();
        let mut digressions = Vec::new();
        for digression in self.digressions() {
            let own = visibility.messages_of(digression);
            if let (Some(number), Some((first, last))) = (digression.number, span_of_ids(own.iter().copied())) {
                digressions.push((number, first, last));
            }
            nodes.extend(own);
        }
        Recallable { messages: nodes.into_iter().map(|node| (node.origin, node)).collect(), digressions }
    }
}

/// The lowest and the highest id that these messages are recalled by.
pub fn span_of_ids<'a>(nodes: impl Iterator<Item = &'a Node>) -> Option<(NodeId, NodeId)> {
    nodes.map(|node| (node.origin, node.origin)).reduce(|(first, last), (id, _)| (first.min(id), last.max(id)))
}
