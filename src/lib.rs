//! digress: a REPL for language models, with named sessions and a stack for side questions.
//!
//! To use it as a library, start an [`engine::Engine`]; examples/embed.rs shows how.

pub mod cli;
pub mod command;
pub mod config;
pub mod engine;
pub mod environment;
pub mod files;
pub mod paths;
pub mod project;
pub mod provider;
pub mod render;
pub mod session;
pub mod store;
pub mod time_limit;
pub mod tool;
pub mod view;
pub mod words;
