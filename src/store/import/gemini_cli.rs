//! Gemini CLI: one object with `messages`, or a log in which a later record replaces an earlier one of its id.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use serde_json::{Value, json};

use super::json::{any_field, block_text, items, string};
use super::notes::{self, Delimiters, TypedText};
use super::{Builder, Lines};
use crate::session::{Part, Text};

const NOTES: [Delimiters; 2] = [("<session_context>", "</session_context>"), ("<hook_context>", "</hook_context>")];

#[derive(Default)]
struct ChatLog<'a> {
    messages: Vec<&'a Value>,
    /// By id.
    places: HashMap<&'a str, usize>,
}

impl<'a> ChatLog<'a> {
    fn put(&mut self, message: &'a Value) {
        let end = self.messages.len();
        let place = message["id"].as_str().map_or(end, |id| *self.places.entry(id).or_insert(end));
        match self.messages.get_mut(place) {
            Some(earlier) => *earlier = message,
            None => self.messages.push(message),
        }
    }

    /// Returns how many messages it drops.
    fn rewind_to(&mut self, id: &str) -> usize {
        let Some(first) = self.places.get(id).copied() else { return 0 };
        self.places.retain(|_, place| *place < first);
        self.messages.drain(first..).count()
    }

    /// Returns how many messages it drops.
    fn replace_all(&mut self, messages: &'a [Value]) -> usize {
        let before = std::mem::take(self);
        for message in messages {
            self.put(message);
        }
        before.places.keys().filter(|id| !self.places.contains_key(*id)).count()
    }
}

pub fn read(lines: &Lines, builder: &mut Builder) -> Result<&'static str> {
    let records = lines.all()?;
    let mut log = ChatLog::default();
    for (_, record) in &records {
        let session = record.get("$set").or(record.get("projectHash").map(|_| record));
        if let Some(session) = session {
            builder.describe(string(session, &["summary"]), &session["lastUpdated"]);
            if let Some(messages) = session["messages"].as_array() {
                builder.skip_many("message that Gemini CLI replaced", log.replace_all(messages));
            }
        } else if let Some(id) = record["$rewindTo"].as_str() {
            builder.skip_many("rewound message", log.rewind_to(id));
        } else {
            log.put(record);
        }
    }
    let mut reader = MessageReader { builder, answered: HashSet::new() };
    for (index, message) in log.messages.iter().enumerate() {
        let is_answered = log.messages.get(index + 1).is_some_and(|next| next["type"] == "gemini");
        match string(message, &["type"]) {
            "user" => reader.prompt(items(&message["content"]), is_answered),
            "gemini" => reader.reply(message),
            other => reader.builder.skip_named(other, "record"),
        }
    }
    Ok("gemini-cli")
}

fn remove_notes(text: &str) -> TypedText {
    let (text, notes) = notes::split(text, &NOTES);
    TypedText { text: text.into(), notes: notes.len() }
}

/// One of Gemini's parts, as other tools spell it.
fn as_block(part: &Value) -> Value {
    let data = &part["inlineData"];
    if string(data, &["mimeType"]).starts_with("image/") {
        return json!({"type": "image", "source": data});
    }
    if let Some(call) = part.get("functionCall") {
        return json!({"type": "tool_use", "id": call["id"], "name": call["name"], "args": call["args"]});
    }
    if part["thought"] == true {
        return json!({"type": "thinking", "text": part["text"]});
    }
    // Its only key says what it is.
    let kind = part.as_object().and_then(|fields| fields.keys().next());
    if block_text(part).is_some() { part.clone() } else { json!({"type": kind}) }
}

struct MessageReader<'a> {
    builder: &'a mut Builder,
    /// A result may stand both with its call and in the next prompt.
    answered: HashSet<String>,
}

impl MessageReader<'_> {
    fn prompt(&mut self, parts: &[Value], is_answered: bool) {
        let is_command = parts.first().and_then(block_text).is_some_and(|text| text.starts_with(['/', '?']));
        if is_command && !is_answered {
            return self.builder.skip("command without a reply");
        }
        let (results, said): (Vec<&Value>, Vec<&Value>) =
            parts.iter().partition(|part| part["functionResponse"].is_object());
        for result in &results {
            let id = string(&result["functionResponse"], &["id"]);
            if id.is_empty() || !self.answered.contains(id) {
                self.result(id, result);
            }
        }
        if results.is_empty() || !said.is_empty() {
            let blocks: Vec<Value> = said.into_iter().map(as_block).collect();
            self.builder.prompt(&blocks, remove_notes);
        }
    }

    fn reply(&mut self, message: &Value) {
        let blocks = items(&message["content"]).iter().map(as_block);
        let mut parts: Vec<Part> = blocks.filter_map(|block| self.builder.part(&block)).collect();
        let thought =
            |thought: &Value| format!("{}\n{}", string(thought, &["subject"]), string(thought, &["description"]));
        let thoughts: Vec<String> = items(&message["thoughts"]).iter().map(thought).collect();
        if !thoughts.is_empty() && !parts.iter().any(|part| matches!(part, Part::Reasoning(_))) {
            parts.insert(0, Part::Reasoning(Text::new(thoughts.join("\n\n").trim())));
        }
        let calls = items(&message["toolCalls"]);
        if !parts.iter().any(|part| matches!(part, Part::Call(_))) {
            parts.extend(calls.iter().filter_map(|call| self.builder.call(call)));
        }
        self.builder.reply(parts);
        for call in calls.iter().filter(|call| !call["result"].is_null()) {
            self.result(string(call, &["id"]), &call["result"]);
        }
    }

    fn result(&mut self, id: &str, result: &Value) {
        let mut is_error = false;
        let mut blocks = Vec::new();
        for part in items(result) {
            let response = &part["functionResponse"]["response"];
            is_error |= !response["error"].is_null();
            blocks.push(match any_field(response, &["output", "error"]) {
                Some(text) => text.clone(),
                None if response.is_null() => {
                    part.get("functionResponse").map_or_else(|| as_block(part), |whole| whole.to_string().into())
                }
                None => response.to_string().into(),
            });
        }
        self.answered.insert(id.into());
        self.builder.result(id, &blocks.into(), is_error);
    }
}
