//! Frames lifted out of a session: what save, load, fork and import pass around.

use std::collections::HashSet;
use std::sync::Arc;

use super::places::{Places, content_of, with_ids};
use super::saved_digressions::SavedDigressions;
use super::{Change, Frame, FrameId, Message, Node, NodeId, Retained, Session, Settings};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Snapshot {
    /// From the bottom of the stack up.
    pub frames: Vec<SavedFrame>,
    messages: Vec<SavedMessage>,
    digressions: SavedDigressions,
}

/// How much of a session a snapshot takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Extent {
    /// Where the top frame's branch ends.
    pub head: Option<NodeId>,
    /// The user chose `head` to go back to, so what came later stays behind.
    pub is_cut: bool,
    pub whole_stack: bool,
    pub digressions: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SavedFrame {
    pub settings: Settings,
    /// How many of its messages are sent trimmed.
    pub trimmed: u32,
    head: Option<usize>,
    retained: Vec<Retained>,
    /// How many of the messages belong to this frame and those below it.
    end: usize,
}

#[derive(Clone, Debug, PartialEq)]
struct SavedMessage {
    parent: Option<usize>,
    owner: usize,
    message: Arc<Message>,
}

/// Another tool's messages, each with the place of its parent.
#[derive(Default)]
pub struct Branches {
    messages: Vec<SavedMessage>,
    pub head: Option<usize>,
}

impl Branches {
    /// Adds a branch, whose end becomes the head.
    pub fn extend(&mut self, parent: Option<usize>, messages: Vec<Message>) {
        self.head = parent;
        for message in messages {
            let parent = self.head.replace(self.messages.len());
            self.messages.push(SavedMessage { parent, owner: 0, message: message.into() });
        }
    }
}

impl Snapshot {
    pub fn linear(settings: Settings, messages: Vec<Message>) -> Self {
        let mut branches = Branches::default();
        branches.extend(None, messages);
        Self::branched(settings, branches)
    }

    pub fn branched(settings: Settings, Branches { messages, head }: Branches) -> Self {
        let frame = SavedFrame { settings, trimmed: 0, retained: Vec::new(), head, end: messages.len() };
        Self { frames: vec![frame], messages, ..Self::default() }
    }

    /// Those that lead to the first frame's head, from the last.
    pub fn messages_in_view(&self) -> impl Iterator<Item = &Message> {
        let places = std::iter::successors(self.frames[0].head, |place| self.messages[*place].parent);
        places.map(|place| &*self.messages[place].message)
    }

    pub fn messages(&self) -> impl ExactSizeIterator<Item = &Message> {
        self.messages.iter().map(|saved| &*saved.message)
    }

    pub fn digression_count(&self) -> usize {
        self.digressions.list.len()
    }

    /// Those that the frames do not hold too.
    pub fn messages_of_digressions(&self) -> impl Iterator<Item = &Message> {
        self.digressions.original_messages()
    }

    /// Each frame's and each digression's.
    pub fn settings_mut(&mut self) -> impl Iterator<Item = &mut Settings> {
        let of_frames = self.frames.iter_mut().map(|frame| &mut frame.settings);
        of_frames.chain(self.digressions.list.iter_mut().map(|digression| &mut digression.settings))
    }

    /// Whether saving this over `older` loses none of its messages.
    pub fn extends(&self, older: &Snapshot) -> bool {
        let starts_with = |new: &[&Message], old: &[&Message]| {
            old.len() <= new.len()
                && new.iter().zip(old).all(|(new, old)| new.role == old.role && new.parts == old.parts)
        };
        let new_digressions = self.digressions.messages_of_each();
        // As a rule it has kept its number.
        let is_kept = |(index, old): (usize, &Vec<&Message>)| {
            new_digressions.get(index).into_iter().chain(&new_digressions).any(|new| starts_with(new, old))
        };
        starts_with(&Vec::from_iter(self.messages()), &Vec::from_iter(older.messages()))
            && older.digressions.messages_of_each().iter().enumerate().all(is_kept)
    }
}

impl Session {
    /// The top frame as it stands, with its digressions.
    pub fn extent(&self) -> Extent {
        Extent { head: self.head(), is_cut: false, whole_stack: false, digressions: true }
    }

    pub fn snapshot(&self, extent: Extent) -> Snapshot {
        let mut top = Frame { head: extent.head, ..self.top().clone() };
        if extent.is_cut {
            top.waiting.clear();
        }
        let mut frames = vec![&top];
        if extent.whole_stack {
            frames.extend(self.frames().skip(1));
            frames.reverse();
        }
        let mut places = Places::new(self);
        let mut snapshot = self.lift(&frames, &mut places);
        if extent.digressions {
            snapshot.digressions = self.extract_digressions(&frames, places, snapshot.messages.len(), extent.is_cut);
        }
        snapshot
    }

    fn lift(&self, frames: &[&Frame], places: &mut Places) -> Snapshot {
        let mut snapshot = Snapshot::default();
        for (level, frame) in frames.iter().enumerate() {
            let is_unseen = |node: &&Node| !places.has_seen(node);
            let unseen: Vec<_> = self.tree.ancestry(frame.head).take_while(is_unseen).collect();
            for node in unseen.into_iter().rev() {
                let parent = places.of_node(node.parent);
                // An empty message only marks where a damaged file lost one.
                if node.message.parts.is_empty() {
                    places.add(node, parent);
                    continue;
                }
                let owner = if node.frame >= frame.first_id {
                    level
                } else {
                    frames[..level].partition_point(|below| below.id <= node.frame).saturating_sub(1)
                };
                places.add(node, Some(snapshot.messages.len()));
                snapshot.messages.push(SavedMessage { parent, owner, message: content_of(node, true) });
            }
            // No turn goes on in a copy, so what waits for the end of one joins there at once.
            let mut head = places.of_node(frame.head);
            for waiting in &frame.waiting {
                head = head.filter(|_| !waiting.replace);
                for node in waiting.messages.iter().map(|id| self.tree.node(*id)) {
                    let parent = head.replace(snapshot.messages.len());
                    places.add_content(node, head);
                    snapshot.messages.push(SavedMessage { parent, owner: level, message: content_of(node, false) });
                }
            }
            // The first frame has no parent to have given anything to.
            let retained = frame.retained.iter().filter(|_| level > 0);
            // The parent's copies of what it was given become other messages.
            let with_own_places = |retained: &Arc<Retained>| {
                let origins: HashSet<&NodeId> = retained.covers.iter().collect();
                let covered = self.tree.own(frame).filter(|node| origins.contains(&node.origin));
                let covers = covered.filter_map(|node| Some(places.of_node(Some(node.id))? as NodeId)).collect();
                Retained { covers, ..**retained }
            };
            snapshot.frames.push(SavedFrame {
                settings: (*frame.settings).clone(),
                trimmed: frame.trim.length,
                retained: retained.map(with_own_places).collect(),
                head,
                end: snapshot.messages.len(),
            });
        }
        snapshot
    }

    /// Puts the snapshot in place of the current frame and its digressions.
    pub fn graft(&self, snapshot: &Snapshot) -> Vec<Change> {
        let node_id = |index: usize| self.tree.next_id() + index as NodeId;
        let frame_id = |level: usize| if level == 0 { self.top().first_id } else { self.last_frame + level as FrameId };
        let mut changes = Vec::new();
        if self.digression_count() > 0 {
            changes.push(Change::ForgetDigressions);
        }
        let mut settings = self.settings();
        let mut trimmed = self.top().trim.length;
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
            changes.extend(frame.retained.iter().map(|retained| Change::RetainedBefore(with_ids(retained, node_id))));
            if frame.trimmed != trimmed {
                changes.push(Change::Trim(frame.trimmed));
            }
            trimmed = frame.trimmed;
            settings = &frame.settings;
            start = frame.end;
        }
        changes.extend(snapshot.digressions.changes(snapshot.messages.len(), node_id, frame_id));
        changes
    }
}
