//! What users see, word for word. `INSTA_UPDATE=always cargo test snapshots` takes in a change.

use regex::Regex;
use serde_json::json;

use crate::support::*;
use crate::tools::call;

/// Without what differs from run to run.
fn steady(home: &Home, text: &str) -> String {
    let mut text = text.replace(home.outside("").to_str().unwrap(), "/");
    let varying = [
        (r"\b[0-9a-f]{12}\b", "ID"),
        (r"\d+\.\d s\b", "0.0 s"),
        (r"\d{4}-\d\d-\d\dT\S+", "TIME"),
        (r"\b1m ago\b", "now"),
        // The system prompt names the folder, whose length varies.
        (r"\d{3} in, 5 out · context \d{3}", "N in, 5 out · context N"),
        (r"digression · chat:a · context \d{3}", "digression · chat:a · context N"),
        (r"Sandbox: .*", "Sandbox: …"),
    ];
    for (pattern, stand_in) in varying {
        text = Regex::new(pattern).unwrap().replace_all(&text, stand_in).into();
    }
    text
}

/// Each line, and what it gave on both streams.
fn transcript(home: &Home, lines: &str) -> String {
    let mut shown = String::new();
    let mut rpc = home.rpc(&[]);
    for line in lines.lines().map(str::trim) {
        let seen = rpc.received.len();
        let id = rpc.ask("command", json!({"line": line}));
        let response = rpc.response(id);
        shown += &format!("> {line}\n");
        for event in rpc.received[seen..].iter().map(|message| &message["params"]) {
            if ["output", "notice", "closing", "heading"].contains(&text(&event["type"]).as_str()) {
                shown += &format!("{}\n", text(&event["text"]));
            }
        }
        if let Some(error) = response.get("error") {
            shown += &format!("error ({}): {}\n", text(&error["data"]["kind"]), text(&error["message"]));
        }
    }
    steady(home, &shown)
}

#[test]
fn commands() {
    let home = Home::configured("[system_prompts]\nbrief = 'Be brief.'\n[prompts]\nask = 'Explain {{topic}}.'");
    home.write("notes", "text");
    let lines = "/model claude:a\n/system_prompt ls\n/system_prompt use brief\n/think low\n/attach notes\nfirst
        /push model=chat:b\nside\n/session stack\n/pop retain=last_outline\n/aside why\n/history\n/tree\n/edit 1 mended
        /delete 2\n/undo\n/redo\n/compare models=[gem:a] which\n/pick 1\n/compact\n/usage\n/session usage
        /title A title\n/favorite\n/space work\n/space\n/name plans\n/session info\n/session save s.jsonl\n/export a.md
        /fork\n/session load s.jsonl tail=0\n/session ls\n/pull plans\n/session close\n/search mended\n/toolset load edit
        /toolset ls\n/tool ls\n/mcp ls\n/prompt ls\n/prompt info ask\n/skill\n/permissions\n/queue\n/session reset";
    insta::assert_snapshot!(transcript(&home, lines));
}

#[test]
fn errors() {
    let home = Home::configured("[macros]\nloop = ['/loop']\nbad = ['/pop']\n[prompts]\nask = 'Explain {{topic}}.'");
    let lines = "/pop\n/undo\n/copy\n/compact\n/title\n/pick 1\n/queue send\n/queue drop 1\n/goto mian\n/wait nobody
        /session new main\n/pull main\n/toolset unload edit\n/prompt use ask\n/loop\n/bad\n/psuh\nfail\n/edit 1";
    insta::assert_snapshot!(transcript(&home, lines));
}

#[test]
fn the_repl() {
    let home = Home::configured("toolsets = ['edit']");
    let pty = home.repl(&[]);
    pty.enter("hello").shows("5 out").enter("/push").prompts("main:2>");
    pty.enter(call("write_file", json!({"path": "a", "content": "one\n"})).trim()).shows("Answer y");
    pty.enter("later").shows("queued: later").until("the line to be done", |pty| !pty.text().contains("running"));
    insta::assert_snapshot!(steady(&home, &pty.text()));
}

#[test]
fn the_log_says_what_happened_and_holds_no_text_or_key() {
    let mut home = Home::configured("toolsets = ['read']\n[providers.keyed]\napi_key_env = 'KEY'\nbase_url = 'URL'\n");
    let config = std::fs::read_to_string(home.data("config.toml")).unwrap();
    std::fs::write(home.data("config.toml"), config.replace("URL", &format!("{}/v1", home.server.url))).unwrap();
    home.write("private-name", "private text");
    home.variables
        .extend([("KEY", "private-key-0123".into()), ("DIGRESS_LOG", home.file("log").display().to_string())]);
    home.run(
        &["-m", "keyed:a", "--keep-going"],
        call("read_file", json!({"path": "private-name"})) + "fail in private",
    );
    for wanted in ["job started", "read_file", "400", "Provider"] {
        assert_has(&home.read("log"), wanted);
    }
    assert_lacks(&home.read("log"), "private");
}
