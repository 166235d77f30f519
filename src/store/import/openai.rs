//! Formats made of OpenAI-style messages: one a line, fine-tuning, ShareGPT and Enkaidu.

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::builder::UNREADABLE;
use super::json::{any_field, field, image_source, items, string};
use super::notes::keep_all;
use super::{Builder, Lines, SALVAGE_ADVICE};
use crate::format::words;
use crate::session::{Part, Text};

const CONTENT_KEYS: [&str; 4] = ["content", "value", "text", "parts"];

/// Why a message was not read.
enum MessageError {
    NoRole,
    UnknownRole(String),
    NoContent,
    BrokenCall,
}

impl MessageError {
    fn explain(&self) -> String {
        match self {
            MessageError::NoRole => "the message has no `role`".into(),
            MessageError::UnknownRole(role) => {
                words::unknown("role", role, ["system", "developer", "user", "assistant", "tool"])
            }
            MessageError::NoContent => "the message has no `content`".into(),
            MessageError::BrokenCall => "a function_call must hold JSON".into(),
        }
    }

    fn count(&self, builder: &mut Builder) {
        match self {
            MessageError::NoRole => builder.skip("message without a role"),
            MessageError::UnknownRole(role) => builder.skip_named(role, "message"),
            MessageError::NoContent | MessageError::BrokenCall => builder.skip(UNREADABLE),
        }
    }
}

/// Reads a message that a tool wrote. What is unknown in it is newer than this reader, and is counted.
pub fn recorded_message(message: &Value, builder: &mut Builder) {
    if let Err(error) = read_message(message, builder) {
        error.count(builder);
    }
}

/// Reads a message that a person may have written, and can mend when told its `place`.
fn written_message(message: &Value, place: impl Fn() -> String, salvage: bool, builder: &mut Builder) -> Result<()> {
    match read_message(message, builder) {
        Ok(()) => {}
        Err(error) if salvage => error.count(builder),
        Err(error) => bail!("{}: {}. {SALVAGE_ADVICE}", place(), error.explain()),
    }
    Ok(())
}

pub fn plain(lines: &Lines, salvage: bool, builder: &mut Builder) -> Result<&'static str> {
    for record in lines.values() {
        let (number, record) = record?;
        written_message(&record, || format!("line {number}"), salvage, builder)?;
    }
    Ok("openai-messages")
}

pub fn collection(lines: &Lines, salvage: bool, builder: &mut Builder) -> Result<&'static str> {
    let (number, record) = lines.values().next().context("the file is empty")??;
    let (format, messages) = match (field(&record, "messages"), field(&record, "conversations")) {
        (Some(Value::Array(messages)), _) => ("openai-finetune", messages),
        (_, Some(Value::Array(messages))) => ("sharegpt", messages),
        _ => bail!("line {number}: expected a list under `messages` or `conversations`"),
    };
    if let Some(system) = field(&record, "system").filter(|system| *system != "") {
        builder.system_text(system);
    }
    if any_field(&record, &["tools", "functions"]).is_some() {
        builder.skip("list of tool definitions");
    }
    builder.skip_many("ranked answer", items(&record["chosen"]).len() + items(&record["rejected"]).len());
    builder.skip_many("linked image", items(&record["images"]).len());
    for (index, message) in (1..).zip(messages) {
        written_message(message, || format!("line {number}, message {index}"), salvage, builder)?;
    }
    Ok(format)
}

pub fn enkaidu(lines: &Lines, builder: &mut Builder) -> Result<&'static str> {
    for (_, record) in lines.all()? {
        if ["app", "mcp_servers", "toolsets", "messages"].iter().all(|key| record.get(key).is_none()) {
            builder.skip_named(string(&record, &["type", "format"]), "record");
        }
        builder.skip_many("Enkaidu MCP server", items(&record["mcp_servers"]).len());
        builder.skip_many("Enkaidu toolset", items(&record["toolsets"]).len());
        for entry in items(&record["messages"]) {
            recorded_message(field(entry, "message").unwrap_or(entry), builder);
        }
    }
    Ok("enkaidu")
}

fn read_message(message: &Value, builder: &mut Builder) -> Result<(), MessageError> {
    let given = any_field(message, &CONTENT_KEYS).or(field(&message["message"], "content"));
    let content = given.unwrap_or(&Value::Null);
    let role = string(message, &["role", "from"]).trim().to_lowercase();
    match role.as_str() {
        "system" | "developer" => builder.system_text(content),
        "user" | "human" if given.is_none() && message.get("content").is_none() => return Err(MessageError::NoContent),
        "user" | "human" => {
            let as_block = |image: &Value| serde_json::json!({"type": "image", "source": image_source(image)});
            let images: Vec<_> = items(&message["images"]).iter().map(as_block).collect();
            builder.prompt(items(content).iter().chain(&images), keep_all);
        }
        "assistant" | "gpt" | "model" | "ai" | "bot" | "chatgpt" => read_reply(message, content, builder),
        "function_call" => {
            let calls: Value =
                serde_json::from_str(&builder.plain_text(content)).map_err(|_| MessageError::BrokenCall)?;
            let parts = items(&calls).iter().filter_map(|call| builder.call(call)).collect();
            builder.reply(parts);
        }
        "tool" | "function" | "observation" => builder.result(string(message, &["tool_call_id"]), content, false),
        "" => return Err(MessageError::NoRole),
        _ => return Err(MessageError::UnknownRole(role)),
    }
    Ok(())
}

fn read_reply(message: &Value, content: &Value, builder: &mut Builder) {
    let mut parts = Vec::new();
    let reasoning = string(message, &["reasoning_content", "reasoning", "thinking"]);
    if !reasoning.is_empty() {
        parts.push(Part::Reasoning(Text::new(reasoning)));
    }
    parts.extend(builder.parts(content));
    parts.extend(builder.parts(&message["refusal"]));
    for call in items(&message["tool_calls"]).iter().chain(items(&message["function_call"])) {
        parts.extend(builder.call(call));
    }
    builder.reply(parts);
}
