//! Runs sessions. To use digress as a library, start an [`Engine`] inside a [`runtime`].

pub(crate) mod agents;
mod cache_loss;
mod commands;
mod completion;
mod desk;
pub(crate) mod export;
mod facade;
mod mailbox;
mod main_loop;
mod model_choice;
mod port;
mod remote_client;
mod requests;
mod schedule;
mod services;
mod serving;
mod settings_report;
mod setup;
mod spaces;
mod state;
mod turn;
mod typed_lines;

pub use crate::protocol::{Error, ErrorKind, Failed, Finished, Opening};
pub(crate) use commands::tools::permissions_at_start;
pub use facade::{Done, Engine, Event, Kind, SessionHandle, Ticket, runtime};
pub(crate) use port::open;
pub use services::Options;
pub(crate) use services::{DeskUse, Services};
pub(crate) use serving::Server;
pub(crate) use settings_report::settings_report;
#[doc(hidden)]
pub use turn::body::body_of;
