//! The ways in: a terminal, a script, one turn, RPC and editors. Each is a client, and knows the engine only by the protocol.

pub mod acp;
mod clipboard;
pub mod exit;
mod json_rpc;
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

pub use launch::{Connect, Launch};
