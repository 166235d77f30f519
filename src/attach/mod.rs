//! What the user names, as parts of a message: files, folders, globs and addresses.

mod content;
mod file_names;
mod folder;
mod gather;
mod pdf;
mod source;
mod web;

pub use content::{given_part, text_part};
pub use file_names::FileNames;
pub use gather::{Gathered, Reader, Room};
pub use source::{Source, Wanted, find_sources, looks_like_file};
pub use web::fetch;
