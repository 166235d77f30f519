//! Checkpoints: what each tool call has changed in a project, kept in digress's own folders.
//!
//! A command is framed by two scans, and its record is their difference, less what others have recorded meanwhile.
//! Neither runs git's hooks or filters, and nothing is written to the user's repository.

mod checkpoints;
mod copy;
mod diff;
mod ignores;
mod recorder;
mod replay;
mod snapshot;
mod store;

pub use checkpoints::{Checkpoints, forget_session, wait_for_deletions};
pub use copy::{CopyProgress, UnrecordedFiles, make_copy, remove_copy, unrecorded_files};
pub use recorder::Recorder;
pub use replay::Replay;
