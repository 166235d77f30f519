//! One decision on reading, whichever way a file would be read.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::support::*;
use crate::tools::{call, result};

const TOOLS: &str = "toolsets = ['read', 'edit']\n";
const HIDDEN: &str = "hidden-text";

fn ways_to_read(path: &str) -> [(&'static str, Value); 5] {
    [
        ("read_file", json!({"path": path})),
        ("grep", json!({"pattern": "hidden", "path": path})),
        ("grep", json!({"pattern": "hidden", "path": std::path::Path::new(path).parent().unwrap().join(".")})),
        ("apply_patch", json!({"patch": format!("*** Update File: {path}\n*** Move to: plain.txt")})),
        ("write_file", json!({"path": path, "content": "other"})),
    ]
}

#[track_caller]
fn assert_unread(home: &Home, allowed: &[&str], path: &str) {
    let arguments: Vec<&str> = allowed.iter().flat_map(|rule| ["--allow", rule]).collect();
    let script: String = ways_to_read(path).into_iter().map(|(name, arguments)| call(name, arguments)).collect();
    home.run(&arguments, script).ok();
    assert_eq!(home.server.last().results().len(), 5);
    assert_lacks(&home.stored(), HIDDEN);
    assert!(!home.file("plain.txt").exists());
}

#[test]
fn a_rule_about_a_path_holds_for_every_way_of_reading_it() {
    let rules = [
        "ask = ['read_file(notes/*)']",
        "ask = ['grep(notes/*)']",
        "deny = ['read(notes)']",
        "deny = ['read_file(./notes/)']",
        "deny = ['read(**/notes/**)']",
        "deny = ['*(notes/n)']",
        "deny = ['read(ALIAS/notes/*)']",
    ];
    for rule in rules {
        let home = Home::new();
        home.write("notes/n", HIDDEN);
        symlink("notes", home.file("link")).unwrap();
        symlink(home.file(""), home.outside("alias")).unwrap();
        let rule = rule.replace("ALIAS", home.outside("alias").to_str().unwrap());
        home.configure(&format!("{TOOLS}[permissions]\n{rule}"));
        for path in ["notes/n", "link/n", home.file("notes/n").to_str().unwrap()] {
            assert_unread(&home, &["read", "edit"], path);
            home.script(&format!("/attach {path}")).fails("was not attached").fails("rule");
        }
        assert_eq!(home.read("notes/n"), HIDDEN, "{rule}");
    }
}

#[test]
fn only_a_rule_that_names_the_path_clears_a_secret_or_an_outside_file() {
    let home = Home::configured(TOOLS);
    for name in [".env", "src/server.key", "../user/x.pem", "../user/diary", "../user/.ssh/config"] {
        home.write(name, HIDDEN);
    }
    for path in [".env", "src/server.key", "~/x.pem", "~/diary", "~/.ssh/config"] {
        assert_unread(&home, &["read", "edit", "*", "read(*)", "read(src/*)", "edit(src/*)", "read(*y)"], path);
    }
    for path in ["~/x.pem", "~/.ssh/config"] {
        assert_has(&result(&home, "read(~/*)", "read_file", json!({"path": path})), "may hold a secret");
    }
    assert_has(&result(&home, "read", "read_file", json!({"path": ".env"})), "--allow 'read_file(.env)'");
    let named = [
        ("read(.env)", ".env"),
        ("read_file(*.key)", "src/server.key"),
        ("read(~/*)", "~/diary"),
        ("grep(~/.ssh/*)", "~/.ssh/config"),
    ];
    for (rule, path) in named {
        assert_eq!(result(&home, rule, "read_file", json!({"path": path})), HIDDEN);
    }
    let found = result(&home, "read(~/*)", "grep", json!({"pattern": "hidden", "path": "~"}));
    assert!(found.contains("diary:1") && found.contains("not searched: 2 files"), "{found}");
}

#[test]
fn a_link_passes_its_name_on_to_what_it_leads_to() {
    let home = Home::configured(&format!("{TOOLS}[permissions]\ndeny = ['read(notes/*)']"));
    for (link, target) in [(".env", "conf/live"), (".aws", "cloud"), ("notes", "data")] {
        symlink(target, home.file(link)).unwrap();
    }
    for name in ["conf/live", "cloud/config", "data/n"] {
        home.write(name, HIDDEN);
    }
    for path in [".env", "conf/live", "cloud/config", "data/n"] {
        assert_unread(&home, &["read", "edit"], path);
    }
    home.write("other/live", HIDDEN);
    home.write("web/index", "");
    symlink("../other/live", home.file("web/.env")).unwrap();
    assert_unread(&home, &["read", "edit"], "web/.env");
}

#[test]
fn copies_of_secrets_and_the_secrets_of_common_tools_are_known() {
    let home = Home::configured(TOOLS);
    let key = format!("-----BEGIN OPENSSH PRIVATE KEY-----\n{HIDDEN}");
    for name in
        [".env~", ".env-prod", "..env.swp", "prod.env.bak", ".dev.vars", "a/secrets.toml", "x.tfstate", "deploy_key"]
    {
        home.write(name, &key);
        assert_unread(&home, &["read", "edit"], name);
    }
    home.write(".git/config", format!("[remote \"o\"]\nurl = https://me:{HIDDEN}@example.com/a"));
    assert_has(&result(&home, "read", "read_file", json!({"path": ".git/config"})), "may hold a secret");
    for name in [".env-example", "make_key"] {
        home.write(name, "plain");
        assert_eq!(result(&home, "read", "read_file", json!({"path": name})), "plain");
    }
}

#[test]
fn a_readable_folder_is_looked_up_from_the_project() {
    let home = Home::configured(&format!("{TOOLS}[sandbox]\nreadable = ['../other']"));
    home.write("../other/notes", "open");
    assert_eq!(result(&home, "plan", "read_file", json!({"path": home.outside("other/notes")})), "open");
    home.write("../user/diary", HIDDEN);
    home.configure("[sandbox]\nreadable = ['..']");
    home.script("hi").fails("name the folders");
}

#[test]
fn a_secret_that_is_replaced_with_leave_stays_out_of_the_journal() {
    let home = Home::configured(TOOLS);
    home.write(".env", HIDDEN);
    let mut rpc = home.rpc(&["--allow", "edit"]);
    let turn = rpc.ask("send", json!({"text": call("write_file", json!({"path": ".env", "content": "asked"}))}));
    let question = rpc.event("question", "/undo will keep no copy");
    rpc.call("answer", json!({"question": question["question"], "answer": "once"}));
    rpc.response(turn);
    assert_eq!(home.read(".env"), "asked");
    home.write(".env", HIDDEN);
    assert_eq!(result(&home, "edit(.env)", "write_file", json!({"path": ".env", "content": "named"})), "Wrote .env");
    assert_eq!(result(&home, "edit", "write_file", json!({"path": "new/.env", "content": "new"})), "Wrote new/.env");
    assert_lacks(&home.stored(), HIDDEN);
}

#[test]
fn an_approved_folder_is_searched_except_for_its_secrets() {
    let home = Home::configured(&format!("{TOOLS}[permissions]\nask = ['read(notes/*)']"));
    home.write("notes/n", "wombat");
    home.write("notes/.env", "wombat hidden-text");
    let mut rpc = home.rpc(&[]);
    let turn = rpc.ask("send", json!({"text": call("grep", json!({"pattern": "wombat", "path": "notes"}))}));
    let question = rpc.event("question", "notes");
    rpc.call("answer", json!({"question": question["question"], "answer": "once"}));
    rpc.response(turn);
    assert_eq!(home.server.last().results(), ["notes/n:1:wombat\n[not searched: 1 file that may not be read unasked]"]);
}

#[test]
fn attaching_a_secret_asks_and_any_other_file_does_not() {
    let home = Home::new();
    home.write(".env", HIDDEN);
    home.write("../user/letter", "dear");
    home.script("/attach ~/letter\nhi").ok();
    home.script("/attach .env\nhi").fails("--allow 'read_file(.env)'");
    assert_lacks(&home.stored(), HIDDEN);
    home.repl(&[]).enter("/attach .env").shows("may hold a secret").shows("Answer y").enter("y").shows("Attached .env");
}

#[test]
fn guarded_instructions_are_not_sent() {
    let home = Home::configured("[permissions]\ndeny = ['read(private/*)']");
    home.write("private/notes", HIDDEN);
    symlink("private/notes", home.file("AGENTS.md")).unwrap();
    assert_has(&home.script("hi").err, "AGENTS.md is not used");
    assert_lacks(&home.server.last().body, HIDDEN);
}

#[test]
fn certificates_and_plain_settings_are_no_secrets() {
    let home = Home::configured(TOOLS);
    let certificate = "-----BEGIN CERTIFICATE-----\nAAAA\n";
    let with_key = format!("{certificate}-----BEGIN RSA PRIVATE KEY-----\n");
    let cases = [
        ("ca.pem", certificate, true),
        ("both.pem", &with_key, false),
        (".npmrc", "# kept\nengine-strict=true\n", true),
        (".npmrc", "//example.com/:_authToken=abc\n", false),
        (".npmrc", "registry=https://me:pw@example.com/\n", false),
    ];
    for (name, text, is_public) in cases {
        home.write(name, text);
        assert_eq!(result(&home, "plan", "read_file", json!({"path": name})) == text, is_public, "{text}");
    }
}
