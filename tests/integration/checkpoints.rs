//! What commands do to files is recorded, shown, and taken back.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;

use crate::sandbox::COMMIT;
use crate::support::*;
use crate::tools::call;

pub const TOOLS: &str = "toolsets = ['read', 'edit', 'shell']\n[permissions]\nallow = ['edit', 'shell']";

fn home() -> Home {
    Home::configured(&format!("{TOOLS}\n[sandbox]\nenabled = false"))
}

pub fn shell(line: &str) -> String {
    call("shell", json!({"command": line, "access": "write"})).trim_end().into()
}

pub fn write(path: &str, content: &str) -> String {
    call("write_file", json!({"path": path, "content": content})).trim_end().into()
}

/// Every file, link and folder outside `.git`, with its mode and its content.
pub fn tree(root: &Path) -> BTreeMap<String, String> {
    let walk = ignore::WalkBuilder::new(root)
        .standard_filters(false)
        .filter_entry(|entry| entry.file_name() != ".git")
        .build();
    let describe = |path: &Path| {
        let content = path.read_link().map(|target| format!("-> {target:?}"));
        let content = content.or_else(|_| std::fs::read(path).map(|bytes| bytes.escape_ascii().to_string()));
        let mode = path.symlink_metadata().unwrap().permissions().mode();
        (path.strip_prefix(root).unwrap().display().to_string(), format!("{mode:o} {}", content.unwrap_or_default()))
    };
    walk.map(|entry| describe(entry.unwrap().path())).collect()
}

pub fn saved_folder(said: &str) -> &Path {
    let start = said.find("/checkpoints/").map(|middle| said[..middle].rfind(' ').unwrap() + 1).unwrap();
    Path::new(said[start..].split_whitespace().next().unwrap().trim_end_matches(['.', ':']))
}

fn stored_bytes(home: &Home) -> u64 {
    let files = ignore::WalkBuilder::new(home.data("checkpoints")).standard_filters(false).build().flatten();
    files.filter_map(|file| file.metadata().ok()).filter(|file| file.is_file()).map(|file| file.len()).sum()
}

#[test]
fn every_kind_of_change_is_undone_and_redone_with_git_or_without() {
    for has_git in [false, true] {
        let home = home();
        for name in ["edited", "deleted", "renamed", "mode", "folder/inner", "to-folder", "to-link"] {
            home.write(name, format!("{name}\n"));
        }
        home.write("binary", [0, 255, 1]);
        if has_git {
            finish(&mut home.shell(COMMIT), "").ok();
        }
        home.write("untracked", "mine\n");
        let (before, of_git) = (tree(&home.file("")), has_git.then(|| tree(&home.file(".git"))));
        let line = "echo x > edited; rm deleted untracked; mv renamed other; chmod 700 mode; rm -r folder; printf '\\0z' > binary; \
                    mkdir -p new/deep empty; echo n > new/deep/file; rm to-folder; mkdir to-folder; echo i > to-folder/in; \
                    ln -sf edited to-link";
        home.script(&shell(line)).ok();
        let after = tree(&home.file(""));
        let diff = home.resume("/diff").ok();
        for wanted in ["-edited\n+x\n", "renamed → other", "mode 644 → 700", "binary", "link", "untracked  "] {
            assert_has(&diff, wanted);
        }
        assert_lacks(&home.resume("/undo").ok(), "Not undone");
        assert_eq!(tree(&home.file("")), before);
        home.resume("/redo").ok();
        assert_eq!(tree(&home.file("")), after);
        assert_eq!(has_git.then(|| tree(&home.file(".git"))), of_git);
    }
}

#[test]
fn an_edit_and_its_formatting_are_undone_around_the_users_own_change() {
    let home = home();
    home.write("a", "1\n2\n3\n4\n5\n");
    let edit = call("edit_file", json!({"path": "a", "old_string": "1", "new_string": "one"}));
    home.script(&format!("{} ;; {}", edit.trim_end(), &shell("sed s/one/ONE/ a > b; mv b a")[5..])).ok();
    home.write("a", "ONE\n2\n3\n4\nmine\n");
    assert_lacks(&home.resume("/diff last").ok(), "mine");
    home.resume("/undo").ok();
    assert_eq!(home.read("a"), "1\n2\n3\n4\nmine\n");
}

#[test]
fn a_conflict_changes_nothing_unless_forced_and_what_is_replaced_is_saved() {
    let home = home();
    home.write("a", "first\n");
    home.script(&shell("echo second > a; echo new > b")).ok();
    home.write("a", "mine\n");
    home.resume("/undo").fails("a has changed since, so nothing changed").fails("force=yes");
    assert_eq!([home.read("a"), home.read("b")], ["mine\n", "new\n"]);
    let said = home.resume("/undo force=yes\nlater").ok();
    assert_eq!(home.read("a"), "first\n");
    let saved = |name| std::fs::read_to_string(saved_folder(&said).join(name)).unwrap();
    assert_eq!([saved("a"), saved("b")], ["mine\n", "new\n"]);
}

#[test]
fn files_only_goes_back_turn_by_turn_and_tells_the_model() {
    let home = home();
    home.script(&[shell("echo 1 > a"), shell("echo 2 > a"), "chat".into()].join("\n")).ok();
    assert_has(&home.resume("/undo files=only").ok(), "Restored a.");
    assert_eq!(home.read("a"), "1\n");
    home.resume("/undo files=only\nnext").ok();
    assert!(!home.file("a").exists());
    assert_has(&home.server.last().last(), "has taken back the latest changes to these files");
    assert_eq!(home.server.last().results().len(), 2);
    home.resume("/undo files=only").fails("no change to files");
    assert_has(&home.resume("/diff").ok(), "No file differs from before these turns");
}

#[test]
fn what_no_checkpoint_covers_is_named_and_never_copied() {
    let home = home();
    home.write(".gitignore", "build/\n*.log\n");
    home.write("build/tracked", "old\n");
    finish(&mut home.shell(COMMIT), "").ok();
    for name in ["build/deep/out", "run.log"] {
        home.write(name, "old\n");
    }
    home.write(".env", "TOKEN=wombat-wombat\n");
    home.write("large", vec![b'x'; 17 << 20]);
    let line = "for f in build/deep/out build/tracked run.log .env large; do echo x >> $f; done; echo new > .gitignore; echo n > new";
    let said = home.script(&format!("{}\n/undo", shell(line))).ok();
    assert_has(&said, "Restored .gitignore, build/tracked, new.");
    assert_has(&said, "covers them: .env (secret), build/deep/ (ignored), large (too large), run.log (ignored).");
    assert_eq!([home.read("run.log"), home.read("build/tracked")], ["old\nx\n", "old\n"]);
    assert!(stored_bytes(&home) < 1 << 20);
    assert_lacks(&format!("{:?}", tree(&home.data("checkpoints"))), "wombat");
}

#[test]
fn a_call_that_moves_head_or_is_cut_off_is_named_and_not_reversed() {
    let home = home();
    home.write("a", "first\n");
    finish(&mut home.shell(COMMIT), "").ok();
    let commit = shell("echo second > a; git -c user.name=n -c user.email=e commit -qam second");
    assert_has(&home.script(&format!("{commit}\n/undo")).ok(), "moved git's HEAD, so what it did is not undone");
    assert_eq!(home.read("a"), "second\n");

    let mut rpc = home.rpc(&["-c"]);
    rpc.ask("command", json!({"line": shell("touch begun; while [ -e a ]; do sleep 0.02; done")}));
    eventually("the command", || home.file("begun").exists());
    drop(rpc);
    std::fs::remove_file(home.file("a")).unwrap();
    assert_has(&home.resume("/undo").ok(), "digress stopped during `touch begun;");
    assert!(home.file("begun").exists() && !home.file("a").exists());
}

#[test]
fn another_frames_or_processes_edits_are_not_the_commands_and_a_job_records_nothing() {
    let home = home();
    home.write("shared", "1\n2\n3\n4\n");
    let mut rpc = home.rpc(&[]);
    let line = "sed s/1/one/ shared > t; mv t shared; touch begun; until [ -e ../go ]; do sleep 0.02; done; rm begun";
    let turn = rpc.ask("command", json!({"line": shell(line)}));
    eventually("the command", || home.file("begun").exists());
    rpc.command("/push");
    rpc.command(call("edit_file", json!({"path": "shared", "old_string": "4", "new_string": "four"})).trim_end());
    rpc.command("/pop");
    home.script(&write("of-other", "x")).ok();
    home.write("../go", "");
    rpc.response(turn);
    assert_has(&rpc.command("/undo files=no"), "/pop");
    assert_has(&rpc.command("/undo files=no"), "The files stay");
    rpc.command("/undo");
    assert_has(&rpc.command("/undo"), "Restored shared.");
    assert_eq!([home.read("shared"), home.read("of-other")], ["1\n2\n3\nfour\n", "x"]);

    rpc.command(call("shell", json!({"command": "touch of-job", "access": "write", "background": true})).trim_end());
    assert_lacks(&rpc.command("/undo"), "Restored");
}

#[test]
fn a_pop_keeps_or_discards_its_files_and_a_reopen_brings_them_back() {
    let home = home();
    home.write("lock", "old\n");
    let before = tree(&home.file(""));
    let lines = ["/push".into(), shell("echo new > lock"), "/push".into(), write("dir/inner", "x"), "/pop".into()];
    assert_has(&home.script(&lines.join("\n")).ok(), "To discard them: /reopen 1, then /pop files=no.");
    let after = tree(&home.file(""));
    for retain in ["", "last", "summary"] {
        assert_has(&home.resume(&format!("/pop {retain} files=no")).ok(), "Discarded its changes to dir/inner, lock.");
        assert_eq!(tree(&home.file("")), before);
        assert_has(&home.resume("/reopen 2").ok(), "Brought back its changes to dir/inner, lock.");
        assert_eq!(tree(&home.file("")), after);
    }
    assert_has(&home.resume("/pop\nnext").ok(), "Its edits to dir/inner, lock stay");
    assert_has(&home.server.last().last(), "they stay so. Read one again before you rely on it.\ndir/inner\nlock");
    home.resume("/reopen 2\n/pop files=no\n/reopen 2 files=no").ok();
    assert_eq!(tree(&home.file("")), before);
}

#[test]
fn a_note_of_changed_files_outlasts_a_digression_that_reads_it_first() {
    let home = home();
    home.script(&["/push".into(), write("one", "1"), "/pop".into()].join("\n")).ok();
    assert_lacks(&home.resume("/push a question\n/pop").ok(), "Its edits");
    home.resume(&["/push".into(), write("two", "2"), "/pop files=no\nnext".into()].join("\n")).ok();
    let told = home.server.last().last();
    assert_has(&told, "Read one again before you rely on it.\none\n");
    assert_lacks(&told, "two");
}

#[test]
fn a_project_with_too_many_files_is_named_and_is_recorded_again_once_they_are_ignored() {
    let home = home();
    home.write(".gitignore", "*.o\n");
    // Links are quicker to make than files.
    for folder in 0..5 {
        let first = format!("build/{folder}/first.o");
        home.write(&first, "");
        let (first, folder) = (home.file(&first), home.file(&format!("build/{folder}")));
        (0..40_000).for_each(|number| std::fs::hard_link(&first, folder.join(format!("{number}.o"))).unwrap());
    }
    let lines = [shell("touch build/one"), "/undo".into(), shell("echo build >> .gitignore"), shell("touch two")];
    assert_has(&home.script(&(lines.join("\n") + "\n/undo")).ok(), "over 200000 files");
    assert!(home.file("build/one").exists());
    assert!(!home.file("two").exists());
}

#[test]
fn deleting_a_session_frees_what_only_it_used_and_a_chat_makes_no_checkpoint() {
    let home = home();
    home.script("/toolset unload shell\nhello\n/session delete force=yes").ok();
    assert!(!home.data("checkpoints").exists());
    home.write("big", (0..100_000).map(|line| format!("{line}\n")).collect::<String>());
    let size = home.read("big").len() as u64;
    let edits = (0..30).map(|line| shell(&format!("sed 's/^5{line}$/x/' big > t; mv t big")));
    home.script(&format!("/name edits\n{}", Vec::from_iter(edits).join("\n"))).ok();
    let one_version = stored_bytes(&home);
    assert!(one_version < size + (100 << 10), "{one_version}");
    home.script(
        &["/name other".into(), shell("seq 5 900000 > more"), shell("rm more"), "/undo\n/redo".into()].join("\n"),
    )
    .ok();
    home.cli(&["session", "delete", "other", "--yes"]).ok();
    assert!(stored_bytes(&home) < one_version + (20 << 10));
    home.run(&["--session", "edits"], "/undo\n".repeat(30)).ok();
    assert_eq!(home.read("big").len() as u64, size);
    home.cli(&["session", "delete", "edits", "--yes"]).ok();
    assert!(stored_bytes(&home) < 100 << 10);
}

#[test]
fn a_call_that_nobody_was_asked_about_shows_a_short_diff_and_diff_ends_with_a_summary() {
    let home = home();
    home.write("a", "old line\n");
    let pty = home.repl(&[]);
    pty.enter(&shell("echo new | tr n N > a")).shows("a  +1 -1\n-old line\n+New\n").shows("done");
    pty.enter(&write("b", &"line\n".repeat(50))).shows("b  +50 -0, new").shows("/diff last shows them");
    drop(pty);
    eventually("the lock", || home.resume("").code == Some(0));
    assert!(home.resume("/diff").ok().ends_with(" a  +1 -1\n b  +50 -0, new\n 2 files, +51 -1\n"));
}

#[test]
fn an_edit_that_format_2_recorded_is_shown_undone_and_discarded_among_later_changes() {
    let home = home();
    let splice = json!({"skip": 0, "old": "1\n2\n", "new": "one\n2\n"});
    let edited = json!({"root": home.file(""), "path": "a", "before": "0", "after": "1", "has_context": true, "splices": [splice]});
    let record = json!({"at": 1, "do": "the turn", "changes": [{"push": 90}, {"edited": edited}]});
    crate::formats::store(&home, "fixture", &format!("{}{record}\n", crate::formats::fixture(2, "journal.jsonl")));
    home.write("a", "one\n2\n3\nmine\n");
    let run = |lines: &str| home.run(&["--session", "fixture"], lines).ok();
    assert_has(&run("/diff"), "-1\n+one\n");
    for (line, first) in [("/undo", "1"), ("/redo", "one"), ("/pop files=no", "1"), ("/undo", "one")] {
        run(line);
        assert_eq!(home.read("a"), format!("{first}\n2\n3\nmine\n"));
    }
}
