//! The input that a session will get to by itself, in the order that it was typed.
//!
//! The session's queue in the journal has the texts, so that they outlive a crash. An item of that queue with no entry
//! here is held: it waits to be asked for.

use super::job::Listener;
use super::view::ClientRef;
use crate::engine::schedule::Pace;
use crate::session::Sigils;

#[derive(Default)]
pub struct Inbox {
    pub running: Option<RunningLine>,
    pub entries: Vec<InboxEntry>,
}

/// The typed line that is under way.
pub struct RunningLine {
    pub command: u64,
    /// A pop keeps its item in the queue, since the lines behind it are meant for the parent even after a crash.
    pub line: TypedLine,
    pub pace: Pace,
}

pub enum InboxEntry {
    /// It waits for the running line.
    Line(TypedLine),
    /// It waits for its frame's job, or with `is_steer` breaks into that.
    Message { item: u32, listener: Listener, is_steer: bool },
}

#[derive(Clone)]
pub struct TypedLine {
    pub client: ClientRef,
    pub text: String,
    pub sigils: Sigils,
    /// Its item in the queue. It gets one as soon as it waits for anything long.
    pub item: Option<u32>,
}

impl InboxEntry {
    pub fn item(&self) -> Option<u32> {
        match self {
            Self::Line(line) => line.item,
            Self::Message { item, .. } => Some(*item),
        }
    }
}

impl Inbox {
    pub fn lines(&self) -> impl Iterator<Item = &TypedLine> {
        self.entries.iter().filter_map(|entry| if let InboxEntry::Line(line) = entry { Some(line) } else { None })
    }

    pub fn lines_mut(&mut self) -> impl Iterator<Item = &mut TypedLine> {
        self.entries.iter_mut().filter_map(|entry| if let InboxEntry::Line(line) = entry { Some(line) } else { None })
    }

    pub fn take_lines(&mut self, is_wanted: impl Fn(&TypedLine) -> bool) -> Vec<TypedLine> {
        let lines = Vec::from_iter(self.lines().filter(|line| is_wanted(line)).cloned());
        self.entries.retain(|entry| !matches!(entry, InboxEntry::Line(line) if is_wanted(line)));
        lines
    }

    /// The items and the listeners of the messages.
    pub fn messages(&self) -> impl Iterator<Item = (u32, &Listener)> {
        self.entries.iter().filter_map(|entry| match entry {
            InboxEntry::Message { item, listener, .. } => Some((*item, listener)),
            InboxEntry::Line(_) => None,
        })
    }

    pub fn hold_messages(&mut self, is_held: impl Fn(u32, &Listener) -> bool) {
        self.entries
            .retain(|entry| !matches!(entry, InboxEntry::Message { item, listener, .. } if is_held(*item, listener)));
    }

    pub fn running_item(&self) -> Option<u32> {
        self.running.as_ref()?.line.item
    }

    /// The next line that has to be put in the queue.
    pub fn unjournalled(&mut self) -> Option<&mut TypedLine> {
        let waiting = self
            .entries
            .iter_mut()
            .filter_map(|entry| if let InboxEntry::Line(line) = entry { Some(line) } else { None });
        let first = waiting.into_iter().find(|line| line.item.is_none())?;
        let pop = self.running.as_mut().filter(|running| running.pace == Pace::Popping && running.line.item.is_none());
        Some(pop.map_or(first, |pop| &mut pop.line))
    }

    pub fn has(&self, item: u32) -> bool {
        self.running_item() == Some(item) || self.entries.iter().any(|entry| entry.item() == Some(item))
    }
}
