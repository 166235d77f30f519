//! Requests of OpenAI Chat Completions, and of the many servers that imitate it.

use reqwest::Url;
use serde_json::{Value, json};

use super::chat_reply::ReplyDecoder;
use super::schema;
use super::values::{FOREIGN_SIGNATURE, system_content, with_cache_mark};
use super::wire::{Wire, extend_path};
use crate::provider::json::{Json, object};
use crate::provider::repair::RepairedTurn;
use crate::session::{Part, Quirk, Setup, Text, Think};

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
    let system = match &setup.system {
        Some(system) if setup.has(Quirk::SystemAsPrompt) => {
            vec![object! {"role": "user", "content": system}, object! {"role": "assistant", "content": "Understood."}]
        }
        Some(_) => vec![object! {"role": "system", "content": system_content(setup, turns, "text")}],
        None => Vec::new(),
    };
    let conversation =
        turns.iter().flat_map(|turn| if turn.is_user { user(setup, turn) } else { vec![assistant(setup, turn)] });
    let tools = setup.tools.iter().map(|tool| {
        let function =
            object! {"name": &tool.name, "description": &tool.description, "parameters": tool.parameters.clone()};
        object! {"type": "function", "function": function}
    });
    let has_new_output_field = matches!(setup.provider(), "openai" | "azure") != setup.has(Quirk::OtherOutputField);
    let request = object! {
        "model": setup.name(),
        "stream": true,
        "stream_options": (!setup.has(Quirk::NoStreamOptions)).then(|| object! {"include_usage": true}),
        "temperature": setup.temperature,
        "prompt_cache_key": setup.cache_key.as_ref(),
        "tools": Json::list_or_absent(tools),
    };
    let effort = setup.think.map(|think| if think == Think::Off { "none" } else { think.name() });
    let request = match (setup.provider(), setup.think) {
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
        .with(if has_new_output_field { "max_completion_tokens" } else { "max_tokens" }, setup.max_output)
        .with("messages", Json::lazy(system.into_iter().chain(conversation)))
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
            let blocks = || vec![with_cache_mark(object! {"type": "text", "text": &result.text}, setup, turn, index)];
            let content = if setup.takes_marks() { blocks().into() } else { Json::from(&result.text) };
            messages.push(object! {"role": "tool", "tool_call_id": &result.call, "content": content});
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
    let has_blocks = setup.takes_marks() || turn.parts().any(|part| matches!(part, Part::Image(_) | Part::Document(_)));
    let blocks =
        || Some(turn.parts().enumerate().filter_map(block).collect::<Vec<_>>()).filter(|blocks| !blocks.is_empty());
    let content = if has_blocks { blocks().map(Json::from) } else { joined_text(turn) };
    messages.extend(content.map(|content| object! {"role": "user", "content": content}));
    messages
}

fn assistant<'a>(setup: &Setup, turn: &'a RepairedTurn) -> Json<'a> {
    let no_content = || if setup.has(Quirk::NoNullContent) { "".into() } else { Value::Null.into() };
    let mut message = object! {"role": "assistant", "content": joined_text(turn).unwrap_or_else(no_content)};
    let mut reasoning = String::new();
    let mut wants_reasoning = false;
    for part in turn.parts() {
        match part {
            Part::Reasoning(text) => reasoning.push_str(&text.get()),
            Part::State(state) if state["reasoning_details"].is_array() => {
                message = message.with("reasoning_details", state["reasoning_details"].clone());
            }
            Part::State(state) => wants_reasoning |= state["reasoning_content"] == true,
            _ => {}
        }
    }
    let calls = calls(setup, turn);
    if setup.has(Quirk::ReasoningOnEveryReply) && (!setup.tools.is_empty() || !calls.is_empty()) {
        // Also on the replies of another model, where a space is the least that it takes.
        message = message.with("reasoning_content", if reasoning.is_empty() { " ".into() } else { reasoning });
    } else if !calls.is_empty() && wants_reasoning {
        message = message.with("reasoning_content", reasoning);
    } else if !calls.is_empty() && !reasoning.is_empty() && setup.has(Quirk::ReasoningUnderShortName) {
        message = message.with("reasoning", reasoning);
    }
    message.with("tool_calls", Json::list_or_absent(calls))
}

fn calls<'a>(setup: &Setup, turn: &'a RepairedTurn) -> Vec<Json<'a>> {
    let mut calls = Vec::new();
    for (part, state) in turn.described() {
        let Part::Call(call) = part else { continue };
        let needs_signature = calls.is_empty() && setup.has(Quirk::SignedForeignCalls);
        let stand_in = needs_signature.then(|| json!({"google": {"thought_signature": FOREIGN_SIGNATURE}}));
        let extra = state.get("extra_content").cloned().or(stand_in);
        let function = object! {"name": &call.name, "arguments": &call.arguments};
        calls.push(object! {"id": &call.id, "type": "function", "function": function, "extra_content": extra});
    }
    calls
}
