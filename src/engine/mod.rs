//! Runs sessions. To use digress as a library, start an [`Engine`] inside a [`runtime`].

mod calls;
mod client;
mod commands;
mod compact;
mod completion;
mod core;
mod delegate;
mod desk;
mod facade;
mod job;
pub(crate) mod model_request;
mod models;
mod open_session;
mod opening;
mod pace;
mod permission;
mod questions;
mod queue;
mod quit;
mod requests;
mod saving;
mod spending;
mod status;
mod summary;
mod trim;
mod turn;
mod typed_lines;

pub(crate) use self::core::{Core, DeskUse};
pub use self::core::{Opening, Options};
pub use crate::protocol::{Error, ErrorKind, Failed, Finished};
pub(crate) use commands::permissions;
pub use facade::{Done, Engine, Event, Kind, SessionHandle, Ticket, runtime};
