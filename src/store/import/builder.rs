//! Collects imported messages. The tools' content blocks differ in spelling only, so one reader serves all.

use std::collections::{BTreeMap, HashMap, VecDeque};

use anyhow::{Result, bail};
use serde_json::Value;

use crate::session::{Call, Image, Message, Outcome, Part, Role, Text};

/// A field that is present and not null, whatever the case of its key.
pub fn field<'a>(object: &'a Value, key: &str) -> Option<&'a Value> {
    let loosely =
        || object.as_object()?.iter().find(|(name, _)| name.trim().eq_ignore_ascii_case(key)).map(|(_, value)| value);
    object.get(key).or_else(loosely).filter(|value| !value.is_null())
}

pub fn string<'a>(object: &'a Value, keys: &[&str]) -> &'a str {
    keys.iter().find_map(|key| field(object, key)?.as_str()).unwrap_or_default()
}

/// A list's items, or a lone value as the only one.
pub fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        other => std::slice::from_ref(other),
    }
}

/// The text of a string or of text blocks; any other JSON as it stands.
pub fn plain_text(content: &Value) -> String {
    let text = |block: &Value| match (block.as_str().or(block["text"].as_str()), block["type"].as_str()) {
        (Some(text), _) => text.to_owned(),
        (None, Some("image" | "input_image" | "image_url")) => "[image]".into(),
        (None, _) => block.to_string(),
    };
    items(content).iter().map(text).collect::<Vec<_>>().join("\n")
}

#[derive(Default)]
pub struct Builder {
    pub messages: Vec<Message>,
    pub system: Vec<String>,
    pub left_out: BTreeMap<String, usize>,
    /// Calls without ids of their own are answered in order.
    unanswered: VecDeque<String>,
    names: HashMap<String, String>,
}

impl Builder {
    pub fn skip(&mut self, what: &str) {
        self.skip_many(what, 1);
    }

    pub fn skip_many(&mut self, what: &str, count: usize) {
        if count > 0 {
            *self.left_out.entry(what.into()).or_default() += count;
        }
    }

    pub fn say(&mut self, role: Role, parts: Vec<Part>) {
        if role == Role::User {
            self.unanswered.clear();
        }
        if parts.iter().any(|part| !matches!(part, Part::Reasoning(_))) {
            self.messages.push(Message::new(role, parts));
        }
    }

    pub fn user_text(&mut self, text: &str) {
        if !text.trim().is_empty() {
            self.say(Role::User, vec![Part::text(text)]);
        }
    }

    /// Adds to the reply under way, or starts one.
    pub fn extend_reply(&mut self, part: Part) {
        match self.messages.last_mut().filter(|last| last.role == Role::Assistant) {
            Some(reply) => reply.parts.push(part),
            None => self.say(Role::Assistant, vec![part]),
        }
    }

    /// Reads a call in any of the tools' shapes.
    pub fn call(&mut self, call: &Value) -> Part {
        let function = field(call, "function").unwrap_or(call);
        let arguments = match ["arguments", "input", "action"].iter().find_map(|key| field(function, key)) {
            Some(Value::String(text)) => text.clone(),
            Some(other) => other.to_string(),
            None => "{}".into(),
        };
        let id = match string(call, &["call_id", "id"]) {
            "" => format!("call_{}", self.names.len() + 1),
            id => id.to_owned(),
        };
        let name = Some(string(function, &["name"])).filter(|name| !name.is_empty()).unwrap_or(string(call, &["type"]));
        self.unanswered.push_back(id.clone());
        self.names.insert(id.clone(), name.into());
        Part::call(&id, name, arguments)
    }

    pub fn result(&mut self, call: &str, content: &Value, is_error: bool) {
        let id = if call.is_empty() { self.unanswered.pop_front().unwrap_or_default() } else { call.to_owned() };
        let Some(name) = self.names.get(&id).cloned() else { return self.skip("result without a call") };
        let call = Call { id, name, arguments: String::new() };
        self.messages
            .push(call.answer(if is_error { Outcome::Error } else { Outcome::Ok }, &plain_text(content)).into());
    }

    /// Reads a string or a list of blocks. Text that opens with one of `injected` was added by the tool.
    pub fn parts(&mut self, content: &Value, injected: &[&str]) -> Result<Vec<Part>> {
        let mut parts = Vec::new();
        for block in items(content) {
            let text = match (block, string(block, &["type"])) {
                (Value::String(text), _) => text.clone(),
                (Value::Number(_) | Value::Bool(_), _) => block.to_string(),
                (_, "tool_use" | "toolCall") => {
                    parts.push(self.call(block));
                    continue;
                }
                (_, "thinking") => {
                    parts.push(Part::Reasoning(Text::new(string(block, &["thinking"]))));
                    continue;
                }
                (_, "tool_result") => continue,
                (_, "image" | "image_url" | "input_image") => {
                    parts.extend(self.image(block));
                    continue;
                }
                _ if block["text"].is_string() || block["refusal"].is_string() => {
                    string(block, &["text", "refusal"]).to_owned()
                }
                (_, "") => bail!("content must be text, or a list of parts that each have a type"),
                (_, other) => {
                    self.skip(&format!("{} part", crate::session::one_line(other, 30)));
                    continue;
                }
            };
            if injected.iter().any(|opening| text.trim_start().starts_with(opening)) {
                self.skip("injected note");
            } else if !text.trim().is_empty() {
                parts.push(Part::text(&text));
            }
        }
        Ok(parts)
    }

    /// Only embedded images are kept: a link in a file is never fetched or passed on.
    pub fn image(&mut self, block: &Value) -> Option<Part> {
        let source = field(block, "source").or(field(block, "image_url")).unwrap_or(block);
        let url = source.as_str().unwrap_or(string(source, &["url"]));
        let embedded = url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
        let (media_type, data) =
            embedded.unwrap_or((string(source, &["media_type", "mimeType"]), string(source, &["data"])));
        if data.is_empty() || !media_type.starts_with("image/") {
            self.skip("linked image");
            return None;
        }
        Some(Part::Image(Box::new(Image {
            name: "image".into(),
            media_type: media_type.into(),
            base64: Text::new(data),
        })))
    }

    /// The messages, with each call followed by its result, in the calls' order.
    pub fn take_messages(&mut self) -> Vec<Message> {
        let mut results: HashMap<String, VecDeque<Message>> = HashMap::new();
        let mut spoken = Vec::new();
        for message in std::mem::take(&mut self.messages) {
            let call = message.results().next().map(|result| result.call.clone());
            match call {
                Some(call) => results.entry(call).or_default().push_back(message),
                None => spoken.push(message),
            }
        }
        let mut ordered = Vec::new();
        for message in spoken {
            let answer = |call: &Call| {
                let recorded = results.get_mut(&call.id).and_then(VecDeque::pop_front);
                recorded.unwrap_or_else(|| {
                    call.answer(Outcome::Unknown, "outcome unknown: the transcript has no result for this call.").into()
                })
            };
            let answers: Vec<_> = message.calls().map(answer).collect();
            ordered.push(message);
            ordered.extend(answers);
        }
        self.skip_many("result without a call", results.values().map(VecDeque::len).sum());
        ordered
    }
}
