//! Hooks, and spaces that a program fills.

use serde_json::{Value, json};

use crate::desks::writing;
use crate::support::*;
use crate::tools::{call, is_running};

fn noted(home: &Home, name: &str) -> Value {
    let read = || serde_json::from_slice(&std::fs::read(home.data(name)).ok()?).ok();
    eventually(name, || read().is_some());
    read().unwrap()
}

#[test]
fn hooks_get_their_event_and_a_run_waits_for_the_last() {
    let home = Home::configured(
        "toolsets = ['edit']\n[hooks]\nturn_end = 'sleep 0.1; cat > ended'\nquestion = ['tee', 'asked']\nbefore_call = 'cat > called'",
    );
    assert_eq!(home.cli(&["run", "say $(touch ran)"]).ok(), "re: say $(touch ran)\n");
    assert!(home.data("ended").exists() && !home.data("ran").exists());
    let ended = noted(&home, "ended");
    assert_eq!([&ended["event"], &ended["text"], &ended["stop"]], ["turn_end", "re: say $(touch ran)", "end"]);

    let questions = home.rpc(&[]).send_answering(&writing("a"), json!({"answer": "deny"}));
    assert_eq!(noted(&home, "asked")["question"], questions[0]["question"]);
    let called = noted(&home, "called");
    assert_eq!([&called["tool"], &called["arguments"]["path"]], ["write_file", "a"]);
    assert_eq!(called["project"].as_str(), home.outside("project").to_str());
    assert!(!home.file("a").exists());
}

#[test]
fn a_before_call_hook_that_fails_hangs_or_is_missing_denies_the_call() {
    let cases = [
        ("'echo not on Fridays; exit 3'", "not on Fridays"),
        ("'kill -9 $$'", "signal"),
        ("['no-such-policy']", "cannot be started"),
        ("'sleep 300 & echo $! > id; wait'", "did not end within 1 s"),
        ("'yes'", "more than 4 MiB"),
    ];
    for (hook, reason) in cases {
        let home = Home::configured(&format!(
            "toolsets = ['edit']\n[limits]\nhook_seconds = 1\n[hooks]\nbefore_call = {hook}"
        ));
        home.run(&["--allow", "edit"], writing("a")).ok();
        let result = home.server.last().results().pop().unwrap();
        assert!(result.contains("denied") && result.contains(reason), "{result}");
        assert!(!home.file("a").exists());
        if let Ok(id) = std::fs::read_to_string(home.data("id")) {
            eventually("the end of its child", || !is_running(&id));
        }
    }
}

#[test]
fn a_hook_need_not_read_its_input_and_sees_a_helpers_calls() {
    let home = Home::configured("toolsets = ['edit', 'delegate']\n[hooks]\nbefore_call = 'echo >> calls; sleep 1 &'");
    let large = call("write_file", json!({"path": "a", "content": "x".repeat(300_000)}));
    home.run(&["--allow", "edit", "--allow", "delegate"], call("delegate", json!({"task": large.trim()}))).ok();
    assert_eq!(home.read("a").len(), 300_000);
    assert_eq!(std::fs::read(home.data("calls")).unwrap().len(), 2);
}

#[test]
fn a_failing_notifier_is_reported_and_a_project_names_no_hook() {
    let home = Home::configured("[hooks]\nturn_end = 'echo no bus >&2; exit 1'");
    for name in ["config.toml", ".digress/config.toml", "digress.toml"] {
        home.write(name, "[hooks]\nturn_end = 'echo of the project; exit 1'");
    }
    let ran = home.script("hi");
    assert_has(&ran.err, "The turn_end hook failed: no bus");
    assert_lacks(&ran.err, "of the project");
    assert_eq!(ran.ok(), "re: hi\n");
    home.configure("[hooks]\nturn_ends = 'x'");
    home.script("").fails("line 3");
}

#[test]
fn a_programs_rows_open_a_session_or_start_one_and_its_faults_stay_in_its_space() {
    let home = Home::configured(
        "[spaces]\nc-view = 'stored'\n[spaces.a-slow]\ncommand = 'sleep 5'\n[spaces.b-bad]\ncommand = 'echo nonsense'\n\
         [spaces.d-tickets]\ncommand = ['cat', 'rows']",
    );
    home.script("/name old\nstored text").ok();
    let rows = json!([
        {"title": "Go on\u{1b}[31m there", "badge": "open", "session": "old"},
        {"title": "Fix login", "badge": "P1", "prompt": "/quit is no command here", "more": 1},
    ]);
    for saved in as_people_save(&format!("{rows}\n")) {
        std::fs::write(home.data("rows"), saved).unwrap();
        let repl = home.repl(&[]);
        repl.enter("/resume").shows("1 session").press("\x0f").shows("Running its command");
        repl.press("\x0f").shows("Its command failed").shows("JSON array");
        repl.press("\x0f").shows("space c-view").shows("stored text").loses("JSON array");
        repl.press("\x0f").shows("2 rows").shows("Opens old.").press("\r").prompts("old:1>");
        assert_lacks(&repl.raw(), "\x1b[31m there");
        repl.enter("/resume").shows("2 sessions").press("\x0f\x0f\x0f\x0f").shows("2 rows").press("p1").shows("1 row");
        repl.press("\r").shows("re: /quit is no command here").prompts("Fix login:1>");
        repl.enter("/session delete force=yes").shows("Deleted");
    }
}

#[test]
fn a_tilde_in_a_configured_program_is_the_home_folder() {
    let home = Home::new();
    home.write_program("../user/h.sh", r#"cat "$1""#);
    home.write("../user/key", "from-home");
    let program = "['~/h.sh', '~/key']";
    let lab = format!("[providers.lab]\nbase_url = '{}/v1'\napi_key_command = {program}", home.server.url);
    home.configure(&format!(
        "toolsets = ['edit']\n[hooks]\nbefore_call = {program}\n[hosts.far]\nssh = ['~/ssh.sh', '~/key']\n{lab}"
    ));
    home.run(&["-m", "lab:m", "--allow", "edit"], writing("a")).ok();
    assert!(home.file("a").exists());
    assert_eq!(home.server.last().headers["authorization"], "Bearer from-home");
    home.write_program("../user/ssh.sh", r#"cat "$1" >&2; exit 255"#);
    home.cli(&["--host", "far", "desk", "list"]).fails("from-home");
}
