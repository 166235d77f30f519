//! `digress rpc`.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_program_can_do_what_the_repl_does() {
    let home = Home::new();
    let mut rpc = home.rpc(&[]);
    let side = rpc.call("open", json!({"name": "it's a side", "model": "claude:b"}))["session"].clone();
    let sent = rpc.call("send", json!({"session": "main", "text": "/not a command"}));
    let event = rpc.event("text", "re: /not a command");
    assert_eq!((&event["session"], &event["turn"], &event["name"]), (&sent["session"], &sent["turn"], &json!("main")));
    assert_eq!(rpc.call("push", json!({"session": side, "keep_history": false}))["depth"], 2);
    rpc.call("send", json!({"text": "b"}));
    assert_eq!(rpc.call("pop", json!({"retain": "summary"}))["depth"], 1);
    rpc.call("save", json!({"path": "a \"b\"=c.jsonl"}));
    assert_eq!(rpc.call("fork", json!({"name": "copy", "at": 1}))["name"], "copy");
    rpc.call("load", json!({"path": "a \"b\"=c.jsonl"}));
    assert_eq!(rpc.call("history", json!({}))[1]["text"], "summary 2");
    assert_eq!(rpc.call("open", json!({"session": side}))["current"], true);
    assert_eq!(
        [rpc.call("list", json!({})), rpc.call("stored", json!({})), rpc.call("search", json!({"text": "command"}))]
            .map(|rows| rows.as_array().unwrap().len()),
        [3, 3, 1]
    );
    rpc.call("quit", json!({}));
    assert_eq!(rpc.child.wait().unwrap().code(), Some(0));
}

#[test]
fn a_malformed_request_gets_an_error_and_the_server_goes_on() {
    let call = |method: &str, params: Value| {
        json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string().into_bytes()
    };
    let cases = [
        (b"{not json".to_vec(), -32700),
        (b"\xff\xfe\xfd".to_vec(), -32700),
        ("[".repeat(10_000).into_bytes(), -32700),
        (b"[]".to_vec(), -32600),
        (b"7".to_vec(), -32600),
        (br#"{"id": 1, "method": "list"}"#.to_vec(), -32600),
        (call("lst", json!({})), -32601),
        (call("send", json!({"text": 7})), -32602),
        (call("send", json!({"text": "a", "sesion": "b"})), -32602),
        (call("pop", json!({"retain": "most"})), -32602),
        (call("pop", json!({})), -32000),
        (call("send", json!({"text": "a", "session": "nobody"})), -32000),
    ];
    let ending = br#"[{"jsonrpc": "2.0", "method": "push"}, {"jsonrpc": "2.0", "id": "x", "method": "send", "params": {"text": "a"}}]"#;
    let out = Home::new()
        .run(&["rpc"], cases.iter().map(|(line, _)| &line[..]).chain([&ending[..]]).collect::<Vec<_>>().join(&b'\n'))
        .ok();
    let mut responses: Vec<Value> = out
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .filter(|message: &Value| message["method"] != "event")
        .collect();
    let batch = responses.pop().unwrap();
    assert_eq!(
        (batch.as_array().unwrap().len(), &batch[0]["id"], &batch[0]["result"]["depth"]),
        (1, &json!("x"), &json!(2))
    );
    assert_eq!(
        responses.iter().map(|response| response["error"]["code"].as_i64().unwrap()).collect::<Vec<_>>(),
        cases.map(|(_, code)| code)
    );
}

#[test]
fn a_slow_reader_loses_no_event_of_a_hundred_sessions() {
    let reply = |prompt: &str| (0..100).map(|number| format!("{prompt}.{number} ")).collect::<String>();
    let home = Home::answering(move |request| Response::of(&Reply::in_pieces(&reply(&request.last()), 4), request));
    let mut rpc = home.rpc(&[]);
    for number in 0..100 {
        rpc.ask("open", json!({"name": number}));
        rpc.ask("send", json!({"text": number.to_string()}));
    }
    // Nothing is read until every reply has been stored.
    eventually("the replies", || home.stored().matches("\"role\":\"assistant\"").count() == 100);
    rpc.call("wait", json!({}));
    for name in (0..100).map(|number| number.to_string()) {
        let events = rpc
            .received
            .iter()
            .map(|message| &message["params"])
            .filter(|event| event["type"] == "text" && event["name"] == name);
        assert_eq!(events.map(|event| event["text"].as_str().unwrap()).collect::<String>(), reply(&name));
    }
}

#[test]
fn approvals_are_questions_and_mark_their_session() {
    let home = Home::configured("toolsets = ['edit']");
    let mut rpc = home.rpc(&[]);
    let write = |name: &str| json!({"text": format!("call write_file {}", json!({"path": name, "content": "x"}))});
    for (name, answer) in [("denied", "deny"), ("once", "once"), ("always", "session")] {
        let turn = rpc.ask("send", write(name));
        let question = rpc.event("question", &format!("+++ b/{name}"));
        assert_eq!(rpc.call("list", json!({}))[0]["state"], "waiting for approval");
        rpc.call("answer", json!({"question": question["question"], "answer": answer}));
        rpc.response(turn);
    }
    rpc.call("send", write("granted"));
    assert_eq!(["denied", "once", "always", "granted"].map(|name| home.file(name).exists()), [false, true, true, true]);
    rpc.command("/permissions revoke");
    rpc.command("/undo");
    let turn = rpc.ask("send", write("revoked"));
    rpc.event("question", "revoked");
    drop(rpc.child.stdin.take());
    rpc.response(turn);
    assert_has(home.server.last().results().last().unwrap(), "nobody to ask");
}

#[test]
fn a_slow_command_keeps_its_place_and_does_not_hold_up_a_cancel() {
    let home = Home::configured(
        "[mcp.slow]\ncommand = 'sh'\nargs = ['-c', 'until [ -e go ]; do sleep 0.01; done']\ncwd = '.'",
    );
    let mut rpc = home.rpc(&[]);
    rpc.call("send", json!({"text": "hold", "wait": false}));
    rpc.call("open", json!({"name": "b"}));
    let [slow, next] = ["/mcp connect slow", "/push"].map(|line| rpc.ask("command", json!({"line": line})));
    assert_eq!(rpc.call("cancel", json!({"session": "main"}))["cancelled"], true);
    home.write("go", "");
    rpc.response(next);
    assert!(rpc.received.iter().any(|message| message["id"] == slow));
}
