//! Running shell commands, and keeping what they print.

mod capture;
mod jobs;
mod run;
mod state;

pub use jobs::Job;
pub use run::{Ending, Process, Started};
pub use state::ShellState;
