//! The attachments that wait for the next message.
//!
//! Every undo step holds their list, so it is one of ranges in the session's store: many in a row cost no more than one.

use std::ops::Range;
use std::sync::Arc;

use super::state::Attached;
use super::{Change, Part, Session};

impl Attached {
    fn indices(&self) -> impl Iterator<Item = usize> {
        self.0.iter().cloned().flatten()
    }

    fn push(&mut self, index: usize) {
        match self.0.last_mut() {
            Some(last) if last.end == index => last.end += 1,
            _ => self.0.push(index..index + 1),
        }
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(Range::len).sum()
    }
}

impl Session {
    pub fn attached(&self) -> impl Iterator<Item = &Arc<Part>> {
        self.undoable.attached.indices().map(|index| &self.attachments[index])
    }

    pub fn attached_tokens(&self) -> u64 {
        self.attached().map(|part| part.estimate()).sum()
    }

    /// A newer version of a file takes the place of the one that waits.
    pub fn detach_older_versions(&self, newer: &[Part]) -> Option<Change> {
        let is_replaced = |waiting: &Part| newer.iter().any(|part| part.attachment() == waiting.attachment());
        let replaced = self.attached().enumerate().filter(|(_, waiting)| is_replaced(waiting));
        let places: Vec<usize> = replaced.map(|(place, _)| place).collect();
        (!places.is_empty()).then_some(Change::Detach(places))
    }

    pub(super) fn attach(&mut self, parts: Vec<Part>) {
        for part in parts {
            self.undoable.attached.push(self.attachments.len());
            self.attachments.push(part.into());
        }
    }

    pub(super) fn detach(&mut self, places: &[usize]) {
        let before = std::mem::take(&mut self.undoable.attached);
        for (_, index) in before.indices().enumerate().filter(|(place, _)| places.binary_search(place).is_err()) {
            self.undoable.attached.push(index);
        }
    }

    pub(super) fn take_attached(&mut self) -> Vec<Part> {
        let parts = self.attached().map(|part| (**part).clone()).collect();
        self.undoable.attached = Attached::default();
        parts
    }
}
