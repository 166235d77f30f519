//! The key of an `api_key_command` is masked although no request has needed it yet.

use serde_json::json;

use crate::support::*;
use crate::tools::call;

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
fn it_is_masked_in_whatever_is_attached_or_read_first() {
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
