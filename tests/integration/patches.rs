//! A patch applies in the one right place, or is refused and changes nothing.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::*;

fn editing_home() -> Home {
    Home::configured("toolsets = ['edit']")
}

/// What the model is told.
fn apply(home: &Home, patch: &str) -> String {
    home.run(&["--allow", "edit"], format!("call apply_patch {}", json!({"patch": patch}))).ok();
    home.server.last().results().pop().unwrap()
}

fn unified(hunks: &str) -> String {
    format!("--- a/f\n+++ b/f\n{hunks}")
}

fn mode(home: &Home, name: &str) -> u32 {
    home.file(name).metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn a_hunk_with_one_place_applies_and_one_with_two_changes_nothing() {
    let home = editing_home();
    home.write("f", "a\nb\na\n");
    assert_has(&apply(&home, &unified("@@\n-a\n+x\n")), "lines 1, 3");
    assert_eq!(home.read("f"), "a\nb\na\n");
    assert_eq!(apply(&home, &unified("@@\n b\n-a\n+x\n")), "Wrote f");
    assert_eq!(home.read("f"), "a\nb\nx\n");
}

#[test]
fn counts_that_are_too_high_do_not_swallow_the_next_file() {
    let home = editing_home();
    home.write("f", "a\n");
    home.write("g", "b\n");
    apply(&home, &unified("@@ -1,2 +1,2 @@\n-a\n+x\n--- a/g\n+++ b/g\n@@ -1 +1 @@\n-b\n+y\n"));
    assert_eq!([home.read("f"), home.read("g")], ["x\n", "y\n"]);
}

#[test]
fn modes_apply_where_undo_can_take_them_back() {
    let home = editing_home();
    home.write("old", "text\n");
    std::fs::set_permissions(home.file("old"), PermissionsExt::from_mode(0o640)).unwrap();
    let chmod = "old mode 100644\nnew mode 100755\n";
    assert_has(&apply(&home, &format!("diff --git a/old b/old\n{chmod}")), "use chmod");
    for (mode, kind) in [("120000", "symbolic link"), ("160000", "submodule")] {
        let patch = format!("diff --git a/l b/l\nnew file mode {mode}\n--- /dev/null\n+++ b/l\n@@ -0,0 +1 @@\n+old\n");
        assert_has(&apply(&home, &patch), kind);
    }
    let patch = [
        "diff --git a/empty b/empty\nnew file mode 100644\nindex 0000000..e69de29\n",
        "diff --git a/run b/run\nnew file mode 100755\n--- /dev/null\n+++ b/run\n@@ -0,0 +1 @@\n+true\n",
        &format!("diff --git a/old b/new\n{chmod}similarity index 100%\nrename from old\nrename to new\n"),
    ];
    apply(&home, &patch.concat());
    assert_eq!([home.read("empty"), home.read("run"), home.read("new")], ["", "true\n", "text\n"]);
    assert_eq!([mode(&home, "empty") & 0o111, mode(&home, "run"), mode(&home, "new")], [0, 0o755, 0o750]);
    home.resume("/undo").ok();
    assert!(["empty", "run", "new", "l"].iter().all(|name| !home.file(name).exists()));
    assert_eq!(mode(&home, "old"), 0o640);
    home.resume("/redo").ok();
    assert_eq!(mode(&home, "run"), 0o755);
}

/// Few different lines, so that most hunks fit in several places.
fn random_lines(random: &mut fastrand::Rng, most: usize, ends: &[&str]) -> Vec<String> {
    let long = format!("def long({}):", "naïve, ".repeat(15));
    let lines = [
        "def get():",
        "def get_id():",
        "class A:",
        &long,
        "    def run():",
        "    return 1",
        "    return 1",
        "    return 1 ",
        "",
        "}",
        "-- a/x",
        "++ b/x",
        "- ",
        "1",
        "diff --git a/x b/x",
        "index 1..2",
        "```",
        "@@ -1 +1 @@",
        "\\ x",
        "*** End Patch",
    ];
    let count = random.usize(..=most);
    (0..count).map(|_| format!("{}{}", random.choice(lines).unwrap(), random.choice(ends).unwrap())).collect()
}

/// A file before and after some edits. `None` is no file.
fn random_versions(random: &mut fastrand::Rng, ends: &[&str]) -> [Option<String>; 2] {
    let before = if random.u8(..8) == 0 { Vec::new() } else { random_lines(random, 40, ends) };
    let mut after = before.clone();
    for _ in 0..random.usize(..5) {
        let start = random.usize(..=after.len());
        let end = after.len().min(start + random.usize(..3));
        after.splice(start..end, random_lines(random, 2, ends));
    }
    [before, after].map(|lines| match random.u8(..10) {
        0 => None,
        1 | 2 => Some(lines.concat().trim_end_matches(['\r', '\n']).into()),
        _ => Some(lines.concat()),
    })
}

#[test]
fn what_git_diff_writes_applies_byte_for_byte() {
    let any_ends: [&[&str]; 3] = [&["\n"], &["\r\n"], &["\n", "\r\n"]];
    // With no context, nothing in a patch says whether a bare LF is meant, so only LF files are tried there.
    let runs = [("-U3", &any_ends[..]), ("-U1", &any_ends[..2]), ("-U0", &any_ends[..1]), ("--no-prefix", &any_ends)];
    for (seed, (option, ends)) in (0..).zip(runs.repeat(2)) {
        let home = editing_home();
        let mut random = fastrand::Rng::with_seed(seed);
        let git = |arguments: &[&str]| finish(home.program("git").args(arguments), "").ok();
        let mut files = Vec::new();
        for number in 0..120 {
            let name = random.choice(["plain", "with space", "naïve \"q\"", "a/inner", "script.py"]).unwrap();
            let ends = random.choice(ends).unwrap();
            files.push((format!("{number}/{name}"), random_versions(&mut random, ends)));
        }
        let lay_out = |version: usize| {
            for (name, versions) in &files {
                std::fs::remove_file(home.file(name)).ok();
                if let Some(text) = &versions[version] {
                    home.write(name, text);
                }
            }
            git(&["add", "-A"]);
            git(&["write-tree"]).trim().to_owned()
        };
        git(&["init", "-q"]);
        home.write(".gitattributes", "*.py diff=python\n");
        let after = lay_out(1);
        let before = lay_out(0);
        let result = apply(&home, &git(&["diff", option, &before, &after]));
        assert!(result.starts_with("Wrote") || result.starts_with("Deleted"), "{option}: {result}");
        for (name, [before, after]) in &files {
            assert_eq!(&std::fs::read_to_string(home.file(name)).ok(), after, "{option}: {name} was {before:?}");
        }
    }
}
