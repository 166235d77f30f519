//! The one way that a session changes: by records, which its journal gets too.

use std::io;
use std::path::PathBuf;

use anyhow::Result;
use tokio::sync::oneshot;

use super::view::SessionRef;
use crate::os::files;
use crate::protocol::SaveFailure;
use crate::session::{Change, FrameId, Record, Session};
use crate::store::restore::Restored;
use crate::store::{Journal, JournalEnd, journal};

/// A reader holds a whole line at once.
const NODES_A_LINE: usize = 32;

/// Changes, and what they belong to.
#[derive(Default)]
pub struct Update {
    /// With one, they start something that `/undo` takes back.
    pub label: Option<String>,
    /// `None` is whichever frame is on top.
    pub frame: Option<FrameId>,
    pub changes: Vec<Change>,
}

impl Update {
    pub fn of(changes: Vec<Change>) -> Self {
        Self { changes, ..Self::default() }
    }

    pub fn step(label: &str, changes: Vec<Change>) -> Self {
        Self { label: Some(label.into()), ..Self::of(changes) }
    }

    pub fn in_frame(self, frame: FrameId) -> Self {
        Self { frame: Some(frame), ..self }
    }
}

#[derive(Clone, Copy)]
pub struct WritePosition {
    records: usize,
    journal: JournalEnd,
}

#[derive(Clone)]
pub struct FailedSync {
    pub failure: SaveFailure,
    pub has_taken_commands_back: bool,
}

pub type SyncWaiter = oneshot::Sender<Result<(), FailedSync>>;

/// Those who wait for the sync that is under way, and those who came after it had begun.
#[derive(Default)]
pub struct RunningSync {
    pub covered: Vec<SyncWaiter>,
    pub later: Vec<SyncWaiter>,
}

pub struct SessionWriter {
    view: SessionRef,
    pub journal: Journal,
    /// Something has been written that must not be acknowledged before it is synced.
    pub needs_sync: bool,
    pub running_sync: Option<RunningSync>,
    /// All after this are commands that have yet to be synced.
    kept: WritePosition,
}

impl SessionWriter {
    pub(super) fn new(view: SessionRef, journal: Journal) -> Self {
        let kept = WritePosition { records: view.read(Session::record_count), journal: journal.end() };
        Self { view, journal, needs_sync: false, running_sync: None, kept }
    }

    pub fn view(&self) -> &SessionRef {
        &self.view
    }

    pub fn set_name(&mut self, name: &str) {
        self.view.name.replace(name.into());
    }

    /// Where the journal is, once there is one.
    pub fn path(&self) -> Option<PathBuf> {
        self.journal.path().filter(|_| self.journal.exists()).map(Into::into)
    }

    /// The lines for an update. Many new nodes go ahead in lines of their own; they change nothing until a head
    /// points at them.
    fn records(&self, update: Update) -> Vec<Record> {
        let Update { label, frame, mut changes } = update;
        let at = files::now();
        let mut records = Vec::new();
        if changes.len() > NODES_A_LINE {
            let is_node = |change: &mut Change| matches!(change, Change::Say { .. } | Change::Link { .. });
            let mut nodes = changes.extract_if(.., is_node).peekable();
            while nodes.peek().is_some() {
                records.push(Record::new(at, nodes.by_ref().take(NODES_A_LINE).collect()));
            }
        }
        records.push(Record { at, label, frame: frame.filter(|frame| *frame != self.view.top_frame()), changes });
        records
    }

    /// Applies an update, which reaches the disk with the next write.
    pub fn stage(&mut self, update: Update) {
        for record in self.records(update) {
            self.stage_record(record);
        }
        self.stage_listing();
        self.keep_up_to(self.position());
    }

    fn stage_record(&mut self, record: Record) {
        self.journal.stage(&record);
        self.view.session.borrow_mut().apply(record);
    }

    /// Returns whether the way that lists show the session has changed.
    pub fn stage_listing(&mut self) -> bool {
        let listing = self.view.read(Session::listing);
        if self.view.read(|session| session.listed == listing) {
            return false;
        }
        let at = self.view.read(|session| session.updated);
        self.stage_record(Record::new(at, vec![Change::Listing(listing)]));
        true
    }

    /// Writes what is staged, and then the update. That is applied only if it was written.
    pub fn write(&mut self, update: Option<Update>) -> io::Result<Option<Restored>> {
        let records = update.map_or_else(Vec::new, |update| self.records(update));
        let mut session = self.view.session.borrow_mut();
        let restored = self.journal.flush(&session, &records)?;
        if let Some(Restored::MovedTo(path)) = &restored {
            session.header.id = journal::id_of(path);
        }
        for record in records {
            session.apply(record);
        }
        Ok(restored)
    }

    pub fn position(&self) -> WritePosition {
        WritePosition { records: self.view.read(Session::record_count), journal: self.journal.end() }
    }

    pub fn keep_up_to(&mut self, position: WritePosition) {
        if position.records > self.kept.records {
            self.kept = position;
        }
    }

    /// After a failed sync. Returns whether there were commands to take back.
    pub fn take_back_unsynced_commands(&mut self) -> bool {
        self.journal.note_failed_sync(self.kept.journal);
        let has_any = self.kept.records < self.view.read(Session::record_count);
        if has_any {
            self.view.session.replace_with(|session| session.as_of(self.kept.records));
        }
        has_any
    }
}
