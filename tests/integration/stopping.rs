//! However a command is stopped, it gets SIGINT first and time to clean up, inside the sandbox and outside.

use rustix::process::Signal;
use serde_json::json;

use crate::sandbox::home;
use crate::support::*;
use crate::tools::call;

/// As pre-commit does with the user's unstaged edits, here in a process group of its own.
const HOOK: &str =
    "trap 'trap \"\" INT; sleep 0.3; mv stash edit; exit 0' INT; mv edit stash; while :; do sleep 0.02; done";

#[test]
#[ignore = "needs bubblewrap"]
fn a_hook_puts_back_what_it_has_set_aside() {
    for access in ["write", "outside"] {
        for stop in ["cancel", "timeout", "end of input", "hang-up", "terminate", "/jobs stop 1", "/quit"] {
            let home = home("");
            home.write("edit", "mine");
            home.write_program("hook", HOOK);
            let mut rpc = home.rpc(&["--allow", "outside"]);
            let is_job = ["/jobs stop 1", "/quit", "end of input"].contains(&stop);
            let timeout = if stop == "timeout" { 2 } else { 600 };
            let arguments = json!({"command": "timeout 600 ./hook; touch later", "access": access, "timeout": timeout, "background": is_job});
            let turn = rpc.ask("send", json!({"text": call("shell", arguments)}));
            eventually("the stash", || home.file("stash").exists());
            if is_job || stop == "timeout" {
                rpc.response(turn);
            }
            match stop {
                "cancel" => drop(rpc.call("cancel", json!({}))),
                "hang-up" => send_signal(&rpc.child, Signal::HUP),
                "terminate" => send_signal(&rpc.child, Signal::TERM),
                "end of input" => drop(rpc.child.stdin.take()),
                "timeout" => {}
                line => drop(rpc.ask("command", json!({"line": line}))),
            }
            eventually(&format!("the edit, after {stop} with {access}"), || home.file("edit").exists());
            if stop == "cancel" {
                rpc.response(turn);
            }
            assert!(!home.file("later").exists());
        }
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_second_escape_ends_a_command_that_ignores_signals() {
    for access in ["write", "outside"] {
        let home = home("");
        let line = "trap '' INT; trap 'touch terminated' TERM; echo begun$?; while :; do sleep 0.02; done";
        let terminal = home.repl(&["--allow", "outside"]);
        terminal.enter(call("shell", json!({"command": line, "access": access})).trim()).shows("begun0");
        terminal.press("\x1b").shows("Esc again");
        terminal.press("\x1b").loses("Esc again");
        terminal.enter("next");
        eventually("the next turn", || home.server.last().last().contains("next"));
        assert!(!home.file("terminated").exists());
    }
}
