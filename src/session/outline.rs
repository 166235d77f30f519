//! The whole tree in reading order. Each line of talk runs straight down; what leaves it comes first, one level in.

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{FrameId, Message, Node, NodeId, Session};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SideBranch {
    Aside,
    Digression,
    Branch,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TreeRow {
    pub id: NodeId,
    pub message: Arc<Message>,
    /// How many side branches it is in.
    pub level: usize,
    pub opens: Option<SideBranch>,
    pub is_on_branch: bool,
    pub is_head: bool,
}

struct Walk<'a> {
    session: &'a Session,
    /// By the parent's id, with the roots at 0.
    children: Vec<Vec<&'a Node>>,
    branch: HashSet<NodeId>,
    aside_starts: HashSet<NodeId>,
    /// The next row is the last.
    waiting: Vec<TreeRow>,
}

impl Session {
    pub fn tree_rows(&self) -> Vec<TreeRow> {
        let mut children = vec![Vec::new(); self.tree.nodes().len() + 1];
        for node in self.tree.nodes() {
            children[node.parent.unwrap_or(0) as usize].push(node);
        }
        let mut walk = Walk {
            session: self,
            children,
            branch: self.tree.ancestry(self.head()).map(|node| node.id).collect(),
            aside_starts: self.asides().filter_map(|head| Some(self.tree.tail(head, 1).first()?.id)).collect(),
            waiting: Vec::new(),
        };
        walk.add_children(0, 0, 0, true);
        let mut rows = Vec::new();
        while let Some(row) = walk.waiting.pop() {
            walk.add_children(row.id, self.tree.node(row.id).frame, row.level, row.is_on_branch);
            rows.push(row);
        }
        rows
    }
}

impl Walk<'_> {
    fn add_children(&mut self, parent: NodeId, frame: FrameId, level: usize, is_on_branch: bool) {
        let mut children = std::mem::take(&mut self.children[parent as usize]);
        let goes_straight_on = |child: &&Node| {
            if is_on_branch { self.branch.contains(&child.id) } else { self.kind(child, frame) == SideBranch::Branch }
        };
        if let Some(index) = children.iter().rposition(goes_straight_on) {
            self.add(children.remove(index), level, None);
        }
        for child in children.into_iter().rev() {
            self.add(child, level + 1, Some(self.kind(child, frame)));
        }
    }

    fn kind(&self, child: &Node, parents_frame: FrameId) -> SideBranch {
        if self.aside_starts.contains(&child.id) {
            SideBranch::Aside
        } else if child.frame > parents_frame {
            SideBranch::Digression
        } else {
            SideBranch::Branch
        }
    }

    fn add(&mut self, node: &Node, level: usize, opens: Option<SideBranch>) {
        self.waiting.push(TreeRow {
            id: node.id,
            message: node.message.clone(),
            level,
            opens,
            is_on_branch: self.branch.contains(&node.id),
            is_head: self.session.head() == Some(node.id),
        });
    }
}
