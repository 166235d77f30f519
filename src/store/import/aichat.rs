//! aichat's sessions, in YAML.

use std::io::Cursor;

use anyhow::{Context, Result};
use serde_json::Value;

use super::json::{items, string};
use super::{Builder, Lines, openai};

/// The session is put under this key, so that it passes for a record like any other tool's.
pub const KEY_OF_SESSION: &str = "aichat session";
/// How many times longer it may be as JSON. Only aliases, which aichat never writes, could make it more.
const MOST_GROWTH: usize = 6;

pub fn recognises(text: &str) -> bool {
    let has_key = |key: &str| text.lines().any(|line| line.starts_with(key));
    !text.trim_start().starts_with(['{', '[']) && has_key("model:") && has_key("messages:")
}

pub fn as_json(text: &str) -> Result<String> {
    let mut json = Cursor::new(vec![0; text.len() * MOST_GROWTH].into_boxed_slice());
    let yaml = yaml_serde::Deserializer::from_str(text);
    serde_transcode::transcode(yaml, &mut serde_json::Serializer::new(&mut json))
        .context("it is not valid YAML, or its aliases make it far larger")?;
    let session = str::from_utf8(&json.get_ref()[..json.position() as usize])?;
    Ok(format!("{{\"{KEY_OF_SESSION}\": {session}}}"))
}

pub fn read(lines: &Lines, builder: &mut Builder) -> Result<&'static str> {
    for (_, record) in lines.all()? {
        let session = &record[KEY_OF_SESSION];
        for message in items(&session["compressed_messages"]).iter().chain(items(&session["messages"])) {
            if message["content"]["tool_results"].is_array() {
                read_calls(&message["content"], builder);
            } else if message["role"] == "system" && !builder.messages.is_empty() {
                read_summary(string(message, &["content"]), builder);
            } else {
                openai::recorded_message(message, builder);
            }
        }
    }
    Ok("aichat")
}

/// It follows the system prompt, in one message.
fn read_summary(text: &str, builder: &mut Builder) {
    let system = builder.system.first().map_or("", String::as_str);
    let summary = text.strip_prefix(system).unwrap_or(text);
    builder.summary(summary);
}

fn read_calls(content: &Value, builder: &mut Builder) {
    let results = items(&content["tool_results"]);
    let mut parts = builder.parts(&content["text"]);
    parts.extend(results.iter().filter_map(|result| builder.call(&result["call"])));
    builder.reply(parts);
    for result in results {
        builder.result("", &result["output"], false);
    }
}
