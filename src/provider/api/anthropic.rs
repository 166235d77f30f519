//! Anthropic Messages.

use std::collections::HashMap;

use reqwest::Url;
use serde_json::{Value, json};

use super::schema;
use super::values::{
    append, arguments, asks_for_summary, later_system, list, marked, number, parse_event, spare_marks, system_content,
    text, with_cache_mark,
};
use super::wire::{Decoder, Wire, ends_in_version, extend_path};
use crate::provider::draft::{Block, Draft};
use crate::provider::failure::Failure;
use crate::provider::json::{Json, object};
use crate::provider::repair::RepairedTurn;
use crate::session::{Document, Outcome, Part, Quirk, Setup, Think, Usage};

/// The API refuses a smaller thinking budget.
const SMALLEST_BUDGET: u64 = 1024;
/// The API needs a cap. This one is for a model whose own is not known.
pub const DEFAULT_MAX_TOKENS: u64 = 8192;

pub const WIRE: Wire = Wire {
    maker: "anthropic",
    complete_url,
    list_url,
    key_header: Some("x-api-key"),
    headers: &[("anthropic-version", "2023-06-01")],
    request,
    decoder: || Box::<ReplyDecoder>::default(),
};

fn extend_versioned(url: &mut Url, segment: &str) {
    if !ends_in_version(url) {
        extend_path(url, &["v1"]);
    }
    extend_path(url, &[segment]);
}

fn complete_url(url: &mut Url, _model: &str) {
    extend_versioned(url, "messages");
}

fn list_url(url: &mut Url) {
    extend_versioned(url, "models");
    url.query_pairs_mut().append_pair("limit", "1000");
}

fn request<'a>(setup: &'a Setup, turns: &'a [RepairedTurn]) -> Json<'a> {
    let messages = move |turn: &'a RepairedTurn| {
        let role = if turn.is_user { "user" } else { "assistant" };
        let system = later_system(setup, turn).map(|text| object! {"role": "system", "content": text});
        [object! {"role": role, "content": content(setup, turn)}].into_iter().chain(system)
    };
    // Their own mark lets a session with another system prompt read them.
    let marks_tools = spare_marks(setup, turns) > usize::from(setup.preamble(0).system.is_some());
    let tools = setup.tools.iter().enumerate().map(|(index, tool)| {
        let tool =
            object! {"name": &tool.name, "description": &tool.description, "input_schema": tool.parameters.clone()};
        if marks_tools && index + 1 == setup.tools.len() { marked(tool, setup) } else { tool }
    });
    let max_tokens = setup.max_output.unwrap_or(DEFAULT_MAX_TOKENS);
    let mut request = object! {"model": setup.name(), "stream": true, "max_tokens": max_tokens};
    let adaptive = || object! {"type": "adaptive", "display": "summarized"};
    let mut effort = None;
    request = match setup.think {
        Some(Think::Off) if setup.has(Quirk::ThinkingBetweenTools) => {
            request.with("thinking", object! {"type": "between_tools"})
        }
        Some(Think::Off) if setup.has(Quirk::ThinkingDisabled) => {
            request.with("thinking", object! {"type": "disabled"})
        }
        None if asks_for_summary(setup) => request.with("thinking", adaptive()),
        Some(think) if setup.abilities.adaptive => {
            effort = Some(if matches!(think, Think::Off | Think::Minimal) { "low" } else { think.name() });
            request.with("thinking", (think != Think::Off).then(adaptive))
        }
        Some(think) if think != Think::Off && max_tokens > SMALLEST_BUDGET && !lacks_thinking(turns) => {
            let leaving_room_to_answer = max_tokens * 3 / 4;
            let budget = think.budget().min(leaving_room_to_answer).max(SMALLEST_BUDGET);
            request.with("thinking", object! {"type": "enabled", "budget_tokens": budget})
        }
        _ => request.with("temperature", setup.temperature),
    };
    let schema = setup.reply_schema.as_ref().and_then(schema::for_anthropic);
    let format = schema.map(|schema| object! {"type": "json_schema", "schema": schema});
    if effort.is_some() || format.is_some() {
        request = request.with("output_config", object! {"effort": effort, "format": format});
    }
    request
        .with("tools", Json::list_or_absent(tools))
        .with("system", system_content(setup, turns, "text"))
        .with("messages", Json::lazy(turns.iter().flat_map(messages)))
}

/// A tool loop that did not open with thinking cannot go on with a thinking budget.
fn lacks_thinking(turns: &[RepairedTurn]) -> bool {
    let is_in_loop = |turn: &&RepairedTurn| !turn.is_user || matches!(turn.parts().next(), Some(Part::Result(_)));
    let opening = turns.iter().rev().take_while(is_in_loop).last();
    opening.is_some_and(|turn| !matches!(turn.parts().next(), Some(Part::State(_))))
}

fn content<'a>(setup: &Setup, turn: &'a RepairedTurn) -> Vec<Json<'a>> {
    let mut blocks = Vec::with_capacity(turn.parts.len());
    for (index, part) in turn.parts().enumerate() {
        let block = match part {
            Part::Text(text) => object! {"type": "text", "text": text},
            Part::Image(image) => {
                let source = object! {"type": "base64", "media_type": &image.media_type, "data": &image.base64};
                object! {"type": "image", "source": source}
            }
            Part::Document(document) => {
                let source = object! {"type": "base64", "media_type": Document::MEDIA_TYPE, "data": &document.base64};
                object! {"type": "document", "source": source, "title": &document.name}
            }
            Part::Call(call) => {
                object! {"type": "tool_use", "id": &call.id, "name": &call.name, "input": arguments(call)}
            }
            Part::Result(result) => object! {
                "type": "tool_result", "tool_use_id": &result.call, "content": &result.text,
                "is_error": (result.outcome != Outcome::Ok).then_some(true),
            },
            Part::State(state) => {
                blocks.extend(thinking(state, turn.parts.get(index + 1).map(|next| &**next)));
                continue;
            }
            Part::Reasoning(_) | Part::File(_) => continue,
        };
        blocks.push(with_cache_mark(block, setup, turn, index));
    }
    blocks
}

fn thinking<'a>(state: &'a Value, next: Option<&'a Part>) -> Option<Json<'a>> {
    if let Some(data) = state["redacted"].as_str() {
        return Some(object! {"type": "redacted_thinking", "data": data});
    }
    let thought = if let Some(Part::Reasoning(text)) = next { Json::from(text) } else { "".into() };
    let signature = state["signature"].as_str().filter(|signature| !signature.is_empty())?;
    Some(object! {"type": "thinking", "thinking": thought, "signature": signature})
}

#[derive(Default)]
struct ReplyDecoder {
    /// For each of the server's blocks, its place in the draft.
    places: HashMap<u64, usize>,
    /// Only `message_start` says which writes are for an hour.
    written_for_an_hour: u64,
    /// Fresh input, cache reads, cache writes and output. Each report replaces those that it names.
    counts: [u64; 4],
}

impl Decoder for ReplyDecoder {
    fn event(&mut self, data: &str, draft: &mut Draft) -> Result<(), Failure> {
        let event = parse_event(data)?;
        let index = number(&event["index"]);
        let delta = &event["delta"];
        match text(&event["type"]) {
            "content_block_start" => self.open(index, &event["content_block"], draft),
            "content_block_delta" => match (text(&delta["type"]), self.places.get(&index)) {
                ("text_delta", _) => draft.text(text(&delta["text"])),
                ("thinking_delta", _) => draft.reasoning(text(&delta["thinking"])),
                ("input_json_delta", Some(&place)) => draft.arguments(place, text(&delta["partial_json"])),
                ("signature_delta", Some(&place)) => {
                    let fragment = text(&delta["signature"]);
                    draft.size += fragment.len();
                    if let Some(state) = draft.state_at(place) {
                        append(state, "signature", fragment);
                    }
                }
                _ => {}
            },
            "message_start" => self.count(&event["message"]["usage"], draft),
            "message_delta" => self.end(delta, &event["usage"], draft),
            "message_stop" => draft.is_closed = true,
            _ => {}
        }
        Ok(())
    }

    fn whole(&mut self, reply: &Value, draft: &mut Draft) -> Result<(), Failure> {
        if reply["type"] != "message" {
            return self.event(&reply.to_string(), draft);
        }
        for (index, block) in (0..).zip(list(&reply["content"])) {
            self.open(index, block, draft);
            if let Some((place, input)) = self.places.get(&index).zip(block.get("input")) {
                draft.arguments(*place, &input.to_string());
            }
        }
        self.end(reply, &reply["usage"], draft);
        Ok(())
    }
}

impl ReplyDecoder {
    fn end(&mut self, ending: &Value, usage: &Value, draft: &mut Draft) {
        self.count(usage, draft);
        draft.end(text(&ending["stop_reason"]), text(&ending["stop_details"]["explanation"]));
    }

    fn open(&mut self, index: u64, block: &Value, draft: &mut Draft) {
        let place = match text(&block["type"]) {
            "tool_use" => draft.call(text(&block["id"]), text(&block["name"])),
            "thinking" => draft.open(Block::State(json!({"signature": text(&block["signature"])}))),
            "redacted_thinking" => draft.open(Block::State(json!({"redacted": block["data"]}))),
            _ => return draft.text(text(&block["text"])),
        };
        draft.keep_tags_as_text();
        draft.size += text(&block["data"]).len();
        draft.reasoning(text(&block["thinking"]));
        self.places.insert(index, place);
    }

    fn count(&mut self, usage: &Value, draft: &mut Draft) {
        let keys = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"];
        for (count, key) in self.counts.iter_mut().zip(keys) {
            *count = usage[key].as_u64().unwrap_or(*count);
        }
        let [fresh, cached, written, output] = self.counts;
        if let Some(tokens) = usage["cache_creation"]["ephemeral_1h_input_tokens"].as_u64() {
            self.written_for_an_hour = tokens;
        }
        draft.says_cache_time |= usage["cache_creation"].is_object();
        if usage.is_object() {
            let input = fresh.saturating_add(cached).saturating_add(written);
            draft.usage = Some(Usage { input, cached, written, written_for_an_hour: self.written_for_an_hour, output });
        }
    }
}
