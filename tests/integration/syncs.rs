//! What must be synced before what. A kill cannot show this, because the kernel keeps what was only written.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use serde_json::json;

use crate::support::*;
use crate::tools::call;

static RECORDER: LazyLock<String> = LazyLock::new(|| build_library("record_syncs"));

/// The log of syncs at the moment when each request arrived.
type Logs = Arc<Mutex<Vec<String>>>;

fn recorded_home() -> (Home, Logs) {
    let (logs, path) = (Logs::default(), Arc::new(OnceLock::<PathBuf>::new()));
    let (seen, log) = (logs.clone(), path.clone());
    let mut home = Home::answering(move |request| {
        seen.lock().unwrap().push(std::fs::read_to_string(log.get().unwrap()).unwrap_or_default());
        parrot(request)
    });
    path.set(home.file("syncs")).unwrap();
    home.configure("toolsets = ['shell', 'edit']\n[sandbox]\nenabled = false");
    home.variables.push(("LD_PRELOAD", RECORDER.clone()));
    home.variables.push(("SYNC_LOG", home.file("syncs").display().to_string()));
    (home, logs)
}

/// What a loss of power would leave of the journal, going by a log.
fn durable(home: &Home, log: &str) -> String {
    let size_of = |path: &Path| log.lines().rev().find_map(|line| line.strip_prefix(&format!("{}\t", path.display())));
    let has_name = size_of(&home.data("sessions")).is_some();
    let size = size_of(&home.journals()[0]).filter(|_| has_name).map_or(0, |size| size.parse().unwrap());
    home.journal()[..size].into()
}

#[test]
fn a_prompt_is_synced_before_its_request_leaves() {
    let (home, logs) = recorded_home();
    home.script("first\nsecond\n/aside third").ok();
    let logs = logs.lock().unwrap();
    assert_eq!(logs.len(), 3);
    for (log, prompt) in logs.iter().zip(["first", "second", "third"]) {
        assert_has(&durable(&home, log), &format!(r#"{{"text":"{prompt}"}}"#));
    }
}

#[test]
fn a_call_is_synced_before_it_runs_and_its_result_before_it_is_sent() {
    let (home, logs) = recorded_home();
    home.run(&["--allow", "shell"], call("shell", json!({"command": "cp syncs at-call; echo $((6 * 7))"}))).ok();
    assert_has(&durable(&home, &home.read("at-call")), r#"{"call":{"#);
    assert_has(&durable(&home, &logs.lock().unwrap()[1]), r#""text":"42\n""#);
}

#[test]
fn a_files_earlier_text_is_synced_before_the_file_is_written() {
    let (home, _) = recorded_home();
    home.write("a", "earlier text");
    home.run(&["--allow", "edit"], call("write_file", json!({"path": "a", "content": "later"}))).ok();
    let log = home.read("syncs");
    let (before_write, _) = log.split_once("/pending/").expect("the redo log is synced just before the rename");
    assert_has(before_write, "/.digress-");
    assert_has(before_write, "/store.sqlite\t");
    assert_has(&durable(&home, before_write), r#"{"files":"#);
}

#[test]
fn a_command_and_a_reply_are_synced_before_they_are_acknowledged() {
    let (home, _) = recorded_home();
    let mut rpc = home.rpc(&[]);
    for (line, stored) in [("/push", r#"{"push":1}"#), ("hello", "re: hello"), ("/pop", r#""pop""#)] {
        rpc.command(line);
        assert_has(&durable(&home, &home.read("syncs")), stored);
    }
}

#[test]
fn a_command_whose_sync_fails_changes_nothing() {
    let (home, _) = recorded_home();
    // With tools, the first checkpoint could be the sync that fails.
    home.configure("");
    let mut rpc = home.rpc(&[]);
    rpc.command("hello");
    rpc.command("/push");
    rpc.command("side");
    for line in ["/pop", "/push", "/system S", "/undo"] {
        let shown = |rpc: &mut Rpc| ["/session stack", "/history", "/system"].map(|line| rpc.command(line));
        let before = shown(&mut rpc);
        home.write("fail-sync", "");
        assert_has(&rpc.refusal(line), "Input/output error");
        assert_eq!(shown(&mut rpc), before, "{line}");
    }
    rpc.command("again");
    assert_eq!(home.server.last().said(), ["hello", "re: hello", "side", "re: side", "again"]);
    let history = rpc.command("/history");
    drop(rpc);
    assert_eq!(home.journals().len(), 1);
    eventually("the lock", || home.resume("").code == Some(0));
    assert_has(&home.resume("/history").ok(), history.trim());
}

#[test]
fn a_cancel_does_not_pass_the_requests_that_wait_for_the_disk() {
    let (home, _) = recorded_home();
    let mut rpc = home.rpc(&[]);
    rpc.ask("command", json!({"line": "/push"}));
    let turn = rpc.ask("send", json!({"text": "hold"}));
    rpc.ask("send", json!({"text": "behind"}));
    rpc.ask("cancel", json!({}));
    assert_has(&rpc.response(turn).to_string(), "interrupted");
    assert_has(&rpc.command("/queue"), "behind  (held)");
}

#[test]
fn a_message_straight_after_a_cancel_is_sent() {
    let (home, _) = recorded_home();
    let mut rpc = home.rpc(&[]);
    rpc.ask("send", json!({"text": "hold"}));
    rpc.event("text", "re: hold");
    rpc.ask("cancel", json!({}));
    assert_eq!(rpc.call("send", json!({"text": "next"}))["text"], "re: next");
}

#[test]
fn lines_that_wait_for_the_disk_keep_their_order_in_a_new_session() {
    let (home, _) = recorded_home();
    let pty = home.repl(&[]);
    pty.press("/push\r/session new other\rone\rtwo\rthree\r").shows("re: three");
    assert_eq!(home.server.last().said(), ["one", "re: one", "two", "re: two", "three"]);
}
