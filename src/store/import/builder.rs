//! Collects imported messages. The tools' content blocks differ in spelling only, so one reader serves all.
//! Whatever is handed to it is either kept or counted in `left_out`.

use std::collections::{BTreeMap, HashMap, VecDeque};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::Value;

use super::json::{any_field, block_text, image_source, is_image, is_result, items, past_time, string};
use super::notes::TypedText;
use crate::format::picture;
use crate::session::{Call, LONGEST_TITLE, Message, Outcome, Part, Role, Text, one_line};

/// A name from a file is cut to this, so that the list of what was left out stays readable.
const LONGEST_NAME: usize = 30;
const NO_RESULT: &str = "outcome unknown: the transcript has no result for this call.";
pub const UNREADABLE: &str = "message with nothing readable";
pub const INJECTED: &str = "injected note";

#[derive(Default)]
pub struct Builder {
    pub messages: Vec<Message>,
    pub system: Vec<String>,
    pub id: String,
    pub title: Option<String>,
    pub updated: Option<u64>,
    pub left_out: BTreeMap<String, usize>,
    /// Calls without ids of their own are answered in order.
    unanswered_calls: VecDeque<String>,
    /// By the id of each call.
    tool_names: HashMap<String, String>,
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

    /// Counts a part, record or message by the type or role that the file gives it.
    pub fn skip_named(&mut self, name: &str, noun: &str) {
        let name = if name.trim().is_empty() { "untyped".into() } else { one_line(name, LONGEST_NAME) };
        self.skip(&format!("{name} {noun}"));
    }

    /// Either may be missing.
    pub fn describe(&mut self, title: &str, time: &Value) {
        if !title.trim().is_empty() {
            self.title = Some(one_line(title, LONGEST_TITLE));
        }
        self.updated = past_time(time).or(self.updated);
    }

    /// What came before stays in the history, and is sent no more.
    pub fn summary(&mut self, text: &str) {
        if text.trim().is_empty() {
            self.skip(UNREADABLE);
        } else {
            self.messages.push(Message::new(Role::Summary, vec![Part::text(text.trim())]));
        }
    }

    pub fn system_text(&mut self, content: &Value) {
        let text = self.plain_text(content);
        if text.trim().is_empty() {
            self.skip(UNREADABLE);
        } else {
            self.system.push(text);
        }
    }

    /// Reads a user's message. `remove_notes` takes the tool's notes out of each block of text.
    pub fn prompt<'a>(&mut self, blocks: impl IntoIterator<Item = &'a Value>, remove_notes: fn(&str) -> TypedText) {
        let mut parts = Vec::new();
        let mut has_note_or_result = false;
        for block in blocks {
            has_note_or_result |= is_result(block);
            match self.part(block) {
                Some(Part::Text(text)) => {
                    let TypedText { text, notes } = remove_notes(&text.get());
                    self.skip_many(INJECTED, notes);
                    has_note_or_result |= notes > 0;
                    if !text.trim().is_empty() {
                        parts.push(Part::text(&text));
                    }
                }
                Some(Part::Call(_) | Part::Reasoning(_)) => self.skip("reply's part in a prompt"),
                other => parts.extend(other),
            }
        }
        if !parts.is_empty() {
            self.unanswered_calls.clear();
            self.messages.push(Message::new(Role::User, parts));
        } else if !has_note_or_result {
            self.skip(UNREADABLE);
        }
    }

    pub fn user_text(&mut self, text: &str) {
        self.prompt([&text.into()], super::notes::keep_all);
    }

    pub fn reply(&mut self, parts: Vec<Part>) {
        if parts.is_empty() {
            self.skip(UNREADABLE);
        } else if parts.iter().all(|part| matches!(part, Part::Reasoning(_))) {
            self.skip("reply that holds only reasoning");
        } else {
            self.messages.push(Message::new(Role::Assistant, parts));
        }
    }

    /// Adds to the reply under way, or starts one.
    pub fn extend_reply(&mut self, part: Part) {
        match self.messages.last_mut().filter(|last| last.role == Role::Assistant) {
            Some(reply) => reply.parts.push(part),
            None => self.reply(vec![part]),
        }
    }

    /// Reads a call in any of the tools' shapes.
    pub fn call(&mut self, call: &Value) -> Option<Part> {
        let function = any_field(call, &["function", "custom"]).unwrap_or(call);
        let name = match string(function, &["name"]) {
            "" => string(call, &["type"]),
            name => name,
        };
        if name.is_empty() {
            self.skip("call without a name");
            return None;
        }
        let arguments = match any_field(function, &["arguments", "input", "action", "args", "parameters"]) {
            Some(Value::String(text)) => text.clone(),
            Some(other) => other.to_string(),
            None => "{}".into(),
        };
        let id = match string(call, &["call_id", "id"]) {
            "" => format!("call_{}", self.tool_names.len() + 1),
            id => id.to_owned(),
        };
        self.unanswered_calls.push_back(id.clone());
        self.tool_names.insert(id.clone(), name.into());
        Some(Part::call(&id, name, arguments))
    }

    pub fn result(&mut self, call: &str, content: &Value, is_error: bool) {
        let id = if call.is_empty() { self.unanswered_calls.pop_front().unwrap_or_default() } else { call.to_owned() };
        let Some(name) = self.tool_names.get(&id).cloned() else { return self.skip("result without a call") };
        // It may be under a key that we do not know. `take_messages` counts its call as unanswered.
        if content.is_null() {
            return;
        }
        let outcome = if is_error { Outcome::Error } else { Outcome::Ok };
        let text = self.plain_text(content);
        self.messages.push(Call { id, name, arguments: String::new() }.answer(outcome, &text).into());
    }

    pub fn result_block(&mut self, block: &Value) {
        self.result(string(block, &["tool_use_id"]), &block["content"], block["is_error"] == true);
    }

    /// The text of a string or of text blocks; any other JSON as it stands.
    pub fn plain_text(&mut self, content: &Value) -> String {
        let mut texts = Vec::new();
        for block in items(content) {
            // A tool's own object may have a `text` among its fields.
            let is_data = block.as_object().is_some_and(|fields| fields.len() > 1 && !fields.contains_key("type"));
            if let Some(text) = block_text(block).filter(|_| !is_data) {
                texts.push(text.to_owned());
            } else if is_image(block) {
                self.skip("image in a result or system prompt");
                texts.push("[image]".into());
            } else {
                texts.push(block.to_string());
            }
        }
        texts.join("\n")
    }

    /// Reads a string or a list of blocks.
    pub fn parts(&mut self, content: &Value) -> Vec<Part> {
        items(content).iter().filter_map(|block| self.part(block)).collect()
    }

    pub fn part(&mut self, block: &Value) -> Option<Part> {
        if block.is_number() || block.is_boolean() {
            return Some(Part::text(&block.to_string()));
        }
        if is_image(block) {
            return self.image(block);
        }
        let kind = string(block, &["type"]);
        if matches!(kind, "tool_use" | "toolCall") {
            return self.call(block);
        }
        if matches!(kind, "thinking" | "reasoning")
            && let Some(text) = any_field(block, &["thinking", "text", "value"]).and_then(Value::as_str)
        {
            return Some(Part::Reasoning(Text::new(text)));
        }
        if is_result(block) {
            self.result_block(block);
            return None;
        }
        match block_text(block) {
            Some(text) if text.trim().is_empty() => {}
            Some(text) => return Some(Part::text(text)),
            None => self.skip_named(kind, "part"),
        }
        None
    }

    /// Only embedded images are kept: a link in a file is never fetched or passed on.
    fn image(&mut self, block: &Value) -> Option<Part> {
        let source = image_source(block);
        let url = source.as_str().unwrap_or(string(source, &["url"]));
        let embedded = url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
        let (media_type, data) =
            embedded.unwrap_or((string(source, &["media_type", "mimeType"]), string(source, &["data"])));
        if data.is_empty() || !media_type.starts_with("image/") {
            self.skip("linked image");
            return None;
        }
        let fitted = || {
            let bytes = BASE64_STANDARD.decode(data.split_ascii_whitespace().collect::<String>()).ok()?;
            picture::within_limits("image", &bytes, picture::media_type(&bytes)?).ok()
        };
        let image = fitted();
        self.skip_many("unreadable image", image.is_none().into());
        Some(Part::Image(image?.into()))
    }

    /// The messages, with each call followed by its result, in the calls' order.
    pub fn take_messages(&mut self) -> Vec<Message> {
        let mut results: HashMap<String, VecDeque<Message>> = HashMap::new();
        let mut others = Vec::new();
        for message in std::mem::take(&mut self.messages) {
            let call = message.results().next().map(|result| result.call.clone());
            match call {
                Some(call) => results.entry(call).or_default().push_back(message),
                None => others.push(message),
            }
        }
        let mut ordered = Vec::new();
        for message in others {
            let mut answers = Vec::new();
            for call in message.calls() {
                let recorded = results.get_mut(&call.id).and_then(VecDeque::pop_front);
                self.skip_many("missing or unreadable result", recorded.is_none().into());
                answers.push(recorded.unwrap_or_else(|| call.answer(Outcome::Unknown, NO_RESULT).into()));
            }
            ordered.push(message);
            ordered.extend(answers);
        }
        self.skip_many("result without a call", results.values().map(VecDeque::len).sum());
        ordered
    }
}
