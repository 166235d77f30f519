//! What each format of the journal holds, and that an older one goes on.

use serde_json::json;

use crate::support::*;
use crate::tools::call;

pub fn fixture(format: u32, name: &str) -> String {
    std::fs::read_to_string(source(&format!("tests/fixtures/format-{format}/{name}"))).unwrap()
}

pub fn store(home: &Home, id: &str, journal: &str) {
    std::fs::create_dir_all(home.data("sessions")).unwrap();
    std::fs::write(home.data(&format!("sessions/{id}.jsonl")), journal).unwrap();
}

#[test]
fn the_files_of_every_format_open_whole_and_go_on_without_being_rewritten() {
    for format in [1, 2, 3] {
        let home = Home::configured("toolsets = ['edit']");
        let journal = fixture(format, "journal.jsonl");
        store(&home, "fixture", &journal);
        let shown = home.run(&["--session", "fixture"], "/tree\n/session stack\n/queue\n/usage\n/undo\n/redo").ok();
        assert_eq!(shown, fixture(format, "journal.txt"));

        let write = call("write_file", json!({"path": "new", "content": "wombat"}));
        let lines = format!("/session reset\n/model chat:a\n/toolset load edit\n{write}");
        home.run(&["--session", "fixture", "--allow", "edit"], lines).ok();
        assert_eq!(home.read("new"), "wombat");
        assert_eq!(home.names(&["search", "wombat", "--all"]).len(), 1);
        home.run(&["--session", "fixture"], "/undo").ok();
        assert!(!home.file("new").exists() && home.journal().starts_with(&journal));

        home.write("saved.jsonl", fixture(format, "saved.jsonl"));
        let shown = home.script("/session load saved.jsonl tail=0\n/history\n/session stack").ok();
        assert_eq!(shown, fixture(format, "saved.txt"));
    }
}

/// The fixture has an edit of `a`, a command that deleted `b`, and a private copy whose `c` was discarded.
#[test]
fn the_checkpoints_of_format_3_are_undone_and_redone() {
    let home = Home::configured("toolsets = ['edit']");
    home.run(&["--allow", "edit"], call("write_file", json!({"path": "a", "content": "two\n"}))).ok();
    let folder = home.data("checkpoints").read_dir().unwrap().next().unwrap().unwrap().path();
    std::fs::copy(source("tests/fixtures/format-3/store.sqlite"), folder.join("store.sqlite")).unwrap();
    store(&home, "fixture", &fixture(3, "files.jsonl"));
    let run = |lines: &str| home.run(&["--session", "fixture"], lines).ok();
    assert_has(&run("/diff"), "-one\n+two\n");
    assert_has(&run("/undo\n/diff"), "+in a copy\n");
    run("/redo\n/undo files=only\n/undo files=only");
    assert_eq!([home.read("a"), home.read("b")], ["one\n", "gone\n"]);
    assert!(!home.file("c").exists());
}

#[test]
fn a_write_that_format_1_recorded_is_undone_and_redone() {
    let home = Home::new();
    let wrote = json!({"root": home.file(""), "path": "a", "before": "one\n", "after": "two\n", "mode": 0o644});
    let record = json!({"at": 1, "do": "the turn", "changes": [{"wrote": wrote}]});
    store(&home, "fixture", &format!("{}{record}\n", fixture(1, "journal.jsonl")));
    home.write("a", "two\n");
    for (line, text) in [("/undo", "one\n"), ("/redo", "two\n")] {
        home.run(&["--session", "fixture"], line).ok();
        assert_eq!(home.read("a"), text);
    }
}

#[test]
fn a_newer_record_is_named_as_newer_and_never_salvaged() {
    let home = Home::new();
    let journal = fixture(2, "journal.jsonl") + "{\"format\":4,\"at\":1,\"changes\":[{\"novel\":1}]}\n";
    store(&home, "fixture", &journal);
    home.write("copy.jsonl", &journal);
    for ran in [home.run(&["--session", "fixture"], ""), home.script("/session load copy.jsonl salvage=yes")] {
        assert_lacks(&ran.fails("format 4").fails("upgrade digress").err, "salvage");
    }
    assert_eq!(home.journal(), journal);
}

#[test]
fn an_edit_costs_about_its_diff_and_each_is_undone() {
    let home = Home::configured("toolsets = ['edit']\n[permissions]\nallow = ['edit']");
    let version = |edits: usize| -> String {
        (0..20_000).map(|number| format!("{} {number}\n", if number < edits { "edited" } else { "a line" })).collect()
    };
    home.write("big", version(0));
    let patch = |number| json!({"patch": format!("*** Update File: big\n@@\n-a line {number}\n+edited {number}\n")});
    home.script(&(0..5).map(|number| call("apply_patch", patch(number))).collect::<String>()).ok();
    assert!(home.journal().len() < version(0).len() / 10);
    assert!(home.stored().len() < version(0).len() * 3 / 2, "the checkpoints have the file once");
    for edits in (0..5).rev() {
        home.resume("/undo").ok();
        assert!(home.read("big") == version(edits));
    }
}

#[test]
fn an_attachment_is_stored_once_saved_whole_and_erased_with_its_session() {
    let home = Home::new();
    home.write("notes", "wombat ".repeat(1000));
    home.script("/attach notes\none\n/edit 1 edited\n/attach notes\ntwo").ok();
    assert_eq!(home.stored().matches("wombat ").count(), 1000);
    home.resume("three\n/session save s.jsonl\n/session delete force=yes").ok();
    assert_eq!(home.server.last().body.matches("wombat ").count(), 2000);
    assert_eq!(home.read("s.jsonl").matches("wombat ").count(), 2000);
    assert_lacks(&home.stored(), "wombat");
}

/// Kills digress once the reply to `line` is written down.
fn kill_during(home: &Home, line: &str) {
    let mut rpc = home.rpc(&[]);
    rpc.ask("command", json!({"line": line}));
    eventually("the reply's start", || home.stored().contains("re: hold"));
}

#[test]
fn a_kill_keeps_what_has_arrived_of_a_reply_once() {
    let home = Home::new();
    kill_during(&home, "hold on");
    let id = home.journals()[0].file_stem().unwrap().to_str().unwrap().to_owned();
    assert_has(&home.cli(&["session", "export", &id, "-"]).ok(), "re: hold on");
    let leftover = std::fs::read(home.data(&format!("sessions/{id}.reply"))).unwrap();
    for is_first in [true, false] {
        let ran = home.resume("/tree");
        assert_eq!(ran.err.contains("stopped during a reply"), is_first);
        assert!(ran.ok().ends_with("  m1 user: hold on\n* m2 assistant: re: hold on [cut off]\n"));
        assert_eq!(home.stored().matches("re: hold on").count(), 1);
        // As if a second kill had come before the file was removed.
        std::fs::write(home.data(&format!("sessions/{id}.reply")), &leftover).unwrap();
    }
    home.cli(&["session", "delete", &id, "--yes"]).ok();
    assert_lacks(&home.stored(), "hold on");
}

#[test]
fn a_killed_aside_or_comparison_stays_out_of_the_history() {
    for (line, history) in [("/aside hold on", 0), ("/compare models=[chat:a] hold on", 1)] {
        let home = Home::new();
        kill_during(&home, line);
        assert_has(&home.resume("/tree").ok(), "re: hold on [cut off]");
        assert_eq!(list(&home.rpc(&["-c"]).call("history", json!({}))).len(), history);
    }
}

#[test]
fn a_slow_reply_that_ends_is_stored_once() {
    let home = Home::new();
    let mut rpc = home.rpc(&[]);
    let turn = rpc.ask("send", json!({"text": "hold on"}));
    eventually("the reply's start", || home.stored().contains("re: hold on"));
    home.server.release();
    rpc.response(turn);
    assert_eq!(home.stored().matches("re: hold on").count(), 1);
}
