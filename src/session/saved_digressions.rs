//! The digressions of a snapshot.
//!
//! Each brings only its own messages, and hangs from the nearest earlier one that the snapshot holds. So nothing that the
//! user has deleted, edited or left on another branch comes along with it.

use std::collections::HashMap;
use std::sync::Arc;

use super::places::{Places, content_of, with_ids};
use super::{
    Change, Digression, DigressionKind, Frame, FrameId, LoadedDigression, Message, NodeId, Retained, Role, Session,
    Settings, Visibility,
};

/// Messages are named by their place, and these come after the frames' own. Frames are named likewise, by their level.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct SavedDigressions {
    /// In the order of their numbers.
    pub list: Vec<SavedDigression>,
    messages: Vec<SideMessage>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct SavedDigression {
    pub settings: Settings,
    level: usize,
    parent_level: usize,
    from: Option<usize>,
    head: usize,
    kind: DigressionKind,
    /// With places, where a session has ids.
    retained: Vec<Retained>,
}

#[derive(Clone, Debug, PartialEq)]
struct SideMessage {
    parent: Option<usize>,
    level: usize,
    message: Arc<Message>,
    /// The place of an earlier message with this very content.
    copy_of: Option<usize>,
}

struct Extractor<'a> {
    session: &'a Session,
    places: Places,
    first_place: usize,
    visibility: Visibility<'a>,
    /// What `nearest` found for the nodes that it has passed.
    passed: HashMap<NodeId, Option<usize>>,
    messages: Vec<SideMessage>,
}

impl<'a> Extractor<'a> {
    /// The place of the nearest message at or before `head` that the snapshot holds.
    fn nearest(&mut self, head: Option<NodeId>) -> Option<usize> {
        let mut passed = Vec::new();
        let mut found = None;
        for node in self.session.tree.ancestry(head) {
            let own_place = self.visibility.version(node).and_then(|version| self.places.of_node_or_copy(version));
            if let Some(place) = own_place.map(Some).or_else(|| self.passed.get(&node.id).copied()) {
                found = place;
                break;
            }
            passed.push(node.id);
        }
        self.passed.extend(passed.into_iter().map(|id| (id, found)));
        found
    }

    /// Returns the place of its last message, if it has one that can be saved.
    fn add_messages(&mut self, digression: &Digression, level: usize) -> Option<usize> {
        let tree = &self.session.tree;
        let own = digression.own(tree);
        let note = tree.get(own.first()?.parent).filter(|node| node.message.role == Role::Note);
        let start = note.unwrap_or(own[0]).parent;
        let mut own = self.visibility.messages_of(digression);
        // An empty message only marks where a damaged file lost one.
        own.retain(|node| !node.message.parts.is_empty());
        if own.is_empty() {
            return None;
        }
        let mut parent = self.nearest(start);
        // A note is about the request before it.
        let is_start_kept = tree.get(start).is_none_or(|start| self.places.of_node_or_copy(start).is_some());
        let note = note.filter(|_| is_start_kept).and_then(|note| self.visibility.version(note));
        for node in note.into_iter().chain(own) {
            let copy_of = self.places.of_origin(node.origin);
            let message = content_of(node, is_start_kept && copy_of.is_none());
            let place = self.first_place + self.messages.len();
            self.messages.push(SideMessage { parent, level, message, copy_of });
            if !self.places.has_seen(node) {
                self.places.add(node, Some(place));
            }
            parent = Some(place);
        }
        parent
    }

    /// A message that has been edited since counts as brought back, too.
    fn retained(&self, retained: &Retained) -> Retained {
        let nodes =
            retained.covers.iter().filter(|id| self.session.tree.contains(**id)).map(|id| self.session.tree.node(*id));
        let places = nodes.filter_map(|node| self.places.of_origin(self.visibility.version(node)?.origin));
        Retained { covers: places.map(|place| place as NodeId).collect(), ..*retained }
    }
}

impl Session {
    /// Those that were taken from `frames`, or from their branches. `is_cut` leaves out all that were taken elsewhere
    /// than on those branches.
    fn digressions_of(&self, frames: &[&Frame], places: &Places, is_cut: bool) -> Vec<&Digression> {
        let by_frame = self.digressions_by_frame();
        let mut wanted = self.digressions();
        wanted.retain(|digression| {
            let outermost = Self::outermost(digression, &by_frame);
            let is_of_frames = frames.iter().any(|frame| frame.first_id == outermost.parent);
            let belongs = match self.tree.get(outermost.from) {
                Some(from) => places.of_node_or_copy(from).is_some() || is_of_frames && !is_cut,
                None => is_of_frames,
            };
            belongs && digression.number.is_some() && self.reopening(digression).is_none()
        });
        wanted
    }

    pub(super) fn extract_digressions(
        &self,
        frames: &[&Frame],
        places: Places,
        first_place: usize,
        is_cut: bool,
    ) -> SavedDigressions {
        let wanted = self.digressions_of(frames, &places, is_cut);
        if wanted.is_empty() {
            return SavedDigressions::default();
        }
        // What one inherits was said before it was pushed.
        let mut by_age = wanted;
        by_age.sort_by_key(|digression| (digression.frame.first_id, !digression.has_own_frame()));
        let mut extractor = Extractor {
            session: self,
            places,
            first_place,
            visibility: self.visibility_from(&Vec::from_iter(frames.iter().copied().rev())),
            passed: HashMap::new(),
            messages: Vec::new(),
        };
        let mut levels: HashMap<FrameId, usize> = frames.iter().map(|frame| frame.first_id).zip(0..).collect();
        let mut list = Vec::new();
        for digression in by_age {
            let level = frames.len() + list.len();
            let from = extractor.nearest(digression.from);
            let Some(head) = extractor.add_messages(digression, level) else { continue };
            let saved = SavedDigression {
                settings: (*digression.frame.settings).clone(),
                level,
                parent_level: levels.get(&digression.parent).copied().unwrap_or(0),
                from,
                head,
                kind: digression.kind,
                retained: digression.frame.retained.iter().map(|retained| extractor.retained(retained)).collect(),
            };
            if digression.has_own_frame() {
                levels.insert(digression.frame.first_id, level);
            }
            list.push((digression.number, saved));
        }
        list.sort_by_key(|(number, _)| *number);
        SavedDigressions { list: list.into_iter().map(|(_, saved)| saved).collect(), messages: extractor.messages }
    }
}

impl SavedDigressions {
    /// Those that are no copy of another.
    pub fn original_messages(&self) -> impl Iterator<Item = &Message> {
        self.messages.iter().filter(|saved| saved.copy_of.is_none()).map(|saved| &*saved.message)
    }

    /// Each one's messages, in the order of the numbers.
    pub fn messages_of_each(&self) -> Vec<Vec<&Message>> {
        let mut by_level: HashMap<usize, Vec<&Message>> = HashMap::new();
        for saved in &self.messages {
            by_level.entry(saved.level).or_default().push(&saved.message);
        }
        self.list.iter().map(|saved| by_level.remove(&saved.level).unwrap_or_default()).collect()
    }

    /// `node_id` and `frame_id` give what a place and a level become.
    pub fn changes(
        &self,
        first_place: usize,
        node_id: impl Fn(usize) -> NodeId,
        frame_id: impl Fn(usize) -> FrameId,
    ) -> Vec<Change> {
        let mut changes = Vec::new();
        for (place, saved) in (first_place..).zip(&self.messages) {
            let id = node_id(place);
            let parent = saved.parent.map(&node_id);
            let frame = frame_id(saved.level);
            changes.push(match saved.copy_of {
                Some(original) => Change::Link { id, parent, frame, of: node_id(original) },
                None => Change::Say { id, parent, frame, attach: false, message: saved.message.clone() },
            });
        }
        for saved in &self.list {
            changes.push(Change::Digression(Box::new(LoadedDigression {
                frame: frame_id(saved.level),
                parent: frame_id(saved.parent_level),
                from: saved.from.map(&node_id),
                head: node_id(saved.head),
                kind: saved.kind,
                settings: saved.settings.clone().into(),
                retained: saved.retained.iter().map(|retained| with_ids(retained, &node_id)).collect(),
            })));
        }
        changes
    }
}
