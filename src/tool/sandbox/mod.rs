//! bubblewrap: what a shell command is shown, what it may change, and what is checked when it has run.

mod cargo_registry;
mod command;
mod describe;
mod git_view;
mod home;
mod layout;
mod listing;
mod mounts;
mod network;
mod probe;
mod project;
mod quarantine;
mod scan;
mod session_folder;
mod toolchains;
mod tracked;
mod variables;
mod watch;

pub use command::{Sandbox, SandboxRequest, SandboxStatus};
pub use describe::{describe, describe_for_model, limits_for_model};
pub use home::home_folder;
pub use project::{Isolation, Sandboxing};
pub use scan::{ScanDepth, secret_files};
pub use session_folder::{SessionFolder, remove_all};
pub use watch::{folders_changed_since, watch_mark};
