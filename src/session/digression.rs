//! The frames that have been popped, and taking one up again.
//!
//! Each pop adds an entry that points to the one before, and an undo step holds only the last. So neither copies the list.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{
    Change, Digression, DigressionKind, Frame, FrameId, LoadedDigression, Node, NodeId, Retained, Session, Tree,
};

impl Digression {
    /// An aside of format 1 was said in its parent's frame.
    pub fn has_own_frame(&self) -> bool {
        self.frame.first_id != self.parent
    }

    /// Oldest first, and visible or not.
    pub(super) fn own<'a>(&self, tree: &'a Tree) -> Vec<&'a Node> {
        if self.has_own_frame() { tree.own_in_order(&self.frame) } else { tree.tail(self.frame.head, 1) }
    }
}

/// Deciding.
impl Session {
    /// Newest first.
    pub(super) fn entries(&self) -> impl Iterator<Item = &Digression> {
        let get = |index: Option<usize>| index.map(|index| &self.digressions[index]);
        std::iter::successors(get(self.undoable.last_digression), move |entry| get(entry.previous))
    }

    /// Each as it was left last, in the order in which they were first left.
    pub fn digressions(&self) -> Vec<&Digression> {
        let mut seen = HashSet::new();
        let mut all: Vec<&Digression> = self.entries().filter(|entry| seen.insert(entry.key)).collect();
        all.sort_by_key(|digression| (digression.number, digression.key));
        all
    }

    pub fn digression_count(&self) -> usize {
        self.entries().next().map_or(0, |entry| entry.count)
    }

    pub fn digression(&self, number: usize) -> Option<&Digression> {
        self.entries().find(|entry| entry.number == Some(number))
    }

    /// The one that a pop has just left, whether or not it has a number.
    pub fn last_left(&self) -> Option<&Digression> {
        self.entries().next()
    }

    /// The one with a number that was left last, and is not on the stack again.
    pub fn latest_digression(&self) -> Option<&Digression> {
        self.entries().find(|entry| entry.number.is_some() && self.reopening(entry).is_none())
    }

    /// The frame of the stack that has taken it up again.
    pub fn reopening(&self, digression: &Digression) -> Option<&Frame> {
        self.frames().find(|frame| frame.reopens == Some(digression.key))
    }

    /// The digression that a frame takes up again, as it was left.
    fn reopened_by(&self, frame: &Frame) -> Option<&Digression> {
        let key = frame.reopens?;
        self.entries().find(|entry| entry.key == key)
    }

    /// By the id of each message of a digression that is not on the stack, that digression.
    pub fn digressions_by_node(&self) -> HashMap<NodeId, &Digression> {
        let mut owners = HashMap::new();
        for digression in self.digressions().into_iter().filter(|digression| self.reopening(digression).is_none()) {
            owners.extend(digression.own(&self.tree).into_iter().map(|node| (node.id, digression)));
        }
        owners
    }

    /// `None` if all that was said in it has been deleted or cleared.
    pub fn reopen(&self, digression: &Digression, number: usize) -> Option<Vec<Change>> {
        let id = self.next_frame_id();
        let visibility = Some(self.visibility()).filter(|visibility| !visibility.hides(digression))?;
        let mut chain;
        if digression.has_own_frame() {
            chain = visibility.branch(digression.frame.head);
        } else {
            chain = visibility.branch(digression.own(&self.tree).first()?.parent);
            for node in visibility.messages_of(digression) {
                chain.link(id, node);
            }
        }
        let mut changes = vec![Change::Reopen { number, id }];
        if chain.head != digression.frame.head {
            changes.extend(chain.finish());
        }
        Some(changes)
    }

    /// The digression of the stack's own that `digression` lies in, or itself. `by_frame` holds all, by their first ids.
    pub(super) fn outermost<'a>(
        digression: &'a Digression,
        by_frame: &HashMap<FrameId, &'a Digression>,
    ) -> &'a Digression {
        let mut outer = digression;
        // A parent is older than its child, whatever a file says.
        while let Some(next) = by_frame.get(&outer.parent).filter(|next| next.parent < outer.parent) {
            outer = next;
        }
        outer
    }

    /// Those that have a frame of their own and are not on the stack, by their first ids.
    pub(super) fn digressions_by_frame(&self) -> HashMap<FrameId, &Digression> {
        let mut all = self.digressions();
        all.retain(|digression| digression.has_own_frame() && self.reopening(digression).is_none());
        all.into_iter().map(|digression| (digression.frame.first_id, digression)).collect()
    }
}

/// Applying.
impl Session {
    /// An entry for a frame that is left for the first time, from the top one.
    pub(super) fn first_entry(&self, frame: Frame, kind: DigressionKind) -> Digression {
        Digression {
            number: None,
            parent: self.top().first_id,
            from: self.head(),
            frame,
            kind,
            key: self.digressions.len(),
            count: 0,
            previous: None,
        }
    }

    pub(super) fn add_entry(&mut self, mut entry: Digression) {
        entry.count = self.digression_count();
        let has_messages = !entry.has_own_frame() || self.tree.own(&entry.frame).next().is_some();
        if entry.number.is_none() && has_messages {
            entry.count += 1;
            entry.number = Some(entry.count);
        }
        if let Some(entries) = self.asides.get_mut(&entry.frame.id) {
            entries.push(self.digressions.len());
        }
        entry.previous = self.undoable.last_digression.replace(self.digressions.len());
        self.digressions.push(entry);
    }

    pub(super) fn leave_top_frame(&mut self, kind: DigressionKind) {
        let Some(below) = self.top().below else { return };
        let frame = std::mem::replace(&mut self.undoable.top, self.parked[below].clone());
        if kind == DigressionKind::Aside {
            self.asides.insert(frame.id, Vec::new());
        }
        let entry = match self.reopened_by(&frame) {
            Some(earlier) => Digression { frame, ..earlier.clone() },
            None => self.first_entry(frame, kind),
        };
        self.add_entry(entry);
    }

    pub(super) fn list_loaded(&mut self, loaded: LoadedDigression) {
        let LoadedDigression { frame: id, parent, from, head, kind, settings, retained } = loaded;
        if kind == DigressionKind::Helper && id > self.last_frame {
            self.asides.insert(id, Vec::new());
        }
        self.last_frame = self.last_frame.max(id);
        let frame = Frame { id, first_id: id, head: Some(head), settings, retained, ..Frame::default() };
        self.add_entry(Digression { parent, from, ..self.first_entry(frame, kind) });
    }

    pub(super) fn push_digression(&mut self, number: usize, id: FrameId) {
        let Some(digression) = self.digression(number) else { return };
        let frame = Frame {
            id,
            first_id: if digression.has_own_frame() { digression.frame.first_id } else { id },
            depth: self.top().depth + 1,
            head: digression.frame.head,
            settings: digression.frame.settings.clone(),
            retained: digression.frame.retained.clone(),
            trim: digression.frame.trim,
            left_out: digression.frame.left_out,
            is_private: digression.frame.is_private,
            reopens: Some(digression.key),
            ..Frame::default()
        };
        self.put_on_top(frame);
        self.last_frame = id;
    }

    pub(super) fn note_retained(&mut self, retained: Arc<Retained>) {
        if let Some(index) = self.undoable.last_digression {
            self.digressions[index].frame.retained.push(retained);
        }
    }

    pub(super) fn forget_digressions(&mut self) {
        let by_frame = self.digressions_by_frame();
        let stays = |digression: &&Digression| {
            self.reopening(digression).is_some() || Self::outermost(digression, &by_frame).parent != self.top().first_id
        };
        let staying: Vec<Digression> = self.digressions().into_iter().filter(stays).cloned().collect();
        self.undoable.last_digression = None;
        for digression in staying {
            self.add_entry(Digression { number: None, ..digression });
        }
    }
}
