//! The tool loop, the built-in tools, and instructions.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::*;

const ALL: &str = "toolsets = ['read', 'edit', 'shell', 'plan', 'delegate']\n";
const UNCONFINED: &str = "[sandbox]\nenabled = false\n";

pub fn call(name: &str, arguments: Value) -> String {
    format!("call {name} {arguments}\n")
}

/// The result that the model is given for one call.
#[track_caller]
pub fn result(home: &Home, allowed: &str, name: &str, arguments: Value) -> String {
    home.run(&["--allow", allowed], call(name, arguments)).ok();
    home.server.last().results().pop().unwrap()
}

fn patch(text: &str) -> Value {
    json!({"patch": format!("*** Begin Patch\n{text}*** End Patch")})
}

#[test]
fn no_tool_is_loaded_unless_asked_for() {
    let home = Home::new();
    home.write("a.txt", "text");
    assert_has(
        &result(&home, "read", "read_file", json!({"path": "a.txt"})),
        "unavailable: no tool called read_file is loaded. Nothing ran.",
    );
    assert!(home.server.last().tools().is_empty());
}

#[test]
fn results_come_in_the_models_order_on_every_api() {
    for model in MODELS {
        let home = Home::configured(ALL);
        home.write("src/a.txt", "one\ntwo\n");
        home.run(&["-m", model], r#"call grep {"pattern": "tw."} ;; read_file {"path": "src/a.txt"} ;; list_files {} ;; read_file {"file": 1}"#).ok();
        let results = home.server.last().results();
        ["src/a.txt:2:", "one\ntwo", "src/a.txt", "invalid_arguments"]
            .iter()
            .zip(&results)
            .for_each(|(wanted, result)| assert_has(result, wanted));
        assert_eq!(results.len(), 4);
        assert_has(&home.journal(), r#""outcome":"invalid_arguments""#);
    }
}

#[test]
fn a_patch_applies_whole_or_not_at_all() {
    let home = Home::configured(ALL);
    home.write("a", "one\r\ntwo\r\n");
    home.write("b", "three\n");
    let first = "*** Update File: a\n@@\n one\n-two\n+2\n*** Add File: c/d\n+new\n";
    assert_has(
        &result(&home, "edit", "apply_patch", patch(&format!("{first}*** Update File: b\n@@\n-stale\n+3\n"))),
        "does not apply",
    );
    assert!(home.read("a") == "one\r\ntwo\r\n" && !home.file("c").exists());
    result(&home, "edit", "apply_patch", patch(&format!("{first}*** Delete File: b\n")));
    assert_eq!(
        (home.read("a"), home.read("c/d"), home.file("b").exists()),
        ("one\r\n2\r\n".into(), "new\n".into(), false)
    );
    result(&home, "edit", "apply_patch", json!({"patch": "--- a/c/d\n+++ b/c/d\n@@ -1 +1 @@\n-new\n+newer\n"}));
    assert_eq!(home.read("c/d"), "newer\n");
}

#[test]
fn undo_restores_a_hundred_writes_and_refuses_a_changed_file() {
    let home = Home::configured(ALL);
    home.write("run.sh", "original");
    std::fs::set_permissions(home.file("run.sh"), PermissionsExt::from_mode(0o755)).unwrap();
    home.run(
        &["--allow", "edit"],
        (0..100)
            .map(|number| call("write_file", json!({"path": "run.sh", "content": number.to_string()})))
            .collect::<String>(),
    )
    .ok();
    home.write("run.sh", "the user's own");
    home.resume("/undo").fails("run.sh has changed since");
    home.write("run.sh", "99");
    home.resume(&"/undo\n".repeat(100)).ok();
    assert_eq!(
        (home.read("run.sh"), home.file("run.sh").metadata().unwrap().permissions().mode() & 0o777),
        ("original".into(), 0o755)
    );
    home.resume("/redo").ok();
    assert_eq!(home.read("run.sh"), "0");
}

#[test]
fn long_output_is_clipped_between_characters_and_says_so() {
    let home = Home::configured(&[ALL, UNCONFINED].concat());
    home.write("big", format!("x{}", "🙂".repeat(100_000)));
    for output in [
        result(&home, "shell", "shell", json!({"command": "cat big"})),
        result(&home, "read", "read_file", json!({"path": "big"})),
    ] {
        assert!(
            output.len() < 34_000 && output.contains("clipped") && !output.contains('\u{fffd}'),
            "{}",
            output.len()
        );
    }
}

pub fn is_running(id: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{}/stat", id.trim())).is_ok_and(|stat| !stat.contains(") Z"))
}

#[test]
fn an_interrupted_command_is_cancelled_and_its_group_ends() {
    let home = Home::configured(&[ALL, UNCONFINED].concat());
    let mut rpc = home.rpc(&["--allow", "shell"]);
    let turn = rpc.ask(
        "command",
        json!({"line": call("shell", json!({"command": "sleep 300 & echo $! > id.new; mv id.new id; wait"}))}),
    );
    eventually("the command", || home.file("id").exists());
    assert!(is_running(&home.read("id")));
    rpc.call("cancel", json!({}));
    rpc.response(turn);
    eventually("its end", || !is_running(&home.read("id")));
    rpc.command("next");
    assert_has(&home.server.last().results()[0], "cancelled");
}

#[test]
fn a_call_that_a_crash_left_open_is_never_run_again() {
    let home = Home::configured(&[ALL, UNCONFINED].concat());
    home.run(&["--allow", "shell"], call("shell", json!({"command": "echo ran >> log; kill -9 $PPID"})));
    assert_has(&home.run(&["-c", "--allow", "shell"], "/retry").err, "outcome unknown");
    assert_has(&home.server.last().results()[0], "outcome unknown");
    assert_eq!(home.read("log"), "ran\n");
}

#[test]
fn the_plan_survives_a_resume() {
    let home = Home::configured(ALL);
    result(
        &home,
        "plan",
        "update_plan",
        json!({"plan": [{"step": "Measure", "status": "completed"}, {"step": "Cut", "status": "pending"}]}),
    );
    assert_has(&home.resume("/session info").ok(), "[x] Measure  [ ] Cut");
}

#[test]
fn a_delegate_has_no_more_rights_and_returns_only_its_answer() {
    let home = Home::configured("toolsets = ['edit', 'delegate']");
    assert_eq!(
        result(&home, "plan", "delegate", json!({"task": call("write_file", json!({"path": "x", "content": "x"}))})),
        "done"
    );
    let child = home.server.requests()[2].clone();
    assert_eq!(
        (child.tools(), home.file("x").exists()),
        (vec!["write_file".into(), "edit_file".into(), "apply_patch".into(), "recall".into()], false)
    );
    assert_has(&child.results()[0], "denied");
    assert_eq!((home.names(&["list"]).len(), home.names(&["list", "--no-roots"]).len()), (1, 2));
}

#[test]
fn instructions_go_from_the_global_file_down_and_skills_are_read_on_demand() {
    let home = Home::new();
    std::fs::write(home.data("AGENTS.md"), "Global.").unwrap();
    for (name, text) in [("AGENTS.md", "\u{feff}Root.\r\n"), ("sub/AGENTS.md", "Sub."), ("other/AGENTS.md", "Other.")] {
        home.write(name, text);
    }
    home.write(
        ".agents/skills/knots/SKILL.md",
        "---\nname: knots\ndescription: Ties knots.\n---\nThe rabbit goes round the tree.",
    );
    let ran = finish(home.command(&[]).current_dir(home.file("sub")), "a\n/skill knots\nb");
    assert_has(&ran.err, "sub/AGENTS.md");
    let [first, second] = &home.server.requests()[..] else { panic!("{ran:?}") };
    assert!(
        first.system().starts_with("Global.\n\nRoot.\n\nSub.\n\nSkills.") && first.system().contains("Ties knots.")
    );
    assert!(!first.body.contains("rabbit") && second.body.contains("rabbit"));
}

#[test]
fn a_worktree_keeps_its_sessions_edits_apart_and_outlives_it() {
    let home = Home::configured(ALL);
    home.write("a", "shared");
    let git = "git init -q && git add a && git -c user.name=t -c user.email=t@example.com commit -qm first";
    finish(home.program("sh").args(["-c", git]), "").ok();
    let script = format!(
        "/session new w worktree=yes\n{}/session close",
        call("write_file", json!({"path": "a", "content": "mine"}))
    );
    let out = home.run(&["--allow", "edit"], script).ok();
    let folder = out.split("Its worktree stays in ").nth(1).unwrap().split(". Now").next().unwrap();
    assert_eq!((home.read("a"), home.read(&format!("{folder}/a"))), ("shared".into(), "mine".into()));
}

#[test]
fn a_patch_renames_as_git_writes_it_and_leaves_links_alone() {
    let home = Home::configured(ALL);
    home.write("a", "one\n");
    home.write("b", "two\n");
    let rename = |from: &str| {
        format!("diff --git a/{from} b/{from}2\nsimilarity index 90%\nrename from {from}\nrename to {from}2\n")
    };
    result(
        &home,
        "edit",
        "apply_patch",
        json!({"patch": format!("{}{}--- a/b\n+++ b/b2\n@@ -1 +1 @@\n-two\n+2\n", rename("a"), rename("b"))}),
    );
    assert_eq!((home.read("a2"), home.read("b2"), home.file("a").exists()), ("one\n".into(), "2\n".into(), false));
    std::os::unix::fs::symlink("a2", home.file("link")).unwrap();
    assert_has(&result(&home, "edit", "apply_patch", patch("*** Delete File: link\n")), "is a link");
    assert!(home.file("a2").exists());
}

#[test]
fn undo_never_restores_files_into_another_project() {
    let home = Home::configured(ALL);
    home.write("old", "text");
    result(&home, "edit", "apply_patch", patch("*** Delete File: old\n"));
    finish(home.command(&["--session", "main"]).current_dir(home.outside("user")), "/undo")
        .fails("start digress there");
    home.resume("/undo").ok();
    assert!(home.file("old").exists() && !home.outside("user/old").exists());
}
