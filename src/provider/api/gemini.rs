//! Gemini's streamGenerateContent.

use std::borrow::Cow;

use reqwest::Url;
use serde_json::{Value, json};

use super::schema;
use super::values::{FOREIGN_SIGNATURE, arguments, list, number, parse_event, text};
use super::wire::{Decoder, Wire, ends_in_version, extend_path};
use crate::provider::draft::{Block, Draft};
use crate::provider::failure::{Failure, FailureKind};
use crate::provider::json::{Json, object};
use crate::provider::repair::RepairedTurn;
use crate::session::{Document, Image, Outcome, Part, Quirk, Setup, Think, Usage};

pub const WIRE: Wire = Wire {
    maker: "gemini",
    complete_url,
    list_url,
    key_header: Some("x-goog-api-key"),
    headers: &[],
    request,
    decoder: || Box::<ReplyDecoder>::default(),
};

fn extend_to_models(url: &mut Url) {
    if !ends_in_version(url) {
        extend_path(url, &["v1beta"]);
    }
    extend_path(url, &["models"]);
}

fn list_url(url: &mut Url) {
    extend_to_models(url);
    url.query_pairs_mut().append_pair("pageSize", "1000");
}

fn complete_url(url: &mut Url, model: &str) {
    extend_to_models(url);
    let method = format!("{}:streamGenerateContent", model.trim_start_matches("models/"));
    extend_path(url, &[&method]);
    url.query_pairs_mut().append_pair("alt", "sse");
}

fn request<'a>(setup: &'a Setup, turns: &'a [RepairedTurn]) -> Json<'a> {
    let declarations = setup.tools.iter().map(|tool| {
        object! {"name": sent_name(&tool.name), "description": &tool.description, "parametersJsonSchema": tool.parameters.clone()}
    });
    let thinking = match setup.think {
        None => setup.abilities.reasons.then(|| object! {"includeThoughts": true}),
        Some(think) if setup.abilities.adaptive => {
            let level = match think {
                _ if setup.has(Quirk::ExactLevel) => think.name(),
                Think::Off | Think::Minimal | Think::Low => "low",
                Think::Medium => "medium",
                Think::High | Think::Xhigh | Think::Max => "high",
            };
            Some(object! {"includeThoughts": think != Think::Off, "thinkingLevel": level})
        }
        Some(think) => Some(object! {"includeThoughts": think != Think::Off, "thinkingBudget": think.budget()}),
    };
    let generation = object! {
        "maxOutputTokens": setup.max_output,
        "temperature": setup.temperature,
        "thinkingConfig": thinking,
        "responseMimeType": setup.reply_schema.as_ref().map(|_| "application/json"),
        "responseJsonSchema": setup.reply_schema.as_ref().map(schema::without_dialect),
    };
    let tools =
        (!setup.tools.is_empty()).then(|| vec![object! {"functionDeclarations": Json::list_or_absent(declarations)}]);
    object! {
        "generationConfig": generation,
        "tools": tools,
        "systemInstruction": setup.system.as_ref().map(|system| object! {"parts": vec![object! {"text": system}]}),
        "contents": Json::lazy(turns.iter().map(|turn| content(setup, turn))),
    }
}

/// A name must start with a letter or `_`, and an MCP server's own may not.
fn needs_lead(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_digit() || c == '-')
}

fn sent_name(name: &str) -> Cow<'_, str> {
    if needs_lead(name) { format!("_{name}").into() } else { name.into() }
}

fn own_name(sent: &str) -> &str {
    sent.strip_prefix('_').filter(|name| needs_lead(name)).unwrap_or(sent)
}

fn inline_image(image: &Image) -> Json<'_> {
    object! {"inlineData": object! {"mimeType": &image.media_type, "data": &image.base64}}
}

fn content<'a>(setup: &Setup, turn: &'a RepairedTurn) -> Json<'a> {
    // Ids and required signatures came with Gemini 3, as effort levels did.
    let is_recent = setup.abilities.adaptive;
    let mut is_first_call = true;
    let mut parts = Vec::new();
    let mut described = turn.described().peekable();
    while let Some((part, state)) = described.next() {
        let mut signature = state["thoughtSignature"].as_str();
        match part {
            Part::Text(text) => parts.push(object! {"text": text, "thoughtSignature": signature}),
            Part::Image(image) => parts.push(inline_image(image)),
            Part::Document(document) => {
                parts
                    .push(object! {"inlineData": object! {"mimeType": Document::MEDIA_TYPE, "data": &document.base64}});
            }
            Part::Call(call) => {
                if is_first_call && is_recent {
                    signature = signature.or(Some(FOREIGN_SIGNATURE));
                }
                is_first_call = false;
                let id = is_recent.then_some(&call.id);
                let function_call = object! {"id": id, "name": sent_name(&call.name), "args": arguments(call)};
                parts.push(object! {"functionCall": function_call, "thoughtSignature": signature});
            }
            Part::Result(result) => {
                let id = is_recent.then_some(&result.call);
                let key = if result.outcome == Outcome::Ok { "output" } else { "error" };
                let response =
                    object! {"id": id, "name": sent_name(&result.name), "response": object! {}.with(key, &result.text)};
                let mut images = Vec::new();
                while let Some((Part::Image(image), _)) = described.peek().filter(|_| setup.has(Quirk::ImagesInResults))
                {
                    images.push(inline_image(image));
                    described.next();
                }
                parts.push(object! {"functionResponse": response.with("parts", Json::list_or_absent(images))});
            }
            _ => {}
        }
    }
    object! {"role": if turn.is_user { "user" } else { "model" }, "parts": Json::list_or_absent(parts)}
}

#[derive(Default)]
struct ReplyDecoder {
    /// Where the state of the open text is. Its signature comes last, often on an empty part.
    text_state: Option<usize>,
}

impl Decoder for ReplyDecoder {
    fn event(&mut self, data: &str, draft: &mut Draft) -> Result<(), Failure> {
        let event = parse_event(data)?;
        let usage = &event["usageMetadata"];
        if let Some(input) = usage["promptTokenCount"].as_u64() {
            let output = number(&usage["candidatesTokenCount"]).saturating_add(number(&usage["thoughtsTokenCount"]));
            let mut total = draft.usage_of_earlier_pages;
            total += Usage { input, cached: number(&usage["cachedContentTokenCount"]), output, ..Usage::default() };
            draft.usage = Some(total);
        }
        if let Some(reason) = event["promptFeedback"]["blockReason"].as_str() {
            return Err(Failure {
                kind: FailureKind::BadRequest,
                message: format!("the provider blocked the prompt ({reason})"),
            });
        }
        let candidate = &event["candidates"][0];
        for part in list(&candidate["content"]["parts"]) {
            self.part(part, draft);
        }
        match (text(&candidate["finishReason"]), candidate["continuationToken"].as_str()) {
            ("CONTINUATION", Some(token)) => draft.next_page = Some(token.into()),
            (word, _) => draft.end(word, text(&candidate["finishMessage"])),
        }
        Ok(())
    }
}

impl ReplyDecoder {
    fn part(&mut self, part: &Value, draft: &mut Draft) {
        let signature = part["thoughtSignature"].as_str().map(|signature| json!({"thoughtSignature": signature}));
        draft.size += text(&part["thoughtSignature"]).len();
        if let Some(call) = part.get("functionCall") {
            self.text_state = None;
            draft.open(Block::State(signature.unwrap_or_default()));
            let place = draft.call(text(&call["id"]), own_name(text(&call["name"])));
            if !call["args"].is_null() {
                draft.arguments(place, &call["args"].to_string());
            }
        } else if part["thought"] == true {
            self.text_state = None;
            draft.reasoning(text(&part["text"]));
        } else {
            if !text(&part["text"]).is_empty() {
                // The text may go on from the page before.
                let of_open_text =
                    matches!(draft.blocks[..], [.., Block::State(_), Block::Text(_)]).then(|| draft.blocks.len() - 2);
                self.text_state =
                    self.text_state.or(of_open_text).or_else(|| Some(draft.open(Block::State(Value::Null))));
                draft.text(text(&part["text"]));
            }
            if let Some(signature) = signature
                && let Some(state) = self.text_state.and_then(|place| draft.state_at(place))
            {
                *state = signature;
            }
        }
    }
}
