//! Scripts, `digress run`, and the rest of the command line.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::*;

#[test]
fn what_is_a_command_and_what_is_text() {
    let home = Home::new();
    home.script("\u{feff}/# a comment\r\n\r\n//x\r\n/etc/hosts is a file\n\"\"\"\n/quit\n\n\ttwo\n\"\"\"\n/system keep the user's # plan\nlast").ok();
    assert_eq!(
        home.server.requests().iter().map(|request| request.last()).collect::<Vec<_>>(),
        ["/x", "/etc/hosts is a file", "/quit\n\n\ttwo", "last"]
    );
    assert_eq!(home.server.last().system(), "keep the user's # plan");
}

#[test]
fn replies_go_to_standard_output_and_the_rest_to_standard_error() {
    let ran = Home::new().script("think **hard**\n/model");
    assert_has(&ran.err, "pondering\nchat:a · ");
    assert_eq!(ran.ok(), "re: think **hard**\nchat:a\n");
}

#[test]
fn a_script_stops_at_its_first_error_unless_told_to_keep_going() {
    let home = Home::new();
    assert_eq!(home.script("a\n/nonsense\nb").fails("line 2").out, "re: a\n");
    assert_eq!(
        home.run(&["--keep-going"], "/nonsense\nfail\nb").fails("line 1").fails("line 2").fails("unwell").out,
        "re: b\n"
    );
    home.script("a\n\"\"\"\nnever closed").fails("line 2");
    home.run(&[], b"a\n\xff\xfe\xfd").fails("line 2");
    assert_eq!(home.script("/quit\nfail").ok(), "");
}

#[test]
fn run_attaches_piped_text_and_never_obeys_it() {
    let home = Home::new();
    assert_eq!(home.run(&["run", "what", "is this?"], "/quit\n").ok(), "re: what is this?\n");
    assert_has(&home.server.last().last(), "/quit\n");
    assert_eq!(home.run(&["run"], "/quit").ok(), "re: /quit\n");
    assert_eq!(home.cli(&["run"]).code, Some(2));
    assert_eq!(home.cli(&["--nonsense"]).code, Some(2));
}

#[test]
fn run_json_sums_the_turn_on_every_api() {
    let home = Home::answering(|request| {
        let reply =
            if request.ends_with_result() { Reply::text("done\u{9b}") } else { Reply::call("nothing", json!({})) };
        Response::of(&Reply { usage: Some([100, 40, 7]), ..reply }, request)
    });
    for model in MODELS {
        let ran = home.cli(&["run", "-m", model, "--json", "go"]);
        assert_lacks(&ran.out, "\u{9b}");
        let result = ran.json();
        assert_eq!(
            result,
            json!({"session": result["session"], "text": "done\u{9b}", "stop": "end", "usage": {"input": 200, "cached": 80, "output": 14},
                "cost": null, "calls": [{"name": "nothing", "outcome": "unavailable"}]})
        );
    }
}

#[test]
fn run_goes_on_in_a_stored_session_and_leaves_the_desk_alone() {
    let home = Home::new();
    home.script("/name desk\nd").ok();
    let id = home.cli(&["run", "--json", "a"]).json()["session"].as_str().unwrap().to_owned();
    assert_eq!(home.cli(&["run", "-c", "b"]).ok(), "re: b\n");
    home.cli(&["run", "--session", &id[..6], "c"]).ok();
    assert_eq!(home.server.last().said(), ["a", "re: a", "b", "re: b", "c"]);
    assert_has(&home.resume("").err, "Resumed desk");
}

#[test]
fn no_save_and_unused_sessions_write_nothing() {
    let home = Home::new();
    home.run(&["--no-save"], "a\n/push\nb\n/search a").ok();
    home.script("/help\n/session ls\n/session id").ok();
    assert_eq!(
        home.data("").read_dir().unwrap().map(|file| file.unwrap().file_name()).collect::<Vec<_>>(),
        ["config.toml"]
    );
}

#[test]
fn the_default_model_follows_the_documented_order() {
    let mut home = Home::new();
    home.variables.push(("DIGRESS_MODEL", "gem:variable".into()));
    assert_eq!(home.run(&["-m", "claude:flag"], "/session new b\n/model").ok().lines().last(), Some("claude:flag"));
    assert_eq!(home.script("/model").ok(), "gem:variable\n");
    std::fs::remove_file(home.data("config.toml")).unwrap();
    home.variables = vec![("GEMINI_API_KEY", "k".into()), ("OPENAI_API_KEY", "k".into())];
    assert_has(&home.script("").err, "because OPENAI_API_KEY is set");
    home.variables.clear();
    assert_eq!(home.script("/model").ok(), "local\n");
}

#[test]
fn a_config_is_read_as_people_save_it_and_refused_by_line() {
    let home = Home::new();
    let clean = std::fs::read_to_string(home.data("config.toml")).unwrap();
    std::fs::write(home.data("config.toml"), format!("\u{feff}{}", clean.replace('\n', "\r\n").trim_end())).unwrap();
    assert_eq!(home.script("a").ok(), "re: a\n");
    home.configure("[providers.lab]\napi_key = 'sk-secret-value'");
    assert_lacks(&home.script("a").fails("config.toml: line 3").fails("api_key").err, "sk-secret");
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let home = Home::new();
    for arguments in [&["run", "a"][..], &["models"], &["session", "list"], &["completions", "bash"], &["rpc"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = home.command(arguments).stdin(Stdio::null()).stdout(writer).output().unwrap();
        assert!(matches!(output.status.code(), Some(0 | 1)), "{arguments:?}: {output:?}");
        assert_lacks(&String::from_utf8_lossy(&output.stderr), "rror");
    }
}

#[test]
fn a_signal_keeps_the_partial_reply() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143), (Signal::HUP, 129)] {
        let home = Home::new();
        let mut child = home
            .command(&["run", "hold"])
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0; 8]).unwrap();
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(code));
        assert_has(&home.resume("/history\nnext").ok(), "re: hold [interrupted]");
        assert_eq!(home.server.last().said(), ["hold", "re: hold", "next"]);
    }
}

#[test]
fn models_lists_limits_and_never_shows_an_unknown_price_as_zero() {
    let mut home = Home::configured(
        "[models.fast]\nid = 'chat:x'\ncontext = 32768\n[models.dear]\nid = 'chat:y'\nprice = { input = 0.2, output = 0.6 }",
    );
    let row = |out: &str, name: &str| {
        out.lines()
            .find(|line| line.starts_with(name))
            .unwrap()
            .split_whitespace()
            .skip(2)
            .collect::<Vec<_>>()
            .join(" ")
    };
    let out = home.cli(&["models"]).ok();
    assert_eq!(row(&out, "fast"), "32768 unknown unknown unknown unknown");
    assert_eq!(row(&out, "dear"), "unknown unknown 0.2 0.2 0.6");
    assert_lacks(&out, "anthropic:");
    home.variables.push(("ANTHROPIC_API_KEY", "k".into()));
    assert_has(&home.cli(&["models"]).ok(), "anthropic:claude");
}

#[test]
fn debug_config_names_sources_and_hides_secrets() {
    let mut home = Home::configured(
        "[limits]\nsteps = 7\n[mcp.x]\ncommand = 'x'\nenv = { TOKEN = 'hunter2' }\n[providers.p]\nbase_url = 'http://me:hunter2@127.0.0.1:1/v1?key=hunter2'",
    );
    home.variables.push(("OPENAI_API_KEY", "hunter2".into()));
    let out = home.cli(&["debug", "config"]).ok().split_whitespace().collect::<Vec<_>>().join(" ");
    ["limits.steps config.toml 7", "limits.retries default 3", "key from OPENAI_API_KEY"]
        .iter()
        .for_each(|row| assert_has(&out, row));
    assert_lacks(&out, "hunter2");
}

#[test]
fn run_json_reports_a_failed_turn_too() {
    let home = Home::answering(|request| parrot(request).before_end(Step::Reset));
    let result: serde_json::Value =
        serde_json::from_str(&home.cli(&["run", "--json", "a"]).fails("cut off").out).unwrap();
    assert_eq!((&result["text"], &result["stop"]), (&json!("re: a"), &json!("error")));
}

#[test]
fn run_json_reports_what_a_failed_turn_spent() {
    let home = Home::answering(|request| match request.number {
        4 => Response::error(400, "unwell"),
        _ => Response::of(&Reply { usage: Some([100, 40, 7]), ..Reply::call("nothing", json!({})) }, request),
    });
    home.configure("[limits]\nsteps = 3");
    for (cause, requests) in [("step limit", 3), ("unwell", 1)] {
        let result: serde_json::Value =
            serde_json::from_str(&home.cli(&["run", "--json", "go"]).fails(cause).out).unwrap();
        assert_eq!(result["usage"], json!({"input": 100 * requests, "cached": 40 * requests, "output": 7 * requests}));
    }
}
