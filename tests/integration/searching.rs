//! What `list_files` and `grep` find, and what they say they have passed over.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::support::*;
use crate::tools::result;

fn project() -> Home {
    Home::configured("toolsets = ['read']")
}

fn grep(home: &Home, mut arguments: Value) -> String {
    arguments["pattern"] = "wombat".into();
    result(home, "read", "grep", arguments)
}

#[test]
fn a_glob_may_start_with_any_path() {
    let home = project();
    ["lib/a.rb", "lib/a.py", "lib/deep/b.rb", "c.rb", "../user/d.rb", "app/[id]/[n].tsx"]
        .iter()
        .for_each(|name| home.write(name, "wombat"));
    let absolute = |glob: &str| home.file(glob).display().to_string();
    let cases: [(&str, &str, &[&str]); 13] = [
        (".", "app/[id]/*", &["app/[id]/[n].tsx"]),
        (".", "app/[id]/[n].tsx", &["app/[id]/[n].tsx"]),
        (".", "./lib/*.rb", &["lib/a.rb"]),
        (".", "/lib/*.rb", &["lib/a.rb"]),
        (".", &absolute("lib/*.rb"), &["lib/a.rb"]),
        (".", &absolute("**/b.rb"), &["lib/deep/b.rb"]),
        (".", "./*.rb", &["c.rb"]),
        (".", "./lib/a.py", &["lib/a.py"]),
        (".", "!./lib/**", &["app/[id]/[n].tsx", "c.rb"]),
        ("lib", "*.rb", &["lib/a.rb", "lib/deep/b.rb"]),
        ("lib", "deep/", &["lib/deep/b.rb"]),
        ("lib", "lib/*.rb", &["lib/a.rb"]),
        ("lib", "../*.rb", &["c.rb"]),
    ];
    for (path, glob, names) in cases {
        let arguments = json!({"path": path, "glob": glob});
        let lines = |end: &str| names.iter().map(|name| format!("{name}{end}\n")).collect::<String>();
        assert_eq!(result(&home, "read", "list_files", arguments.clone()), lines(""), "{glob}");
        assert_eq!(grep(&home, arguments), lines(":1:wombat"), "{glob}");
    }
    for outside in ["../user/*.rb", "~/*.rb", home.outside("user/*.rb").to_str().unwrap()] {
        assert!(grep(&home, json!({"glob": outside})).starts_with("denied"), "{outside}");
    }
}

#[test]
fn a_tracked_file_is_found_under_an_ignored_folder() {
    let home = project();
    home.write(".gitignore", "build/");
    ["build/kept", "build/.env", "build/made", "z"].iter().for_each(|name| home.write(name, "wombat"));
    finish(&mut home.shell("git init -q && git add -f build/kept build/.env"), "").ok();
    let found = "build/kept:1:wombat\nz:1:wombat\n[skipped build/.env: it may not be read unasked]\n";
    assert_eq!(grep(&home, json!({})), found);
    assert_eq!(grep(&home, json!({"path": "build"})).matches("build/kept").count(), 1);
    assert_eq!(grep(&home, json!({"glob": "z"})), "z:1:wombat\n");
    assert_eq!(result(&home, "read", "list_files", json!({})), ".gitignore\nbuild/.env\nbuild/kept\nz\n");
}

#[test]
fn a_link_is_searched_or_named() {
    let home = project();
    ["real/a", "real/.env", "../user/diary"].iter().for_each(|name| home.write(name, "wombat"));
    home.write("links/plain", "");
    for (link, target) in
        [("file", "../real/a"), ("folder", "../real"), ("out", "../../user/diary"), ("secret", "../real/.env")]
    {
        symlink(target, home.file("links").join(link)).unwrap();
    }
    assert_eq!(
        grep(&home, json!({"path": "links"})),
        "links/file:1:wombat\n\
         [skipped links/folder: a link to a folder or a special file]\n\
         [skipped links/out: a link that is broken or leaves the project]\n\
         [skipped links/secret: it may not be read unasked]\n"
    );
    assert_eq!(result(&home, "read", "list_files", json!({"glob": "fi*"})), "links/file\n");
}

#[test]
fn a_long_line_shows_its_match_or_is_named() {
    let home = project();
    home.write("min.js", format!("{0}find(wombat);{0}", "a=1;".repeat(5000)));
    let found = grep(&home, json!({}));
    assert!(found.starts_with("min.js:1:…") && found.contains("a=1;find(wombat);a=1") && found.len() < 400, "{found}");
    home.write("min.js", format!("wombat\n{}wombat", "a".repeat(70_000_000)));
    assert_eq!(grep(&home, json!({})), "min.js:1:wombat\n[skipped min.js: from a line that is too long onwards]\n");
    home.write("log", "\0\nwombat");
    assert_eq!(grep(&home, json!({"path": "log"})), "log:2:wombat\n");
}

#[test]
fn grep_gives_context_only_names_or_the_first_matches() {
    let home = project();
    home.write("a", "1\nwombat\n3\n4\n5\nwombat\n");
    home.write("b", "wombat\n");
    let with = |name: &str, value: Value| grep(&home, json!({name: value}));
    assert_eq!(with("files_only", true.into()), "a\nb\n");
    assert!(with("context", "1".into()).starts_with("a-1-1\na:2:wombat\na-3-3\n--\na-5-5\na:6:wombat\n"));
    let first = with("limit", 1.into());
    assert!(first.starts_with("a:2:wombat\n[") && !first.contains("b:1"), "{first}");
}
