//! Which file records belong to a frame, a turn or a private copy.

use std::sync::Arc;

use super::{FileRecord, FileRecords, Frame, FrameId, Reverted, Session, StepFiles, UndoStep};

impl Session {
    /// Since undo step `first_step`, by this frame and its digressions, in the project or the copy that it works in.
    pub fn files_of(&self, frame: &Frame, first_step: usize) -> FileRecords {
        let copy = self.copy_of(frame);
        let all = self.undo.iter().skip(first_step).flat_map(|step| &step.files);
        let mut own = Vec::from_iter(all.filter(|files| files.record.copy == copy && files.is_of(frame)));
        own.sort_by_key(|files| files.order);
        own.into_iter().map(|files| files.record.clone()).collect()
    }

    /// Those of the turn that last set the frame's head.
    pub fn files_of_last_turn(&self, frame: &Frame) -> FileRecords {
        let step = self.undo.get(frame.step.wrapping_sub(1));
        let copy = self.copy_of(frame);
        step.into_iter().flat_map(UndoStep::file_records).filter(|record| record.copy == copy).collect()
    }

    /// The place of the latest step whose files in the top frame's folder have not been taken back.
    pub fn last_step_with_files(&self) -> Option<usize> {
        let copy = self.copy_of(self.top());
        let mut reverted = Vec::new();
        self.undo.iter().enumerate().rev().find_map(|(place, step)| {
            let record = &step.files.iter().find(|files| files.record.copy == copy)?.record;
            if let Some(Reverted::Step(earlier)) = record.reverts {
                reverted.push(earlier);
                return None;
            }
            (!reverted.contains(&place) && step.files.iter().any(|files| files.is_of(self.top()))).then_some(place)
        })
    }

    /// What the last pop of that digression discarded, unless that has been brought back.
    pub fn discarded_by(&self, digression: &Frame) -> Option<Arc<FileRecord>> {
        let own = self.undo.iter().flat_map(|step| &step.files).filter(|files| files.is_of(digression));
        let last = &own.max_by_key(|files| files.order)?.record;
        (last.reverts == Some(Reverted::Digression(digression.first_id))).then(|| last.clone())
    }

    /// The first id of the frame whose private copy this one works in.
    pub fn copy_of(&self, frame: &Frame) -> Option<FrameId> {
        self.with_those_below(frame).find(|frame| frame.is_private).map(|frame| frame.first_id)
    }

    /// An aside is not on the stack.
    pub fn with_those_below<'a>(&'a self, frame: &'a Frame) -> impl Iterator<Item = &'a Frame> {
        std::iter::successors(Some(frame), |frame| frame.below.map(|index| &self.parked[index]))
    }

    /// It belongs to the turn of the top frame, or to the step that has just begun.
    pub(super) fn add_files(&mut self, record: Arc<FileRecord>) {
        let owners = self.frames().map(|frame| frame.first_id).collect();
        let number =
            if self.log.is_starting_step() || self.top().step == 0 { self.undo.len() } else { self.top().step };
        if let Some(step) = self.undo.get_mut(number.wrapping_sub(1)) {
            step.files.push(StepFiles { record, order: self.log.record_count, owners });
        }
    }
}

impl UndoStep {
    pub fn file_records(&self) -> FileRecords {
        self.files.iter().map(|files| files.record.clone()).collect()
    }
}

impl StepFiles {
    fn is_of(&self, frame: &Frame) -> bool {
        self.owners.contains(&frame.first_id)
    }
}
