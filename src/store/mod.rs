//! What is on disk. Journals are the truth; the index is a cache of them.

pub mod desk;
pub mod import;
mod index;
pub mod journal;
mod library;
mod line;
pub mod restore;
pub mod saved;
mod search;
mod spending;
mod storage;
pub mod unfinished;
mod writer;

pub use library::{Library, Purpose};
pub use spending::{Grouping, SpendingGroup};
pub use storage::Storage;
pub use writer::{Journal, JournalEnd};
