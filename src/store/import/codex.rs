//! Codex rollouts: a linear log of Responses items, with events that repeat or rewind them.

use anyhow::{Context, Result};
use serde_json::Value;

use super::builder::{items, string};
use super::{Builder, Lines};
use crate::session::Role;

const INJECTED: &[&str] = &[
    "<environment_context>",
    "<user_instructions>",
    "# AGENTS.md instructions",
    "<turn_aborted>",
    "<skill>",
    "<user_shell_command>",
    "<subagent_notification>",
];

pub fn read(lines: &Lines, builder: &mut Builder) -> Result<&'static str> {
    let lines = lines.all()?;
    let any = |test: &dyn Fn(&Value) -> bool| lines.iter().any(|(_, line)| test(line.get("payload").unwrap_or(line)));
    let has_items = any(&|payload| payload["type"] == "message");
    let has_events = any(&|payload| payload["type"] == "user_message");
    for (number, line) in &lines {
        let payload = &line["payload"];
        let read = match (string(line, &["type"]), string(payload, &["type"])) {
            ("response_item", _) => item(payload, builder),
            ("compacted", _) => compacted(payload, builder),
            ("event_msg", "thread_rolled_back") => {
                roll_back(payload["num_turns"].as_u64().unwrap_or(0) as usize, builder);
                Ok(())
            }
            ("event_msg", kind @ ("user_message" | "agent_message")) if !has_items => {
                say(kind == "user_message", &payload["message"], builder)
            }
            ("event_msg", "item_completed") if !has_items && !has_events => match string(&payload["item"], &["type"]) {
                kind @ ("UserMessage" | "AgentMessage") => {
                    say(kind == "UserMessage", &payload["item"]["content"], builder)
                }
                _ => Ok(()),
            },
            // Files from 2025 hold bare items.
            _ if payload.is_null() => item(line, builder),
            _ => Ok(()),
        };
        read.with_context(|| format!("line {number}"))?;
    }
    Ok("codex")
}

fn say(is_user: bool, content: &Value, builder: &mut Builder) -> Result<()> {
    let parts = builder.parts(content, if is_user { INJECTED } else { &[] })?;
    builder.say(if is_user { Role::User } else { Role::Assistant }, parts);
    Ok(())
}

fn item(item: &Value, builder: &mut Builder) -> Result<()> {
    match (string(item, &["type"]), string(item, &["role"])) {
        ("message", role @ ("user" | "assistant")) => say(role == "user", &item["content"], builder)?,
        ("message", _) => builder.skip("injected note"),
        ("function_call" | "custom_tool_call" | "local_shell_call", _) => {
            let call = builder.call(item);
            builder.extend_reply(call);
        }
        ("function_call_output" | "custom_tool_call_output", _) => {
            builder.result(string(item, &["call_id"]), &item["output"], false)
        }
        ("reasoning", _) => builder.skip("opaque reasoning item"),
        ("", _) => {}
        _ => builder.skip("other item"),
    }
    Ok(())
}

fn roll_back(turns: usize, builder: &mut Builder) {
    let prompts = (0..builder.messages.len()).rev().filter(|&index| builder.messages[index].role == Role::User);
    if let Some(start) = prompts.take(turns).last() {
        let count = builder.messages.drain(start..).count();
        builder.skip_many("rolled-back message", count);
    }
}

fn compacted(payload: &Value, builder: &mut Builder) -> Result<()> {
    let (summary, replacement) = (string(payload, &["message"]), items(&payload["replacement_history"]));
    if summary.is_empty() && (replacement.is_empty() || replacement.iter().any(|item| item["type"] == "compaction")) {
        builder.skip("encrypted summary (the history before it is kept)");
        return Ok(());
    }
    let gone = builder.messages.extract_if(.., |message| !replacement.is_empty() || message.role != Role::User).count();
    builder.skip_many("message behind a summary", gone);
    if replacement.is_empty() {
        builder.user_text(summary);
    }
    replacement.iter().try_for_each(|each| item(each, builder))
}
