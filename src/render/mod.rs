//! Values into text for people: Markdown in a terminal, what the engine has to say, and exported pages.

pub(crate) mod attachments;
mod blocks;
mod cells;
mod code_blocks;
mod context;
pub(crate) mod desks;
pub(crate) mod digression;
pub(crate) mod export;
mod highlight;
mod inert;
mod inline;
pub(crate) mod listing;
mod literal;
pub(crate) mod look;
pub(crate) mod markdown;
mod markup;
mod notice;
pub(crate) mod outline;
mod output;
mod problem;
pub(crate) mod reports;
mod rows;
pub(crate) mod status;
mod table;

pub(crate) use code_blocks::{code_blocks, first_code_or_all};
pub use inert::inert;
pub(crate) use inert::{escape_active, inert_row, json};
pub(crate) use look::{ACCENT, BOLD, DIGRESSION, DIM, ERROR, Look, WARNING};
pub(crate) use markdown::Markdown;
pub(crate) use notice::notice;
pub(crate) use output::{Shown, output};
pub(crate) use problem::describe;
pub(crate) use rows::{code, folded, prose, rows};
