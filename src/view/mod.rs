//! The ways in: a terminal, a script, one turn, and RPC. Each is a client, and knows the engine only by the protocol.

mod answers;
mod exit;
mod launch;
mod lines;
mod live;
mod page;
pub mod plain;
mod presenter;
mod printer;
mod reasoning;
pub mod repl;
pub mod rpc;
pub mod run;
mod screen;
pub mod script;
mod sequencer;
mod terminal;

pub use launch::Launch;
