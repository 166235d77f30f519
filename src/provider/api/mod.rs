//! One file for each wire format: a repaired history in, a reply's draft out.

mod anthropic;
mod body;
mod chat;
mod gemini;
mod list;
mod responses;
mod schema;
mod values;
mod wire;

pub use body::{Body, body};
pub(super) use list::wire;
pub(super) use wire::{ends_in_version, extend_path};
