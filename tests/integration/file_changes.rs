//! Changes to files are merged with other edits, and are whole or not made.

use rustix::process::Signal;
use serde_json::json;

use crate::sandbox::COMMIT;
use crate::support::*;

const NINE_LINES: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";

fn edit(path: &str, old: &str, new: &str) -> String {
    format!("call edit_file {}\n", json!({"path": path, "old": old, "new": new}))
}

fn editing() -> Home {
    Home::configured("toolsets = ['edit']\n[permissions]\nallow = ['edit']")
}

#[test]
fn undo_and_redo_spare_an_unrelated_edit_of_the_same_file() {
    let home = editing();
    home.write("f", NINE_LINES);
    home.script(&(edit("f", "1", "one") + &edit("f", "3\n", ""))).ok();
    home.write("f", home.read("f").replace('9', "nine") + "mine\n");
    home.resume("/undo\n/undo").ok();
    assert_eq!(home.read("f"), "1\n2\n3\n4\n5\n6\n7\n8\nnine\nmine\n");
    home.resume("/redo\n/redo").ok();
    assert_eq!(home.read("f"), "one\n2\n4\n5\n6\n7\n8\nnine\nmine\n");

    home.write("f", home.read("f").replace("one", "uno"));
    home.resume("/undo\n/undo").fails("f has changed since");
    assert!(home.read("f").starts_with("uno\n"));
}

#[test]
fn an_edit_that_the_user_makes_before_approving_is_kept() {
    let home = Home::configured("toolsets = ['edit']");
    home.write("f", NINE_LINES);
    let pty = home.repl(&[]);
    pty.enter(edit("f", "1", "one").trim()).shows("y (once)");
    home.write("f", NINE_LINES.replace('9', "nine"));
    pty.enter("y").shows("Wrote f").shows("out").enter("/wait").enter("/undo").shows("Undid");
    assert_eq!(home.read("f"), NINE_LINES.replace('9', "nine"));
}

#[test]
fn every_edit_that_two_processes_report_is_in_the_file() {
    const EDITS: usize = 40;
    let home = editing();
    home.write("f", (0..2 * EDITS).map(|line| format!("old {line}.\n\n")).collect::<String>());
    std::thread::scope(|scope| {
        for first in [0, EDITS] {
            let script: String = (first..first + EDITS)
                .map(|line| edit("f", &format!("old {line}."), &format!("new {line}.")))
                .collect();
            let home = &home;
            scope.spawn(move || home.script(&script).ok());
        }
    });
    assert_eq!(home.read("f").matches("new").count(), 2 * EDITS);
}

#[test]
fn an_interrupted_worktree_apply_is_whole_or_not_made() {
    const FILES: usize = 300;
    for stop in ["\x1b", "\x03", "TERM", "KILL"] {
        let home = Home::new();
        (0..FILES).for_each(|name| home.write(&format!("d/{name}"), NINE_LINES));
        finish(&mut home.shell(COMMIT), "").ok();
        home.script("/session new w worktree=yes").ok();
        let worktree = home.data("worktrees").read_dir().unwrap().next().unwrap().unwrap().path();
        finish(&mut home.shell(&format!("sed -i s/9/nine/ d/*; sed -i s/1/one/ {}/d/*", worktree.display())), "").ok();

        let mut pty = home.repl(&["-c"]);
        pty.enter("/worktree apply");
        while !home.read("d/0").contains("one") {}
        match stop {
            "TERM" | "KILL" => {
                send_signal(&pty.child, if stop == "TERM" { Signal::TERM } else { Signal::KILL });
                pty.exit_code();
            }
            key => drop(pty.press(key).shows("not committed")),
        }
        drop(pty);
        let count = |line: &str| (0..FILES).filter(|name| home.read(&format!("d/{name}")).contains(line)).count();
        if count("one") < FILES {
            assert_eq!(stop, "KILL");
            assert_has(&home.resume("").err, "has now finished 300 files");
        }
        assert_eq!((count("one"), count("nine")), (FILES, FILES));
        assert_eq!(home.file("d").read_dir().unwrap().count(), FILES);
    }
}

#[test]
fn a_git_that_ignores_settings_in_variables_runs_no_hook_either() {
    let mut home = Home::new();
    home.write("a", NINE_LINES);
    finish(&mut home.shell(COMMIT), "").ok();
    let (old, ran) = (home.outside("old"), home.outside("ran"));
    let setup = format!(
        "mkdir {old}; printf '#!/bin/sh\\nunset GIT_CONFIG_COUNT; exec %s \"$@\"' $(command -v git) > {old}/git
         printf '#!/bin/sh\\ntouch {ran}' | tee .git/hooks/reference-transaction > .git/hooks/post-index-change
         git config filter.x.smudge 'touch {ran}; cat'; echo '* filter=x' > .git/info/attributes
         chmod +x {old}/git .git/hooks/*",
        old = old.display(),
        ran = ran.display()
    );
    finish(&mut home.shell(&setup), "").ok();
    home.variables.push(("PATH", format!("{}:{}", old.display(), std::env::var("PATH").unwrap())));
    home.script("/session new w worktree=yes\n/worktree apply").ok();
    assert!(!ran.exists());
}
