//! bubblewrap: what a shell command is shown, what it may change, and what is checked when it has run.

mod cargo_registry;
mod command;
mod describe;
mod git_copy;
mod git_view;
mod layout;
mod listing;
mod mounts;
mod network;
mod obstacle;
mod planted;
mod session_folder;
mod survey;
mod toolchains;
mod tracked;
mod watch;

pub use command::Sandbox;
pub use describe::{describe, describe_for_model};
pub use layout::Access;
pub use obstacle::{Obstacle, Remedy};
pub use session_folder::SessionFolder;
