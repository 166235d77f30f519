//! What tests and benchmarks share: a scratch home, a fake provider, and a terminal.

mod home;
mod pty;
mod request;
mod rpc;
mod server;
pub mod strict;
mod wire;

use std::time::{Duration, Instant};

pub use home::{BINARY, Home, Ran, finish};
pub use pty::{Pty, spawn_in_pty};
pub use request::Request;
pub use rpc::Rpc;
pub use server::{Response, Server, Step, parrot};
pub use wire::{Api, Reply};

/// One model on each API, as [`Home`] configures them.
pub const MODELS: [&str; 4] = ["chat:a", "responses:a", "claude:a", "gem:a"];

/// Only so that a broken test fails instead of hanging.
pub const PATIENCE: Duration = Duration::from_secs(15);

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

#[track_caller]
pub fn assert_has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "`{wanted}` is not in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: &str, unwanted: &str) {
    assert!(!text.contains(unwanted), "`{unwanted}` is in:\n{text}");
}
