//! Which of a session's messages are in a digression. It follows a journal a record at a time, without replaying it.

use serde::{Deserialize, Serialize};

use crate::session::{Change, NodeId, Record};

#[derive(Default, Serialize, Deserialize)]
pub struct Digressed {
    /// How many steps `/undo` could take back.
    steps: usize,
    ranges: Vec<Range>,
    /// Format 1 says that an aside has begun only by its step's label, and gives it no frame.
    is_in_aside: bool,
    /// Messages of the first frame that the latest records have copied into another.
    copied: Vec<NodeId>,
}

#[derive(Serialize, Deserialize)]
struct Range {
    first: NodeId,
    last: NodeId,
    /// The step that moved them into a digression, or 0 if they were said in one.
    step: usize,
}

impl Digressed {
    /// Empty for a journal of which nothing has been read.
    pub fn parse(json: &str) -> Self {
        serde_json::from_str(json).unwrap_or_default()
    }

    pub fn holds(&self, node: NodeId) -> bool {
        self.ranges.iter().any(|range| range.step <= self.steps && (range.first..=range.last).contains(&node))
    }

    pub fn follow(&mut self, record: &Record) {
        if let Some(label) = &record.label {
            self.ranges.retain(|range| range.step <= self.steps);
            self.steps += 1;
            self.is_in_aside = label == "/aside" && !record.changes.contains(&Change::SetAside);
        }
        for change in &record.changes {
            match *change {
                Change::Say { id, frame, .. } if frame > 0 || self.is_in_aside => self.add(id, 0),
                Change::Link { of, frame: 1.., .. } => self.copied.push(of),
                Change::Aside(_) => self.is_in_aside = false,
                Change::Undo => self.steps = self.steps.saturating_sub(1),
                Change::Redo => self.steps += 1,
                _ => {}
            }
        }
        // Many copies go ahead in records of their own.
        if record.changes.iter().all(|change| matches!(change, Change::Say { .. } | Change::Link { .. })) {
            return;
        }
        // Only `/push back=N` moves the parent's head before it pushes.
        let has_moved_them = matches!(record.changes[..], [Change::Head(_), Change::Push(_), ..]);
        for node in std::mem::take(&mut self.copied).into_iter().filter(|_| has_moved_them) {
            self.add(node, self.steps);
        }
    }

    fn add(&mut self, node: NodeId, step: usize) {
        match self.ranges.last_mut() {
            Some(range) if range.step == step && range.last.checked_add(1) == Some(node) => range.last = node,
            _ => self.ranges.push(Range { first: node, last: node, step }),
        }
    }
}
