//! What a user can type. Parsing, completion, `/help` and the reference page all come from one table.

mod arguments;
mod blocks;
mod complete;
mod help;
mod input;
mod lex;
mod parse;
mod table;

pub use arguments::ValueKind;
pub use blocks::Blocks;
pub use complete::{Completion, complete, hint};
pub use help::help;
#[cfg(feature = "internals")]
pub use help::reference;
pub use input::*;
pub use parse::{is_command, parse, with_values};
pub use table::is_reserved;
