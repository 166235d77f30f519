//! What tests and benchmarks share: a scratch home, a fake provider, and a terminal.

mod cache;
mod desk;
mod distant;
mod home;
mod model_rules;
mod preload;
mod pty;
mod request;
mod rpc;
mod samples;
mod server;
pub mod strict;
mod wire;

use std::path::{Path, PathBuf};
use std::process::Child;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

pub use cache::{Billed, Cache};
pub use desk::{DeskSocket, VERSION};
pub use distant::{Distant, Route};
pub use home::{BINARY, Home, Ran, finish};
pub use preload::{Clock, build_library};
pub use pty::{Pty, spawn_in_pty};
pub use request::{Item, Request, list, text};
pub use rpc::Rpc;
pub use server::{Response, Server, Step, parrot, parrots_reply};
pub use wire::{Api, Reply};

/// One model on each API, as [`Home`] configures them.
pub const MODELS: [&str; 4] = ["chat:a", "responses:a", "claude:a", "gem:a"];

/// Only so that a broken test fails instead of hanging.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// A text as it is saved cleanly, with a byte-order mark and CRLF, and in UTF-16.
pub fn as_people_save(text: &str) -> [Vec<u8>; 3] {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    [text.into(), windows.clone().into(), windows.encode_utf16().flat_map(u16::to_le_bytes).collect()]
}

/// A path in the repository.
pub fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

/// A folder of recordings that are not ours to ship; `DIGRESS_TEST_CORPUS` says where they are.
pub fn corpus(name: &str) -> PathBuf {
    Path::new(&std::env::var_os("DIGRESS_TEST_CORPUS").expect("DIGRESS_TEST_CORPUS is not set")).join(name)
}

/// Each file under `folder` with this ending, and what the `.expected.json` beside it holds.
pub fn cases(folder: &Path, ending: &str) -> Vec<(PathBuf, serde_json::Value)> {
    let files = ignore::WalkBuilder::new(folder)
        .standard_filters(false)
        .sort_by_file_name(Ord::cmp)
        .build()
        .map(|file| file.unwrap().into_path());
    let expected =
        |path: &Path| serde_json::from_slice(&std::fs::read(path.with_extension("expected.json")).unwrap()).unwrap();
    let cases: Vec<_> = files
        .filter(|path| path.extension().is_some_and(|own| own == ending))
        .map(|path| (path.clone(), expected(&path)))
        .collect();
    assert!(!cases.is_empty(), "{} holds no cases", folder.display());
    cases
}

/// Stands in for a full disk.
#[cfg(target_os = "linux")]
pub fn limit_file_size(child: &Child, bytes: Option<u64>) {
    use rustix::process::{Resource, Rlimit, prlimit};
    prlimit(Some(Pid::from_child(child)), Resource::Fsize, Rlimit { current: bytes, maximum: None }).unwrap();
}

#[cfg(not(target_os = "linux"))]
pub fn limit_file_size(_: &Child, _: Option<u64>) {
    panic!("this test needs Linux, where one process can change another's limits");
}

pub fn send_signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

#[track_caller]
pub fn exit_code(child: &mut Child) -> Option<i32> {
    eventually("an exit", || child.try_wait().unwrap().is_some());
    child.wait().unwrap().code()
}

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
