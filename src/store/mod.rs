//! What is on disk. Journals are the truth; the index is a cache of them.

pub mod desk;
pub mod import;
mod index;
pub mod journal;
mod library;
pub mod recall;
pub mod restore;
pub mod saved;
mod search;
mod writer;

pub use index::Entry;
pub use library::{Library, Purpose};
pub use search::{Hit, Query};
pub use writer::{Durability, Journal};
