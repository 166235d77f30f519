//! `write_file` loses nothing that the model has not seen.

use serde_json::{Value, json};

use crate::support::*;
use crate::tools::call;

fn project(text: &str) -> Home {
    let home = Home::configured("toolsets = ['read', 'edit']\n[permissions]\nallow = ['edit']");
    home.write("a", text);
    home
}

/// The result of a call that goes on from the earlier ones, in a new process.
fn next(home: &Home, name: &str, arguments: Value) -> String {
    home.resume(&call(name, arguments)).ok();
    home.server.last().results().pop().unwrap()
}

fn write(home: &Home, content: &str) -> String {
    next(home, "write_file", json!({"path": "a", "content": content}))
}

#[test]
fn a_file_that_has_changed_must_be_read_again() {
    let home = project("one\r\n");
    next(&home, "read_file", json!({"path": "./a"}));
    home.write("a", "one\r\nthe user's\r\n");
    assert_has(&write(&home, "1\n"), "has changed since");
    assert_eq!(home.read("a"), "one\r\nthe user's\r\n");
    next(&home, "read_file", json!({"path": "a"}));
    assert_eq!(write(&home, "1\nthe user's\n"), "Wrote a");
    assert_eq!(home.read("a"), "1\r\nthe user's\r\n");
    assert_eq!(write(&home, "2\n"), "Wrote a");
    home.write("a", "2\r\nagain\r\n");
    assert_has(&write(&home, "3\n"), "has changed since");
    assert_lacks(&home.server.last().body, "files_seen");
}

#[test]
fn a_patch_does_not_count_as_having_seen_the_users_change() {
    let patch = |old: &str, new: &str| json!({"patch": format!("*** Update File: a\n@@\n-{old}\n+{new}\n")});
    let home = project("one\n");
    next(&home, "read_file", json!({"path": "a"}));
    next(&home, "apply_patch", patch("one", "two"));
    assert_eq!(write(&home, "three\n"), "Wrote a");
    home.write("a", "three\nthe user's\n");
    assert_eq!(next(&home, "apply_patch", patch("three", "four")), "Wrote a");
    assert_has(&write(&home, "five\n"), "has changed since");
}

#[test]
fn every_way_of_seeing_a_file_counts_and_only_reading_all_of_it_catches_up() {
    let looks = [
        "/attach a\nhi".into(),
        call("grep", json!({"pattern": "one"})),
        call("read_file", json!({"path": "a", "limit": 1})),
        call("shell", json!({"command": "cat a"})),
    ];
    for look in looks {
        let home = project("one\ntwo\n");
        home.configure(
            "toolsets = ['read', 'edit', 'shell']\n[permissions]\nallow = ['*']\n[sandbox]\nenabled = false",
        );
        home.script(&look).ok();
        home.write("a", "one\ntwo\nthe user's\n");
        assert_has(&write(&home, "1\n"), "has changed since");
        next(&home, "read_file", json!({"path": "a", "limit": 1}));
        let anew = json!({"patch": "*** Delete File: a\n*** Add File: a\n+1\n"});
        assert_has(&next(&home, "apply_patch", anew), "has changed since");
        next(&home, "read_file", json!({"path": "a"}));
        assert_eq!(write(&home, "1\n"), "Wrote a");
        home.resume(&look).ok();
        assert_eq!(write(&home, "2\n"), "Wrote a");
    }
}

#[test]
fn a_change_to_the_hooks_in_use_is_reported() {
    let home = project("");
    finish(&mut home.shell("git init -q && git config core.hooksPath .husky/_"), "").ok();
    let told = |path: &str| {
        home.run(&["--allow", &format!("edit({path})")], call("write_file", json!({"path": path, "content": "x"}))).err
    };
    assert_lacks(&told("a"), "git hooks");
    assert_has(&told(".husky/pre-commit"), "git hooks");
}

#[test]
fn what_the_model_has_seen_follows_the_branch() {
    let home = project("one\n");
    next(&home, "read_file", json!({"path": "a"}));
    write(&home, "two\n");
    home.resume("/undo\n/push").ok();
    assert_eq!(write(&home, "in the child\n"), "Wrote a");
    home.resume("/pop").ok();
    assert_has(&write(&home, "in the parent\n"), "has changed since");
}

#[test]
fn line_ends_and_a_byte_order_mark_are_kept() {
    let cases = [
        ("\u{feff}a\r\nb\r\n", "a\nc\nd", "\u{feff}a\r\nc\r\nd"),
        ("a\r\nb\nc\r\n", "a\nb\nnew\nc\n", "a\r\nb\nnew\r\nc\r\n"),
        ("a\nb\n", "a\nc\n", "a\nc\n"),
        ("a\nb\n", "a\r\nb\r\n", "a\r\nb\r\n"),
    ];
    for (old, written, stored) in cases {
        let home = project(old);
        write(&home, written);
        assert_eq!(home.read("a"), stored);
    }
}

#[test]
fn a_key_that_the_model_never_saw_is_not_written_away() {
    let mut home = project("key = sk-very-secret-0123\n");
    home.variables.push(("OPENAI_API_KEY", "sk-very-secret-0123".into()));
    let seen = next(&home, "read_file", json!({"path": "a"}));
    assert_has(&write(&home, &format!("{seen}more\n")), "would destroy");
    assert_has(&write(&home, "without\n"), "--allow 'write_file(a)'");
    assert_eq!(home.read("a"), "key = sk-very-secret-0123\n");
    assert_lacks(&home.stored(), "very-secret");
}
