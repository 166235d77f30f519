//! A branch as Markdown and as JSON.

use serde_json::{Value, json};

use super::items::{Item, arguments, speaker};
use crate::format::words;
use crate::session::{Message, Part, Session};

/// Past this, deeper digressions are quoted at the same margin.
const DEEPEST_QUOTE: usize = 16;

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
        Part::Document(pdf) => Some(format!("Attached the PDF `{}`:\n\n{}", pdf.name, fenced(&pdf.text.get(), ""))),
        Part::Reasoning(_) | Part::State(_) => None,
    };
    message.parts.iter().filter_map(part).fold(format!("## {}", speaker(message)), |all, next| all + "\n\n" + &next)
}

pub fn markdown(session: &Session, items: &[Item]) -> String {
    let mut out = format!("# {}\n\n", session.branch_title());
    if let Some(system) = &session.settings().system {
        out += &format!("## System\n\n{system}\n\n");
    }
    let mut depth = 0;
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
        let margin = "> ".repeat(usize::min(depth, DEEPEST_QUOTE));
        for line in text.lines() {
            out.extend([if line.is_empty() { margin.trim_end() } else { &margin }, line, "\n"]);
        }
    }
    out
}

pub fn json(session: &Session, items: &[Item]) -> String {
    let header = &session.header;
    let settings = session.settings();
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
        value["model"] = json!(reply.model);
        value["stop"] = json!(reply.stop);
        value["usage"] = json!(reply.usage);
    }
    if let Some(result) = message.results().next() {
        value["tool_call_id"] = json!(result.call);
        value["name"] = json!(result.name);
        value["outcome"] = json!(result.outcome);
    }
    let lists = [
        ("tool_calls", json!(message.calls().collect::<Vec<_>>())),
        ("attachments", json!(message.parts.iter().filter(|part| part.attachment().is_some()).collect::<Vec<_>>())),
    ];
    for (key, list) in lists {
        if list != json!([]) {
            value[key] = list;
        }
    }
    value
}
