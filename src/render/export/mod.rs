//! The active branch as a document to share.

mod html;
mod items;
mod prose;
mod text;

pub use html::page;
pub use items::gather;
pub use text::{json, markdown};
