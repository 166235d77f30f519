//! The one test binary. Most tests run the real program against a fake provider on loopback.

mod context;
mod durability;
mod examples;
mod exits;
mod fuzz;
mod grammar;
mod guards;
mod harness;
mod imports;
mod juggling;
mod left_out;
mod library;
#[cfg(feature = "local")]
mod local;
mod mcp;
mod overwriting;
mod piped_input;
mod properties;
mod providers;
mod reading;
mod rendering;
mod repl;
mod rpc;
mod sandbox;
mod screens;
mod script;
mod shell_lines;
mod stack;
mod storage;
mod streams;
mod support;
mod syncs;
mod terminals;
mod tools;
