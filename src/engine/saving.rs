//! Getting a session's changes onto the disk, and what the user is told when that goes wrong.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, anyhow, ensure};

use super::{Engine, Seat};
use crate::session::{Change, Record, Session};
use crate::store::restore::Restored;
use crate::store::{Durability, journal};

impl Engine {
    /// Makes changes durable and then applies them, so a failure changes nothing.
    /// With a `label`, they start something that `/undo` takes back.
    pub(super) fn commit(&self, seat: &Rc<Seat>, label: Option<&str>, changes: Vec<Change>) -> Result<()> {
        ensure!(!seat.is_closed(), "{} has been closed", seat.name());
        let records = super::seat::records(label, changes);
        if let Err(error) = self.write(seat, &records, Durability::Synced) {
            return Err(anyhow!(
                "NOT SAVED, so nothing changed: {}. {}, and try again",
                cause(seat, &error),
                remedy(&error)
            ));
        }
        let name = seat.read(|session| session.name().to_owned());
        seat.apply_written(records);
        if seat.read(|session| session.name() != name) {
            self.rename(seat);
        }
        seat.is_used.set(true);
        // Only the listing can be left, and the next write takes it along if this one fails.
        if seat.stage_listing() {
            self.write(seat, &[], Durability::Written).ok();
        }
        self.store_desk();
        Ok(())
    }

    /// Applies changes and then makes them durable. This is for text that was typed or paid for:
    /// after a failure it stays in memory, and goes with the next write.
    pub(super) fn keep(&self, seat: &Rc<Seat>, label: Option<&str>, changes: Vec<Change>) -> Result<()> {
        ensure!(!seat.is_closed(), "{} has been closed", seat.name());
        seat.stage(label, changes);
        seat.is_used.set(true);
        self.flush(seat, Durability::Synced)?;
        self.store_desk();
        Ok(())
    }

    /// Writes what is staged.
    pub(super) fn flush(&self, seat: &Rc<Seat>, durability: Durability) -> Result<()> {
        self.write(seat, &[], durability).map_err(|error| {
            let next_step = if seat.read(Session::is_unanswered) {
                "/retry"
            } else {
                "it is saved with the next change, or when you quit"
            };
            anyhow!(
                "NOT SAVED: {}. The conversation is still in memory, and nothing is sent until it can be written. \
                 {}; then {next_step}. `/session save PATH stack=yes` keeps it elsewhere",
                cause(seat, &error),
                remedy(&error)
            )
        })
    }

    pub(super) fn write(&self, seat: &Rc<Seat>, proposed: &[Record], durability: Durability) -> io::Result<()> {
        let written = seat.write(proposed, durability);
        let is_unsaved = written.is_err() && seat.is_used() && !seat.is_up_to_date();
        if seat.is_unsaved.replace(is_unsaved) != is_unsaved {
            // Held here, so that a session which is not on the desk does not vanish with its task.
            let mut unsaved = self.unsaved.borrow_mut();
            unsaved.retain(|other| !Rc::ptr_eq(other, seat));
            if is_unsaved {
                unsaved.push(seat.clone());
            }
        }
        if let Some(restored) = written? {
            self.notice(seat, restored_notice(seat, &restored));
        }
        Ok(())
    }
}

pub(super) fn cause(seat: &Seat, error: &io::Error) -> String {
    format!("cannot write {}: {error}", seat.intended_path().unwrap_or_default().display())
}

pub(super) fn remedy(error: &io::Error) -> &'static str {
    match error.kind() {
        ErrorKind::StorageFull => "Free some space on that disk",
        ErrorKind::QuotaExceeded => "Get back under your disk quota",
        ErrorKind::FileTooLarge => "Raise the limit on a file's size (ulimit -f)",
        ErrorKind::PermissionDenied => "Give yourself permission to write there",
        ErrorKind::ReadOnlyFilesystem => "Make that file system writable",
        ErrorKind::NotADirectory | ErrorKind::AlreadyExists => "Move the file that stands in the folder's place",
        _ => "Check that disk and folder",
    }
}

fn restored_notice(seat: &Seat, restored: &Restored) -> String {
    let name = seat.name();
    let id = |path: &Path| journal::id_of(path);
    match restored {
        Restored::Missing => {
            format!("The journal of {name} was deleted or moved while it was open. It has been written again, whole.")
        }
        Restored::OverCopy => format!(
            "The journal of {name} was replaced by a copy with nothing new in it. It has been written again, whole."
        ),
        Restored::OtherKeptAt(path) if path.is_dir() => format!(
            "A folder stood in the place of the journal of {name}. The journal has been written again, whole, and the \
             folder is now {}.",
            path.display()
        ),
        Restored::OtherKeptAt(path) => format!(
            "The journal of {name} was changed by another program. It has been written again, whole, and the other \
             version is kept as {}; `/resume {}` opens it.",
            path.display(),
            id(path)
        ),
        Restored::MovedTo(path) => format!(
            "The journal of {name} was replaced, and another digress now writes to it. This version goes on, whole, \
             as session {}.",
            id(path)
        ),
    }
}
