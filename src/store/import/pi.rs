//! pi and e: a header, then entries that name their parents.

use anyhow::{Context, Result};
use serde_json::Value;

use super::builder::{plain_text, string};
use super::lines::branch;
use super::{Builder, Lines, openai};
use crate::session::Role;

/// The indices of the active branch, which ends at the last entry. Entries from before the
/// formats had ids follow one another.
fn active(entries: &[(usize, Value)], parent_key: &str, builder: &mut Builder) -> Result<Vec<usize>> {
    let ids: Vec<String> = entries
        .iter()
        .enumerate()
        .map(|(index, (_, entry))| entry["id"].as_str().map_or(format!("legacy-{index}"), Into::into))
        .collect();
    let parent = |index: usize| match &entries[index].1 {
        entry if entry["id"].is_string() => entry[parent_key].as_str(),
        _ => index.checked_sub(1).map(|before| ids[before].as_str()),
    };
    let links: Vec<_> = (0..entries.len()).map(|index| (Some(ids[index].as_str()), parent(index))).collect();
    let Some(leaf) = entries.len().checked_sub(1) else { return Ok(Vec::new()) };
    let path = branch(&links, leaf, |index| entries[index].0)?;
    builder.skip_many("entry on another branch", entries.len() - path.len());
    Ok(path)
}

pub fn e(lines: &Lines, builder: &mut Builder) -> Result<&'static str> {
    let mut entries = lines.all()?;
    entries.retain(|(_, entry)| entry["type"] == "message");
    for index in active(&entries, "parent", builder)? {
        let (number, entry) = &entries[index];
        if entry["message"]["role"] == "reasoning" {
            builder.skip("opaque reasoning item");
        } else {
            openai::message(&entry["message"], builder).with_context(|| format!("line {number}"))?;
        }
    }
    Ok("e")
}

pub fn pi(lines: &Lines, builder: &mut Builder) -> Result<&'static str> {
    let entries = lines.all()?.split_off(1);
    let mut path = active(&entries, "parentId", builder)?;
    if let Some(cut) = path.iter().rposition(|&index| entries[index].1["type"] == "compaction") {
        let compaction = &entries[path[cut]].1;
        let is_first_kept = |&index: &usize| match compaction["firstKeptEntryId"].as_str() {
            Some(id) => entries[index].1["id"] == id,
            // This index counts the header.
            None => compaction["firstKeptEntryIndex"] == index + 1,
        };
        let start = path[..cut].iter().position(is_first_kept).unwrap_or(cut);
        builder.skip_many("entry behind a summary", path.drain(..start).count());
        builder.user_text(string(compaction, &["summary"]));
    }
    for index in path {
        let (number, entry) = &entries[index];
        match string(entry, &["type"]) {
            "message" => message(&entry["message"], builder).with_context(|| format!("line {number}"))?,
            "custom_message" => builder.user_text(&plain_text(&entry["content"])),
            "branch_summary" => builder.user_text(string(entry, &["summary"])),
            _ => {}
        }
    }
    Ok("pi")
}

fn message(message: &Value, builder: &mut Builder) -> Result<()> {
    match string(message, &["role"]) {
        "assistant" if matches!(string(message, &["stopReason"]), "error" | "aborted") => builder.skip("aborted reply"),
        role @ ("assistant" | "user" | "custom" | "hookMessage") => {
            let parts = builder.parts(&message["content"], &[])?;
            builder.say(if role == "assistant" { Role::Assistant } else { Role::User }, parts);
        }
        "toolResult" => {
            builder.result(string(message, &["toolCallId"]), &message["content"], message["isError"] == true)
        }
        "bashExecution" if message["excludeFromContext"] != true => {
            builder.user_text(&format!("I ran `{}`:\n{}", string(message, &["command"]), string(message, &["output"])));
        }
        _ => builder.skip("message kept out of the context"),
    }
    Ok(())
}
