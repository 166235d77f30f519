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
mod format;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;
mod os;
mod preferences;
mod project;
mod protocol;
mod provider;
pub mod render;
mod session;
mod store;
mod tool;
mod view;

pub use cli::main;
pub use os::paths;
