//! OpenAI Chat Completions, and the many servers that imitate it.

use std::collections::HashMap;

use reqwest::Url;
use serde::Deserialize;
use serde_json::{Value, json};

use super::schema;
use super::values::{append, list, number, parse, parse_event, text, with_cache_mark};
use super::wire::{Decoder, Wire, extend_path};
use crate::provider::draft::{Block, Draft};
use crate::provider::ending;
use crate::provider::failure::{Failure, is_set};
use crate::provider::json::{Json, object};
use crate::provider::repair::RepairedTurn;
use crate::session::{Part, Setup, Stop, Text, Think, Usage};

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
    extend_path(url, &["chat", "completions"]);
}

fn request<'a>(setup: &'a Setup, turns: &'a [RepairedTurn]) -> Json<'a> {
    let system = setup.system.as_ref().map(|system| object! {"role": "system", "content": system});
    let conversation =
        turns.iter().flat_map(|turn| if turn.is_user { user(setup, turn) } else { vec![assistant(setup, turn)] });
    let tools = setup.tools.iter().map(|tool| {
        let function =
            object! {"name": &tool.name, "description": &tool.description, "parameters": tool.parameters.clone()};
        object! {"type": "function", "function": function}
    });
    let is_openai = matches!(setup.provider(), "openai" | "azure");
    let request = object! {
        "model": setup.name(),
        "stream": true,
        "stream_options": object! {"include_usage": true},
        "temperature": setup.temperature,
        "prompt_cache_key": setup.cache_key.as_ref(),
        "tools": Json::list_or_absent(tools),
    };
    // From GPT-5.4 on, this API takes tools only without reasoning.
    let must_not_think = is_openai && !setup.tools.is_empty() && is_gpt_from(setup.name(), 5.4);
    let think = setup.think.or(must_not_think.then_some(Think::Off));
    let effort = think.map(|think| if think == Think::Off { "none" } else { think.name() });
    let request = match (setup.provider(), think) {
        (_, None) => request,
        ("openrouter", _) => request.with("reasoning", object! {"effort": effort}),
        ("deepseek", Some(Think::Off)) => request.with("thinking", object! {"type": "disabled"}),
        _ => request.with("reasoning_effort", effort),
    };
    let format = setup.reply_schema.as_ref().map(|schema| match setup.provider() {
        "deepseek" => object! {"type": "json_object"},
        _ => object! {"type": "json_schema", "json_schema": schema::for_openai(schema)},
    });
    request
        .with("response_format", format)
        .with(if is_openai { "max_completion_tokens" } else { "max_tokens" }, setup.max_output)
        .with("messages", Json::lazy(system.into_iter().chain(conversation)))
}

fn is_gpt_from(name: &str, version: f32) -> bool {
    name.strip_prefix("gpt-")
        .and_then(|rest| rest.split('-').next()?.parse::<f32>().ok())
        .is_some_and(|found| found >= version)
}

/// One string, which every server accepts.
fn joined_text<'a>(turn: &'a RepairedTurn) -> Option<Json<'a>> {
    let mut texts =
        turn.parts().filter_map(|part| if let Part::Text(text) = part { Some(text) } else { None }).peekable();
    let first = texts.next()?;
    Some(match texts.peek() {
        None => first.into(),
        Some(_) => [first].into_iter().chain(texts).map(Text::get).collect::<Vec<_>>().join("\n\n").into(),
    })
}

fn user<'a>(setup: &Setup, turn: &'a RepairedTurn) -> Vec<Json<'a>> {
    let mut messages = Vec::new();
    for (index, part) in turn.parts().enumerate() {
        if let Part::Result(result) = part {
            let message = object! {"role": "tool", "tool_call_id": &result.call, "content": &result.text};
            messages.push(with_cache_mark(message, setup, turn, index));
        }
    }
    let block = |(index, part): (usize, &'a Part)| {
        let block = match part {
            Part::Text(text) => object! {"type": "text", "text": text},
            Part::Image(image) => object! {"type": "image_url", "image_url": object! {"url": image.data_url()}},
            Part::Document(document) => {
                object! {"type": "file", "file": object! {"filename": &document.name, "file_data": document.data_url()}}
            }
            _ => return None,
        };
        Some(with_cache_mark(block, setup, turn, index))
    };
    // With marks, always blocks, so that a message keeps its shape when the mark moves on.
    let has_blocks =
        setup.cache_time().is_some() || turn.parts().any(|part| matches!(part, Part::Image(_) | Part::Document(_)));
    let blocks =
        || Some(turn.parts().enumerate().filter_map(block).collect::<Vec<_>>()).filter(|blocks| !blocks.is_empty());
    let content = if has_blocks { blocks().map(Json::from) } else { joined_text(turn) };
    messages.extend(content.map(|content| object! {"role": "user", "content": content}));
    messages
}

fn assistant<'a>(setup: &Setup, turn: &'a RepairedTurn) -> Json<'a> {
    let mut message = object! {"role": "assistant", "content": joined_text(turn).unwrap_or_else(|| Value::Null.into())};
    if let Some(marked) = turn.marks.first() {
        message = with_cache_mark(message, setup, turn, *marked);
    }
    let mut calls = Vec::new();
    let mut reasoning = String::new();
    let mut wants_reasoning = false;
    for part in turn.parts() {
        match part {
            Part::Call(call) => {
                let function = object! {"name": &call.name, "arguments": &call.arguments};
                calls.push(object! {"id": &call.id, "type": "function", "function": function});
            }
            Part::Reasoning(text) => reasoning.push_str(&text.get()),
            Part::State(state) if state["reasoning_details"].is_array() => {
                message = message.with("reasoning_details", state["reasoning_details"].clone());
            }
            Part::State(state) => wants_reasoning |= state["reasoning_content"] == true,
            _ => {}
        }
    }
    if calls.is_empty() {
        return message;
    }
    // DeepSeek refuses a turn with calls that lacks the field, even when another model made it.
    message
        .with("reasoning_content", (wants_reasoning || setup.provider() == "deepseek").then_some(reasoning))
        .with("tool_calls", calls)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Value,
    x_groq: Value,
    timings: Value,
    error: Value,
    /// MiniMax reports errors here.
    base_resp: Value,
    object: Value,
}

impl Chunk {
    fn usage(&self) -> Option<Usage> {
        let usage = [&self.usage, &self.x_groq["usage"]].into_iter().find(|usage| usage["prompt_tokens"].is_u64())?;
        let details = &usage["prompt_tokens_details"];
        let cached = [&details["cached_tokens"], &usage["prompt_cache_hit_tokens"], &self.timings["cache_n"]];
        Some(Usage {
            input: number(&usage["prompt_tokens"]),
            cached: cached.into_iter().find_map(Value::as_u64).unwrap_or(0),
            written: number(&details["cache_write_tokens"]),
            output: number(&usage["completion_tokens"]),
            ..Usage::default()
        })
    }
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Fragment>,
    /// Some gateways send the reply in one piece, as if it were not streamed.
    message: Option<Fragment>,
    finish_reason: Option<String>,
    /// The word of the server behind OpenRouter.
    native_finish_reason: Option<Value>,
    /// vLLM's detail.
    stop_reason: Option<Value>,
    error: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fragment {
    content: Value,
    refusal: Value,
    reasoning_content: Value,
    reasoning: Value,
    reasoning_text: Value,
    reasoning_details: Value,
    tool_calls: Value,
}

#[derive(Default)]
struct ReplyDecoder {
    /// The places of the calls in the draft.
    by_index: HashMap<u64, usize>,
    by_id: HashMap<String, usize>,
    last_call: Option<usize>,
    /// The place of OpenRouter's signed reasoning.
    details: Option<usize>,
    has_reasoning_content: bool,
    has_deltas: bool,
}

impl Decoder for ReplyDecoder {
    fn event(&mut self, data: &str, draft: &mut Draft) -> Result<(), Failure> {
        if data.trim() == "[DONE]" {
            draft.is_closed = true;
            // Some servers never give a reason, and end every reply this way.
            if draft.stop.is_none() && !draft.has_unfinished_call() {
                draft.stop = Some(Stop::End);
            }
            return Ok(());
        }
        let chunk: Chunk = parse(data)?;
        if let Some(usage) = chunk.usage() {
            draft.usage = Some(usage);
        }
        let choice = chunk.choices.iter().flatten().next();
        if let Some(choice) = choice {
            self.choice(choice, draft)?;
        }
        // Only an event that may be an error is read a second time.
        let is_labelled = chunk.object == "error" || is_set(&chunk.error) || is_set(&chunk.base_resp["status_code"]);
        if choice.is_none() || is_labelled {
            parse_event(data)?;
        }
        Ok(())
    }
}

impl ReplyDecoder {
    fn choice(&mut self, choice: &Choice, draft: &mut Draft) -> Result<(), Failure> {
        if let Some(fragment) = &choice.delta {
            self.has_deltas = true;
            self.fragment(fragment, draft);
        } else if let Some(whole) = choice.message.as_ref().filter(|_| !self.has_deltas) {
            self.fragment(whole, draft);
        }
        if let Some(word) = &choice.finish_reason {
            draft.end(word, choice.stop_reason.as_ref().map_or("", text));
        }
        let native = choice.native_finish_reason.as_ref().map_or("", text);
        // Beside a `finish_reason`, this is the stop text that matched.
        let detail = choice.stop_reason.as_ref().filter(|_| draft.stop.is_none()).map_or("", text);
        for word in [native, detail] {
            let is_short = ending::known_stop(word).is_some_and(|stop| stop != Stop::End);
            if is_short && draft.stop.is_none_or(|stop| stop == Stop::End) {
                draft.end(word, "");
            }
        }
        match &choice.error {
            Some(error) if is_set(error) => Err(Failure::reported(error, None)),
            _ => Ok(()),
        }
    }

    fn fragment(&mut self, fragment: &Fragment, draft: &mut Draft) {
        for detail in list(&fragment.reasoning_details) {
            self.detail(detail, draft);
        }
        if !text(&fragment.reasoning_content).is_empty() && !self.has_reasoning_content {
            self.has_reasoning_content = true;
            draft.open(Block::State(json!({"reasoning_content": true})));
        }
        let reasoning = [&fragment.reasoning_content, &fragment.reasoning, &fragment.reasoning_text].map(text);
        draft.reasoning(reasoning.into_iter().find(|text| !text.is_empty()).unwrap_or_default());
        for block in list(&fragment.content) {
            for thought in list(&block["thinking"]) {
                draft.reasoning(text(&thought["text"]));
            }
            draft.text(text(&block["text"]));
        }
        draft.text(text(&fragment.content));
        draft.text(text(&fragment.refusal));
        for call in list(&fragment.tool_calls) {
            self.call(call, draft);
        }
    }

    fn call(&mut self, call: &Value, draft: &mut Draft) {
        let id = text(&call["id"]);
        let name = text(&call["function"]["name"]);
        let index = call["index"].as_u64();
        let known = match index {
            // Some servers give every call one id, and tell them apart by index.
            Some(index) if !self.by_index.contains_key(&index) && !name.is_empty() => None,
            Some(index) if id.is_empty() => self.by_index.get(&index).copied().or(self.last_call),
            None if id.is_empty() => self.last_call,
            _ => self.by_id.get(id).copied(),
        };
        // Without ids, a name after whole arguments is all that marks another call.
        let mut is_whole = |place: &usize| {
            let arguments = draft.call_at(*place).map_or("", |call| &call.arguments);
            serde_json::from_str::<serde::de::IgnoredAny>(arguments).is_ok()
        };
        let is_another = id.is_empty() && !name.is_empty() && !text(&call["function"]["arguments"]).is_empty();
        let place = match known {
            Some(place) if !(is_another && is_whole(&place)) => place,
            _ => draft.call(id, name),
        };
        self.by_id.insert(id.into(), place);
        if let Some(index) = index {
            self.by_index.insert(index, place);
        }
        self.last_call = Some(place);
        if let Some(open) = draft.call_at(place).filter(|open| open.name.is_empty()) {
            open.name = name.into();
        }
        match &call["function"]["arguments"] {
            whole @ Value::Object(_) => draft.arguments(place, &whole.to_string()),
            fragment => draft.arguments(place, text(fragment)),
        }
    }

    /// OpenRouter's signed reasoning comes in fragments that share a type and an index.
    fn detail(&mut self, detail: &Value, draft: &mut Draft) {
        let place = *self.details.get_or_insert_with(|| draft.open(Block::State(json!({"reasoning_details": []}))));
        draft.size +=
            ["text", "summary", "data", "signature"].iter().map(|key| text(&detail[key]).len()).sum::<usize>();
        let Some(details) = draft.state_at(place).and_then(|state| state["reasoning_details"].as_array_mut()) else {
            return;
        };
        let continues = |last: &&mut Value| {
            detail["data"].is_null() && ["type", "index"].iter().all(|key| last[key] == detail[key])
        };
        let Some(last) = details.last_mut().filter(continues) else {
            details.push(detail.clone());
            draft.size += size_of::<Value>();
            return;
        };
        for key in ["text", "summary", "signature"].into_iter().filter(|key| !text(&detail[key]).is_empty()) {
            append(last, key, text(&detail[key]));
        }
    }
}
