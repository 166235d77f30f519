//! Secrets are masked by value in what tools return and in attachments, before it is journalled or sent.

use serde_json::json;

use crate::support::*;
use crate::tools::{call, result};

const KEY: &str = "from-a-vault-0123";

/// Each run of the command of `lab` adds a line to the file `runs`.
fn with_key_command(more: &str) -> Home {
    let home = Home::new();
    home.write("notes.txt", format!("use {KEY} here"));
    let command = format!("echo >> runs; cut -d' ' -f2 {}", home.file("notes.txt").display());
    let lab = format!("[providers.lab]\nbase_url = '{}/v1'\napi_key_command = {}", home.server.url, json!(command));
    home.configure(&format!("toolsets = ['read']\n{more}\n{lab}"));
    home
}

fn runs(home: &Home) -> usize {
    std::fs::read(home.data("runs")).unwrap_or_default().len()
}

#[test]
fn a_key_commands_key_is_masked_in_whatever_is_attached_or_read_first() {
    let piped = format!("use {KEY} here");
    let reading = call("read_file", json!({"path": "notes.txt"}));
    let cases: [(&[&str], &str); 4] = [
        (&[], "/attach notes.txt\nq"),
        (&["run", "-f", "notes.txt", "q"], ""),
        (&["run", "q"], &piped),
        (&[], &reading),
    ];
    for model in ["lab:m", "chat:a"] {
        for (arguments, input) in cases {
            let home = with_key_command("");
            home.run(&[&["-m", model], arguments].concat(), input).ok();
            assert_has(&home.server.last().body, "use [key removed] here");
            assert_lacks(&home.stored(), KEY);
            assert_eq!(runs(&home), 1);
        }
    }
    let home = with_key_command("");
    home.repl(&[]).enter("!cat notes.txt").shows("Attached").enter("q").shows("re: q");
    assert_has(&home.server.last().body, "use [key removed] here");
}

#[test]
fn a_plain_chat_runs_no_other_command_and_a_broken_one_holds_nothing_up() {
    let broken =
        |name, command| format!("[providers.{name}]\nbase_url = 'http://127.0.0.1:1'\napi_key_command = '{command}'\n");
    let more = broken("fails", "echo >> runs; exit 1") + &broken("hangs", "exec sleep 300");
    let home = with_key_command(&format!("[limits]\nhook_seconds = 1\n{more}"));
    home.script("hello").ok();
    assert_eq!(runs(&home), 0);
    home.write("other.txt", "text");
    home.script("/attach notes.txt\n/attach other.txt\nq").ok();
    assert_lacks(&home.stored(), KEY);
    assert_eq!(runs(&home), 2);
}

const PASSWORD: &str = "tr0ub4dor-and-3";

fn with_password() -> Home {
    let home = Home::configured("toolsets = ['read', 'edit', 'shell']\nsandbox.enabled = false");
    home.write(".env", format!("TOKEN_PREFIX=production-1\nDB_PASSWORD={PASSWORD}\n"));
    home
}

#[test]
fn a_secret_is_masked_on_every_way_out_of_the_project() {
    let mut home = with_password();
    home.variables.push(("GITHUB_TOKEN", "of-the-environment-1".into()));
    home.write("prod.tfvars.json", r#"{"db_password": "of-terraform-2"}"#);
    home.write(
        "AuthKey_1.p8",
        "-----BEGIN PRIVATE KEY-----\nofApple3ofApple3ofApple3ofApple3\n-----END PRIVATE KEY-----\n",
    );
    home.write("old.cfg", format!("production-1 {PASSWORD}\n"));
    finish(&mut home.shell(&format!("rm -r .git; {}; git rm -q old.cfg", crate::sandbox::COMMIT)), "").ok();
    home.write(".git/modules/s/config", "url = https://me:of-a-remote-4@example.com/s\n");
    home.write(
        "deploy.yml",
        format!("-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n", "Inline5x".repeat(8)),
    );
    home.write("copy.txt", format!("production-1 {PASSWORD}\n"));
    let lines = [
        call("shell", json!({"command": "git log -p; env; grep -r . --exclude-dir=.git ."})),
        call("read_file", json!({"path": ".git/modules/s/config"})),
        call("grep", json!({"pattern": "production|Inline"})),
        "/attach copy.txt\nq\n".into(),
    ];
    home.run(&["--allow", "shell", "--allow", "read(.git/**)"], lines.concat()).ok();
    home.repl(&["-c"]).enter("!env | grep TOKEN").shows("Attached").enter("last").shows("re: last");
    let sent = home.server.last().body.clone();
    for secret in [PASSWORD, "of-the-environment-1", "of-terraform-2", "ofApple3", "of-a-remote-4", "Inline5x"] {
        assert_lacks(&(home.journal() + &sent), secret);
    }
    // Checkpoints have the project's ordinary files as they are, and no secret file.
    for secret in ["DB_PASSWORD=tr0", "of-the-environment-1", "of-terraform-2", "ofApple3", "of-a-remote-4"] {
        assert_lacks(&home.stored(), secret);
    }
    for rest in ["production-1 [key removed]", "GITHUB_TOKEN=[key removed]", "me:[key removed]@example.com/s"] {
        assert_has(&sent, rest);
    }
}

#[test]
fn what_the_user_types_or_allows_stays_as_it_is() {
    let home = with_password();
    home.script(&format!("is {PASSWORD} strong?")).ok();
    assert_has(&home.server.last().body, PASSWORD);
    assert_has(&result(&home, "read(.env)", "read_file", json!({"path": ".env"})), PASSWORD);
}

#[test]
fn a_secret_cannot_be_overwritten_with_its_placeholder_and_the_text_around_it_can_be_edited() {
    let home = with_password();
    let original = format!("port = 1\npassword = {PASSWORD}\n");
    home.write("app.cfg", &original);
    let masked = "port = 2\npassword = [key removed]\n";
    let lines = [
        call("read_file", json!({"path": "app.cfg"})),
        call("write_file", json!({"path": "app.cfg", "content": masked})),
        call("shell", json!({"command": format!("echo '{masked}' > app.cfg"), "access": "write"})),
        call("edit_file", json!({"path": "app.cfg", "old": "password = [key removed]", "new": ""})),
        call("edit_file", json!({"file_path": "app.cfg", "old_string": "port = 1", "new_string": "port = 3"})),
    ];
    home.run(&["--allow", "edit", "--allow", "shell"], lines.concat()).ok();
    for refused in &home.server.last().results()[1..4] {
        assert_has(refused, "stands for a secret");
    }
    assert_eq!(home.read("app.cfg"), original.replace("port = 1", "port = 3"));
}
