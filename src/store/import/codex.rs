//! Codex rollouts: a linear log of Responses items, with events that repeat or rewind them.

use std::collections::HashSet;

use anyhow::Result;
use serde_json::Value;

use super::builder::INJECTED;
use super::json::{block_text, items, string};
use super::notes::{self, Delimiters, TypedText};
use super::{Builder, Lines};
use crate::session::Role;

const NOTES: [Delimiters; 7] = [
    ("<environment_context>", "</environment_context>"),
    ("<user_instructions>", "</user_instructions>"),
    ("# AGENTS.md instructions", "</INSTRUCTIONS>"),
    ("<turn_aborted>", "</turn_aborted>"),
    ("<skill>", "</skill>"),
    ("<user_shell_command>", "</user_shell_command>"),
    ("<subagent_notification>", "</subagent_notification>"),
];
/// Types of record that hold no message.
const BOOKKEEPING: [&str; 3] = ["session_meta", "turn_context", "world_state"];

/// The kinds of record that a file may repeat a message in, the fullest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum MessageSource {
    Item,
    Event,
    Completion,
}

struct RecordedMessage<'a> {
    source: MessageSource,
    role: Role,
    content: &'a Value,
}

impl<'a> RecordedMessage<'a> {
    fn in_line(line: &'a Value) -> Option<Self> {
        if let Some(item) = item_in(line) {
            return Self::in_item(item);
        }
        let event = line.get("payload").filter(|_| line["type"] == "event_msg")?;
        let completed = &event["item"];
        let message = |source, role, content| Some(Self { source, role, content });
        match (string(event, &["type"]), string(completed, &["type"])) {
            ("user_message", _) => message(MessageSource::Event, Role::User, &event["message"]),
            ("agent_message", _) => message(MessageSource::Event, Role::Assistant, &event["message"]),
            ("item_completed", "UserMessage") => message(MessageSource::Completion, Role::User, &completed["content"]),
            ("item_completed", "AgentMessage") => {
                message(MessageSource::Completion, Role::Assistant, &completed["content"])
            }
            _ => None,
        }
    }

    fn in_item(item: &'a Value) -> Option<Self> {
        let role = match (string(item, &["type"]), string(item, &["role"])) {
            ("message" | "", "user") => Role::User,
            ("message" | "", "assistant") => Role::Assistant,
            _ => return None,
        };
        Some(Self { source: MessageSource::Item, role, content: &item["content"] })
    }

    /// Each block's text without notes, and then all of them as one.
    fn texts(&self) -> Vec<String> {
        let blocks = items(self.content).iter().filter_map(block_text);
        let mut texts: Vec<_> = blocks.map(|text| notes::split(text, &NOTES).0.trim().to_owned()).collect();
        texts.push(texts.concat());
        texts
    }

    fn is_only_notes(&self) -> bool {
        let is_note = |block| block_text(block).is_some_and(|text| notes::split(text, &NOTES).0.trim().is_empty());
        items(self.content).iter().all(is_note)
    }

    fn load(&self, builder: &mut Builder) {
        if self.role == Role::User {
            builder.prompt(items(self.content), remove_notes);
        } else {
            let parts = builder.parts(self.content);
            builder.reply(parts);
        }
    }
}

/// Which records the conversation is taken from, and the texts that they hold.
struct Sources {
    of_prompts: MessageSource,
    of_replies: MessageSource,
    texts: HashSet<String>,
}

impl Sources {
    fn choose(lines: &[(usize, Value)]) -> Self {
        let messages: Vec<_> = lines.iter().filter_map(|(_, line)| RecordedMessage::in_line(line)).collect();
        let fullest = |role: Role| {
            let of_role = messages.iter().filter(|message| message.role == role && !message.is_only_notes());
            of_role.map(|message| message.source).min().unwrap_or(MessageSource::Item)
        };
        let mut sources =
            Self { of_prompts: fullest(Role::User), of_replies: fullest(Role::Assistant), texts: HashSet::new() };
        for message in &messages {
            if sources.takes(message) {
                sources.texts.extend(message.texts());
            }
        }
        sources
    }

    fn takes(&self, message: &RecordedMessage) -> bool {
        let chosen = if message.role == Role::User { self.of_prompts } else { self.of_replies };
        message.source <= chosen
    }
}

fn remove_notes(text: &str) -> TypedText {
    let (text, notes) = notes::split(text, &NOTES);
    TypedText { text: text.into(), notes: notes.len() }
}

fn item_in(line: &Value) -> Option<&Value> {
    match (string(line, &["type"]), &line["payload"]) {
        // Files from 2025 hold bare items.
        (_, Value::Null) => Some(line),
        ("response_item" | "", payload) => Some(payload),
        _ => None,
    }
}

fn is_bookkeeping(line: &Value) -> bool {
    let is_from_2025 = line.get("record_type").is_some() || line.get("instructions").is_some();
    BOOKKEEPING.contains(&string(line, &["type"])) || is_from_2025 && line.get("content").is_none()
}

pub fn read(lines: &Lines, builder: &mut Builder) -> Result<&'static str> {
    let lines = lines.all()?;
    let sources = Sources::choose(&lines);
    for (_, line) in lines.iter().filter(|(_, line)| !is_bookkeeping(line)) {
        if let Some(message) = RecordedMessage::in_line(line) {
            if sources.takes(&message) {
                message.load(builder);
            } else if message.texts().last().is_some_and(|whole| !sources.texts.contains(whole)) {
                builder.skip("message that only an event holds");
            }
        } else if let Some(item) = item_in(line) {
            read_item(item, builder);
        } else {
            match string(line, &["type"]) {
                "compacted" => read_compaction(&line["payload"], builder),
                "event_msg" => read_event(&line["payload"], sources.of_replies, builder),
                other => builder.skip_named(other, "record"),
            }
        }
    }
    Ok("codex")
}

/// Most events only report on items.
fn read_event(event: &Value, source: MessageSource, builder: &mut Builder) {
    match string(event, &["type"]) {
        "thread_rolled_back" => match event["num_turns"].as_u64() {
            Some(turns) => roll_back(turns as usize, builder),
            None => builder.skip("unreadable rollback (its turns are kept)"),
        },
        "item_completed" if source == MessageSource::Completion => {
            builder.skip_named(string(&event["item"], &["type"]), "item")
        }
        _ => {}
    }
}

fn read_item(item: &Value, builder: &mut Builder) {
    if let Some(message) = RecordedMessage::in_item(item) {
        return message.load(builder);
    }
    match (string(item, &["type"]), string(item, &["role"])) {
        ("message" | "", "developer" | "system") => builder.skip(INJECTED),
        ("message", role) => builder.skip_named(role, "message"),
        ("", role) if !role.is_empty() => builder.skip_named(role, "message"),
        ("function_call" | "custom_tool_call" | "local_shell_call", _) => {
            if let Some(call) = builder.call(item) {
                builder.extend_reply(call);
            }
        }
        ("function_call_output" | "custom_tool_call_output", _) => {
            builder.result(string(item, &["call_id"]), &item["output"], false)
        }
        ("reasoning", _) => builder.skip("opaque reasoning item"),
        (other, _) => builder.skip_named(other, "item"),
    }
}

fn roll_back(turns: usize, builder: &mut Builder) {
    let prompts = (0..builder.messages.len()).rev().filter(|&index| builder.messages[index].role == Role::User);
    if let Some(start) = prompts.take(turns).last() {
        let count = builder.messages.drain(start..).count();
        builder.skip_many("rolled-back message", count);
    }
}

fn read_compaction(payload: &Value, builder: &mut Builder) {
    let summary = string(payload, &["message"]);
    let replacement = items(&payload["replacement_history"]);
    let is_encrypted =
        summary.is_empty() && (replacement.is_empty() || replacement.iter().any(|item| item["type"] == "compaction"));
    if is_encrypted && !builder.messages.is_empty() {
        return builder.skip("encrypted summary (the history before it is kept)");
    }
    // Without a replacement, Codex keeps the prompts.
    let count_before = builder.messages.len();
    builder.messages.retain(|message| replacement.is_empty() && message.role == Role::User);
    builder.skip_many("message behind a summary", count_before - builder.messages.len());
    for item in replacement {
        read_item(item, builder);
    }
    let holds_summary = builder.messages.iter().any(|message| message.text().contains(summary.trim()));
    if replacement.is_empty() || !holds_summary {
        builder.user_text(summary);
    }
}
