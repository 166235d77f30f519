//! Digressions after the fact and again later: `/push back=N`, the list, `/reopen`, and the short forms.

use serde_json::json;

use crate::formats;
use crate::support::*;

/// The prompts, and the summaries, of the script's last request.
fn prompts(home: &Home, lines: &str) -> String {
    let said = home.sent(lines).join("\n\n");
    said.split("\n\n").filter(|text| !text.starts_with("re: ")).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_last_exchanges_become_a_digression() {
    let cases = [
        ("a\nb\nc\n/push back=2\nd", "a b c d"),
        ("a\nb\nc\n/push back=2\n/pop\nd", "a d"),
        ("a\nb\nc\n/push back=2\n/pop last\nd", "a c d"),
        ("a\nb\nc\n/push back=3\n/pop all\nd", "a b c d"),
        ("a\nb\nc\n/push back=2\n/pop summary\nd", "a b summary 3 d"),
        ("a\nb\nc\n/push back=2 keep_history=no d", "b c d"),
        ("a\nb\nc\n/push back=2\n/undo\nd", "a b c d"),
        ("a\nb\nc\n/push back=2\n/pop\n/reopen\nd", "a b c d"),
        ("a\n/push b\nc\n/push back=1\n/pop\n/pop all\nd", "a b d"),
    ];
    for (lines, expected) in cases {
        assert_eq!(prompts(&Home::new(), lines), expected, "{lines}");
    }
    let tree = Home::new().script("a\nb\n/push back=1\n/pop\n/tree").ok();
    assert!(
        tree.ends_with("* m2 assistant: re: a\n  ├─m5 (digression 1) user: b\n  │ m6 assistant: re: b\n"),
        "{tree}"
    );
}

#[test]
fn going_back_too_far_is_refused_with_the_cause() {
    let cases = [
        ("a\n/push back=2", "this frame has 1 exchange;"),
        ("a\n/push back=0", "at least 1"),
        ("a\n/push back=-1", "whole number"),
        ("a\nb\n/push c\n/push back=2", "the rest is inherited"),
        ("a\nb\nc\n/compact\n/push back=2", "a summary stands for what came before"),
        ("/push bakc=1", "did you mean `back`"),
        ("/push a+b=c is it?", "unknown key"),
        ("/push\n/pop lsat", "did you mean `last`"),
        ("/push\n/pop last retain=none", "given twice"),
        ("/push\n/pop all of it", "only a summary takes a focus"),
        ("/reopen", "no digression yet"),
        ("/aside a\n/reopen 2", "there is no digression 2"),
        ("/aside a\n/reopen 1\n/reopen 1", "open already"),
    ];
    for (lines, cause) in cases {
        Home::new().script(lines).fails(cause);
    }
}

#[test]
fn a_reopened_digression_gives_nothing_back_twice() {
    let cases = [
        ("/push a\n/pop\nm\n/reopen\nb\n/pop all\nz", "m a b z"),
        ("/push a\n/pop all\nm\n/reopen\nb\n/pop all\nz", "a m b z"),
        ("/push a\nb\n/pop last\n/reopen\nc\n/pop all\nz", "b a c z"),
        ("/push a\nb\n/pop last\n/reopen\n/pop last\nz", "b z"),
        ("/push a\n/pop all\n/reopen\n/pop all\nz", "a z"),
        ("/push a\nb\n/pop summary\n/reopen\nc\n/pop summary\nz", "a summary 2 c summary 4 z"),
        ("/push a\nb\n/pop summary\n/reopen\n/pop all\nz", "a summary 2 a b z"),
        ("/push a\nb\n/pop summary\n/reopen\n/pop last\nz", "a summary 2 b z"),
        ("/push a\n/pop summary\n/reopen\n/pop summary\nz", "a summary 1 z"),
        ("/push a\n/pop summary\n/reopen\n/pop summary the dates\nz", "a summary 1 a summary 2 z"),
        ("/push a\n/pop summary\n/push keep_history=no\n/reopen 1\n/pop summary\nz", "a summary 2 z"),
        ("m\n/push a\n/pop all\n/reopen\nb\n/pop all replace=yes\nz", "a b z"),
        ("/push a\n/pop all\n/reopen\nb\n/save t.jsonl stack=yes\n/new other\n/load t.jsonl\n/pop all\nz", "a b z"),
        ("/aside a\n/push b\n/reopen 1\nc\n/pop all\nz", "b a c z"),
        ("/aside a\nm\n/reopen\nz", "a z"),
    ];
    for (lines, expected) in cases {
        assert_eq!(prompts(&Home::new(), lines), expected, "{lines}");
        for copy in ["/fork", "/save s.jsonl\n/new\n/load s.jsonl", "/save s.jsonl\n/load s.jsonl"] {
            // A copy of a child has no parent to pop to.
            if !lines.contains("/push b") && !lines.contains("keep_history") {
                let lines = lines.replacen("/reopen", &format!("{copy}\n/reopen"), 1);
                assert_eq!(prompts(&Home::new(), &lines), expected, "{lines}");
            }
        }
    }
}

#[test]
fn a_summary_takes_a_focus() {
    let home = Home::new();
    home.script("/push a\n/pop summary the dates, and x=1").ok();
    assert_has(&home.server.last().last(), "the dates, and x=1");
}

#[test]
fn the_list_is_the_same_after_a_restart_a_load_and_a_fork() {
    let home = Home::new();
    let lines =
        "a\n/push model=gem:b outer\n/push inner\n/pop last\n/pop summary\n/push\n/pop\n/aside why\nb\n/save s.jsonl";
    home.script(lines).ok();
    let list = "   first question  size                     came back\n\
                1  inner           1 exchange, ~13 tokens   the last answer\n\
                2  outer           2 exchanges, ~26 tokens  a summary\n\
                3  why             an aside, ~11 tokens     nothing\n";
    for before in ["", "/fork\n", "/load s.jsonl\n", "/new\n/load s.jsonl\n"] {
        assert_has(&home.resume(&format!("{before}/digressions\n/reopen 1\nmore\n/undo\n/undo")).ok(), list);
        assert_eq!(home.server.last().model(), "b");
        assert_eq!(home.server.last().said(), ["a", "re: a", "outer", "re: outer", "inner", "re: inner", "more"]);
    }
    let listed = home.rpc(&["-c"]).call("digressions", json!({}));
    assert_eq!(listed["digressions"][1]["retained"], json!([{"retain": "summary", "messages": 2}]));
    assert_has(&home.resume("/fork at=1\n/digressions").ok(), "no digression yet");
}

#[test]
fn a_copy_holds_nothing_that_was_deleted_edited_or_left_behind() {
    let cases = [
        "secret\n/delete 2\n/aside q\n/delete 1",
        "fail secret\n/edit 1 public\n/aside q",
        "/push a\nsecret\n/delete 4\n/pop all\n/delete 3",
        "secret\n/delete 2\n/push a\nb\n/compact\n/pop\n/delete 1",
        "secret\n/aside secret\n/clear\n/aside a",
        "/aside secret\n/push keep_history=no a\n/aside b",
    ];
    for lines in cases {
        let home = Home::new();
        home.run(&["--keep-going"], format!("{lines}\n/save s.jsonl\n/fork\n/session delete main force=yes"));
        assert_has(&home.read("s.jsonl"), "\"digression\"");
        assert_lacks(&(home.read("s.jsonl") + &home.journal()), "secret");
    }
}

#[test]
fn a_copy_of_a_digression_follows_an_edit_and_has_no_holes() {
    let cases = [
        ("/push tpyo\n/pop all\n/edit 1 typo\n/edit 1 mended", "mended z"),
        ("/push a\n/pop all\n/push\n/delete 1\n/pop", "a z"),
    ];
    for (lines, expected) in cases {
        assert_eq!(prompts(&Home::new(), &format!("{lines}\n/fork\n/reopen 1\nz")), expected);
    }
}

#[test]
fn a_save_does_not_overwrite_a_digression_that_it_lacks() {
    let home = Home::new();
    home.script("a\n/aside b\n/save s.jsonl\n/reopen\nc\n/pop\n/save s.jsonl\n/save s.jsonl digressions=no")
        .fails("line 8");
}

#[test]
fn the_digressions_of_a_format_1_journal_are_listed_found_and_reopened() {
    let home = Home::new();
    formats::store(&home, "fixture", &formats::fixture(1, "journal.jsonl"));
    let shown =
        home.run(&["--session", "fixture"], "/digressions\n/reopen 2\n/model chat:a\nmore\n/pop all\n/history").ok();
    assert_has(&shown, "6 messages\n2  b ");
    assert_has(&shown, "Popped. Kept everything (4 messages)");
    assert_eq!(home.cli(&["session", "search", "b", "--all", "--json"]).json()[0]["in_digression"], true);
}

#[test]
fn search_says_when_a_hit_is_in_a_digression() {
    let cases = [
        ("wombat\n/push a", false),
        ("/push wombat\n/pop", true),
        ("/aside wombat", true),
        ("/aside a\nwombat", false),
        ("a\nwombat\n/push back=1\n/pop", true),
        ("wombat\na\n/push back=1\n/pop", false),
        ("wombat\n/push back=1\n/undo\na", false),
        ("wombat\n/push back=1\n/undo\n/redo", true),
        ("wombat\n/push\n/retry", false),
    ];
    for (lines, is_in_digression) in cases {
        let home = Home::new();
        // The index follows the journal a piece at a time.
        let shown = home.script(&format!("{}\n/search x\n/search wombat", lines.replace('\n', "\n/search x\n"))).ok();
        assert_eq!(shown.contains("in a digression: wombat"), is_in_digression, "{lines}");
        assert_eq!(home.cli(&["session", "search", "wombat", "--json"]).json()[0]["in_digression"], is_in_digression);
    }
}

#[test]
fn enter_in_the_tree_offers_to_reopen() {
    let home = Home::new();
    home.script("apple\n/push banana\n/pop\ncherry").ok();
    let pty = home.repl(&["-c"]);
    pty.enter("/tree").shows("Search:").enter("re: ban").shows("reopen this digression").press("g").shows("Now at m4");
    pty.enter("/undo").shows("Undid").enter("/tree").shows("Search:").enter("banana").shows("reopen this").press("\r");
    pty.prompts("main:2>").enter("date").shows("re: date");
    assert_eq!(home.server.last().said(), ["apple", "re: apple", "banana", "re: banana", "date"]);
}

#[test]
fn the_short_forms_work_and_a_macro_wins_over_any_command() {
    let home = Home::new();
    let shown = home.script("a\n/save s.jsonl\n/new b\n/new\n/load s.jsonl\n/stack\n/clear\n/sessions").ok();
    assert_has(&shown, "* 1  chat:a  1 exchange");
    assert_has(&shown, "* chat  chat:a  depth 1  0 exchanges");
    for name in
        ["new", "sessions", "stack", "save", "load", "clear", "digressions", "reopen", "push", "session", "quit"]
    {
        home.configure(&format!("[macros]\n{name} = ['mine']"));
        assert_eq!(home.sent(&format!("/{name}")), ["mine"]);
    }
}
