//! Nothing is lost: kills, torn files, full disks and second processes.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::*;

#[test]
fn a_kill_during_a_turn_keeps_the_desk_and_the_prompt() {
    let home = Home::new();
    let mut pty = home.repl(&[]);
    pty.enter("/session new side model=gem:b")
        .enter("/session new unused")
        .enter("/goto main")
        .enter("one")
        .shows("re: one")
        .loses("streaming");
    pty.enter("/push").enter("/push model=claude:c").enter("hold on").shows("re: hold on");
    pty.child.kill().unwrap();
    pty.exit_code();
    home.configure("model = 'responses:new'");
    let ran = home.resume("/session ls\n/pop\n/pop\nnext");
    assert_has(&ran.err, "went unanswered");
    let out = ran.ok().split_whitespace().collect::<Vec<_>>().join(" ");
    assert_has(
        &out,
        "> hold on * main claude:c depth 3 2 exchanges idle side gem:b depth 1 0 exchanges idle unused chat:a",
    );
    assert_eq!(
        (home.server.last().model(), home.server.last().said()),
        ("a", vec!["one".into(), "re: one".into(), "next".into()])
    );
}

#[test]
fn a_prompt_is_in_a_private_journal_before_its_request_leaves() {
    let home = Home::new();
    let mut rpc = home.rpc(&[]);
    rpc.ask("send", json!({"text": "hold this"}));
    home.server.await_requests(1);
    assert_has(&home.journal(), "hold this");
    assert_eq!(home.journals()[0].metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn only_a_torn_record_is_set_aside() {
    let home = Home::new();
    home.script("a\nb").ok();
    let (path, whole) = (home.journals().remove(0), home.journal());
    std::fs::write(&path, &whole[..whole.len() - 10]).unwrap();
    assert_has(&home.resume("c").err, "torn");
    home.resume("d").ok();
    assert_eq!(home.server.last().said(), ["a", "re: a", "b\n\nc", "re: c", "d"]);
    assert_has(&std::fs::read_to_string(path.with_extension("torn")).unwrap(), "re: b");
}

#[test]
fn a_broken_line_is_named_and_the_rest_can_be_salvaged() {
    let home = Home::new();
    home.script("a\nb\nc").ok();
    let (path, whole) = (home.journals().remove(0), home.journal());
    let number = whole.lines().position(|line| line.contains("re: b")).unwrap() + 1;
    let broken = whole.replace("\"re: b\"", "\"re: b");
    std::fs::write(&path, &broken).unwrap();
    home.resume("").fails(&format!("line {number}")).fails("salvage=yes");
    home.run(&["--keep-going"], format!("mine\n/session load {}\nnext", path.display()))
        .fails(&format!("line {number}"));
    assert_eq!(home.server.last().said(), ["mine", "re: mine", "next"]);
    assert_eq!(
        home.sent(&format!("/session load {} salvage=yes\nd", path.display())),
        ["a", "re: a", "b\n\nc", "re: c", "d"]
    );
    assert_eq!(std::fs::read_to_string(path).unwrap(), broken);
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let home = Home::new();
    home.script("a\n/session save s.jsonl").ok();
    home.write("s.jsonl", home.read("s.jsonl").replace("\"digress\":3", "\"digress\":4"));
    home.script("/session load s.jsonl").fails("format 4");
    let (path, text) = (home.journals().remove(0), home.journal());
    std::fs::write(&path, text.replace("\"digress\":3", "\"digress\":4")).unwrap();
    home.resume("").fails("format 4");
}

#[test]
fn a_full_disk_is_said_at_once_and_the_text_stays_in_memory() {
    let home = Home::new();
    let mut rpc = home.rpc(&[]);
    rpc.command("/push");
    (0..20).for_each(|number| drop(rpc.command(&format!("turn {number}"))));
    limit_file_size(&rpc.child, Some(home.journal().len() as u64 + 20));
    assert_has(&rpc.refusal("precious"), "NOT SAVED");
    assert_eq!(home.server.requests().len(), 20);
    rpc.command("/session save rescue.jsonl stack=yes");
    assert_has(&home.read("rescue.jsonl"), "precious");
    limit_file_size(&rpc.child, None);
    rpc.command("/retry");
    drop(rpc);
    assert_has(&home.resume("").ok(), "> precious\nre: precious");
}

#[test]
fn a_folder_that_cannot_be_written_stops_the_request() {
    let home = Home::new();
    // A file in the folder's place refuses even root.
    std::fs::write(home.data("sessions"), "").unwrap();
    home.run(&["--keep-going"], "precious\n/session save rescue.jsonl").fails("NOT SAVED");
    assert!(home.server.requests().is_empty());
    assert_has(&home.read("rescue.jsonl"), "precious");
}

#[test]
fn a_second_process_is_offered_a_fork() {
    let home = Home::new();
    let mut first = home.rpc(&[]);
    let id = first.call("send", json!({"text": "a"}))["session"].as_str().unwrap().to_owned();
    let before = home.journal();
    home.run(&["--session", &id], "b").fails("open elsewhere").fails("fork=yes");
    home.cli(&["session", "delete", &id, "--yes"]).fails("open elsewhere");
    assert_eq!(home.journal(), before);
    assert_eq!(home.sent(&format!("/resume {id} fork=yes\nb")), ["a", "re: a", "b"]);
}

#[test]
fn a_hang_up_keeps_the_partial_reply() {
    let home = Home::new();
    let (mut child, mut terminal) = spawn_in_pty(home.command(&[]), 80, 24);
    let wait_for = |terminal: &std::fs::File, text: &str| {
        BufReader::new(terminal).lines().any(|line| line.unwrap().contains(text))
    };
    assert!(wait_for(&terminal, "context"));
    terminal.write_all(b"hold\r").unwrap();
    assert!(wait_for(&terminal, "re: hold"));
    drop(terminal);
    child.wait().unwrap();
    assert_has(&home.resume("/history").ok(), "re: hold [interrupted]");
}

#[test]
fn half_an_emoji_in_a_journal_is_mended() {
    let home = Home::new();
    home.script("a").ok();
    std::fs::write(&home.journals()[0], home.journal().replace("re: a", r"half \ud83d, \\ud83d, \ud83d\ude42"))
        .unwrap();
    home.resume("/export a.jsonl\nb").ok();
    assert_eq!(home.server.last().said()[1], "half \u{fffd}, \\ud83d, 🙂");
}
