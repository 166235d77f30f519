//! Push, pop, sessions and macros, judged by the requests that the server receives.

use crate::support::*;

const DIGRESSION: &str = "main\n/push\none\ncall nothing {}\n";

#[test]
fn each_retain_brings_back_its_share() {
    let call = "call nothing {}";
    let cases: [(&str, &[&str], usize); 6] = [
        ("none", &[], 0),
        ("last_full", &[call, "done"], 1),
        ("last_outline", &[call, "done"], 0),
        ("session", &["one", "re: one", call, "done"], 1),
        ("session_outline", &["one", "done"], 0),
        ("summary", &["one", "summary 4"], 0),
    ];
    for (retain, gained, results) in cases {
        let home = Home::new();
        assert_eq!(
            home.sent(&format!("{DIGRESSION}/pop retain={retain}\nnext")),
            [&["main", "re: main"], gained, &["next"]].concat(),
            "{retain}"
        );
        assert_eq!(home.server.last().results().len(), results, "{retain}");
    }
}

#[test]
fn a_pop_never_brings_back_what_was_inherited() {
    for retain in ["last_full", "last_outline", "session", "session_outline", "summary"] {
        assert_eq!(Home::new().sent(&format!("a\n/push\n/pop retain={retain}\nb")), ["a", "re: a", "b"], "{retain}");
    }
}

#[test]
fn a_frame_passes_on_what_its_children_brought() {
    let home = Home::new();
    assert_eq!(
        home.sent("a\n/push\nb\n/push\nc\n/pop retain=last_full\n/pop retain=session\nd"),
        ["a", "re: a", "b", "re: b", "c", "re: c", "d"]
    );
    assert_eq!(
        home.sent("a\n/push\nb\n/push\nc\n/pop retain=last_full replace=yes\n/pop retain=session\nd"),
        ["a", "re: a", "c", "re: c", "d"]
    );
}

#[test]
fn replace_empties_the_parent_and_is_one_undo_away() {
    let home = Home::new();
    assert_eq!(home.sent("a\n/push\nb\n/pop retain=last_outline replace=YES\nc"), ["b", "re: b", "c"]);
    assert_eq!(home.sent("a\n/push\nb\n/pop replace=y\n/undo\n/pop\nc"), ["a", "re: a", "c"]);
}

#[test]
fn a_transform_calls_no_model() {
    let home = Home::new();
    let sent = home.sent("a\n/push\nb\n/session pop_and_transform prefix=\"Notes:\\n\" response='Ready.'\nc");
    assert_eq!(sent, ["a", "re: a", "Notes:\nre: b", "Ready.", "c"]);
    assert_eq!(home.server.requests().len(), 3);
}

#[test]
fn a_command_that_fails_changes_nothing() {
    let home = Home::new();
    home.script("a\n/push").ok();
    let before = home.journal();
    let cases = [
        ("/session pop_and_transform prefix=p response=r", "no reply since the push"),
        ("/pop retain=session replace=yes", "nothing changed"),
        ("/pop retain=lastfull", "did you mean `last_full`"),
        ("/pop retian=none", "did you mean `retain`"),
        ("/sesion ls", "did you mean `/session`"),
        ("/push model=nowhere:x", "unknown provider"),
        ("/push system_prompt_name=x", "unknown system prompt"),
        ("/session new main", "already open"),
        ("/session save \"x", "column 15"),
        ("/goto nobody", "unknown session"),
        ("/session load missing.jsonl", "cannot read"),
    ];
    for (line, cause) in cases {
        home.resume(line).fails(cause).fails("line 1");
        assert_eq!(home.journal(), before, "{line}");
    }
    home.resume("/pop\n/pop").fails("line 2: nothing to pop");
    assert_eq!(home.server.requests().len(), 1);
}

#[test]
fn a_failed_summary_leaves_the_child_in_place() {
    let home = Home::answering(|request| {
        if request.body.contains("Write a summary") { Response::error(400, "no") } else { parrot(request) }
    });
    home.script("/push\nb\n/pop retain=summary").fails("nothing changed");
    assert_has(&home.resume("").err, "depth 2, 1 exchange");
}

#[test]
fn a_child_has_its_own_settings_and_the_parent_keeps_its_own() {
    let home = Home::configured(
        "toolsets = ['read']\n[system_prompts]\ncritic = 'Find the flaws.'\n[prompts]\nhi = 'Hello {{who}}'",
    );
    home.script("/system Be kind.\na\n/push model=claude:b system_prompt_name=critic keep_history=no keep_tools=no\nb\n/pop\n/prompt use hi who='the user'").ok();
    let [_, child, parent] = &home.server.requests()[..] else { panic!() };
    assert_eq!(
        (child.model(), child.own_system(), child.said(), child.tools().len()),
        ("b", "Find the flaws.".into(), vec!["b".into()], 0)
    );
    assert_eq!(
        (parent.model(), parent.own_system(), parent.last(), parent.tools().len()),
        ("a", "Be kind.".into(), "Hello the user".into(), 4)
    );
    home.script("/push keep_prompts=no\n/prompt use hi who=x").fails("unknown prompt");
}

#[test]
fn reset_starts_from_the_config_and_keeps_the_model() {
    let home = Home::new();
    assert_eq!(home.sent("/model gem:b\n/toolset load read\n/system Be brief.\na\n/session reset\nb"), ["b"]);
    let request = home.server.last();
    assert_eq!((request.model(), request.own_system(), request.tools().len()), ("b", String::new(), 0));
}

#[test]
fn sessions_keep_their_own_history_and_model() {
    let home = Home::configured("[models.fast]\nid = 'claude:quick'");
    let out = home.script("a\n/session new side model=fast\nb\n/push\n/goto main\nc\n/session ls").ok();
    let requests = home.server.requests();
    assert_eq!((requests[1].model(), requests[1].said()), ("quick", vec!["b".into()]));
    assert_eq!(requests[2].said(), ["a", "re: a", "c"]);
    assert_has(
        &out,
        "* main  chat:a               depth 1  2 exchanges  idle\n  side  fast (claude:quick)  depth 2  1 exchange   idle",
    );
    home.script("/goto side\nd").ok();
    assert_eq!(home.server.last().said(), ["b", "re: b", "d"]);
}

#[test]
fn a_macro_runs_each_line_to_its_end() {
    let home = Home::configured(
        r#"[macros]
handoff = ["/session push", "Write a note.", '/session pop_and_transform prefix="Notes: " response="Ready." replace=yes']
loop = ["/loop"]
slip = ["hello", "/pop retain=al"]"#,
    );
    assert_eq!(home.sent("a\n/handoff\nb"), ["Notes: re: Write a note.", "Ready.", "b"]);
    home.script("/loop").fails("calls itself");
    home.script("/slip").fails("step 2");
    assert_eq!(home.server.requests().len(), 3);
}

#[test]
fn retry_asks_again_and_undo_reaches_back_across_restarts() {
    let home = Home::new();
    assert_eq!(home.sent("a\nb\n/retry"), ["a", "re: a", "b"]);
    home.script(&format!("first\n{}", "/push\n".repeat(120))).ok();
    assert_has(&home.resume(&"/undo\n".repeat(121)).ok(), "Undid the turn “first”. main: depth 1, 0 exchanges");
    assert_has(&home.resume("/redo\n/redo").ok(), "Redid /push. main: depth 2, 1 exchange");
}

#[test]
fn a_retry_in_a_child_comes_back_with_its_question() {
    assert_eq!(Home::new().sent("a\n/push\n/retry\n/pop retain=last_outline replace=yes\nb"), ["a", "re: a", "b"]);
}
