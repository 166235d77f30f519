//! `opencode export`: messages made of parts, where a call holds its own result.

use anyhow::Result;
use serde_json::{Value, json};

use super::json::{items, string};
use super::notes::keep_all;
use super::{Builder, Lines};

/// Types of part that say nothing to the model.
const BOOKKEEPING: [&str; 7] = ["step-start", "step-finish", "snapshot", "patch", "retry", "compaction", "agent"];

/// The command prints a line about itself, which may land in the file.
pub fn without_status_line(text: &str) -> &str {
    let start = text.starts_with("Exporting session").then(|| text.find(['\n', '{'])).flatten();
    &text[start.unwrap_or(0)..]
}

pub fn read(lines: &Lines, builder: &mut Builder) -> Result<&'static str> {
    for (_, export) in lines.all()? {
        let session = &export["info"];
        builder.describe(string(session, &["title"]), &session["time"]["updated"]);
        let messages = items(&export["messages"]);
        let is_first_undone = |message: &Value| message["info"].get("id") == Some(&session["revert"]["messageID"]);
        let (kept, undone) = messages.split_at(messages.iter().position(is_first_undone).unwrap_or(messages.len()));
        builder.skip_many("undone message", undone.len());
        for message in kept {
            read_message(message, builder);
        }
    }
    Ok("opencode")
}

fn read_message(message: &Value, builder: &mut Builder) {
    let info = &message["info"];
    let mut parts: Vec<&Value> = items(&message["parts"]).iter().collect();
    parts.retain(|part| !BOOKKEEPING.contains(&string(part, &["type"])));
    builder.skip_many("text kept out of the context", parts.extract_if(.., |part| part["ignored"] == true).count());
    match string(info, &["role"]) {
        _ if parts.is_empty() => {}
        "user" => {
            let blocks: Vec<Value> = parts.into_iter().map(as_block).collect();
            builder.prompt(&blocks, keep_all);
        }
        "assistant" if info["summary"] == true && info["error"].is_null() => {
            let texts = parts.iter().filter(|part| part["type"] == "text").map(|part| string(part, &["text"]));
            builder.summary(&texts.collect::<Vec<_>>().join("\n\n"));
        }
        "assistant" => {
            // What follows a call was said after its result.
            for step in parts.chunk_by(|part, next| part["type"] != "tool" || next["type"] == "tool") {
                read_step(step, builder);
            }
        }
        other => builder.skip_named(other, "message"),
    }
}

/// The text of a file comes in a part of its own.
fn as_block(part: &Value) -> Value {
    let is_image = part["type"] == "file" && string(part, &["mime"]).starts_with("image/");
    if is_image { json!({"type": "image_url", "image_url": part["url"]}) } else { part.clone() }
}

fn read_step(step: &[&Value], builder: &mut Builder) {
    let (calls, said): (Vec<&Value>, Vec<&Value>) = step.iter().partition(|part| part["type"] == "tool");
    let mut parts: Vec<_> = said.into_iter().filter_map(|part| builder.part(part)).collect();
    for call in &calls {
        parts.extend(
            builder.call(&json!({"id": call["callID"], "name": call["tool"], "input": call["state"]["input"]})),
        );
    }
    builder.reply(parts);
    for call in calls {
        let (id, state) = (string(call, &["callID"]), &call["state"]);
        builder.skip_many("attachment of a result", items(&state["attachments"]).len());
        match string(state, &["status"]) {
            "completed" => builder.result(id, &state["output"], false),
            "error" => builder.result(id, &state["error"], true),
            _ => {}
        }
    }
}
