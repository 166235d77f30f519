//! The one test binary. Most tests run the real program against a fake provider on loopback.

mod context;
mod durability;
mod endings;
mod examples;
mod fuzz;
mod grammar;
mod guards;
mod imports;
mod juggling;
mod library;
#[cfg(feature = "local")]
mod local;
mod mcp;
mod patches;
mod properties;
mod providers;
mod repl;
mod rpc;
mod screens;
mod script;
mod stack;
mod streams;
mod support;
mod tools;
mod waiting;
