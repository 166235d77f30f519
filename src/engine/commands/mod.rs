//! Carries out what was typed: one file for each family of commands.

mod chat;
mod context;
mod desk;
mod digressions;
mod history;
mod library;
mod parallel;
mod pop;
mod prompts;
mod queue;
mod run;
mod saves;
mod stack;
mod tools;
mod undo;

pub use tools::permissions;
