//! Parsing a patch, placing its hunks and applying them, on text alone.

use anyhow::Result;

use super::parse::parse;

const USERS: &str = "def get_user_id():\n    return db()\n\ndef get_user():\n    return db()\n";
const TWINS: &str = "def a():\n    return 1\n\ndef b():\n    return 1\n\ndef c():\n    return 3\n";
const CLASSES: &str = "class A:\n    def run(self):\n        go()\nclass B:\n    def run(self):\n        go()\n";
const ONE_TO_TWO: &str = "-    return 1\n+    return 2\n";

fn starred(hunks: &str) -> String {
    format!("*** Begin Patch\n*** Update File: f\n{hunks}*** End Patch\n")
}

fn unified(hunks: &str) -> String {
    format!("--- a/f\n+++ b/f\n{hunks}")
}

fn with_line(text: &str, number: usize, line: &str) -> String {
    (1..).zip(text.lines()).map(|(own, old)| format!("{}\n", if own == number { line } else { old })).collect()
}

/// What the patch makes of a file that each of its sections names.
fn patched(before: &str, patch: &str) -> Result<Option<String>> {
    let mut text = Some(before.to_owned());
    for section in parse(patch)? {
        text = section.new_text(text)?;
    }
    Ok(text)
}

#[track_caller]
fn assert_applies(before: &str, patch: &str, after: &str) {
    assert_eq!(patched(before, patch).expect(patch).as_deref(), Some(after), "{patch}");
}

#[track_caller]
fn assert_refused(before: &str, patch: &str, cause: &str) {
    let error = format!("{:#}", patched(before, patch).expect_err(patch));
    assert!(error.contains(cause), "{patch}: {error}");
}

#[test]
fn a_heading_matches_whole_words_and_bounds_the_search() {
    let to_cache = "-    return db()\n+    return cache()\n";
    assert_applies(
        USERS,
        &starred(&format!("@@ def get_user\n{to_cache}")),
        &with_line(USERS, 5, "    return cache()"),
    );
    assert_refused(USERS, &starred(&format!("@@ def get_use\n{to_cache}")), "lines 2, 5");
    assert_refused(USERS, &starred(&format!("@@ def\n{to_cache}")), "lines 2, 5");
    assert_applies(TWINS, &starred(&format!("@@ def a():\n{ONE_TO_TWO}")), &with_line(TWINS, 2, "    return 2"));
    assert_refused(TWINS, &starred("@@ def a():\n-    return 3\n+    return 4\n"), "line 8, and not under `def a():`");
    assert_refused(TWINS, &starred(&format!("@@\n{ONE_TO_TWO}")), "lines 2, 5");
    assert_refused(TWINS, &starred("@@ def a():\n@@ return 1\n-    return 3\n+    return 4\n"), "line 8");

    let tables = "[a]\nx = 0\non = 1\n[b]\nx = 0\non = 1\n[c]\nx = 0\non = 1\n";
    assert_applies(tables, &starred("@@ [b]\n-on = 1\n+on = 2\n"), &with_line(tables, 6, "on = 2"));
    let rust = "fn a(\n    x: u8,\n) -> u8\nwhere\n    u8: Copy,\n{\n    x\n}\npub fn b() {\n    x\n}\n";
    assert_applies(rust, &starred("@@ fn a\n-    x\n+    y\n"), &with_line(rust, 7, "    y"));
}

#[test]
fn a_heading_that_does_not_hold_the_hunk_is_never_passed_over() {
    let change = "-    return 3\n+    return 4\n";
    assert_refused(TWINS, &unified(&format!("@@ -8 +8 @@ def gone():\n{change}")), "line 8");
    assert_refused(TWINS, &unified(&format!("@@ -8 +8 @@ def a():\n{change}")), "not under `def a():`");
    assert_applies(
        TWINS,
        &unified(&format!("@@ -8 +8 @@ raise the value\n{change}")),
        &with_line(TWINS, 8, "    return 4"),
    );
    let cases = [
        ("def a():\n    # like def b\n    on = 1\ndef b():\n    on = 2\n", "def b", "    on = 1"),
        ("[a]\non = 2\n[[b]]\non = 1\n", "[a]", "on = 1"),
        ("## A\non = 2\n# B\non = 1\n", "## A", "on = 1"),
        ("function a() {\n  go();\n}\n(function () {\n  on = 1\n})();\n", "function a", "  on = 1"),
    ];
    for (text, heading, line) in cases {
        assert_refused(text, &starred(&format!("@@ {heading}\n-{line}\n+x\n")), "not under");
    }
    assert_refused("def a(\n    x,\n):\n    go()\n", &starred("@@ def a\n+    first()\n"), "goes on in the next line");
}

#[test]
fn a_patch_that_is_cut_short_deletes_nothing() {
    assert_refused(TWINS, "*** Begin Patch\n*** Update File: f\n@@ def b():\n-    return 1\n", "may be cut short");
    assert_refused(TWINS, &unified("@@ -4,2 +4,5 @@\n def b():\n-    return 1\n"), "ends before the added lines");
}

#[test]
fn headings_in_a_row_narrow_each_other() {
    let change = "-        go()\n+        stop()\n";
    for (class, line) in [("A", 3), ("B", 6)] {
        let patch = starred(&format!("@@ class {class}\n@@     def run(self):\n{change}"));
        assert_applies(CLASSES, &patch, &with_line(CLASSES, line, "        stop()"));
    }
    assert_refused(CLASSES, &starred(&format!("@@ def run(self):\n{change}")), "lines 3, 6");
}

#[test]
fn a_number_decides_only_when_it_is_exact_and_the_heading_agrees() {
    let numbered = |header: &str| unified(&format!("{header}\n{ONE_TO_TWO}"));
    for header in ["@@ -3,1 +3,1 @@ def b():", "@@ -2 +2 @@ def b():", "@@ -90 +90 @@ def b", "@@ -5 +5 @@"] {
        assert_applies(TWINS, &numbered(header), &with_line(TWINS, 5, "    return 2"));
    }
    for header in ["@@ -4 +4 @@", "@@ -5 +5 @@ def a():", "@@ -2 +2 @@ def gone():", "@@ -2 +2 @@ def c():"] {
        assert_refused(TWINS, &numbered(header), "lines 2, 5");
        let like_git = format!("diff --git a/f b/f\nindex 1234567..89abcde 100644\n{}", numbered(header));
        assert_refused(TWINS, &like_git, "lines 2, 5");
    }
}

#[test]
fn later_hunks_follow_earlier_ones_unless_they_say_otherwise() {
    let both = with_line(&with_line(TWINS, 5, "    return 2"), 4, "def bee():");
    assert_applies(TWINS, &starred(&format!("@@\n-def b():\n+def bee():\n@@\n{ONE_TO_TWO}")), &both);
    let both = with_line(&with_line(TWINS, 2, "    return 2"), 4, "def bee():");
    assert_applies(TWINS, &unified(&format!("@@ -4 +4 @@\n-def b():\n+def bee():\n@@ -2 +2 @@\n{ONE_TO_TWO}")), &both);
    assert_refused(TWINS, &starred(&format!("@@ def a\n{ONE_TO_TWO}@@ def a\n{ONE_TO_TWO}")), "overlaps");
    // The first hunk shows that the numbers are three too low, so the second fits both ways.
    let drifted = format!("@@ -1 +1 @@\n-def b():\n+def bee():\n@@ -2 +2 @@\n{ONE_TO_TWO}");
    assert_refused(TWINS, &unified(&drifted), "lines 2, 5");
}

#[test]
fn added_lines_alone_need_a_place() {
    assert_applies("a\nb\n", &unified("@@ -1,0 +2 @@\n+x\n"), "a\nx\nb\n");
    assert_applies("a\nb\n", &starred("@@ a\n+x\n"), "a\nx\nb\n");
    assert_applies("a\nb\n", &starred("@@\n+x\n*** End of File\n"), "a\nb\nx\n");
    assert_applies("", &starred("@@\n+x\n"), "x\n");
    assert_refused("a\nb\n", &starred("@@\n+x\n"), "nothing shows where");
    assert_refused("a\nb\n", &unified("@@ -9,0 +10 @@\n+x\n"), "the file has 2");
    assert_refused(CLASSES, &starred("@@ def run(self):\n+x\n"), "lines 2, 5");
    assert_refused(TWINS, &unified("@@ -1,0 +2 @@ def b():\n+x\n"), "its heading is at line 4");
}

#[test]
fn the_end_of_a_file_and_its_line_ends_are_kept() {
    assert_applies("x\ny\nx\n", &starred("@@\n-x\n+z\n*** End of File\n"), "x\ny\nz\n");
    assert_refused("x\ny\n", &starred("@@\n-x\n+z\n*** End of File\n"), "line 1");
    assert_applies("a\r\nb", &starred("@@\n b\n+c\n"), "a\r\nb\r\nc");
    assert_applies("a\nb\r\nc\n", &starred("@@\n-b\n+x\n+y\n"), "a\nx\r\ny\r\nc\n");
    assert_applies("a\nb\n", &starred("@@\n-b\n+x\n").replace('\n', "\r\n"), "a\nx\n");
    assert_applies("a\nb\n", &unified("@@ -1 +1 @@\n-a\n+x\n\\ No newline at end of file\n"), "x\nb\n");
    assert_applies("\u{feff}a\n", &starred("@@\n-a\n+x\n"), "\u{feff}x\n");
}

#[test]
fn no_line_of_a_change_is_skipped() {
    let change = "@@\n-a\n+x\n";
    for unmarked in ["index = 1", "diff = 2", "new file", "```", "\\section"] {
        assert_refused("a\n", &starred(&format!("{change}{unmarked}\n+y\n")), "starts with none of");
    }
    assert_refused("a\n", &format!("{change}{}", starred(change)), "not under a file's header");
    assert_refused("a\n", &format!("{}+y\n", starred(change)), "not under a file's header");
    assert_refused("a\n", &format!("*** Remove File: g\n{}", starred(change)), "not under a file's header");
    assert_refused("a\n", &format!("Only in b: g\n{}", unified(change)), "text files");
    assert_refused("a\n", &format!("diff --git a/g b/g\n{}", unified(change)), "section for g");
    assert_refused("a\n", &unified(&format!("{change}@@ -5 +5 @@\n")), "has no lines");
    assert_refused("a\nb\n", "--- a/f\n+++ /dev/null\n@@ -1 +0,0 @@\n-a\n", "holds more");
    assert_refused("a\n", "diff --git a/f b/f\ndeleted file mode 100644\nindex e69de29..0000000\n", "holds more");

    assert_applies("a\n", &format!("Here it is:\n```diff\n{}\n```\nDone.\n", unified(change)), "x\n");
    let mail = format!("Subject: x\n\n- why\n---\n f | 2 +-\n\ndiff --git a/f b/f\n{}-- \n2.47.3\n\n", unified(change));
    assert_applies("a\n", &mail, "x\n");
    assert_applies("-- old\nb\n", &unified("@@ -1,2 +1,2 @@\n--- old\n+++ new\n b\n"), "++ new\nb\n");
}

#[test]
fn a_patch_is_forgiven_what_leaves_no_doubt() {
    let cases = [
        ("a\nb\nc\nd\n", "@@\n-d\n+4\n@@\n-a\n+1\n", "1\nb\nc\n4\n"),
        ("a\n\nb\n", "@@\n a\n\n-b\n+2\n", "a\n\n2\n"),
        ("“a” – it’s\nb\u{a0}c\n", "@@\n \"a\" - it's\n-b c\n+x\n", "“a” – it’s\nx\n"),
        ("'a'\n‘a’\n", "@@\n-'a'\n+x\n", "x\n‘a’\n"),
        ("def f():\n    go()\n", "@@\n-go()\n+if x:\n+    go()\n", "def f():\n    if x:\n        go()\n"),
        ("if x:\n  go()\n", "@@\n     if x:\n+      first()\n       go()\n", "if x:\n  first()\n  go()\n"),
        ("f {\n\ta\n\tb\n}\n", "@@\n     a\n-    b\n+    c\n", "f {\n\ta\n\tc\n}\n"),
        ("    a\n    b\n", "@@\n    a\n+    x\n    b\n", "    a\n    x\n    b\n"),
    ];
    for (before, hunks, after) in cases {
        assert_applies(before, &starred(hunks), after);
    }
    assert_applies("a\n", "  *** Begin Patch\n  *** Update File: f\n-a\n+x\n *** End Patch\n", "x\n");
    assert_applies("a\n", &format!("apply_patch <<'EOF'\n{}EOF\n", starred("-a\n+x\n")), "x\n");
}

#[test]
fn a_refusal_shows_the_nearest_lines() {
    assert_refused(TWINS, &starred("@@\n def c():\n-    return 4\n+    return 5\n"), "7\tdef c():\n8\t    return 3");
    assert_refused("\ta\n", &starred("@@\n-    a\n+    if x:\n+        a\n"), "not indented as the file's are");
    assert_refused("a\n    b\n", &starred("@@\n a\n-b\n+c\n"), "2\t    b");
}

#[test]
fn accents_match_whether_they_are_composed_or_not() {
    for (in_file, in_patch) in [("cafe\u{301}", "caf\u{e9}"), ("caf\u{e9}", "cafe\u{301}")] {
        let before = format!("def {in_file}():\n    # {in_file}\n    return '{in_file}'\n");
        let hunk = format!("@@ def {in_patch}():\n     # {in_patch}\n-    return '{in_patch}'\n+    return 2\n");
        assert_applies(&before, &starred(&hunk), &with_line(&before, 3, "    return 2"));
    }
}
