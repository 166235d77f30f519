//! The words for a journal that cannot be written.

use crate::protocol::{Obstacle, SaveFailure};

pub fn cannot_write(failure: &SaveFailure) -> String {
    format!("cannot write {}: {}", failure.path, failure.cause)
}

pub fn remedy(failure: &SaveFailure) -> &'static str {
    match failure.obstacle {
        Obstacle::DiskFull => "Free some space on that disk",
        Obstacle::Quota => "Get back under your disk quota",
        Obstacle::FileSizeLimit => "Raise the limit on a file's size (ulimit -f)",
        Obstacle::Permission => "Give yourself permission to write there",
        Obstacle::ReadOnly => "Make that file system writable",
        Obstacle::FileInFoldersPlace => "Move the file that stands in the folder's place",
        Obstacle::Other => "Check that disk and folder",
    }
}

pub fn not_saved(failure: &SaveFailure) -> String {
    format!("{} is NOT SAVED: {}. {}", failure.session, cannot_write(failure), remedy(failure))
}

pub fn not_saved_at_exit((failure, copy): &(SaveFailure, Result<String, String>)) -> String {
    match copy {
        Ok(path) => format!("{}. A copy is in {path}; `/session load {path}` opens it", not_saved(failure)),
        Err(cause) => format!("{}. No copy could be put in {cause}", not_saved(failure)),
    }
}
