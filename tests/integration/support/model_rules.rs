//! What particular models and APIs refuse, by their makers' SDKs and by LiteLLM. None of it is read from our catalogue.

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::Value;

use super::request::{Item, list, text};
use super::{Api, Request};

/// By the start of a model's name.
const REFUSED_LEVELS: [(&str, &[&str]); 6] = [
    ("gpt-6.2-sol", &["none", "minimal"]),
    ("gpt-5.", &["minimal"]),
    ("claude-opus-4-6", &["xhigh", "minimal"]),
    ("claude-sonnet-4-6", &["xhigh", "minimal"]),
    ("openai/gpt-oss", &["none", "minimal", "xhigh", "max"]),
    ("gemini-3.8", &["minimal", "xhigh", "max"]),
];
const WITHOUT_TEMPERATURE: [&str; 4] = ["claude-sonnet-5", "claude-opus-5", "claude-opus-4-7", "gpt-6.2"];

pub fn check(request: &Request) -> Result<()> {
    check_settings(request)?;
    check_history(request)?;
    check_tools(request)?;
    check_images(request)
}

fn check_settings(request: &Request) -> Result<()> {
    let (model, body) = (request.model(), request.json());
    let level = request.think_level();
    let is_refused = |(start, levels): &(&str, &[&str])| model.starts_with(start) && levels.contains(&&*level);
    ensure!(!REFUSED_LEVELS.iter().any(is_refused), "{model} has no level {level}");
    let takes_temperature = !WITHOUT_TEMPERATURE.iter().any(|start| model.starts_with(start));
    ensure!(takes_temperature || body["temperature"].is_null(), "{model} takes no temperature");
    ensure!(model != "claude-sonnet-5-5" || body["thinking"]["type"] != "disabled", "use between_tools");
    let has_chat_tools = request.api() == Api::Chat && !request.tools().is_empty();
    ensure!(
        !(has_chat_tools && model.starts_with("gpt-6.2")),
        "Function tools with reasoning_effort are not supported for {model} in /v1/chat/completions. Please use /v1/responses instead."
    );
    Ok(())
}

fn check_history(request: &Request) -> Result<()> {
    let (model, messages) = (request.model(), request.messages());
    let replies = || messages.iter().filter(|message| message["role"] == "assistant");
    if model.starts_with("mistral") {
        let has_prompt_after_result =
            messages.windows(2).any(|pair| pair[0]["role"] == "tool" && pair[1]["role"] == "user");
        ensure!(!has_prompt_after_result, "Unexpected role 'user' after role 'tool'");
        let mut ids = replies().flat_map(|reply| list(&reply["tool_calls"])).map(|call| text(&call["id"]));
        ensure!(ids.all(|id| id.len() == 9), "Tool call id must be a-z, A-Z, 0-9, with a length of 9");
    }
    if model.starts_with("deepseek") && !request.tools().is_empty() {
        let has_reasoning = replies().all(|reply| !text(&reply["reasoning_content"]).is_empty());
        ensure!(has_reasoning, "The reasoning_content in the thinking mode must be passed back to the API");
    }
    if request.api() == Api::Gemini {
        let is_result = |item: &Item| matches!(item, Item::Result(..));
        let is_mixed = |items: &[Item]| items.iter().any(is_result) && !items.iter().all(is_result);
        ensure!(!request.turns().iter().any(|turn| is_mixed(&turn.items)), "a functionResponse stands beside text");
    }
    if request.api() == Api::Responses {
        let is_whole =
            |reply: &Value| reply["content"].is_string() || reply["id"].is_string() && reply["status"].is_string();
        ensure!(replies().all(is_whole), "an output message lacks its id or status");
    }
    Ok(())
}

fn check_tools(request: &Request) -> Result<()> {
    let tools = &request.json()["tools"];
    for tool in list(tools[0].get("functionDeclarations").unwrap_or(tools)) {
        let tool = tool.get("function").unwrap_or(tool);
        let name = text(&tool["name"]);
        let schema =
            ["parameters", "input_schema", "parametersJsonSchema"].iter().find_map(|key| tool.get(key)).unwrap();
        let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
        ensure!(starts_well || request.api() != Api::Gemini, "the name {name} starts badly");
        ensure!(schema["type"] == "object", "the schema of {name} is no object");
        ensure!(["oneOf", "anyOf", "allOf"].iter().all(|key| schema[key].is_null()), "{name} has variants at its root");
        ensure!(!schema.to_string().contains("\\\\p{"), "a pattern of {name} is not a regex");
    }
    Ok(())
}

fn check_images(request: &Request) -> Result<()> {
    let blocks = request.messages().iter().flat_map(|message| list(&message["content"]));
    let images: Vec<&Value> = blocks.filter(|block| block["type"] == "image").collect();
    let has_large_window = request.model().contains("-5") && !request.model().contains("-4-5");
    let most = if has_large_window { 600 } else { 100 };
    ensure!(images.len() <= most, "Too much media: 0 document pages + {} images > {most}", images.len());
    ensure!(
        request.api() != Api::Anthropic || images.is_empty() || request.body.len() <= 32_000_000,
        "request_too_large"
    );
    let most = if images.len() > 20 { 2000 } else { 8000 };
    for data in images.iter().map(|block| text(&block["source"]["data"])) {
        ensure!(data.len() <= 5 << 20, "image exceeds 5 MB maximum");
        let reader =
            image::ImageReader::new(std::io::Cursor::new(BASE64_STANDARD.decode(data)?)).with_guessed_format()?;
        let (width, height) = reader.into_dimensions().unwrap_or_default();
        ensure!(width.max(height) <= most, "image dimensions exceed max allowed size: {most} pixels");
    }
    Ok(())
}
