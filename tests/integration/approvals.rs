//! What an answer covers, and the modes.

use serde_json::{Value, json};

use crate::support::*;
use crate::tools::{call, result};

const UNCONFINED: &str = "toolsets = ['read', 'edit', 'shell']\nsandbox.enabled = false\n";

fn write(path: &str) -> String {
    call("write_file", json!({"path": path, "content": "new\n"}))
}

fn shell(command: &str) -> String {
    call("shell", json!({"command": command}))
}

/// Sends each line and gives its questions that answer, or checks that there is none.
#[track_caller]
fn check(rpc: &mut Rpc, steps: &[(&str, Option<&str>)]) {
    for (line, answer) in steps {
        let questions = rpc.send_answering(line, json!({"answer": answer.unwrap_or("deny")}));
        assert_eq!(questions.len(), usize::from(answer.is_some()), "{line}: {questions:?}");
    }
}

#[test]
fn one_answer_covers_every_edit_in_the_project_but_no_secret_hook_or_guarded_file() {
    let home = Home::configured(&format!("{UNCONFINED}permissions.ask = ['edit(docs/*)']"));
    finish(&mut home.shell("git init -q && git config core.hooksPath hooks"), "").ok();
    home.write(".env", "old");
    let edit = call("edit_file", json!({"path": "a", "old": "new", "new": "newer"}));
    let steps = [
        (&*write("a"), Some("session")),
        (&write("b"), None),
        (&edit, None),
        (&write(".env"), Some("deny")),
        (&write("hooks/pre-commit"), Some("deny")),
        (&write("docs/a"), Some("session")),
        (&write("docs/b"), Some("deny")),
        ("/permissions revoke", None),
        (&write("c"), Some("deny")),
    ];
    check(&mut home.rpc(&[]), &steps);
    assert_eq!([home.read("a"), home.read(".env")], ["newer\n", "old"]);
}

#[test]
fn a_prefix_covers_commands_that_start_so_and_nothing_that_hides_behind_them() {
    let home = Home::configured(&format!("{UNCONFINED}permissions.ask = ['shell(git init --bare*)']"));
    let steps = [
        (&*shell("git init -q a"), Some("prefix")),
        (&shell("git init -q b && git init -q c"), None),
        (&shell("git init -q d; touch e"), Some("deny")),
        (&shell("git init -q $(touch e)"), Some("deny")),
        (&shell("git init -q d > e"), Some("deny")),
        (&shell("git init --bare d"), Some("deny")),
        (&shell("git status"), Some("deny")),
        ("/new", None),
        (&shell("git init -q d"), Some("deny")),
    ];
    check(&mut home.rpc(&[]), &steps);
    assert!(home.file("c").exists() && !home.file("d").exists() && !home.file("e").exists());
}

#[test]
fn an_answer_is_saved_as_a_rule_and_the_rest_of_the_config_stays() {
    let home = Home::configured(&format!("# mine\n{UNCONFINED}"));
    let before = std::fs::read_to_string(home.data("config.toml")).unwrap();
    let steps =
        [(&*shell("git init -q a"), Some("rule")), (&shell("git init -q b"), None), (&write("c"), Some("rule"))];
    check(&mut home.rpc(&[]), &steps);
    let after = std::fs::read_to_string(home.data("config.toml")).unwrap();
    assert!(after.starts_with(&before) && after.contains("\"shell(git init *)\""), "{after}");
    home.script(&(shell("git init -q d") + &write("e"))).ok();
    finish(home.command(&[]).current_dir(home.outside("temporary")), write("f")).ok();
    assert!(home.file("d").exists() && home.file("e").exists() && !home.outside("temporary/f").exists());
}

#[test]
fn an_answer_that_is_not_on_offer_is_refused() {
    let home = Home::configured(UNCONFINED);
    home.write(".env", "hidden-text");
    let mut rpc = home.rpc(&[]);
    rpc.ask("send", json!({"text": call("read_file", json!({"path": ".env"}))}));
    let question: Value = rpc.event("question", ".env")["question"].take();
    for answer in ["rule", "prefix"] {
        let id = rpc.ask("answer", json!({"question": question, "answer": answer}));
        assert_has(&rpc.response(id)["error"].to_string(), "does not offer");
    }
}

#[test]
fn a_denial_carries_its_reason_to_the_model() {
    let home = Home::configured(UNCONFINED);
    let pty = home.repl(&[]);
    pty.enter(write("a").trim()).shows("Answer y (once)").enter("no, call it b").shows("done");
    assert_has(&home.server.last().results()[0], "the user declined, and said: call it b");
    assert!(!home.file("a").exists());
}

#[test]
fn the_modes_choose_how_much_is_asked_and_lift_no_rule() {
    let home = Home::configured(&format!("{UNCONFINED}[permissions]\nmode = 'auto'\nask = ['edit(docs/*)']"));
    home.write(".env", "old");
    let steps = [
        (&*write("a"), None),
        (&write("docs/a"), Some("deny")),
        (&write(".env"), Some("deny")),
        (&call("read_file", json!({"path": home.outside("user")})), Some("deny")),
        (&shell("touch outside-any-sandbox"), Some("deny")),
        ("/permissions mode ask", None),
        (&write("b"), Some("session")),
        ("/permissions mode read-only", None),
        (&write("c"), None),
        (&shell("touch c"), None),
    ];
    check(&mut home.rpc(&[]), &steps);
    assert!(home.file("a").exists() && home.file("b").exists() && !home.file("c").exists());
    home.configure(&format!("{UNCONFINED}permissions.mode = 'read-only'"));
    assert_has(&result(&home, "edit", "write_file", json!({"path": "c", "content": ""})), "read-only mode");
    home.configure("permissions.mode = 'yolo'");
    home.script("hi").fails("line 2").fails("read-only");
}

#[test]
fn at_the_step_limit_a_person_is_asked_whether_to_go_on() {
    let home = Home::answering(|request| {
        let step = request.results().len();
        let reply =
            if step < 5 { Reply::call("list_files", json!({"glob": step.to_string()})) } else { Reply::text("Done.") };
        Response::of(&reply, request)
    });
    home.configure("toolsets = ['read']\nlimits.steps = 3");
    let terminal = home.repl(&[]);
    terminal.enter("go").shows("3 requests. Let it go on?").enter("y").shows("Done.");
    home.script("go").fails("step limit of 3");
}
