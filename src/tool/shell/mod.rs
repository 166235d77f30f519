//! Running shell commands, and keeping what they print.

mod capture;
mod jobs;
mod run;
mod state;

pub use jobs::ShellJob;
pub use run::{Process, ProcessEnd, StartedCommand};
pub use state::ShellState;
