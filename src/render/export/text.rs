//! Markdown, JSON and fine-tuning lines.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::items::{Item, arguments, speaker};
use crate::provider::{HistoryEntry, api};
use crate::session::{Abilities, Message, Part, Role, Session, Setup};
use crate::words;

fn fenced(text: &str, language: &str) -> String {
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end_matches('\n'))
}

fn section(message: &Message) -> String {
    let part = |part: &Part| match part {
        // A reply that broke off inside a fence would swallow the rest of the page.
        Part::Text(text) if text.get().lines().filter(|line| line.trim_start().starts_with("```")).count() % 2 == 1 => {
            Some(format!("{}\n```", text.get()))
        }
        Part::Text(text) => Some(text.get().into()),
        Part::Call(call) => {
            let (text, language) = arguments(call);
            Some(format!("Calls `{}`:\n\n{}", call.name, fenced(&text, language)))
        }
        Part::Result(result) => {
            Some(format!("`{}` ({}):\n\n{}", result.name, result.outcome.name(), fenced(&result.text.get(), "")))
        }
        Part::File(file) => Some(format!("Attached `{}`:\n\n{}", file.name, fenced(&file.text.get(), ""))),
        Part::Image(image) => Some(format!("Attached the image `{}`.", image.name)),
        Part::Reasoning(_) | Part::State(_) => None,
    };
    message.parts.iter().filter_map(part).fold(format!("## {}", speaker(message)), |all, next| all + "\n\n" + &next)
}

pub fn markdown(session: &Session, items: &[Item]) -> String {
    let (mut out, mut depth) = (format!("# {}\n\n", session.branch_title()), 0);
    out.extend(session.settings().system.iter().map(|system| format!("## System\n\n{system}\n\n")));
    for item in items {
        let text = match item {
            Item::Message(message) => section(message) + "\n\n",
            Item::Open(label) => {
                depth += 1;
                format!("**{label}**\n\n")
            }
            Item::Close => {
                depth -= 1;
                "\n".into()
            }
        };
        let margin = "> ".repeat(usize::min(depth, 16));
        text.lines()
            .for_each(|line| out.extend([if line.is_empty() { margin.trim_end() } else { &margin }, line, "\n"]));
    }
    out
}

pub fn json(session: &Session, items: &[Item]) -> String {
    let (header, settings) = (&session.header, session.settings());
    let about = json!({
        "id": header.id, "name": session.name(), "title": session.branch_title(), "model": settings.model.id,
        "created": words::timestamp(header.created), "system": settings.system,
    });
    let mut out = format!("{},\"messages\":[", about.to_string().trim_end_matches('}'));
    for item in items {
        if !out.ends_with('[') && !matches!(item, Item::Close) {
            out.push(',');
        }
        out += &match item {
            Item::Message(message) => format!("\n{}", described(message)),
            Item::Open(label) => format!("\n{{\"digression\":{},\"messages\":[", json!(label)),
            Item::Close => "]}".into(),
        };
    }
    out + "\n]}\n"
}

fn described(message: &Message) -> Value {
    let mut value = json!({"role": message.role.name(), "content": message.editable()});
    if let Some(reply) = &message.reply {
        (value["model"], value["stop"], value["usage"]) = (json!(reply.model), json!(reply.stop), json!(reply.usage));
    }
    if let Some(result) = message.results().next() {
        (value["tool_call_id"], value["name"], value["outcome"]) =
            (json!(result.call), json!(result.name), json!(result.outcome));
    }
    let lists = [
        ("tool_calls", json!(message.calls().collect::<Vec<_>>())),
        ("attachments", json!(message.parts.iter().filter(|part| part.attachment().is_some()).collect::<Vec<_>>())),
    ];
    lists.into_iter().filter(|(_, list)| *list != json!([])).for_each(|(key, list)| value[key] = list);
    value
}

/// The branch as Chat Completions would be sent it, without summaries, and ending as it really ends.
pub fn messages(session: &Session) -> Result<String> {
    let (path, closing) = (session.path(), Message::user("."));
    let mut history: Vec<_> =
        path.iter().map(|node| &*node.message).filter(|message| message.role != Role::Summary).collect();
    ensure!(!history.is_empty(), "there is nothing to export yet");
    let ends_in_reply = history
        .iter()
        .rfind(|message| message.role != Role::Assistant || message.has_text())
        .is_some_and(|last| last.role != Role::User);
    history.extend(ends_in_reply.then_some(&closing));
    let setup = Setup {
        system: session.settings().system.as_deref().map(Into::into),
        abilities: Abilities { vision: true, ..Abilities::default() },
        ..Setup::default()
    };
    let history: Vec<_> = history.into_iter().map(|message| HistoryEntry { message, is_marked: false }).collect();
    let mut messages: Vec<Value> = serde_json::from_value(
        serde_json::from_slice::<Value>(&api::body(&setup, &history).payload.to_vec())?["messages"].take(),
    )?;
    messages.truncate(messages.len() - usize::from(ends_in_reply));
    // The format's way to say that a reply is no example to learn from.
    for unfinished in path.iter().filter(|node| node.message.shortfall().is_some()).map(|node| node.message.text()) {
        let holds_it =
            |message: &&mut Value| message["content"].as_str().is_some_and(|text| text.trim() == unfinished.trim());
        let replies = messages.iter_mut().filter(|message| message["role"] == "assistant" && !unfinished.is_empty());
        for reply in replies.filter(holds_it) {
            reply["weight"] = 0.into();
        }
    }
    Ok(format!("{}\n", json!({"messages": messages})))
}
