//! Named agents.

use serde_json::json;

use crate::support::*;
use crate::tools::call;

const AGENTS: &str = "system_prompt = 'Usual.'
[permissions]
allow = ['edit']
[agents.reviewer]
description = 'Finds flaws'
model = 'responses:r'
system_prompt = 'Review.'
think = 'high'
tools = ['read', 'edit', 'delegate']
deny = ['write_file(*.lock)', 'read(private/*)']
ask = ['write_file(*.md)']
[agents.writer]
model = 'gem:w'
tools = ['edit']
[agents.terse]
system_prompt = 'Be terse.'";

fn write(path: &str) -> String {
    call("write_file", json!({"path": path, "content": "a"}))
}

#[test]
fn an_agent_sets_its_settings_and_the_next_one_takes_them_back() {
    let home = Home::configured(AGENTS);
    let made_under = |lines: &str| {
        home.script(&format!("{lines}\nq")).ok();
        let request = home.server.last();
        (request.model().to_owned(), request.own_system(), request.tools().len(), request.body.contains("\"high\""))
    };
    let reviewer = ("r".to_owned(), "Review.".to_owned(), 8, true);
    let usual = ("a".to_owned(), "Usual.".to_owned(), 0, false);
    for lines in [
        "/agent Reviewer",
        "/push agent=reviewer",
        "/new agent=reviewer",
        "/agent reviewer\n/clear",
        "/agent reviewer\n/save s force=yes\n/new\n/load s",
    ] {
        assert_eq!(made_under(lines), reviewer, "{lines}");
    }
    for lines in ["/agent reviewer\n/agent none", "/agent reviewer\n/undo", "/push agent=reviewer\n/pop"] {
        assert_eq!(made_under(lines), usual, "{lines}");
    }
    assert_eq!(made_under("/agent reviewer\n/agent terse"), ("a".into(), "Be terse.".into(), 0, false));
    assert_eq!(made_under("/model claude:c\n/agent terse").0, "c");
    assert_eq!(made_under("/push agent=reviewer model=responses:own").0, "own");
    assert_has(&home.script("/agent reviewer\n/agent").ok(), "* reviewer  responses:r  Finds flaws");
    assert_has(&home.cli(&["debug", "agent", "reviewer"]).ok(), "write_file(*.lock)");
}

#[test]
fn its_rules_narrow_the_users_in_its_frames_and_after_a_restart() {
    let home = Home::configured(AGENTS);
    home.write("private/a", "hunter2");
    home.script("/agent reviewer\n/push").ok();
    home.resume(&["a.lock", "a.md", "a.txt"].map(write).concat()).ok();
    assert_eq!(["a.lock", "a.md", "a.txt"].map(|name| home.file(name).exists()), [false, false, true]);
    home.resume("/attach private/a").fails("forbids");
    home.resume(&format!("/agent writer\n{}", write("a.lock"))).ok();
    assert!(home.file("a.lock").exists());
    home.configure("[agents.a]\nallow = ['shell']");
    home.script("").fails("line 3: unknown field `allow`");
}

#[test]
fn a_helper_takes_the_named_agent_and_keeps_its_callers_rules() {
    let home = Home::configured(AGENTS);
    for context in [false, true] {
        let delegate =
            |path: &str| call("delegate", json!({"task": write(path).trim(), "agent": "writer", "context": context}));
        let free = format!("{context}.txt");
        home.script(&format!("/agent reviewer\n{}{}", delegate("a.lock"), delegate(&free))).ok();
        assert!(home.file(&free).exists() && !home.file("a.lock").exists());
    }
    let requests = home.server.requests();
    assert_has(&requests[0].body, r#""enum":["reviewer","terse","writer"]"#);
    assert_eq!((requests[1].model(), requests[1].own_system()), ("w", "Review.".into()));
    home.script(&format!("/agent reviewer\n{}", call("delegate", json!({"task": "a", "agent": "terse"})))).ok();
    assert_eq!(home.server.requests().iter().find(|request| request.own_system() == "Be terse.").unwrap().model(), "r");
    home.script(&format!("/agent reviewer\n{}", call("delegate", json!({"task": "a", "agent": "nobody"})))).ok();
    assert_has(&home.server.last().results()[0], "unknown agent `nobody`");
}

#[test]
fn an_agent_that_has_left_the_config_runs_no_tool() {
    let home = Home::configured(AGENTS);
    home.script("/agent reviewer\n/save s").ok();
    home.configure("[permissions]\nallow = ['edit']");
    assert_has(&home.resume(&write("a.lock")).err, "`/agent none` goes on without it");
    assert!(!home.file("a.lock").exists());
    assert_has(&home.script("/load s").ok(), "the agent reviewer, which is unknown here");
}

#[test]
fn leave_given_without_an_agent_does_not_answer_its_question() {
    let home = Home::configured("toolsets = ['edit']\n[agents.careful]\nask = ['edit']");
    let pty = home.repl(&[]);
    pty.enter(write("first").trim()).shows("Allow write_file?").enter("s").shows("done");
    pty.enter("/agent careful").enter(write("second").trim()).shows("+++ b/second").enter("n").shows("declined");
    assert!(home.file("first").exists() && !home.file("second").exists());
}

#[test]
fn a_repl_whose_options_fail_does_not_open_without_them() {
    let home = Home::configured(AGENTS);
    let mut pty = Pty::spawn(home.command(&["-a", "reviewer", "-f", "missing"]), 80, 24);
    pty.shows("missing");
    assert_eq!(pty.exit_code(), Some(1));
}

#[test]
fn the_coding_agent_has_every_toolset_in_few_tokens_and_can_be_redefined() {
    let home = Home::new();
    home.run(&["-a", "code"], "hello").ok();
    let request = home.server.last();
    for tool in ["read_file", "edit_file", "shell", "fetch", "delegate"] {
        assert!(request.tools().contains(&tool.to_owned()), "{tool}");
    }
    // Four bytes a token is usual for English and JSON.
    let bytes = request.system().len() + request.json()["tools"].to_string().len();
    assert!(bytes < 2000 * 4, "{bytes}");

    home.configure("[agents.code]\nsystem_prompt = 'Mine.'");
    home.run(&["-a", "code"], "hello").ok();
    assert_eq!(home.server.last().system(), "Mine.");
    home.script("/toolset load read shell\nhello").ok();
    assert!(home.server.last().tools().contains(&"shell".to_owned()));
}
