//! Shell lines: what one would run, and whether it may.

mod assess;
mod guesses;
mod judge;
mod line;
mod needs;
mod possible_paths;
mod prefix;
mod readers;
mod syntax_check;
mod word;

pub use assess::{Assessment, assess};
pub use possible_paths::possible_paths;
pub use prefix::rules_for;
pub use readers::Reading;
