//! `digress acp`. With `DIGRESS_TEST_ACP` set to the folder of the protocol's npm package, every message is validated.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Stdio};
use std::sync::LazyLock;

use jsonschema::Validator;
use serde_json::{Value, json};

use crate::desks::{LEAST_SERVER, writing};
use crate::support::*;
use crate::tools::call;

fn library() -> Option<PathBuf> {
    std::env::var_os("DIGRESS_TEST_ACP").map(Into::into)
}

/// By method, for what an agent sends. The schema as a whole would pass anything, as an extension.
static VALIDATORS: LazyLock<Option<HashMap<String, Validator>>> = LazyLock::new(|| {
    let schema: Value =
        serde_json::from_slice(&std::fs::read(library()?.join("schema/v1/schema.json")).unwrap()).unwrap();
    let definitions = schema["$defs"].as_object().unwrap();
    let is_sent_by_agent = |(name, about): &(&String, &Value)| {
        *name == "Error" || about["x-side"] == if name.ends_with("Response") { "agent" } else { "client" }
    };
    let validator = |(name, about): (&String, &Value)| {
        let one = json!({"$schema": schema["$schema"], "$defs": definitions, "$ref": format!("#/$defs/{name}")});
        (about["x-method"].as_str().unwrap_or("error").to_owned(), jsonschema::validator_for(&one).unwrap())
    };
    Some(definitions.iter().filter(is_sent_by_agent).map(validator).collect())
});

struct Editor {
    child: Child,
    reader: BufReader<ChildStdout>,
    methods: Vec<String>,
    /// Since the last request.
    received: Vec<Value>,
}

impl Drop for Editor {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

impl Editor {
    fn start(home: &Home) -> Self {
        let mut command = home.command(&["acp"]);
        let mut child = command.current_dir("/").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let reader = BufReader::new(child.stdout.take().unwrap());
        let mut editor = Self { child, reader, methods: Vec::new(), received: Vec::new() };
        assert_eq!(editor.call("initialize", json!({"protocolVersion": 7}))["protocolVersion"], 1);
        editor
    }

    fn write(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.child.stdin.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    fn ask(&mut self, method: &str, params: Value) -> usize {
        self.received.clear();
        self.methods.push(method.into());
        self.write(json!({"id": self.methods.len() - 1, "method": method, "params": params}));
        self.methods.len() - 1
    }

    #[track_caller]
    fn until(&mut self, is_it: impl Fn(&Value) -> bool) -> Value {
        loop {
            let mut line = String::new();
            assert!(self.reader.read_line(&mut line).unwrap() > 0, "the agent ended after {:?}", self.received.last());
            let message: Value = serde_json::from_str(&line).unwrap();
            self.validate(&message);
            self.received.push(message.clone());
            if is_it(&message) {
                return message;
            }
        }
    }

    fn validate(&self, message: &Value) {
        let Some(validators) = &*VALIDATORS else { return };
        let (method, content) = match (message["method"].as_str(), message.get("error")) {
            (Some(method), _) => (method, &message["params"]),
            (None, Some(error)) => ("error", error),
            (None, None) => (&*self.methods[message["id"].as_u64().unwrap() as usize], &message["result"]),
        };
        validators[method].validate(content).unwrap_or_else(|error| panic!("{message}: {error}"));
    }

    #[track_caller]
    fn response(&mut self, id: usize) -> Value {
        self.until(|message| message["id"] == id && message.get("method").is_none())
    }

    #[track_caller]
    fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.ask(method, params);
        let response = self.response(id);
        response.get("result").unwrap_or_else(|| panic!("{response}")).clone()
    }

    #[track_caller]
    fn refusal(&mut self, method: &str, params: Value) -> (i64, String) {
        let id = self.ask(method, params);
        let error = &self.response(id)["error"];
        (error["code"].as_i64().expect("an error"), text(&error["message"]))
    }

    fn new_session(&mut self, home: &Home) -> String {
        text(&self.call("session/new", json!({"cwd": home.file(""), "mcpServers": []}))["sessionId"])
    }

    fn send(&mut self, session: &str, prompt: &str) -> usize {
        self.ask("session/prompt", json!({"sessionId": session, "prompt": [{"type": "text", "text": prompt.trim()}]}))
    }

    /// Returns the reason why it stopped.
    #[track_caller]
    fn prompt(&mut self, session: &str, prompt: &str) -> String {
        let id = self.send(session, prompt);
        text(&self.response(id)["result"]["stopReason"])
    }

    fn question(&mut self) -> Value {
        self.until(|message| message["method"] == "session/request_permission")
    }

    /// Returns the question's parameters.
    fn answering(&mut self, session: &str, prompt: &str, kind: &str) -> Value {
        let id = self.send(session, prompt);
        let question = self.question();
        let option = list(&question["params"]["options"]).iter().find(|option| option["kind"] == kind).unwrap();
        self.write(json!({"id": question["id"], "result": {"outcome": {"outcome": "selected", "optionId": option["optionId"]}}}));
        assert_eq!(self.response(id)["result"]["stopReason"], "end_turn");
        question["params"].clone()
    }

    fn updates(&self, kind: &str) -> Vec<Value> {
        let updates = self.received.iter().map(|message| message["params"]["update"].clone());
        updates.filter(|update| update["sessionUpdate"] == kind).collect()
    }

    fn chunks(&self, kind: &str) -> String {
        self.updates(kind).iter().map(|update| text(&update["content"]["text"])).collect()
    }

    fn said(&self) -> String {
        self.chunks("agent_message_chunk")
    }
}

#[test]
fn text_reasoning_plans_and_calls_with_diffs_are_streamed() {
    let home = Home::new();
    home.write("a.txt", "one\ntwo\n");
    let mut editor = Editor::start(&home);
    let session = editor.new_session(&home);
    assert_eq!(editor.prompt(&session, "think hard"), "end_turn");
    assert_eq!([editor.chunks("agent_thought_chunk"), editor.said()], ["pondering", "re: think hard"]);
    assert_eq!(editor.updates("session_info_update")[0]["title"], "think hard");

    editor.prompt(&session, &call("update_plan", json!({"plan": [{"step": "Look", "status": "in_progress"}]})));
    assert_eq!(
        editor.updates("plan")[0]["entries"],
        json!([{"content": "Look", "priority": "medium", "status": "in_progress"}])
    );
    let first_call = editor.updates("tool_call")[0]["toolCallId"].clone();

    let edit = call("edit_file", json!({"path": "a.txt", "old": "two", "new": "2"}));
    let diff = json!([{"type": "diff", "path": home.file("a.txt"), "oldText": "one\ntwo\n", "newText": "one\n2\n"}]);
    assert_eq!(editor.answering(&session, &edit, "reject_once")["toolCall"]["content"], diff);
    assert_eq!(editor.updates("tool_call_update").pop().unwrap()["status"], "failed");
    assert_eq!(home.read("a.txt"), "one\ntwo\n");

    let asked = editor.answering(&session, &edit, "allow_always");
    let shown = editor.updates("tool_call").remove(0);
    let ended = editor.updates("tool_call_update").pop().unwrap();
    assert_eq!([&asked["toolCall"]["toolCallId"], &ended["toolCallId"]], [&shown["toolCallId"]; 2]);
    assert_ne!(shown["toolCallId"], first_call);
    assert_eq!([&shown["kind"], &ended["status"], &ended["content"]], [&json!("edit"), &json!("completed"), &diff]);
    assert_eq!(home.read("a.txt"), "one\n2\n");
    assert_eq!(editor.prompt(&session, &writing("b")), "end_turn");
    assert_eq!(home.read("b"), "x");
}

#[test]
fn a_cancel_ends_a_reply_or_a_question_and_an_odd_answer_denies() {
    let home = Home::new();
    let mut editor = Editor::start(&home);
    let session = editor.new_session(&home);
    let cancel = json!({"method": "session/cancel", "params": {"sessionId": session}});
    let id = editor.send(&session, "hold on");
    editor.until(|message| message["params"]["update"]["sessionUpdate"] == "agent_message_chunk");
    editor.write(cancel.clone());
    assert_eq!(editor.response(id)["result"]["stopReason"], "cancelled");

    editor.ask("session/set_config_option", json!({"sessionId": session, "configId": "thought_level", "value": "low"}));
    let id = editor.send(&session, "hold behind it");
    editor.write(cancel.clone());
    assert_eq!(editor.response(id)["result"]["stopReason"], "cancelled");

    let id = editor.send(&session, &writing("a"));
    let question = editor.question();
    editor.write(cancel);
    editor.write(json!({"id": question["id"], "result": {"outcome": {"outcome": "cancelled"}}}));
    assert_eq!(editor.response(id)["result"]["stopReason"], "cancelled");

    for mut odd in
        [json!({"error": {"code": -32601, "message": "no"}}), json!({"result": {"outcome": {"optionId": "once"}}})]
    {
        let id = editor.send(&session, &writing("a"));
        odd["id"] = editor.question()["id"].clone();
        editor.write(odd);
        assert_eq!(editor.response(id)["result"]["stopReason"], "end_turn");
    }
    assert!(!home.file("a").exists());
    home.server.assert_refused_nothing();
}

#[test]
fn slash_commands_and_options_work() {
    let home = Home::configured("[macros]\nexplain = ['/aside Explain {{rest}}']\n[models.fast]\nid = 'claude:a'");
    let mut editor = Editor::start(&home);
    let session = editor.new_session(&home);
    let commands = editor.until(|_| true)["params"]["update"]["availableCommands"].take();
    let names: Vec<String> = list(&commands).iter().map(|command| text(&command["name"])).collect();
    assert!(["push", "pop", "explain"].iter().all(|name| names.contains(&name.to_string())), "{names:?}");
    assert!(
        names.iter().all(|name| !["quit", "goto", "tell", "new"].contains(&&**name) && !name.contains(' ')),
        "{names:?}"
    );

    for line in ["one", "/push side", "/pop", "two"] {
        assert_eq!(editor.prompt(&session, line), "end_turn");
    }
    assert_eq!(home.server.last().said(), ["one", "re: one", "two"]);
    for (line, said) in [
        ("/explain this", "re: Explain this"),
        ("/pop", "error: "),
        ("/nonsense", "error: "),
        ("/quit", "not available"),
    ] {
        assert_eq!(editor.prompt(&session, line), "end_turn");
        assert_has(&editor.said(), said);
    }

    let option = |id: &str, value: &str| json!({"sessionId": session, "configId": id, "value": value});
    editor.call("session/set_config_option", option("thought_level", "high"));
    let options = editor.call("session/set_config_option", option("model", "fast"))["configOptions"].take();
    assert_eq!([&options[0]["currentValue"], &options[1]["currentValue"]], ["fast", "high"]);
    assert_eq!(editor.said(), "");
    editor.prompt(&session, "three");
    assert!(home.server.last().path.ends_with("/messages"));
    editor.prompt(&session, "/model chat:a");
    assert_eq!(editor.updates("config_option_update")[0]["configOptions"][0]["currentValue"], "chat:a");
    assert_eq!(editor.refusal("session/set_config_option", option("thought_level", "huge")).0, -32602);
}

#[test]
fn each_session_has_its_project_and_can_be_listed_closed_and_loaded() {
    let home = Home::new();
    home.write("name", "first project");
    std::fs::create_dir(home.outside("other")).unwrap();
    std::fs::write(home.outside("other/name"), "second project").unwrap();
    let mut editor = Editor::start(&home);
    let first = editor.new_session(&home);
    let second =
        text(&editor.call("session/new", json!({"cwd": home.outside("other"), "mcpServers": []}))["sessionId"]);
    for (session, content) in [(&first, "first project"), (&second, "second project")] {
        editor.prompt(session, &call("read_file", json!({"path": "name"})));
        assert_has(&home.server.last().results()[0], content);
    }
    assert_eq!(list(&editor.call("session/list", json!({}))["sessions"]).len(), 2);
    let here = editor.call("session/list", json!({"cwd": home.file("")}))["sessions"].take();
    assert_eq!(Vec::from_iter(list(&here).iter().map(|session| text(&session["sessionId"]))), [&*first]);

    editor.call("session/close", json!({"sessionId": first}));
    assert_eq!(editor.refusal("session/prompt", json!({"sessionId": first, "prompt": []})).0, -32002);
    home.run(&["--session", &first], "from a terminal").ok();
    let load = json!({"sessionId": first, "cwd": home.file(""), "mcpServers": []});
    editor.call("session/load", load.clone());
    assert!(editor.chunks("user_message_chunk").ends_with("from a terminal"));
    assert_eq!(editor.said(), "donere: from a terminal");
    assert_eq!(editor.updates("tool_call_update")[0]["status"], "completed");
    editor.call("session/resume", load);
    assert_eq!(editor.said(), "");

    editor.send(&first, "hold on");
    editor.until(|message| message["params"]["update"]["sessionUpdate"] == "agent_message_chunk");
    drop(editor.child.stdin.take());
    assert_eq!(exit_code(&mut editor.child), Some(0));
    assert_has(&home.run(&["--session", &first], "/history").ok(), "re: hold on");
}

#[test]
fn links_buffers_and_pictures_are_attached() {
    let home = Home::new();
    home.write("my notes.txt", "on disk");
    let mut picture = std::io::Cursor::new(Vec::new());
    image::RgbImage::new(2, 2).write_to(&mut picture, image::ImageFormat::Png).unwrap();
    let data = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, picture.into_inner());
    let mut editor = Editor::start(&home);
    let session = editor.new_session(&home);
    let prompt = json!([
        {"type": "text", "text": "Compare"},
        {"type": "resource_link", "name": "n", "uri": format!("file://{}", home.file("my%20notes.txt").display())},
        {"type": "resource_link", "name": "w", "uri": format!("{}/page", home.server.url)},
        {"type": "resource", "resource": {"uri": "file:///unsaved.rs#L1:2", "text": "in a buffer"}},
        {"type": "image", "mimeType": "image/png", "data": data},
    ]);
    editor.call("session/prompt", json!({"sessionId": session, "prompt": prompt}));
    assert_eq!(home.server.requests().len(), 1);
    for wanted in ["on disk", "in a buffer", "/unsaved.rs#L1:2", "/page", &data] {
        assert_has(&home.server.last().body, wanted);
    }
}

#[test]
fn failures_have_their_codes_and_the_agent_goes_on() {
    let home = Home::configured("[limits]\nsteps = 1");
    let mut editor = Editor::start(&home);
    assert_eq!(editor.refusal("session/new", json!({"cwd": "relative", "mcpServers": []})).0, -32602);
    assert_eq!(editor.refusal("session/load", json!({"sessionId": "../x", "cwd": "/", "mcpServers": []})).0, -32002);
    assert_eq!(editor.refusal("session/fork", json!({})).0, -32601);
    let session = editor.new_session(&home);
    let prompt = |block: Value| json!({"sessionId": session, "prompt": [block]});
    assert_eq!(editor.refusal("session/prompt", prompt(json!({"type": "audio", "data": ""}))).0, -32602);
    let (code, message) = editor.refusal("session/prompt", prompt(json!({"type": "text", "text": "fail"})));
    assert!(code == -32603 && message.contains("unwell"), "{code} {message}");
    assert_eq!(editor.prompt(&session, &call("list_files", json!({}))), "max_turn_requests");
}

#[test]
fn a_server_that_is_named_like_a_toolset_loads_no_toolset() {
    let home = Home::configured("toolsets = []");
    let mut editor = Editor::start(&home);
    let server = json!({"name": "shell", "command": "sh", "args": ["-c", LEAST_SERVER], "env": []});
    let session = text(&editor.call("session/new", json!({"cwd": home.file(""), "mcpServers": [server]}))["sessionId"]);
    editor.prompt(&session, "hi");
    assert!(home.server.last().tools().is_empty() && home.file("server-id").exists());
    drop(editor.child.stdin.take());
    assert_eq!(exit_code(&mut editor.child), Some(0));
}

#[test]
#[ignore = "needs mcp-server-everything"]
fn the_editors_mcp_servers_are_used_as_they_are_given() {
    let home = Home::configured("toolsets = []");
    let mut editor = Editor::start(&home);
    let server = json!({"name": "all", "command": "mcp-server-everything", "args": [], "env": [{"name": "ODD", "value": "${HOME}"}]});
    let session = text(&editor.call("session/new", json!({"cwd": home.file(""), "mcpServers": [server]}))["sessionId"]);
    editor.prompt(&session, "/config reload");
    editor.answering(&session, &call("all__get-env", json!({})), "allow_once");
    assert_has(&home.server.last().results()[0], r#""ODD": "${HOME}""#);
    assert!(home.server.last().tools().iter().all(|tool| tool != "shell"));
}

#[test]
#[ignore = "needs the protocol's libraries for Python and for Node"]
fn two_real_clients_finish_a_conversation_with_a_call() {
    let library = library().expect("DIGRESS_TEST_ACP is not set");
    assert!(VALIDATORS.as_ref().unwrap()["session/update"].validate(&json!({"sessionId": "s", "update": {}})).is_err());
    for (program, script) in [
        ("python3", vec![source("tests/clients/acp_client.py")]),
        ("node", vec![source("tests/clients/acp_client.mjs"), library]),
    ] {
        let home = Home::configured("[models.'chat:a']\ncontext = 100000");
        let ran = finish(home.program(program).args(script).args([BINARY, &writing("a")]), "");
        assert_eq!(ran.err, "");
        assert_eq!(ran.ok(), "asked: write_file a\ncompleted: diff\ntext: done\nstopped: end_turn\n");
        assert_eq!(home.read("a"), "x");
    }
}

#[test]
fn no_choice_of_an_editor_edits_the_config() {
    let home = Home::new();
    let config = std::fs::read(home.data("config.toml")).unwrap();
    let mut editor = Editor::start(&home);
    let session = editor.new_session(&home);
    for (file, chosen) in [("denied", Some("rule")), ("allowed", None)] {
        let id = editor.send(&session, &writing(file));
        let question = editor.question();
        let last_always = list(&question["params"]["options"]).iter().rfind(|option| option["kind"] == "allow_always");
        let option = chosen.map_or(last_always.unwrap()["optionId"].clone(), Value::from);
        editor.write(json!({"id": question["id"], "result": {"outcome": {"outcome": "selected", "optionId": option}}}));
        editor.response(id);
    }
    assert!(home.file("allowed").exists() && !home.file("denied").exists());
    assert_eq!(std::fs::read(home.data("config.toml")).unwrap(), config);
}
