//! Frames lifted out of a session: what save, load, fork and import pass around.

use std::sync::Arc;

use super::{Change, Frame, FrameId, Message, NodeId, Session, Settings};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Snapshot {
    /// From the bottom of the stack up.
    pub frames: Vec<SavedFrame>,
    messages: Vec<SavedMessage>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SavedFrame {
    pub settings: Settings,
    head: Option<usize>,
    /// How many of the messages belong to this frame and those below it.
    end: usize,
}

#[derive(Clone, Debug, PartialEq)]
struct SavedMessage {
    parent: Option<usize>,
    owner: usize,
    message: Arc<Message>,
}

impl Snapshot {
    pub fn linear(settings: Settings, messages: Vec<Message>) -> Self {
        let saved = |(index, message): (usize, Message)| SavedMessage {
            parent: index.checked_sub(1),
            owner: 0,
            message: message.into(),
        };
        let frame = SavedFrame { settings, head: messages.len().checked_sub(1), end: messages.len() };
        Self { frames: vec![frame], messages: messages.into_iter().enumerate().map(saved).collect() }
    }

    pub fn messages(&self) -> impl ExactSizeIterator<Item = &Message> {
        self.messages.iter().map(|saved| &*saved.message)
    }

    /// Whether saving this over `older` loses none of its messages.
    pub fn extends(&self, older: &Snapshot) -> bool {
        let same = |(new, old): (&Message, &Message)| new.role == old.role && new.parts == old.parts;
        older.messages.len() <= self.messages.len() && self.messages().zip(older.messages()).all(same)
    }
}

impl Session {
    pub fn snapshot(&self, whole_stack: bool) -> Snapshot {
        if whole_stack { self.snapshot_of_stack_at(self.head()) } else { self.snapshot_at(self.head()) }
    }

    /// Every frame, with the current one's branch ending at `head`.
    pub fn snapshot_of_stack_at(&self, head: Option<NodeId>) -> Snapshot {
        let top = Frame { head, ..self.top().clone() };
        let mut frames: Vec<&Frame> = [&top].into_iter().chain(self.frames().skip(1)).collect();
        frames.reverse();
        self.lift(&frames)
    }

    /// The current frame's settings, with the branch that ends at `head`.
    pub fn snapshot_at(&self, head: Option<NodeId>) -> Snapshot {
        self.lift(&[&Frame { head, ..self.top().clone() }])
    }

    fn lift(&self, frames: &[&Frame]) -> Snapshot {
        let mut snapshot = Snapshot::default();
        // By node id: whether it has been seen, and then its place in the snapshot.
        let mut places: Vec<Option<Option<usize>>> = vec![None; self.tree.next_id() as usize];
        for (level, frame) in frames.iter().enumerate() {
            let unseen: Vec<_> =
                self.tree.ancestry(frame.head).take_while(|node| places[node.id as usize].is_none()).collect();
            for node in unseen.into_iter().rev() {
                let parent = node.parent.and_then(|id| places[id as usize]?);
                // An empty message only marks where a damaged file lost one.
                if node.message.parts.is_empty() {
                    places[node.id as usize] = Some(parent);
                    continue;
                }
                let owner = frames[..=level].partition_point(|frame| frame.id <= node.frame).saturating_sub(1);
                let message = match node.message.usage() {
                    Some(_) if node.origin != node.id => (*node.message).clone().without_usage().into(),
                    _ => node.message.clone(),
                };
                places[node.id as usize] = Some(Some(snapshot.messages.len()));
                snapshot.messages.push(SavedMessage { parent, owner, message });
            }
            let head = frame.head.and_then(|id| places[id as usize]?);
            snapshot.frames.push(SavedFrame {
                settings: (*frame.settings).clone(),
                head,
                end: snapshot.messages.len(),
            });
        }
        snapshot
    }

    /// Puts the snapshot's frames in place of the current frame.
    pub fn graft(&self, snapshot: &Snapshot) -> Vec<Change> {
        let node_id = |index: usize| self.tree.next_id() + index as NodeId;
        let frame_id = |level: usize| if level == 0 { self.top().id } else { self.last_frame + level as FrameId };
        let mut changes = Vec::new();
        let mut settings = self.settings();
        let mut start = 0;
        for (level, frame) in snapshot.frames.iter().enumerate() {
            if level > 0 {
                changes.push(Change::Push(frame_id(level)));
            }
            changes.extend(settings.changes_to(&frame.settings));
            changes.extend((start..frame.end).map(|index| {
                let SavedMessage { parent, owner, message } = snapshot.messages[index].clone();
                Change::Say {
                    id: node_id(index),
                    parent: parent.map(node_id),
                    frame: frame_id(owner),
                    attach: false,
                    message,
                }
            }));
            changes.push(Change::Head(frame.head.map(node_id)));
            settings = &frame.settings;
            start = frame.end;
        }
        changes
    }
}
