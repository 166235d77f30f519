//! A client for `digress rpc`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use super::Home;

pub struct Rpc {
    pub child: Child,
    reader: BufReader<ChildStdout>,
    /// All that has been read.
    pub received: Vec<Value>,
    last_id: u64,
}

impl Home {
    pub fn rpc(&self, arguments: &[&str]) -> Rpc {
        let mut child =
            self.command(&[&["rpc"], arguments].concat()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Rpc { reader: BufReader::new(child.stdout.take().unwrap()), child, received: Vec::new(), last_id: 0 }
    }
}

impl Rpc {
    /// Returns the request's id.
    pub fn ask(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        let request = json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params});
        self.child.stdin.as_mut().unwrap().write_all(format!("{request}\n").as_bytes()).unwrap();
        self.last_id
    }

    #[track_caller]
    fn find(&mut self, is_it: impl Fn(&Value) -> bool) -> Value {
        if let Some(found) = self.received.iter().rfind(|message| is_it(message)) {
            return found.clone();
        }
        loop {
            let mut line = String::new();
            assert!(self.reader.read_line(&mut line).unwrap() > 0, "the server ended after {:?}", self.received.last());
            self.received.push(serde_json::from_str(&line).unwrap());
            if let Some(found) = self.received.last().filter(|message| is_it(message)) {
                return found.clone();
            }
        }
    }

    #[track_caller]
    pub fn response(&mut self, id: u64) -> Value {
        self.find(|message| message["id"] == id)
    }

    /// The result of a call that must succeed.
    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.ask(method, params);
        let response = self.response(id);
        response.get("result").unwrap_or_else(|| panic!("{response}")).clone()
    }

    #[track_caller]
    pub fn command(&mut self, line: &str) -> String {
        self.call("command", json!({"line": line}))["output"].as_str().unwrap().into()
    }

    /// Carries out a line, and answers each question with these parameters. Returns the questions.
    #[track_caller]
    pub fn send_answering(&mut self, line: &str, mut answer: Value) -> Vec<Value> {
        self.received.clear();
        let id = self.ask("command", json!({"line": line}));
        let mut questions: Vec<Value> = Vec::new();
        loop {
            let is_new_question = |event: &Value| event["type"] == "question" && !questions.contains(event);
            let next = self.find(|message| message["id"] == id || is_new_question(&message["params"]));
            if next["id"] == id {
                assert!(next.get("result").is_some(), "{next}");
                return questions;
            }
            answer["question"] = next["params"]["question"].clone();
            self.ask("answer", answer.clone());
            questions.push(next["params"].clone());
        }
    }

    /// The message of a command that must fail.
    #[track_caller]
    pub fn refusal(&mut self, line: &str) -> String {
        let id = self.ask("command", json!({"line": line}));
        self.response(id)["error"]["message"].as_str().expect("an error").into()
    }

    /// Waits for an event of this type whose text has `text` in it.
    #[track_caller]
    pub fn event(&mut self, kind: &str, text: &str) -> Value {
        self.find(|message| message["params"]["type"] == kind && message["params"].to_string().contains(text))["params"]
            .take()
    }
}

/// This is `kill -9`.
impl Drop for Rpc {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}
