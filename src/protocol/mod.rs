//! All that passes between the engine and its clients, as plain values that can be serialised.
//!
//! A client gets a [`DeskSnapshot`], and from then on sends [`ClientMessage`]s and receives [`ServerMessage`]s.
//! In the engine's own process they pass as they are; `desk/` carries them to another as lines of JSON.

mod connection;
mod desk;
mod error;
mod event;
mod message;
mod notice;
mod output;
mod request;
mod state;

pub use connection::{Connection, LinkHealth, Ticket};
pub use desk::*;
pub use error::*;
pub use event::*;
pub use message::*;
pub use notice::*;
pub use output::*;
pub use request::*;
pub use state::*;
