//! pi and e: a header, then entries that name their parents.

use anyhow::Result;
use serde_json::Value;

use super::branch::{Parent, RecordIds, RecordLink, path_to};
use super::json::{items, string};
use super::notes::keep_all;
use super::{Builder, Lines, openai};

/// Types of entry that hold no message.
const PI_BOOKKEEPING: [&str; 6] =
    ["session", "model_change", "thinking_level_change", "label", "session_info", "custom"];
const E_BOOKKEEPING: [&str; 3] = ["session", "name", "response"];

struct BranchEntry<'a> {
    /// Among all the entries of the file.
    index: usize,
    value: &'a Value,
}

/// The branch that ends at the last entry.
fn active_branch<'a>(
    entries: &'a [(usize, Value)],
    parent_key: &str,
    builder: &mut Builder,
) -> Result<Vec<BranchEntry<'a>>> {
    let Some(leaf) = entries.len().checked_sub(1) else { return Ok(Vec::new()) };
    let mut ids = RecordIds::default();
    for (index, (_, entry)) in entries.iter().enumerate() {
        // This is how e names the entries from before the format had ids.
        let legacy_id = format!("legacy-{index}").into();
        ids.add(entry.get("id").filter(|id| !id.is_null()).unwrap_or(&legacy_id), index);
    }
    let mut links = Vec::new();
    for (index, (line, entry)) in entries.iter().enumerate() {
        let parent = if entry["id"].is_null() { Parent::Unnamed } else { ids.parent(entry.get(parent_key), index) };
        links.push(RecordLink { line: *line, parent, is_message: true });
    }
    let path = path_to(leaf, &links, builder)?;
    let branch: Vec<_> = path.into_iter().map(|index| BranchEntry { index, value: &entries[index].1 }).collect();
    let in_file = count_messages(entries.iter().map(|(_, entry)| entry));
    let on_branch = count_messages(branch.iter().map(|entry| entry.value));
    builder.skip_many("entry on another branch", in_file - on_branch);
    Ok(branch)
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
    for BranchEntry { value: entry, .. } in active_branch(&entries, "parent", builder)? {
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
    let mut branch = active_branch(&entries, "parentId", builder)?;
    apply_last_summary(&mut branch, builder);
    for BranchEntry { value: entry, .. } in branch {
        match entry_type(entry) {
            "message" => read_message(&entry["message"], builder),
            "custom_message" => builder.prompt(items(&entry["content"]), keep_all),
            "branch_summary" => builder.user_text(string(entry, &["summary"])),
            "compaction" => builder.skip("replaced or empty summary"),
            other if PI_BOOKKEEPING.contains(&other) => {}
            other => builder.skip_named(other, "record"),
        }
    }
    Ok("pi")
}

/// Loads it, and takes what it stands for off the branch.
fn apply_last_summary(branch: &mut Vec<BranchEntry>, builder: &mut Builder) {
    let is_summary = |entry: &Value| entry["type"] == "compaction" && !string(entry, &["summary"]).trim().is_empty();
    let Some(position) = branch.iter().rposition(|entry| is_summary(entry.value)) else { return };
    let compaction = branch.remove(position).value;
    let is_first_kept = |entry: &BranchEntry| match compaction["firstKeptEntryId"].as_str() {
        Some(id) => entry.value["id"] == id,
        // This index counts the header.
        None => compaction["firstKeptEntryIndex"] == entry.index + 1,
    };
    let first_kept = branch[..position].iter().position(is_first_kept).unwrap_or(position);
    let replaced = branch.drain(..first_kept);
    builder.skip_many("entry behind a summary", count_messages(replaced.map(|entry| entry.value)));
    builder.user_text(string(compaction, &["summary"]));
}

fn read_message(message: &Value, builder: &mut Builder) {
    let content = &message["content"];
    match string(message, &["role"]) {
        "assistant" if matches!(string(message, &["stopReason"]), "error" | "aborted") => builder.skip("aborted reply"),
        "assistant" => {
            let parts = builder.parts(content);
            builder.reply(parts);
        }
        "user" | "custom" | "hookMessage" => builder.prompt(items(content), keep_all),
        "toolResult" => builder.result(string(message, &["toolCallId"]), content, message["isError"] == true),
        "bashExecution" if message["excludeFromContext"] == true => builder.skip("message kept out of the context"),
        "bashExecution" => {
            builder.user_text(&format!("I ran `{}`:\n{}", string(message, &["command"]), string(message, &["output"])));
        }
        other => builder.skip_named(other, "message"),
    }
}
