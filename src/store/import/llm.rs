//! `llm logs --json`: a row for each request and its response, from any number of conversations.

use std::collections::HashMap;

use anyhow::Result;
use serde_json::{Value, json};

use super::json::{items, string};
use super::{Builder, Lines};
use crate::session::{Part, Text};

/// llm puts it after a fragment that it has shortened.
const ELLIPSIS: &str = "...";

pub fn conversations<'a>(lines: &Lines<'a>) -> Result<Vec<Lines<'a>>> {
    let mut conversations: Vec<Lines> = Vec::new();
    let mut places = HashMap::new();
    for (record, row) in lines.0.iter().zip(lines.values()) {
        let place = *places.entry(row?.1["conversation_id"].to_string()).or_insert(conversations.len());
        match conversations.get_mut(place) {
            Some(conversation) => conversation.0.push(*record),
            None => conversations.push(Lines(vec![*record])),
        }
    }
    Ok(conversations)
}

pub fn read(lines: &Lines, builder: &mut Builder) -> Result<&'static str> {
    let mut rows: Vec<Value> = lines.all()?.into_iter().map(|(_, row)| row).collect();
    // A search lists them by how well they match.
    rows.sort_by_cached_key(|row| string(row, &["datetime_utc"]).to_owned());
    for row in &rows {
        builder.describe(string(row, &["conversation_name"]), &row["datetime_utc"]);
        builder.id = string(row, &["conversation_id"]).into();
        read_system(row, builder);
        for result in items(&row["tool_results"]) {
            builder.result(string(result, &["tool_call_id"]), &result["output"], !result["exception"].is_null());
            builder.skip_many("attachment of a result", items(&result["attachments"]).len());
        }
        let prompt = with_fragments(row, "prompt", builder);
        if !prompt.trim().is_empty() {
            builder.user_text(&prompt);
        }
        builder.skip_many("attachment that the log only names", items(&row["attachments"]).len());
        read_response(row, builder);
    }
    Ok("llm")
}

fn read_system(row: &Value, builder: &mut Builder) {
    let system = with_fragments(row, "system", builder);
    if !system.trim().is_empty() && builder.system.first() != Some(&system) {
        builder.skip_many("earlier system prompt", builder.system.len());
        builder.system = vec![system];
    }
}

/// Older versions of llm keep the fragments apart from the text.
fn with_fragments(row: &Value, key: &str, builder: &mut Builder) -> String {
    let text = string(row, &[key]);
    let mut pieces = Vec::new();
    for fragment in items(&row[format!("{key}_fragments")]) {
        let content = string(fragment, &["content"]);
        if text.contains(content.trim_end_matches(ELLIPSIS).trim()) {
            continue;
        }
        if content.ends_with(ELLIPSIS) {
            builder.skip("shortened fragment (`llm logs --expand` has it whole)");
        } else {
            pieces.push(content);
        }
    }
    pieces.push(text);
    pieces.join("\n")
}

fn read_response(row: &Value, builder: &mut Builder) {
    let mut parts = Vec::new();
    let reasoning = string(row, &["reasoning"]);
    if !reasoning.is_empty() {
        parts.push(Part::Reasoning(Text::new(reasoning)));
    }
    parts.extend(builder.parts(&row["response"]));
    for call in items(&row["tool_calls"]) {
        let call = json!({"id": call["tool_call_id"], "name": call["name"], "arguments": call["arguments"]});
        parts.extend(builder.call(&call));
    }
    builder.reply(parts);
}
