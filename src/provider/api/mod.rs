//! One file for each wire format: a repaired history in, a reply's draft out.

mod anthropic;
mod body;
mod chat;
mod chat_calls;
mod chat_reply;
mod gemini;
mod list;
mod responses;
mod schema;
mod values;
mod wire;

pub use anthropic::DEFAULT_MAX_TOKENS;
pub use body::{Body, body, entry_sent_at};
pub(super) use list::wire;
pub(super) use wire::{Decoder, ends_in_version, extend_path};
