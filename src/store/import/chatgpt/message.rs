//! The messages of a ChatGPT export.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use crate::session::{Part, Text};
use crate::store::import::Builder;
use crate::store::import::builder::INJECTED;
use crate::store::import::json::{any_field, items, string};

/// ChatGPT draws citations and widgets in place of these private characters and what they enclose.
static MARKS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\x{e200}[^\x{e201}]*\x{e201}|[\x{e203}-\x{e206}]").expect("a valid pattern"));

/// The thoughts of the first reasoning models are filed under this name.
const THINKING_TOOL: &str = "a8km123";

const TEXT_KEYS: [&str; 3] = ["parts", "text", "result"];

fn role(message: &Value) -> &str {
    string(&message["author"], &["role"])
}

/// Messages that follow one another without a fork.
pub fn read_run<'a>(messages: impl Iterator<Item = &'a Value>, builder: &mut Builder) {
    let messages: Vec<&Value> = messages.filter(|message| message.is_object()).collect();
    // It comes in messages of its own, before the reply.
    let mut reasoning = Vec::new();
    for group in messages.chunk_by(|message, next| role(message) == "tool" && role(next) == "tool") {
        let message = group[0];
        let content = &message["content"];
        match (role(message), string(content, &["content_type"])) {
            (_, "user_editable_context") => read_instructions(content, builder),
            ("tool", _) if message["author"]["name"] == THINKING_TOOL => reasoning
                .extend(group.iter().flat_map(|message| items(&message["content"]["parts"])).filter_map(Value::as_str)),
            ("tool", _) => read_result(group, builder),
            ("assistant", "thoughts") => {
                reasoning.extend(items(&content["thoughts"]).iter().map(|thought| string(thought, &["content"])))
            }
            // It says only how long the model thought.
            ("assistant", "reasoning_recap") => {}
            (role, kind) => {
                let text = text_of(message, builder);
                let is_hidden = message["metadata"]["is_visually_hidden_from_conversation"] == true;
                match role {
                    _ if text.trim().is_empty() && !items(&content["parts"]).is_empty() => {}
                    "assistant" if is_call(message) => read_call(message, &text, builder),
                    _ if text.trim().is_empty() => builder.skip_named(kind, "message"),
                    "assistant" if !is_hidden => read_reply(&text, &std::mem::take(&mut reasoning), builder),
                    "user" if !is_hidden => builder.user_text(&text),
                    "system" | "user" | "assistant" => builder.skip(INJECTED),
                    other => builder.skip_named(other, "message"),
                }
            }
        }
    }
    builder.skip_many("thought without a reply", reasoning.len());
}

/// The user's custom instructions.
fn read_instructions(content: &Value, builder: &mut Builder) {
    for text in ["user_profile", "user_instructions"].map(|key| string(content, &[key])) {
        if !text.trim().is_empty() && !builder.system.iter().any(|known| known == text) {
            builder.system.push(text.into());
        }
    }
}

/// An export keeps uploads and pictures in other files, so they are only counted.
fn text_of(message: &Value, builder: &mut Builder) -> String {
    let content = &message["content"];
    let is_image = |file: &&Value| string(file, &["mime_type", "mimeType"]).starts_with("image/");
    builder.skip_many(
        "uploaded file",
        items(&message["metadata"]["attachments"]).iter().filter(|file| !is_image(file)).count(),
    );
    let mut texts = Vec::new();
    for part in items(any_field(content, &TEXT_KEYS).unwrap_or(&Value::Null)) {
        match (part.as_str().or(part["text"].as_str()), string(part, &["content_type"])) {
            (Some(text), _) => texts.push(text),
            (None, "image_asset_pointer") => builder.skip("linked image"),
            (None, other) => builder.skip_named(other, "part"),
        }
    }
    let text = texts.join("\n");
    // People may type such characters too.
    if role(message) == "user" {
        let has_only_uploads = text.trim().is_empty() && items(&content["parts"]).iter().any(Value::is_object);
        return if has_only_uploads { "[an upload that was not imported]".into() } else { text };
    }
    let references = items(&message["metadata"]["content_references"]);
    let in_markdown = |mark: &regex::Captures| {
        let reference = references.iter().find(|reference| reference["matched_text"] == mark[0]);
        let shown = reference
            .and_then(|reference| reference["alt"].as_str())
            .map(Into::into)
            .or_else(|| name_of_entity(&mark[0]));
        builder.skip_many("citation or widget", (shown.is_none() && mark[0].starts_with('\u{e200}')).into());
        shown.unwrap_or_default()
    };
    if text.is_ascii() { text } else { MARKS.replace_all(&text, in_markdown).into_owned() }
}

/// It stands in a sentence, as `["city", "Paris", 0]`.
fn name_of_entity(mark: &str) -> Option<String> {
    let fields = mark.strip_prefix("\u{e200}entity\u{e202}")?.strip_suffix('\u{e201}')?;
    serde_json::from_str::<Value>(fields).ok()?[1].as_str().map(Into::into)
}

fn is_call(message: &Value) -> bool {
    !matches!(string(message, &["recipient"]), "" | "all")
}

fn read_call(message: &Value, input: &str, builder: &mut Builder) {
    let call = json!({"id": message["id"], "name": message["recipient"], "input": input});
    if let Some(call) = builder.call(&call) {
        builder.extend_reply(call);
    }
}

fn read_reply(text: &str, reasoning: &[&str], builder: &mut Builder) {
    let reasoning = (!reasoning.is_empty()).then(|| Part::Reasoning(Text::new(&reasoning.join("\n\n"))));
    builder.reply(reasoning.into_iter().chain([Part::text(text)]).collect());
}

/// A tool may answer one call in several messages.
fn read_result(messages: &[&Value], builder: &mut Builder) {
    for unread in messages.iter().filter(|message| any_field(&message["content"], &TEXT_KEYS).is_none()) {
        builder.skip_named(string(&unread["content"], &["content_type"]), "result");
    }
    let texts: Vec<String> = messages.iter().map(|message| text_of(message, builder)).collect();
    let text = texts.join("\n");
    let last_call = builder.messages.last().and_then(|reply| reply.calls().last()).map(|call| call.id.clone());
    match last_call {
        Some(id) => builder.result(&id, &text.trim().into(), false),
        None if text.trim().is_empty() => {}
        None => builder.skip("result without a call"),
    }
}
