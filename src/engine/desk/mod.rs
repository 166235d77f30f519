//! What can be done to the state: by the loop, by commands and by turns.

pub mod channels;
pub mod copies;
pub mod desk_file;
pub mod events;
pub mod file_changes;
pub mod file_report;
pub mod hooks;
pub mod joining;
pub mod loading;
pub mod local_server;
pub mod opening;
pub mod permission;
pub mod questions;
pub mod queue;
pub mod quit;
pub mod saving;
pub mod sessions;
pub mod status;
pub mod unseen;
