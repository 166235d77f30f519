//! Each API's rules for a history. The fake server refuses any request that breaks one.

use base64::prelude::*;
use std::collections::HashSet;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::request::{Item, list, text};
use super::{Api, Request, model_rules};

/// What only this model on this API takes back. Gemini's signatures are Base64.
pub fn seal(request: &Request) -> String {
    BASE64_STANDARD.encode(format!("{:?}/{}", request.api(), request.model()))
}

pub fn without_cache_marks(messages: &[Value]) -> Vec<Value> {
    fn unmark(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(unmark),
            Value::Object(fields) => {
                fields.retain(|name, _| name != "cache_control" && name != "prompt_cache_breakpoint");
                fields.values_mut().for_each(unmark);
            }
            _ => {}
        }
    }
    let mut messages = messages.to_vec();
    messages.iter_mut().for_each(unmark);
    messages
}

/// Anthropic signs thinking over the model, the system prompt, the tools and the first `count` messages.
pub fn binding(body: &Value, count: usize) -> String {
    let earlier = list(&body["messages"]).iter().take(count);
    let signed = Vec::from_iter([&body["model"], &body["system"], &body["tools"]].into_iter().chain(earlier).cloned());
    digress::internals::digest([json!(without_cache_marks(&signed)).to_string()])
}

/// The encrypted content of reasoning that follows the first `count` items of a request to OpenAI.
pub fn sealed_reasoning(request: &Request, count: usize) -> String {
    format!("{} {}", seal(request), digress::internals::digest([json!(request.prefix(count)).to_string()]))
}

/// OpenAI takes reasoning that follows a changed prefix, and drops it without an error.
pub fn dropped_reasoning(request: &Request) -> usize {
    let reasoning = request.messages().iter().enumerate().filter(|(_, item)| item["type"] == "reasoning");
    reasoning.filter(|(place, item)| item["encrypted_content"] != sealed_reasoning(request, *place)).count()
}

fn check_later_instructions(request: &Request) -> Result<()> {
    let (model, messages) = (request.model(), request.messages());
    for (place, message) in messages.iter().enumerate() {
        if message["role"] == "system" && request.api() == Api::Anthropic {
            ensure!(model.contains("-5") && !model.contains("-4-5"), "{model} takes no role 'system'");
            ensure!(place > 0 && messages[place - 1]["role"] == "user", "a system message must follow the user's");
        }
        let is_update = message["type"] == "additional_tools" || message["type"] == "configuration_update";
        ensure!(!is_update || model.starts_with("gpt-6"), "{model} takes no {}", message["type"]);
    }
    let declared = Vec::from_iter(messages.iter().chain([request.json()]).flat_map(|item| list(&item["tools"])));
    let names: HashSet<String> = declared.iter().map(|tool| text(&tool["name"])).collect();
    ensure!(request.api() != Api::Responses || names.len() == declared.len(), "a tool is declared twice");
    let allowed = list(&request.json()["tool_choice"]["tools"]);
    ensure!(allowed.iter().all(|tool| names.contains(&text(&tool["name"]))), "an allowed tool is not declared");
    Ok(())
}

pub fn check(request: &Request) -> Result<()> {
    let (api, turns) = (request.api(), request.turns());
    ensure!(
        turns.first().is_some_and(|turn| turn.is_user) && turns.last().is_some_and(|turn| turn.is_user),
        "the history must start and end with the user"
    );
    let (mut seen, mut unanswered) = (HashSet::new(), Vec::new());
    for (index, turn) in turns.iter().enumerate() {
        ensure!(!turn.items.is_empty(), "message {index} is empty");
        let before = index.checked_sub(1).map(|index| &turns[index]);
        let follows_its_like = before.is_some_and(|before| before.is_user == turn.is_user);
        let follows_result = before.is_some_and(|before| matches!(before.items.last(), Some(Item::Result(..))));
        ensure!(
            !follows_its_like || api == Api::Responses || api == Api::Chat && follows_result,
            "roles must alternate at message {index}"
        );
        ensure!(
            turn.is_user || follows_its_like || unanswered.is_empty(),
            "a call has no result before message {index}"
        );
        for (place, item) in turn.items.iter().enumerate() {
            match item {
                Item::Call(id) => {
                    let fits = (1..=if api == Api::Chat { 40 } else { 64 }).contains(&id.len())
                        && id.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
                    ensure!(fits && seen.insert(id), "the call id `{id}` is malformed or used twice");
                    unanswered.push(id);
                }
                Item::Result(id, text) => ensure!(
                    !unanswered.is_empty() && unanswered.remove(0) == id && !text.is_empty(),
                    "the result `{id}` is empty or out of place"
                ),
                Item::Thinking(signature) if api == Api::Anthropic => ensure!(
                    place == 0 && *signature == binding(request.json(), turn.place),
                    "thinking is bound to a different conversation"
                ),
                Item::Thinking(sealed) => ensure!(
                    sealed.split(' ').next() == Some(&seal(request))
                        && turns.get(index + 1).is_some_and(|next| !next.is_user),
                    "reasoning is foreign, or lacks its following item"
                ),
                Item::Text(text) if text.trim().is_empty() => anyhow::bail!("message {index} has empty text"),
                _ => ensure!(!turn.is_user || unanswered.is_empty(), "results must come first in message {index}"),
            }
        }
    }
    ensure!(unanswered.is_empty(), "the last calls have no results");
    match api {
        Api::Anthropic => ensure!(
            request.json()["max_tokens"].is_u64() && request.body.matches("\"cache_control\"").count() <= 4,
            "no max_tokens, or over 4 cache marks"
        ),
        Api::Responses => {
            let is_foreign = |id: String| {
                (id.starts_with("fc_") || id.starts_with("msg_")) && !id.contains(&format!("_{}_", request.model()))
            };
            ensure!(
                request.json()["store"] == false
                    && !request.messages().iter().any(|item| is_foreign(text(&item["id"]))),
                "an item id is foreign"
            );
            ensure!(request.body.matches("\"prompt_cache_breakpoint\"").count() <= 3, "over 3 explicit breakpoints");
        }
        Api::Gemini => {
            let first_calls = request
                .messages()
                .iter()
                .filter_map(|turn| list(&turn["parts"]).iter().find(|part| part["functionCall"].is_object()));
            let is_signed = |part: &Value| {
                [seal(request), "skip_thought_signature_validator".into()].contains(&text(&part["thoughtSignature"]))
            };
            ensure!(first_calls.into_iter().all(is_signed), "a call lacks its thought signature");
        }
        Api::Chat => {}
    }
    check_later_instructions(request)?;
    model_rules::check(request)
}
