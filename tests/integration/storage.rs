//! Journals that other programs get at, disks that fill, and desks that several processes share.

use std::path::Path;

use serde_json::json;

use crate::support::*;

/// Each is a line for `sh`, with the journal in `$J` and an earlier version of it in `older`.
const DISTURBANCES: [&str; 9] = [
    "cp $J $J.t && mv $J.t $J",
    "rm $J",
    "cp older $J",
    "cp older $J.t && mv $J.t $J",
    ": > $J",
    "mv $J moved",
    "rm -r $(dirname $J)",
    "mv $(dirname $J) moved && cp -r moved $(dirname $J)",
    "rm $J && mkdir $J.t && mv $J.t $J",
];

fn disturb(home: &Home, journal: &Path, line: &str) {
    finish(home.shell(line).env("J", journal), "").ok();
}

#[test]
fn whatever_happens_to_an_open_journal_all_is_kept_and_the_user_is_told() {
    for line in DISTURBANCES {
        let home = Home::new();
        let mut rpc = home.rpc(&[]);
        rpc.command("zero");
        home.write("older", home.journal());
        rpc.command("/push");
        rpc.command("one");
        let journal = home.journals().remove(0);
        disturb(&home, &journal, line);
        rpc.command("two");
        rpc.event("notice", "written again");
        drop(rpc);
        assert_lacks(&std::fs::read_to_string(journal).unwrap(), "\0");
        home.resume("three").ok();
        assert_eq!(
            home.server.last().said(),
            ["zero", "re: zero", "one", "re: one", "two", "re: two", "three"],
            "{line}"
        );
        home.resume("/undo\n/undo\n/pop\nback").ok();
        assert_eq!(home.server.last().said(), ["zero", "re: zero", "back"], "{line}");
    }
}

#[test]
fn a_journal_that_went_while_idle_is_put_back_on_leaving() {
    for way_out in ["/quit", "/session close"] {
        let home = Home::new();
        home.script("earlier").ok();
        let pty = home.repl(&["-c"]);
        pty.enter("one").shows("5 out");
        std::fs::write(&home.journals()[0], "").unwrap();
        pty.enter(way_out).shows("written again");
        drop(pty);
        assert_eq!(home.sent("/resume main\ntwo"), ["earlier", "re: earlier", "one", "re: one", "two"]);
    }
}

#[test]
fn a_version_from_another_machine_survives_beside_ours() {
    for line in ["cp theirs $J", "cp theirs $J.t && mv $J.t $J", "tail -c +$(($(wc -c < $J) + 1)) theirs >> $J"] {
        let (home, other) = (Home::new(), Home::new());
        let mut rpc = home.rpc(&[]);
        let id = text(&rpc.call("send", json!({"text": "one"}))["session"]);
        other.write(&format!("../data/sessions/{id}.jsonl"), home.journal());
        other.run(&["--session", &id], "elsewhere").ok();
        home.write("theirs", other.journal());
        disturb(&home, &home.journals()[0], line);
        rpc.command("two");
        let notice = text(&rpc.event("notice", "other version")["text"]);
        drop(rpc);
        assert_eq!(home.sent(&format!("/resume {id}\nnext")), ["one", "re: one", "two", "re: two", "next"]);
        let resume = notice.split('`').nth(1).unwrap();
        assert_eq!(home.sent(&format!("{resume}\nnext")), ["one", "re: one", "elsewhere", "re: elsewhere", "next"]);
    }
}

#[test]
fn two_processes_that_a_replacement_let_in_each_keep_their_version() {
    let home = Home::new();
    let first = home.repl(&[]);
    first.enter("one").shows("5 out");
    disturb(&home, &home.journals()[0], DISTURBANCES[0]);
    let mut second = home.rpc(&["-c"]);
    for round in 0..2 {
        second.command(&format!("second {round}"));
        first.enter(&format!("first {round}")).shows(&format!("re: first {round}")).loses("streaming");
    }
    first.has_shown("another digress");
    drop((first, second));
    assert_eq!(home.journals().len(), 2);
    assert_eq!(home.resume("/history").ok().matches("  re: first").count(), 2);
    assert_eq!(home.names(&["search", "second"]).len(), 1);
}

#[test]
fn a_journal_that_was_only_touched_is_left_in_peace() {
    let home = Home::new();
    let mut rpc = home.rpc(&[]);
    rpc.command("one");
    disturb(&home, &home.journals()[0], "touch -d 2020-01-01 $J");
    rpc.command("two");
    assert!(rpc.received.iter().all(|message| message["params"]["type"] != "notice"));
    assert_has(&home.journal(), "re: two");
}

#[test]
fn a_command_that_cannot_be_saved_has_changed_nothing() {
    let home = Home::configured("toolsets = ['edit']");
    let mut rpc = home.rpc(&["--allow", "edit"]);
    rpc.command("/push");
    rpc.command(r#"call write_file {"path": "a", "content": "new"}"#);
    let state = |rpc: &mut Rpc| ["/session stack", "/history", "/session ls"].map(|line| rpc.command(line));
    let (before, journal) = (state(&mut rpc), home.journal());
    limit_file_size(&rpc.child, Some(journal.len() as u64 + 5));
    for line in ["/push", "/pop", "/undo", "/model gem:b", "/name other", "/delete 1", "/system S", "/aside q"] {
        let refusal = rpc.refusal(line);
        assert!(refusal.contains("nothing changed"), "{refusal}");
        assert_has(&refusal, if line == "/undo" { "cannot keep a checkpoint" } else { "ulimit" });
        assert_lacks(&refusal, "/retry");
        assert_eq!((state(&mut rpc), home.journal(), home.read("a")), (before.clone(), journal.clone(), "new".into()));
    }
    limit_file_size(&rpc.child, None);
    rpc.command("/title later");
    drop(rpc);
    assert_has(&home.resume("").err, "depth 2, 1 exchange, model chat:a");
}

#[test]
fn a_full_disk_leaves_no_empty_journal_and_lets_a_torn_one_be_read() {
    let home = Home::new();
    let on_full_disk =
        |arguments: &str, input| finish(&mut home.shell(&format!("ulimit -f 0; digress {arguments}")), input);
    on_full_disk("", "/push").fails("NOT SAVED");
    on_full_disk("run hi", "").fails("NOT SAVED");
    assert!(home.journals().is_empty());

    home.script("a\nb").ok();
    let torn = home.journal() + r#"{"at":1,"chan"#;
    std::fs::write(&home.journals()[0], &torn).unwrap();
    assert_has(&on_full_disk("-c", "/history").ok(), "re: b");
    on_full_disk("-c", "/push").fails("nothing changed");
    assert_eq!(home.journal(), torn);
    home.resume("c").ok();
    assert_eq!(home.server.last().said(), ["a", "re: a", "b", "re: b", "c"]);
}

#[test]
fn the_desk_that_was_used_last_comes_back() {
    let home = Home::new();
    let mut pty = home.repl(&[]);
    pty.enter("a").shows("re: a").loses("streaming");
    home.script("from a script").ok();
    pty.enter("b").shows("re: b").loses("streaming").enter("/quit");
    assert_eq!(pty.exit_code(), Some(0));
    home.resume("c").ok();
    assert_eq!(home.server.last().said(), ["a", "re: a", "b", "re: b", "c"]);
}

#[test]
fn a_damaged_desk_file_keeps_no_session_shut() {
    let home = Home::new();
    home.script("a").ok();
    let desk = home.data("desks").read_dir().unwrap().next().unwrap().unwrap().path();
    std::fs::write(desk, "").unwrap();
    assert_has(&home.resume("b").err, "cannot be read");
    assert_eq!(home.server.last().said(), ["a", "re: a", "b"]);
}

#[test]
fn two_processes_on_a_desk_with_an_unused_session_are_both_saved() {
    let home = Home::new();
    home.script("/session new unused").ok();
    let processes = [home.repl(&["-c"]), home.repl(&["-c"])];
    for (pty, prompt) in processes.iter().zip(["first", "second"]) {
        pty.prompts("unused:1>").enter(prompt).shows("5 out");
        assert_lacks(&pty.text(), "journal");
    }
    drop(processes);
    assert_eq!([home.names(&["search", "first"]), home.names(&["search", "second"])], [["unused"], ["unused"]]);
}
