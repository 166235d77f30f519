//! A request that the fake server received, readable whichever API it used.

use std::collections::HashMap;
use std::sync::{Mutex, OnceLock};
use std::time::Instant;

use serde_json::Value;

use super::Api;
use super::strict::without_cache_marks;

pub struct Request {
    /// From 0, in the order of arrival.
    pub number: usize,
    pub connection: usize,
    pub path: String,
    pub headers: HashMap<String, String>,
    pub body: String,
    /// When each piece of the response left.
    pub answered: Mutex<Vec<Instant>>,
    pub(super) parsed: OnceLock<Value>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    Text(String),
    Image,
    Document,
    Thinking(String),
    Call(String),
    /// The call's id, and the text.
    Result(String, String),
}

pub struct Turn {
    /// Its index among the request's messages.
    pub place: usize,
    pub is_user: bool,
    pub items: Vec<Item>,
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A string, or the text of a list of blocks.
pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| list(value).iter().map(|block| text(&block["text"])).collect(), Into::into)
}

fn is_instruction(message: &Value) -> bool {
    message["role"] == "system" || message["role"] == "developer" || message["type"] == "configuration_update"
}

fn content(value: &Value) -> Vec<Item> {
    let block = |block: &Value| match block["type"].as_str().unwrap_or_default() {
        "thinking" => Item::Thinking(text(&block["signature"])),
        "tool_use" => Item::Call(text(&block["id"])),
        "tool_result" => Item::Result(text(&block["tool_use_id"]), text(&block["content"])),
        "image" | "image_url" | "input_image" => Item::Image,
        "document" | "file" | "input_file" => Item::Document,
        _ if block["inlineData"]["mimeType"] == "application/pdf" => Item::Document,
        _ if block["inlineData"].is_object() => Item::Image,
        _ if block["functionCall"].is_object() => Item::Call(text(&block["functionCall"]["id"])),
        _ => match &block["functionResponse"] {
            Value::Null => Item::Text(text(&block["text"])),
            result => Item::Result(
                text(&result["id"]),
                text(&result["response"]["output"]) + &text(&result["response"]["error"]),
            ),
        },
    };
    value.as_str().map(|text| Item::Text(text.into())).into_iter().chain(list(value).iter().map(block)).collect()
}

impl Request {
    pub fn json(&self) -> &Value {
        self.parsed.get_or_init(|| serde_json::from_str(&self.body).unwrap_or_default())
    }

    pub fn api(&self) -> Api {
        let marks =
            [("/responses", Api::Responses), ("/messages", Api::Anthropic), (":streamGenerateContent", Api::Gemini)];
        marks.into_iter().find(|(mark, _)| self.path.contains(mark)).map_or(Api::Chat, |(_, api)| api)
    }

    pub fn model(&self) -> &str {
        self.json()["model"].as_str().or_else(|| self.path.rsplit('/').next()?.split(':').next()).unwrap()
    }

    /// The history as it stands in the request.
    pub fn messages(&self) -> &[Value] {
        ["messages", "input", "contents"]
            .iter()
            .map(|key| list(&self.json()[key]))
            .find(|found| !found.is_empty())
            .unwrap_or_default()
    }

    pub fn turns(&self) -> Vec<Turn> {
        let turn = |(place, message): (usize, &Value)| {
            let result =
                |id: &str, output: &str| (true, vec![Item::Result(text(&message[id]), text(&message[output]))]);
            let (is_user, items) = match (message["type"].as_str(), message["role"].as_str()) {
                (Some("reasoning"), _) => (false, vec![Item::Thinking(text(&message["encrypted_content"]))]),
                (Some("function_call"), _) => (false, vec![Item::Call(text(&message["call_id"]))]),
                (Some("function_call_output"), _) => result("call_id", "output"),
                (_, Some("tool")) => result("tool_call_id", "content"),
                (_, role) => {
                    let calls = list(&message["tool_calls"]).iter().map(|call| Item::Call(text(&call["id"]))).collect();
                    (role == Some("user"), [content(&message["content"]), content(&message["parts"]), calls].concat())
                }
            };
            Turn { place, is_user, items }
        };
        self.messages().iter().enumerate().filter(|(_, message)| !is_instruction(message)).map(turn).collect()
    }

    fn items(&self) -> impl Iterator<Item = Item> {
        self.turns().into_iter().flat_map(|turn| turn.items)
    }

    /// The prose of the history, in order.
    pub fn said(&self) -> Vec<String> {
        self.items().filter_map(|item| if let Item::Text(text) = item { Some(text) } else { None }).collect()
    }

    pub fn last(&self) -> String {
        self.said().pop().unwrap_or_default()
    }

    pub fn results(&self) -> Vec<String> {
        self.items().filter_map(|item| if let Item::Result(_, text) = item { Some(text) } else { None }).collect()
    }

    pub fn ends_with_result(&self) -> bool {
        matches!(self.items().filter(|item| *item != Item::Image).last(), Some(Item::Result(..)))
    }

    pub fn has_image(&self) -> bool {
        let mut parts = self.messages().iter().flat_map(|message| list(&message["parts"]));
        self.items().any(|item| item == Item::Image) || parts.any(|part| part["functionResponse"]["parts"].is_array())
    }

    pub fn has_document(&self) -> bool {
        self.items().any(|item| item == Item::Document)
    }

    pub fn has_thinking(&self) -> bool {
        self.items().any(|item| matches!(item, Item::Thinking(_)))
    }

    /// The one in force at the end.
    pub fn system(&self) -> String {
        let json = self.json();
        let opening = [&json["system"], &json["instructions"], &json["systemInstruction"]["parts"]].map(text).concat();
        let latest = self.messages().iter().rfind(|message| is_instruction(message) && !message["content"].is_null());
        let system = latest.map_or(opening, |message| text(&message["content"]));
        let replacement =
            system.split_once("no longer apply.").map(|(_, rest)| rest.split_once("\n\n").unwrap_or_default().1);
        replacement.unwrap_or(&system).into()
    }

    /// Without what a model with tools is told of its surroundings.
    pub fn own_system(&self) -> String {
        self.system().split("Working folder: ").next().unwrap().trim_end().into()
    }

    pub fn think_level(&self) -> String {
        if let Some(update) = self.messages().iter().rfind(|item| item["type"] == "configuration_update") {
            return text(&update["reasoning"]["effort"]);
        }
        let json = self.json();
        let for_gemini = &json["generationConfig"]["thinkingConfig"]["thinkingLevel"];
        [&json["reasoning_effort"], &json["reasoning"]["effort"], &json["output_config"]["effort"], for_gemini]
            .map(text)
            .concat()
    }

    /// Those that the model may call at the end.
    pub fn tools(&self) -> Vec<String> {
        let (tools, choice) = (&self.json()["tools"], &self.json()["tool_choice"]);
        let added = self.messages().iter().flat_map(|item| list(&item["tools"]));
        let declared = list(tools[0].get("functionDeclarations").unwrap_or(tools)).iter().chain(added);
        let is_allowed =
            |name: &String| choice.is_null() || list(&choice["tools"]).iter().any(|tool| tool["name"] == *name);
        declared.map(|tool| text(&tool["name"]) + &text(&tool["function"]["name"])).filter(is_allowed).collect()
    }

    /// All that a provider's cache and a model's reasoning depend on, up to the message at `end`.
    pub fn prefix(&self, end: usize) -> Vec<Value> {
        let json = self.json();
        let settings =
            ["model", "tools", "system", "instructions", "systemInstruction", "reasoning", "text", "output_config"];
        let messages = self.messages().iter().take(end);
        without_cache_marks(&Vec::from_iter(settings.iter().map(|key| &json[key]).chain(messages).cloned()))
    }

    pub fn extends(&self, earlier: &Request) -> bool {
        self.prefix(usize::MAX).starts_with(&earlier.prefix(usize::MAX))
    }
}
