//! A request that the fake server received, readable whichever API it used.

use std::collections::HashMap;
use std::sync::{Mutex, OnceLock};
use std::time::Instant;

use serde_json::Value;

use super::Api;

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
    pub is_user: bool,
    pub items: Vec<Item>,
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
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
        let turn = |message: &Value| match (message["type"].as_str(), message["role"].as_str()) {
            (Some("reasoning"), _) => {
                Turn { is_user: false, items: vec![Item::Thinking(text(&message["encrypted_content"]))] }
            }
            (Some("function_call"), _) => Turn { is_user: false, items: vec![Item::Call(text(&message["call_id"]))] },
            (Some("function_call_output"), _) => {
                Turn { is_user: true, items: vec![Item::Result(text(&message["call_id"]), text(&message["output"]))] }
            }
            (_, Some("tool")) => Turn {
                is_user: true,
                items: vec![Item::Result(text(&message["tool_call_id"]), text(&message["content"]))],
            },
            (_, role) => {
                let calls = list(&message["tool_calls"]).iter().map(|call| Item::Call(text(&call["id"]))).collect();
                Turn {
                    is_user: role == Some("user"),
                    items: [content(&message["content"]), content(&message["parts"]), calls].concat(),
                }
            }
        };
        self.messages().iter().filter(|message| message["role"] != "system").map(turn).collect()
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
        self.items().any(|item| item == Item::Image)
    }

    pub fn has_document(&self) -> bool {
        self.items().any(|item| item == Item::Document)
    }

    pub fn has_thinking(&self) -> bool {
        self.items().any(|item| matches!(item, Item::Thinking(_)))
    }

    pub fn system(&self) -> String {
        let (json, first) = (self.json(), self.messages().iter().find(|message| message["role"] == "system"));
        [&json["system"], &json["instructions"], &json["systemInstruction"]["parts"][0]["text"]]
            .into_iter()
            .chain(first.map(|message| &message["content"]))
            .map(text)
            .collect()
    }

    /// Without what a model with tools is told of its surroundings.
    pub fn own_system(&self) -> String {
        self.system().split("Working folder: ").next().unwrap().trim_end().into()
    }

    pub fn think_level(&self) -> String {
        let json = self.json();
        let for_gemini = &json["generationConfig"]["thinkingConfig"]["thinkingLevel"];
        [&json["reasoning_effort"], &json["reasoning"]["effort"], &json["output_config"]["effort"], for_gemini]
            .map(text)
            .concat()
    }

    pub fn tools(&self) -> Vec<String> {
        let tools = &self.json()["tools"];
        list(tools[0].get("functionDeclarations").unwrap_or(tools))
            .iter()
            .map(|tool| text(&tool["name"]) + &text(&tool["function"]["name"]))
            .collect()
    }
}
