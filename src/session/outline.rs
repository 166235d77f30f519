//! The whole tree in reading order. Each line of talk runs straight down; what leaves it comes first, one level in.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Digression, DigressionKind, Message, Node, NodeId, Role, Session};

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
    /// The number of the digression that it is in, if that can be reopened.
    pub digression: Option<usize>,
    pub is_on_branch: bool,
    pub is_head: bool,
}

struct TreeWalk<'a> {
    session: &'a Session,
    /// By the parent's id, with the roots at 0.
    children: Vec<Vec<&'a Node>>,
    branch: HashSet<NodeId>,
    digressions: HashMap<NodeId, &'a Digression>,
    /// The next row is the last.
    waiting: Vec<TreeRow>,
}

impl Session {
    pub fn tree_rows(&self) -> Vec<TreeRow> {
        let branch: HashSet<NodeId> = self.tree.ancestry(self.head()).map(|node| node.id).collect();
        let digressions = self.digressions_by_node();
        let mut walk = TreeWalk { session: self, children: Vec::new(), branch, digressions, waiting: Vec::new() };
        walk.find_children();
        walk.add_children(None, 0, true);
        let mut rows = Vec::new();
        while let Some(row) = walk.waiting.pop() {
            walk.add_children(Some(row.id), row.level, row.is_on_branch);
            rows.push(row);
        }
        rows
    }
}

impl TreeWalk<'_> {
    /// A message is left out where it is a dead end that a later copy has made needless, as after `/push back=N`.
    /// A note gets no row either, unless the branch ends there.
    fn find_children(&mut self) {
        let tree = &self.session.tree;
        let heads: HashSet<Option<NodeId>> = self.session.frames().map(|frame| frame.head).collect();
        let mut copied = HashSet::new();
        self.children = vec![Vec::new(); tree.nodes().len() + 1];
        for node in tree.nodes().iter().rev() {
            let mut below = std::mem::take(&mut self.children[node.id as usize]);
            let is_in_use = heads.contains(&Some(node.id)) || self.digressions.contains_key(&node.id);
            let siblings = &mut self.children[node.parent.unwrap_or(0) as usize];
            if node.message.role == Role::Note && self.session.head() != Some(node.id) {
                siblings.append(&mut below);
            } else if is_in_use || !below.is_empty() || !copied.contains(&node.origin) {
                siblings.push(node);
                self.children[node.id as usize] = below;
            }
            if node.origin != node.id && (node.frame > 0 || tree.node(node.origin).frame > 0) {
                copied.insert(node.origin);
            }
        }
    }

    fn add_children(&mut self, parent: Option<NodeId>, level: usize, is_on_branch: bool) {
        // Newest first.
        let mut children = std::mem::take(&mut self.children[parent.unwrap_or(0) as usize]);
        let goes_straight_on = |child: &&Node| {
            if is_on_branch { self.branch.contains(&child.id) } else { self.kind(child, parent) == SideBranch::Branch }
        };
        if let Some(index) = children.iter().position(goes_straight_on) {
            self.add(children.remove(index), level, None);
        }
        for child in children {
            self.add(child, level + 1, Some(self.kind(child, parent)));
        }
    }

    fn kind(&self, child: &Node, parent: Option<NodeId>) -> SideBranch {
        let of_parent = parent.and_then(|id| self.digressions.get(&id));
        let parents_frame = self.session.tree.get(parent).map_or(0, |node| node.frame);
        match self.digressions.get(&child.id) {
            Some(own) if of_parent.is_some_and(|of_parent| of_parent.number == own.number) => SideBranch::Branch,
            Some(own) if own.kind == DigressionKind::Aside => SideBranch::Aside,
            Some(_) => SideBranch::Digression,
            None if child.frame > parents_frame => SideBranch::Digression,
            None => SideBranch::Branch,
        }
    }

    fn add(&mut self, node: &Node, level: usize, opens: Option<SideBranch>) {
        self.waiting.push(TreeRow {
            id: node.id,
            message: node.message.clone(),
            level,
            opens,
            digression: self.digressions.get(&node.id).and_then(|digression| digression.number),
            is_on_branch: self.branch.contains(&node.id),
            is_head: self.session.head() == Some(node.id),
        });
    }
}
