//! What is on disk. Journals are the truth; the index is a cache of them.

pub mod desk;
pub mod import;
mod index;
pub mod journal;
mod library;
pub mod recall;
pub mod saved;
mod search;

pub use index::Entry;
pub use journal::Journal;
pub use library::Library;
pub use search::{Hit, Query};
