//! The one test binary. Most tests run the real program against a fake provider on loopback.

mod context;
mod durability;
mod providers;
mod script;
mod stack;
mod support;
