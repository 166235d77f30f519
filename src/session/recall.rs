//! Which messages a model may ask for again.

use std::collections::BTreeMap;

use super::{Frame, Node, NodeId, Role, Session, Tree};

/// By the id that a placeholder or a summary gives them.
pub struct Recallable<'a> {
    pub messages: BTreeMap<NodeId, &'a Node>,
    /// Each digression's number, and its first and last id.
    pub digressions: Vec<(usize, NodeId, NodeId)>,
}

impl Session {
    /// The frame's whole branch and the digressions without what the user has deleted or edited away.
    pub fn recallable(&self, frame: &Frame) -> Recallable<'_> {
        let removed = self.removed();
        let is_kept = |node: &&Node| !removed.contains_key(&node.origin);
        let mut nodes: Vec<&Node> =
            self.tree.ancestry(frame.head).filter(|node| node.message.role != Role::Note).collect();
        let mut digressions = Vec::new();
        for digression in self.digressions() {
            let own: Vec<&Node> = digression.own(&self.tree).into_iter().filter(is_kept).collect();
            if let (Some(number), Some((first, last))) = (digression.number, span(own.iter().copied())) {
                digressions.push((number, first, last));
            }
            nodes.extend(own);
        }
        Recallable { messages: nodes.into_iter().map(|node| (node.origin, node)).collect(), digressions }
    }
}

fn span<'a>(nodes: impl Iterator<Item = &'a Node>) -> Option<(NodeId, NodeId)> {
    nodes.map(|node| (node.origin, node.origin)).reduce(|(first, last), (id, _)| (first.min(id), last.max(id)))
}

impl Tree {
    /// The lowest and the highest id on the branch that ends at `head`.
    pub fn ids_up_to(&self, head: Option<NodeId>) -> Option<(NodeId, NodeId)> {
        span(self.ancestry(head))
    }
}
