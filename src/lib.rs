//! digress: a REPL for language models, with named sessions and a stack for side questions.
//!
//! To use it as a library, start an [`engine::Engine`]; examples/embed.rs shows how.

#![cfg_attr(not(feature = "internals"), deny(missing_docs))]

mod attach;
mod cli;
mod command;
mod config;
mod desk;
pub mod engine;
mod environment;
mod export;
mod files;
mod html;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;
mod json_line;
mod log;
pub mod paths;
mod permission_mode;
mod picture;
mod preferences;
mod program;
mod project;
mod protocol;
mod provider;
mod query;
mod recall;
pub mod render;
mod session;
mod store;
mod time_limit;
mod tool;
mod view;
mod words;

pub use cli::main;
