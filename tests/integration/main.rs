//! The one test binary. Most tests run the real program against a fake provider on loopback.

mod context;
mod durability;
mod examples;
mod fuzz;
mod grammar;
mod guards;
mod imports;
mod juggling;
mod left_out;
mod library;
#[cfg(feature = "local")]
mod local;
mod mcp;
mod properties;
mod providers;
mod rendering;
mod repl;
mod rpc;
mod screens;
mod script;
mod stack;
mod streams;
mod support;
mod tools;
