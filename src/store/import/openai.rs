//! Formats made of OpenAI-style messages: one a line, fine-tuning, ShareGPT and Enkaidu.

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::builder::{field, items, plain_text, string};
use super::{Builder, Lines};
use crate::session::{Part, Role, Text};
use crate::words;

pub fn plain(lines: &Lines, builder: &mut Builder) -> Result<&'static str> {
    for record in lines.values() {
        let (number, record) = record?;
        message(&record, builder).with_context(|| format!("line {number}"))?;
    }
    Ok("openai-messages")
}

pub fn collection(lines: &Lines, chosen: usize, builder: &mut Builder) -> Result<&'static str> {
    let mut format = "";
    for (position, record) in (1..).zip(lines.values()) {
        let (number, record) = record?;
        let (kind, messages) = match (field(&record, "messages"), field(&record, "conversations")) {
            (Some(Value::Array(messages)), _) => ("openai-finetune", messages),
            (_, Some(Value::Array(messages))) => ("sharegpt", messages),
            _ => bail!("line {number}: expected a list under `messages` or `conversations`"),
        };
        if position == chosen {
            format = kind;
            builder.system.extend(field(&record, "system").map(plain_text).filter(|text| !text.is_empty()));
            builder.skip_many(
                "list of tool definitions",
                field(&record, "tools").or(field(&record, "functions")).iter().count(),
            );
            messages.iter().zip(1..).try_for_each(|(item, index)| {
                message(item, builder).with_context(|| format!("line {number}, message {index}"))
            })?;
        }
    }
    Ok(format)
}

pub fn enkaidu(lines: &Lines, builder: &mut Builder) -> Result<&'static str> {
    for (number, record) in lines.all()? {
        builder.skip_many("Enkaidu MCP server", items(&record["mcp_servers"]).len());
        builder.skip_many("Enkaidu toolset", items(&record["toolsets"]).len());
        for entry in items(&record["messages"]) {
            message(&entry["message"], builder).with_context(|| format!("line {number}"))?;
        }
    }
    Ok("enkaidu")
}

pub fn message(message: &Value, builder: &mut Builder) -> Result<()> {
    let given = field(message, "content").or(field(message, "value"));
    let content = given.unwrap_or(&Value::Null);
    let role = string(message, &["role", "from"]).trim().to_lowercase();
    match role.as_str() {
        "system" | "developer" => builder.system.push(plain_text(content)),
        "user" | "human" => {
            anyhow::ensure!(given.is_some() || message.get("content").is_some(), "the message has no `content`");
            for block in items(content).iter().filter(|block| block["type"] == "tool_result") {
                builder.result(string(block, &["tool_use_id"]), &block["content"], block["is_error"] == true);
            }
            let mut parts = builder.parts(content, &[])?;
            parts.extend(items(&message["images"]).iter().filter_map(|image| builder.image(image)));
            builder.say(Role::User, parts);
        }
        "assistant" | "gpt" | "model" | "ai" | "bot" | "chatgpt" => {
            let reasoning = Some(string(message, &["reasoning_content", "reasoning"])).filter(|text| !text.is_empty());
            let mut parts = Vec::from_iter(reasoning.map(|text| Part::Reasoning(Text::new(text))));
            parts.extend(builder.parts(given.unwrap_or(&message["refusal"]), &[])?);
            parts.extend(
                items(&message["tool_calls"])
                    .iter()
                    .chain(items(&message["function_call"]))
                    .map(|call| builder.call(call)),
            );
            builder.say(Role::Assistant, parts);
        }
        "function_call" => {
            let calls: Value = serde_json::from_str(&plain_text(content)).context("a function_call must hold JSON")?;
            let parts = items(&calls).iter().map(|call| builder.call(call)).collect();
            builder.say(Role::Assistant, parts);
        }
        "tool" | "function" | "observation" => builder.result(string(message, &["tool_call_id"]), content, false),
        "" => bail!("the message has no `role`"),
        other => bail!(words::unknown("role", other, ["system", "developer", "user", "assistant", "tool"])),
    }
    Ok(())
}
