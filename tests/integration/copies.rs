//! Digressions and attempts in private copies of the project.

use serde_json::json;

use crate::checkpoints::{TOOLS, saved_folder, shell, tree, write};
use crate::sandbox::COMMIT;
use crate::support::*;
use crate::tools::call;

fn project(home: Home) -> Home {
    home.write(".gitignore", "deps/\n*.out\n");
    home.write("a", "1\n2\n3\n4\n");
    finish(&mut home.shell(COMMIT), "").ok();
    home.write("uncommitted", "mine\n");
    home.write("deps/library", "installed\n");
    home.write(".env", "TOKEN=wombat-wombat\n");
    home
}

fn copies(home: &Home) -> usize {
    tree(&home.data("checkpoints"))
        .keys()
        .filter(|path| path.contains("copy-") && path.matches('/').count() == 2)
        .count()
}

fn last_result(home: &Home) -> String {
    home.server.last().results().pop().unwrap()
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_diff_in_a_copy_shows_what_the_user_has_changed_there() {
    let home = project(Home::configured(TOOLS));
    let pty = home.repl(&[]);
    pty.enter("/push worktree=yes").enter("!!echo by-hand >> a").enter("/diff").shows("+by-hand");
}

#[test]
fn without_a_sandbox_copies_are_refused_with_another_way() {
    let home = Home::configured(&format!("{TOOLS}\n[sandbox]\nenabled = false"));
    for line in ["/push worktree=yes", "/fork worktree=yes", "/compare n=2 try"] {
        home.script(line).fails("only the sandbox").fails("/pop files=no");
    }
    assert!(home.journals().is_empty());
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_copy_has_everything_at_the_same_path_and_leaves_the_original_alone() {
    let home = project(Home::configured(TOOLS));
    let before = tree(&home.file(""));
    let mut rpc = home.rpc(&[]);
    rpc.command("hello");
    let of_parent = home.server.last();
    rpc.command("/push worktree=yes");
    assert_lacks(&format!("{:?}", tree(&home.data("checkpoints"))), "wombat");
    rpc.command(&shell("pwd; cat uncommitted deps/library; git status --short; echo x >> deps/library; echo one > a"));
    let root = home.file("").canonicalize().unwrap().display().to_string();
    assert_eq!(last_result(&home), format!("{root}\nmine\ninstalled\n?? .env\n?? uncommitted\n"));
    assert_eq!((home.server.last().system(), home.server.last().tools()), (of_parent.system(), of_parent.tools()));
    rpc.command(&write(&format!("{root}/absolute"), "x"));
    rpc.command(call("read_file", json!({"path": "a"})).trim_end());
    assert_has(&last_result(&home), "one");
    rpc.command(call("shell", json!({"command": "touch escaped", "access": "outside"})).trim_end());
    assert_has(&last_result(&home), "private copy");
    assert_eq!(tree(&home.file("")), before);

    assert_has(&rpc.command("/pop files=no"), "Dropped its changes to a, absolute.");
    assert_eq!((tree(&home.file("")), copies(&home)), (before, 0));
    rpc.command("/reopen");
    rpc.command(&shell("cat a absolute"));
    assert_eq!(last_result(&home), "one\nx");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_pop_merges_three_ways_and_keeps_new_files_that_it_cannot_record() {
    let home = project(Home::configured(TOOLS));
    let line = "sed -i s/1/one/ a; echo r > report.out; echo n > deps/new; echo x >> deps/library";
    let pty = home.repl(&[]);
    pty.enter("/push worktree=yes")
        .enter(&shell(line))
        .shows("done")
        .enter("!!touch by-hand; echo $((6*7))")
        .shows("42");
    drop(pty);
    eventually("the lock", || home.resume("").code == Some(0));
    home.write("a", "uno\n2\n3\nfour\n");
    home.resume("/pop").fails("cannot merge its changes: a has changed since");
    assert!(!home.file("by-hand").exists());
    home.write("a", "1\n2\n3\nfour\n");
    let said = home.resume("/pop").ok();
    assert_has(&said, "Merged its changes to a, by-hand.");
    assert_has(&said, "Not merged, since no checkpoint covers them: deps/ (ignored), report.out (ignored).");
    let kept = tree(saved_folder(&said[said.find("are kept in").unwrap()..]));
    assert_eq!(Vec::from_iter(kept.keys()), ["", "deps", "deps/new", "report.out"]);
    assert_eq!([home.read("a"), home.read("deps/library")], ["one\n2\n3\nfour\n", "installed\n"]);
    assert_eq!(copies(&home), 0);
    home.resume("/undo").ok();
    assert_eq!(home.read("a"), "1\n2\n3\nfour\n");
    home.resume(&shell("cat a by-hand")).ok();
    assert_eq!(last_result(&home), "one\n2\n3\nfour\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_fork_works_in_a_copy_until_its_pop() {
    let home = project(Home::configured(TOOLS));
    home.script(&format!("hello\n/fork try worktree=yes\n{}", write("new", "x"))).ok();
    assert!(!home.file("new").exists());
    home.resume("/pop").ok();
    assert_eq!(home.read("new"), "x");
}

/// Each model writes its own name to `a`, once all three have begun.
fn three_attempts() -> Home {
    let all_asked = std::sync::Barrier::new(3);
    let home = Home::answering(move |request| {
        if request.last() != "try" || request.ends_with_result() {
            return parrot(request);
        }
        all_asked.wait();
        let command = format!("echo {0} > a; touch of-{0}", request.model());
        let calls = vec![("shell".into(), json!({"command": command, "access": "write"}).to_string())];
        Response::of(&Reply { calls, ..Reply::default() }, request)
    });
    project(home)
}

#[test]
#[ignore = "needs bubblewrap"]
fn attempts_run_side_by_side_and_a_pick_takes_one_with_its_files() {
    let home = three_attempts();
    home.configure(TOOLS);
    let before = tree(&home.file(""));
    let shown = home.script("hello\n/compare models=[chat:x chat:y chat:z] check='touch left; grep y a' try").ok();
    let rows =
        Vec::from_iter(shown.lines().rev().take(3).map(|row| Vec::from_iter(row.split_whitespace().take(7)).join(" ")));
    assert_eq!(
        rows,
        ["3 chat:z 2 files, +1 -4 failed", "2 chat:y 2 files, +1 -4 passed", "1 chat:x 2 files, +1 -4 failed"]
    );
    assert_eq!((tree(&home.file("")), copies(&home)), (before.clone(), 0));

    assert_has(&home.resume("/reopen 2\n/diff\n/pop files=no").ok(), "+y");
    assert_has(&home.resume("/pick 1").ok(), "Changed a, of-x.");
    home.resume("/pick 2\nnext").ok();
    assert_eq!(home.read("a"), "y\n");
    assert!(home.file("of-y").exists() && !home.file("of-x").exists() && !home.file("left").exists());
    assert_eq!(home.server.last().said(), ["hello", "re: hello", "try", "done", "next"]);
    home.resume(&format!("/reopen 3\n{}", shell("cat a"))).ok();
    assert_eq!(last_result(&home), "z\n");
    home.resume(&"/undo\n".repeat(7)).ok();
    assert_eq!((tree(&home.file("")), copies(&home)), (before, 0));
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_questions_of_attempts_come_one_at_a_time_with_their_names() {
    let home = three_attempts();
    home.configure("toolsets = ['shell']");
    let pty = home.repl(&[]);
    pty.enter("/compare models=[chat:x chat:y chat:z] try");
    for count in 1..=3 {
        pty.until("the next question", |pty| pty.text().matches("): Allow shell?").count() == count).enter("y");
    }
    pty.shows("/pick N takes");
    for name in ["From attempt 1 (chat:x)", "From attempt 2 (chat:y)", "From attempt 3 (chat:z)"] {
        pty.has_shown(name);
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn no_file_that_was_made_in_a_copy_goes_with_it() {
    let home = project(Home::configured(TOOLS));
    home.write("deps/inner/old", "");
    home.write("old.out", "");
    let pty = home.repl(&[]);
    pty.enter("/push worktree=yes").enter("!!touch deps/inner/new; echo $((6*7))").shows("42");
    pty.enter("/pop").shows("are kept in").has_shown(": deps/.");
    drop(pty);

    let said = home.script(&format!("/push worktree=yes\n{}\n/undo\n/undo", shell("touch q.out"))).ok();
    assert!(saved_folder(&said[said.find("are kept in").unwrap()..]).join("q.out").exists());

    let said = home.script(&format!("/push worktree=yes\n{}\n{}\n/pop", write("x.out", "x"), shell("touch b"))).ok();
    assert_has(&said, "Merged its changes to b, x.out.");
    assert_lacks(&said, "no checkpoint");

    let empty = Home::configured(TOOLS);
    std::fs::remove_dir_all(empty.file(".git")).unwrap();
    let pty = empty.repl(&[]);
    pty.enter("/push worktree=yes").enter("!!touch e; echo $((6*7))").shows("42");
    pty.enter("/pop").shows("Merged its changes to e.");
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_files_of_one_reopened_attempt_are_undone() {
    let home = project(Home::configured(TOOLS));
    home.script(&format!("/compare n=2 {}\n/reopen 1\n/undo files=only", shell("date +%N > a"))).ok();
    home.resume(&shell("cat a")).ok();
    assert_eq!(last_result(&home), "1\n2\n3\n4\n");
}
