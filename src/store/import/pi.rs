//! pi and e: a header, then entries that name their parents.

use anyhow::Result;
use serde_json::Value;

use super::branch::{Ids, Link, Parent, path_to};
use super::json::{items, string};
use super::notes::all_typed;
use super::{Builder, Lines, openai};

/// Types of entry that hold no message.
const PI_BOOKKEEPING: [&str; 6] =
    ["session", "model_change", "thinking_level_change", "label", "session_info", "custom"];
const E_BOOKKEEPING: [&str; 3] = ["session", "name", "response"];

/// The entries of the active branch, which ends at the last one, with their indices.
fn active<'a>(
    entries: &'a [(usize, Value)],
    parent_key: &str,
    builder: &mut Builder,
) -> Result<Vec<(usize, &'a Value)>> {
    let mut ids = Ids::default();
    for (index, (_, entry)) in entries.iter().enumerate() {
        // This is how e names the entries from before the format had ids.
        let legacy_id = format!("legacy-{index}").into();
        ids.add(entry.get("id").filter(|id| !id.is_null()).unwrap_or(&legacy_id), index);
    }
    let link = |(index, (line, entry)): (usize, &(usize, Value))| {
        let parent = if entry["id"].is_null() { Parent::Unnamed } else { ids.parent(entry.get(parent_key), index) };
        Link { line: *line, parent, is_message: true }
    };
    let links: Vec<_> = entries.iter().enumerate().map(link).collect();
    let Some(leaf) = entries.len().checked_sub(1) else { return Ok(Vec::new()) };
    let path: Vec<_> = path_to(leaf, &links, builder)?.into_iter().map(|index| (index, &entries[index].1)).collect();
    let on_path = count_messages(path.iter().map(|(_, entry)| *entry));
    builder.skip_many("entry on another branch", count_messages(entries.iter().map(|(_, entry)| entry)) - on_path);
    Ok(path)
}

fn count_messages<'a>(entries: impl Iterator<Item = &'a Value>) -> usize {
    entries.filter(|entry| !PI_BOOKKEEPING.contains(&entry_type(entry))).count()
}

fn entry_type(entry: &Value) -> &str {
    match string(entry, &["type"]) {
        "" if entry["message"].is_object() => "message",
        given => given,
    }
}

pub fn e(lines: &Lines, builder: &mut Builder) -> Result<&'static str> {
    let mut entries = lines.all()?;
    for (_, other) in entries.extract_if(.., |(_, entry)| entry_type(entry) != "message") {
        if !E_BOOKKEEPING.contains(&entry_type(&other)) {
            builder.skip_named(entry_type(&other), "record");
        }
    }
    for (_, entry) in active(&entries, "parent", builder)? {
        if entry["message"]["role"] == "reasoning" {
            builder.skip("opaque reasoning item");
        } else {
            openai::recorded_message(&entry["message"], builder);
        }
    }
    Ok("e")
}

pub fn pi(lines: &Lines, builder: &mut Builder) -> Result<&'static str> {
    let entries = lines.all()?.split_off(1);
    let mut path = active(&entries, "parentId", builder)?;
    let is_summary = |entry: &Value| entry["type"] == "compaction" && !string(entry, &["summary"]).trim().is_empty();
    if let Some(cut) = path.iter().rposition(|(_, entry)| is_summary(entry)) {
        let (_, compaction) = path.remove(cut);
        let is_first_kept = |(index, entry): &(usize, &Value)| match compaction["firstKeptEntryId"].as_str() {
            Some(id) => entry["id"] == id,
            // This index counts the header.
            None => compaction["firstKeptEntryIndex"] == index + 1,
        };
        let start = path[..cut].iter().position(is_first_kept).unwrap_or(cut);
        builder.skip_many("entry behind a summary", count_messages(path.drain(..start).map(|(_, entry)| entry)));
        builder.user_text(string(compaction, &["summary"]));
    }
    for (_, entry) in path {
        match entry_type(entry) {
            "message" => message(&entry["message"], builder),
            "custom_message" => builder.prompt(items(&entry["content"]), all_typed),
            "branch_summary" => builder.user_text(string(entry, &["summary"])),
            "compaction" => builder.skip("replaced or empty summary"),
            other if PI_BOOKKEEPING.contains(&other) => {}
            other => builder.skip_named(other, "record"),
        }
    }
    Ok("pi")
}

fn message(message: &Value, builder: &mut Builder) {
    let content = &message["content"];
    match string(message, &["role"]) {
        "assistant" if matches!(string(message, &["stopReason"]), "error" | "aborted") => builder.skip("aborted reply"),
        "assistant" => {
            let parts = builder.parts(content);
            builder.reply(parts);
        }
        "user" | "custom" | "hookMessage" => builder.prompt(items(content), all_typed),
        "toolResult" => builder.result(string(message, &["toolCallId"]), content, message["isError"] == true),
        "bashExecution" if message["excludeFromContext"] == true => builder.skip("message kept out of the context"),
        "bashExecution" => {
            builder.user_text(&format!("I ran `{}`:\n{}", string(message, &["command"]), string(message, &["output"])));
        }
        other => builder.skip_named(other, "message"),
    }
}
