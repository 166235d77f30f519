//! Which messages are still visible from a frame, after what the user has deleted, edited away or cleared.
//!
//! A frame sees all of its own branch, whatever another frame has removed from its own. Any other message is hidden
//! if a removal that has not been undone has taken it from some branch. Whatever brings messages from elsewhere
//! onto a branch, or out of the session, asks [`Visibility::version`].

use std::collections::{HashMap, HashSet};

use super::state::Removal;
use super::tree::Chain;
use super::{Digression, DigressionKind, Frame, FrameId, Node, NodeId, Role, Session};

/// The labels of the steps that take text off a branch because the user wants it gone.
pub const DELETE_STEP: &str = "/delete";
pub const EDIT_STEP: &str = "/edit";
pub const RESEND_STEP: &str = "/edit, with its new reply";
pub const RESET_STEP: &str = "/session reset";

pub struct Visibility<'a> {
    session: &'a Session,
    /// By origin. It stays empty while nothing is removed.
    on_branch: HashSet<NodeId>,
    /// By origin, the end of its latest removal and its next version.
    removed: HashMap<NodeId, (NodeId, Option<NodeId>)>,
    /// Nodes with lower ids have been cleared: everywhere, and in each frame that has been left.
    cleared: NodeId,
    cleared_in: HashMap<FrameId, NodeId>,
    end_of_latest: NodeId,
}

impl Session {
    /// Call it just before a step with this label moves the top frame's head.
    pub(super) fn note_removal(&mut self, label: &str, new_head: Option<NodeId>) {
        if ![DELETE_STEP, EDIT_STEP, RESEND_STEP, RESET_STEP].contains(&label) {
            return;
        }
        let removal = Removal {
            end: self.tree.next_id(),
            messages: self.messages_lost_by(new_head),
            cleared_frame: (label == RESET_STEP).then_some(self.top().first_id),
            previous: self.undoable.last_removal.replace(self.removals.len()),
        };
        self.removals.push(removal);
    }

    fn messages_lost_by(&self, new_head: Option<NodeId>) -> Vec<(NodeId, Option<NodeId>)> {
        let mut old = self.tree.ancestry(self.head()).peekable();
        let mut new = self.tree.ancestry(new_head).peekable();
        let mut lost = Vec::new();
        let mut kept = HashSet::new();
        let mut rewritten = None;
        // A node is newer than its parent, so the two meet where the branches part.
        while old.peek().map(|node| node.id) != new.peek().map(|node| node.id) {
            if old.peek().map(|node| node.id) > new.peek().map(|node| node.id) {
                lost.extend(old.next());
            } else if let Some(node) = new.next() {
                kept.insert(node.origin);
                rewritten = rewritten.or(Some(node).filter(|node| node.origin == node.id));
            }
        }
        lost.retain(|node| !kept.contains(&node.origin));
        // A step says at most one message anew, in place of the first of its role that is lost.
        let replaced = rewritten.and_then(|new| lost.iter().rfind(|old| old.message.role == new.message.role));
        let next_version = |node: &Node| rewritten.filter(|_| replaced.is_some_and(|old| old.id == node.id));
        lost.iter().map(|node| (node.origin, next_version(node).map(|next| next.id))).collect()
    }

    /// From the first of `frames`. The branches of the others count as its own.
    pub fn visibility_from(&self, frames: &[&Frame]) -> Visibility<'_> {
        let get = |index: Option<usize>| index.map(|index| &self.removals[index]);
        let mut removed = HashMap::new();
        let mut resets = HashMap::new();
        for removal in std::iter::successors(get(self.undoable.last_removal), |removal| get(removal.previous)) {
            if let Some(frame) = removal.cleared_frame {
                resets.entry(frame).or_insert(removal.end);
            }
            for (origin, next_version) in &removal.messages {
                removed.entry(*origin).or_insert((removal.end, *next_version));
            }
        }
        let end_of_latest = get(self.undoable.last_removal).map_or(0, |removal| removal.end);
        let heads = frames.iter().map(|frame| frame.head).filter(|_| end_of_latest > 0);
        let stack = self.frames().filter(|below| !resets.is_empty() && below.id <= frames[0].id);
        Visibility {
            session: self,
            on_branch: heads.flat_map(|head| self.tree.ancestry(head)).map(|node| node.origin).collect(),
            removed,
            cleared: stack.filter_map(|frame| resets.get(&frame.first_id).copied()).max().unwrap_or(0),
            cleared_in: self.resets_by_frame(resets),
            end_of_latest,
        }
    }

    pub fn visibility(&self) -> Visibility<'_> {
        self.visibility_from(&[self.top()])
    }

    /// Passes each reset on to the digressions of its frame, under every id that they have had.
    fn resets_by_frame(&self, mut resets: HashMap<FrameId, NodeId>) -> HashMap<FrameId, NodeId> {
        if resets.is_empty() {
            return resets;
        }
        let mut entries: Vec<&Digression> = self.entries().collect();
        entries.sort_by_key(|entry| entry.frame.first_id);
        for Digression { frame, parent, .. } in entries {
            let end = resets.get(parent).max(resets.get(&frame.first_id)).copied().unwrap_or(0);
            resets.extend([(frame.first_id, end), (frame.id, end)]);
        }
        resets
    }
}

impl<'a> Visibility<'a> {
    /// The message as the user has left it, or `None` if it is hidden.
    pub fn version(&self, mut node: &'a Node) -> Option<&'a Node> {
        while !self.on_branch.contains(&node.origin) {
            let cleared = self.cleared_in.get(&node.frame).map_or(self.cleared, |end| self.cleared.max(*end));
            // A result of `recall` may quote what has been removed since.
            if node.id < cleared || node.id < self.end_of_latest && node.message.is_recalled() {
                return None;
            }
            match self.removed.get(&node.origin) {
                Some((end, next_version)) if node.id < *end => node = self.session.tree.get(*next_version)?,
                _ => break,
            }
        }
        Some(node)
    }

    fn is_changed(&self, node: &'a Node) -> bool {
        self.version(node).is_none_or(|version| version.id != node.id)
    }

    /// A digression's own messages, oldest first.
    pub fn messages_of(&self, digression: &Digression) -> Vec<&'a Node> {
        let tree = &self.session.tree;
        // A helper's task and answer repeat its call and that call's result.
        let caller = || tree.ancestry(digression.from).find(|node| node.message.role != Role::Tool);
        if digression.kind == DigressionKind::Helper && caller().is_some_and(|caller| self.is_changed(caller)) {
            return Vec::new();
        }
        digression.own(tree).into_iter().filter_map(|node| self.version(node)).collect()
    }

    /// Whether it had messages, and none is left.
    pub fn hides(&self, digression: &Digression) -> bool {
        self.end_of_latest > 0
            && self.messages_of(digression).is_empty()
            && !digression.own(&self.session.tree).is_empty()
    }

    /// The branch that ends in `head`, with only what is visible.
    pub fn branch(&self, head: Option<NodeId>) -> Chain {
        let tree = &self.session.tree;
        let path = tree.path(head.filter(|_| self.end_of_latest > 0));
        let Some(first_changed) = path.iter().position(|node| self.is_changed(node)) else { return tree.chain(head) };
        let mut chain = self.session.chain_before(&path, first_changed);
        let mut is_previous_kept = true;
        for node in &path[first_changed..] {
            let version = match node.message.role {
                Role::Summary => None,
                // It is about the request before it.
                Role::Note if !is_previous_kept => None,
                _ => self.version(node),
            };
            is_previous_kept = version.is_some();
            if let Some(version) = version {
                chain.link(node.frame, version);
            }
        }
        chain
    }
}
