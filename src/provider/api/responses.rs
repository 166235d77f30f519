//! OpenAI Responses, without server-side state.

use std::collections::HashMap;

use reqwest::Url;
use serde_json::{Value, json};

use super::schema;
use super::values::{asks_for_summary, later_system, list, number, parse_event, system_content, text, with_cache_mark};
use super::wire::{Decoder, Wire, extend_path};
use crate::provider::draft::{Block, Draft};
use crate::provider::ending;
use crate::provider::failure::{Failure, is_set};
use crate::provider::json::{Json, object};
use crate::provider::repair::RepairedTurn;
use crate::session::{Part, Quirk, Setup, Stop, Think, ToolSpec, Usage};

pub const WIRE: Wire = Wire {
    maker: "openai",
    complete_url,
    list_url: |url| extend_path(url, &["models"]),
    key_header: None,
    headers: &[],
    request,
    decoder: || Box::<ReplyDecoder>::default(),
};

fn complete_url(url: &mut Url, _model: &str) {
    extend_path(url, &["responses"]);
}

fn request<'a>(setup: &'a Setup, turns: &'a [RepairedTurn]) -> Json<'a> {
    let opening = setup.preamble(0);
    let has_developer_message = setup.has(Quirk::CachedPreamble);
    let developer = system_content(setup, turns, "input_text").filter(|_| has_developer_message);
    let developer = developer.map(|content| object! {"role": "developer", "content": content});
    let history = turns.iter().flat_map(|turn| if turn.is_user { user(setup, turn) } else { assistant(setup, turn) });
    let reasoning = match opening.think {
        None => asks_for_summary(setup).then(|| object! {"summary": "auto"}),
        Some(Think::Off) => Some(object! {"effort": "none"}),
        Some(think) => {
            Some(object! {"effort": think.name(), "summary": (!setup.has(Quirk::NoSummary)).then_some("auto")})
        }
    };
    let format = setup.reply_schema.as_ref().map(|schema| schema::for_openai(schema).with("type", "json_schema"));
    object! {
        "model": setup.name(),
        "stream": true,
        "store": false,
        "include": setup.abilities.reasons.then(|| json!(["reasoning.encrypted_content"])),
        "reasoning": reasoning,
        "text": format.map(|format| object! {"format": format}),
        "max_output_tokens": setup.max_output,
        "temperature": setup.temperature,
        "prompt_cache_key": setup.cache_key.as_ref(),
        "tools": Json::list_or_absent(opening.tools.iter().map(function)),
        "tool_choice": tool_choice(setup),
        "instructions": opening.system.filter(|_| !has_developer_message),
        "input": Json::lazy(developer.into_iter().chain(history)),
    }
}

fn function(tool: &ToolSpec) -> Json<'_> {
    object! {
        "type": "function", "name": &tool.name, "description": &tool.description,
        "parameters": tool.parameters.clone(), "strict": false,
    }
}

/// A tool that has been unloaded stays in the prompt, and is ruled out here.
fn tool_choice(setup: &Setup) -> Option<Json<'_>> {
    setup.tools_before(setup.earlier.len()).find(|old| !setup.tools.contains(old))?;
    if setup.tools.is_empty() {
        return Some("none".into());
    }
    let allowed = setup.tools.iter().map(|tool| object! {"type": "function", "name": &tool.name});
    Some(object! {"type": "allowed_tools", "mode": "auto", "tools": Vec::from_iter(allowed)})
}

/// The items that change the preamble at this turn.
fn updates<'a>(setup: &'a Setup, turn: &RepairedTurn) -> Vec<Json<'a>> {
    let Some((from, to)) = turn.update else { return Vec::new() };
    let (old, new) = (setup.preamble(from), setup.preamble(to));
    let mut items =
        Vec::from_iter(later_system(setup, turn).map(|text| object! {"role": "developer", "content": text}));
    let is_new = |tool: &&ToolSpec| setup.tools_before(from + 1).all(|known| known != *tool);
    let mut added: Vec<&ToolSpec> = Vec::new();
    for tool in (from + 1..=to).flat_map(|index| setup.preamble(index).tools).filter(is_new) {
        if !added.contains(&tool) {
            added.push(tool);
        }
    }
    if !added.is_empty() {
        let tools = Vec::from_iter(added.into_iter().map(function));
        items.push(object! {"type": "additional_tools", "role": "developer", "tools": tools});
    }
    if let Some(think) = new.think.filter(|_| new.think != old.think) {
        let effort = if think == Think::Off { "none" } else { think.name() };
        items.push(object! {"type": "configuration_update", "reasoning": object! {"effort": effort}});
    }
    items
}

fn user<'a>(setup: &'a Setup, turn: &'a RepairedTurn) -> Vec<Json<'a>> {
    let mut input = Vec::new();
    let mut content = Vec::new();
    for (index, part) in turn.parts().enumerate() {
        let marked = |block| with_cache_mark(block, setup, turn, index);
        match part {
            Part::Result(result) => {
                // Only a block takes a breakpoint.
                let blocks = || vec![marked(object! {"type": "input_text", "text": &result.text})].into();
                let output = if setup.takes_marks() { blocks() } else { Json::from(&result.text) };
                input.push(object! {"type": "function_call_output", "call_id": &result.call, "output": output});
            }
            Part::Text(text) => content.push(marked(object! {"type": "input_text", "text": text})),
            Part::Image(image) => content.push(marked(object! {"type": "input_image", "image_url": image.data_url(), "detail": setup.has(Quirk::CachedPreamble).then_some("auto")})),
            Part::Document(document) => {
                content.push(marked(object! {"type": "input_file", "filename": &document.name, "file_data": document.data_url()}));
            }
            _ => {}
        }
    }
    input.extend(updates(setup, turn));
    if !content.is_empty() {
        input.push(object! {"role": "user", "content": content});
    }
    input
}

fn assistant<'a>(setup: &Setup, turn: &'a RepairedTurn) -> Vec<Json<'a>> {
    let mut input = Vec::new();
    // A reasoning item is refused without the item that followed it, so it waits for one.
    let mut waiting = Vec::new();
    let mut state = &Value::Null;
    for part in turn.parts() {
        let item = match part {
            Part::State(item) if item["type"] == "reasoning" => {
                if item["encrypted_content"].is_string() {
                    waiting.push(Json::from((**item).clone()));
                }
                continue;
            }
            Part::State(next) => {
                state = next;
                continue;
            }
            Part::Text(text) if state["id"].is_null() && setup.has(Quirk::PlainForeignReplies) => {
                object! {"role": "assistant", "phase": state["phase"].as_str(), "content": text}
            }
            Part::Text(text) => object! {
                "type": "message", "role": "assistant", "phase": state["phase"].as_str(),
                "status": state["id"].as_str().map(|_| "completed"),
                "content": vec![object! {"type": "output_text", "text": text, "annotations": Vec::new()}],
            },
            Part::Call(call) => {
                object! {"type": "function_call", "call_id": &call.id, "name": &call.name, "arguments": &call.arguments}
            }
            _ => continue,
        };
        input.append(&mut waiting);
        input.push(item.with("id", state["id"].as_str()));
        state = &Value::Null;
    }
    input
}

#[derive(Default)]
struct ReplyDecoder {
    /// For each output item, where its state is. Its content comes next.
    items: HashMap<u64, usize>,
    /// The open message came in deltas, so its closing event only repeats it.
    has_text_deltas: bool,
    has_incomplete_item: bool,
}

impl Decoder for ReplyDecoder {
    fn event(&mut self, data: &str, draft: &mut Draft) -> Result<(), Failure> {
        if data.trim() == "[DONE]" {
            return Ok(());
        }
        let event = parse_event(data)?;
        let index = number(&event["output_index"]);
        let delta = text(&event["delta"]);
        match text(&event["type"]).trim_start_matches("response.") {
            "output_text.delta" | "refusal.delta" => {
                self.has_text_deltas |= !delta.is_empty();
                draft.text(delta);
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" => draft.reasoning(delta),
            "reasoning_summary_part.added" if number(&event["summary_index"]) > 0 => draft.reasoning("\n\n"),
            "function_call_arguments.delta" => {
                if let Some(place) = self.items.get(&index) {
                    draft.arguments(place + 1, delta);
                }
            }
            "output_item.added" => {
                self.items.insert(index, open_item(&event["item"], draft));
            }
            "output_item.done" => self.close(index, &event["item"], draft),
            kind @ ("completed" | "incomplete" | "failed" | "cancelled" | "done") => {
                return self.end(kind, &event["response"], draft);
            }
            "error" => return Err(Failure::reported(&event, None)),
            _ => {}
        }
        Ok(())
    }

    fn whole(&mut self, reply: &Value, draft: &mut Draft) -> Result<(), Failure> {
        let Some(items) = reply["output"].as_array() else { return self.event(&reply.to_string(), draft) };
        for (index, item) in (0..).zip(items) {
            self.close(index, item, draft);
            for summary in list(&item["summary"]) {
                draft.reasoning(text(&summary["text"]));
            }
        }
        self.end("completed", reply, draft)
    }
}

/// Returns the place of its state.
fn open_item(item: &Value, draft: &mut Draft) -> usize {
    let place = draft.open(Block::State(Value::Null));
    if item["type"] == "function_call" {
        draft.call(text(&item["call_id"]), text(&item["name"]));
    }
    place
}

impl ReplyDecoder {
    fn close(&mut self, index: u64, item: &Value, draft: &mut Draft) {
        let place = self.items.remove(&index).unwrap_or_else(|| open_item(item, draft));
        if let Some(call) = draft.call_at(place + 1)
            && let Some(arguments) = item["arguments"].as_str()
        {
            call.arguments = arguments.into();
        }
        self.has_incomplete_item |= item["status"] == "incomplete";
        if item["type"] == "message" && !std::mem::take(&mut self.has_text_deltas) {
            for content in list(&item["content"]) {
                draft.text(text(&content["text"]));
            }
        }
        let kept = match text(&item["type"]) {
            "reasoning" => json!({
                "type": "reasoning",
                "id": item["id"],
                "summary": list(&item["summary"]),
                "encrypted_content": item["encrypted_content"],
            }),
            "message" | "function_call" => json!({"id": item["id"], "phase": item["phase"]}),
            _ => Value::Null,
        };
        draft.size += text(&item["encrypted_content"]).len() + text(&item["arguments"]).len();
        if let Some(state) = draft.state_at(place) {
            *state = kept;
        }
    }

    fn end(&self, kind: &str, response: &Value, draft: &mut Draft) -> Result<(), Failure> {
        let usage = &response["usage"];
        let details = &usage["input_tokens_details"];
        draft.usage = usage["input_tokens"].as_u64().map(|input| Usage {
            input,
            cached: number(&details["cached_tokens"]),
            written: number(&details["cache_write_tokens"]),
            written_for_an_hour: 0,
            output: number(&usage["output_tokens"]),
        });
        draft.is_closed = true;
        let status = match response["status"].as_str() {
            None | Some("completed") => kind,
            Some(status) => status,
        };
        if status == "failed" || is_set(&response["error"]) {
            return Err(Failure::reported(&response["error"], None));
        }
        let reason = text(&response["incomplete_details"]["reason"]);
        let is_completed = status == "completed" || status == "done" && response["status"] == "completed";
        if !is_completed {
            draft.end(status, reason);
            // The reason may name an ordinary limit.
            if let Some(stop @ (Stop::Length | Stop::Filtered)) = ending::known_stop(reason) {
                draft.stop = Some(stop);
            }
        } else if self.has_incomplete_item {
            draft.end("incomplete", "one of its items is unfinished");
        } else {
            draft.end("completed", "");
        }
        Ok(())
    }
}
