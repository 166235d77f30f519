//! Shell lines: what one would run, and running it, inside bubblewrap unless the user has opted out.

mod capture;
mod guesses;
mod judge;
mod launch;
mod layout;
mod line;
mod listing;
mod mounts;
mod possible_paths;
mod sandbox;
mod survey;
mod syntax_check;
mod toolchains;
mod tracked;
mod word;

pub use judge::judge;
pub use launch::run_unconfined;
pub use possible_paths::possible_paths;
pub use sandbox::{Sandbox, describe};
