//! What the loop owns. These are plain types, which call nothing above them.

pub mod client;
pub mod engine_state;
pub mod inbox;
pub mod job;
pub mod open_session;
pub mod outbox;
pub mod view;
pub mod writer;
