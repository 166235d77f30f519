//! What a pop does with the digression's changes to files.
//!
//! |It worked in|`/pop`|`/pop files=no`|
//! |-|-|-|
//! |its parent's folder|leaves them|takes them back|
//! |a private copy|merges them into its parent's folder|leaves that as it is|

use anyhow::{Context, Result};

use crate::engine::desk::file_changes::{self, Restore, Restored};
use crate::engine::desk::questions::Asker;
use crate::engine::desk::{copies, file_report};
use crate::engine::state::view::SessionRef;
use crate::session::{
    Change, FileNote, FileRecord, FileRecords, Frame, FrameId, Returned, Reverted, Session, Unrecorded,
};

#[derive(Clone, Copy)]
pub struct FileChoice {
    pub keeps: bool,
    pub is_forced: bool,
}

#[derive(Clone)]
pub struct PopFiles {
    frame: Frame,
    keeps: bool,
    records: FileRecords,
    changed: Vec<String>,
    parents_copy: Option<FrameId>,
}

impl PopFiles {
    /// It fails on a conflict.
    pub async fn plan(asker: &Asker, frame: FrameId, choice: FileChoice) -> Result<(Self, Restore)> {
        let session = &asker.session;
        let (frame, parent) =
            session.read(|session| anyhow::Ok((session.frame(frame).clone(), session.parent()?.id)))?;
        if frame.is_private {
            file_changes::keep(asker, frame.id, copies::stray_changes(asker, frame.first_id).await?).await?;
        }
        let records = session.read(|session| session.files_of(&frame, 0));
        let (applied, way_out) = match (frame.is_private, choice.keeps) {
            (false, false) => (FileRecord::all_reversed(&records), "A plain /pop leaves the files as they are"),
            (true, true) => {
                (records.clone(), "The digression stays open. /diff shows its changes, and /pop files=no drops them")
            }
            _ => (Vec::new(), ""),
        };
        if !applied.is_empty() {
            copies::recorder_of(asker, parent).await?;
        }
        let parents_copy = session.read(|session| session.copy_of(session.frame(parent)));
        let restore = Restore::plan(session.recorder(parents_copy)?, applied, Some(choice.is_forced), way_out).await;
        let restore =
            restore.context(if choice.keeps { "cannot merge its changes" } else { "cannot discard its changes" })?;
        let mut changed = FileRecord::changed_files(&records);
        if !frame.is_private && choice.keeps {
            let unrecorded = FileRecord::all_unrecorded(&records);
            // Only its messages know the files of a call that has no record, or of a digression that was loaded.
            if records.is_empty() || unrecorded.values().any(|why| !why.is_of_path()) {
                changed.extend(session.read(|session| session.files_changed_in(&frame)));
            }
            let named = unrecorded.into_iter().filter(|(_, why)| *why != Unrecorded::Ignored && why.is_of_path());
            changed.extend(named.map(|(path, _)| path));
            changed.sort();
            changed.dedup();
        }
        Ok((Self { frame, keeps: choice.keeps, records, changed, parents_copy }, restore))
    }

    /// They come before the pop itself. `returned` is what the parent's model will see of the digression.
    pub fn changes(&self, session: &Session, record: Option<FileRecord>, returned: &[Returned]) -> Vec<Change> {
        let reverts = (!self.keeps).then_some(Reverted::Digression(self.frame.first_id));
        let mut changes = Vec::from_iter(record.map(|record| Change::Files(FileRecord { reverts, ..record }.into())));
        changes.extend((self.keeps && self.frame.is_private).then_some(Change::Private(false)));
        let kind = if self.keeps { FileNote::Changed } else { FileNote::Restored };
        // A parent that never learns of a change need not hear that it was taken back.
        let was_kept_before = self.frame.first_id != self.frame.id && !self.frame.is_private;
        let is_news = self.keeps || !returned.is_empty() || was_kept_before;
        changes.extend(session.notes_for_parent(
            &self.frame,
            kind,
            if is_news { &self.changed } else { &[] },
            returned,
        ));
        changes
    }

    /// After the pop. Returns what to say.
    pub async fn conclude(self, session: &SessionRef, restored: Restored, number: Option<usize>) -> String {
        let unrecorded = FileRecord::all_unrecorded(&self.records);
        let mut said = match (self.frame.is_private, self.keeps) {
            (false, true) => file_report::edits_stay(&self.changed),
            (false, false) => {
                restored.report("Discarded its changes to") + &file_report::unrecorded(&unrecorded, "discarded")
            }
            (true, true) => restored.report("Merged its changes to"),
            (true, false) => file_report::listing("Dropped its changes to", &self.changed),
        };
        if let Some(number) = number.filter(|_| self.keeps && !FileRecord::changed_files(&self.records).is_empty()) {
            said += &format!(" To discard them: /reopen {number}, then /pop files=no.");
        }
        if self.frame.is_private && self.keeps {
            said += &file_report::unrecorded(&unrecorded, "merged");
        }
        if self.frame.is_private {
            let kept = copies::unrecorded_files(session, self.frame.first_id, self.parents_copy, unrecorded).await;
            said += &copies::remove(session, self.frame.first_id, kept).await;
        }
        said
    }
}
