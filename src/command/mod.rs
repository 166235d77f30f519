//! What a user can type. Parsing, completion, `/help` and the reference page all come from one table.

mod arguments;
mod blocks;
mod complete;
mod help;
mod input;
pub mod input_history;
mod lex;
mod macros;
mod parse;
mod signs;
mod spec;
mod table;

pub use arguments::ValueKind;
pub use blocks::Blocks;
pub use complete::{Completion, as_typed, complete, hint};
#[cfg(feature = "internals")]
pub use help::reference;
pub use help::{arguments_of, help, suggestions};
pub use input::*;
pub use macros::MacroValues;
pub use parse::{is_command, parse, parse_step, with_values};
pub use signs::{mentions, open_mention, parse_typed, starts_with_shell_sign};
