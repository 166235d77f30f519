//! Claude Code: lines chained by uuid, where one reply may span several.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};
use serde_json::Value;

use super::builder::{items, plain_text, string};
use super::lines::branch;
use super::{Builder, Lines};
use crate::session::Role;

const INJECTED: &[&str] =
    &["<command-", "<local-command-", "<bash-", "<ide_", "<system-reminder>", "[Request interrupted"];

pub fn recognises(lines: &Lines) -> bool {
    lines.values().flatten().take(10_000).any(|(_, line)| is_message(&line))
}

fn is_message(line: &Value) -> bool {
    matches!(string(line, &["type"]), "user" | "assistant") && line["message"]["role"].is_string()
}

/// Whether a person or the model said it, and not the tool.
fn is_spoken(line: &Value) -> bool {
    let is_injected = |block: &Value| {
        let text = block.as_str().or(block["text"].as_str()).unwrap_or_default().trim_start();
        line["type"] == "user" && INJECTED.iter().any(|opening| text.starts_with(opening))
    };
    is_message(line)
        && line["isMeta"] != true
        && line["message"]["model"] != "<synthetic>"
        && !items(&line["message"]["content"]).iter().all(is_injected)
}

pub fn read(lines: &Lines, builder: &mut Builder) -> Result<&'static str> {
    let mut lines = lines.all()?;
    // A sub-agent's own file holds nothing but its side chain.
    if lines.iter().any(|(_, line)| is_spoken(line) && line["isSidechain"] != true) {
        builder.skip_many("sub-agent message", lines.extract_if(.., |(_, line)| line["isSidechain"] == true).count());
    }
    let path = active(&lines)?;
    let mut replies: HashMap<&str, Vec<usize>> = HashMap::new();
    let mut results = HashMap::new();
    for (index, (_, line)) in lines.iter().enumerate() {
        if let Some(id) = line["message"]["id"].as_str() {
            replies.entry(id).or_default().push(index);
        }
        let blocks = items(&line["message"]["content"]).iter().filter(|block| block["type"] == "tool_result");
        results.extend(blocks.map(|block| (string(block, &["tool_use_id"]), (index, block))));
    }

    let mut used = HashSet::new();
    for index in path {
        let line = &lines[index].1;
        if line["attachment"]["type"] == "queued_command" {
            builder.user_text(&plain_text(&line["attachment"]["prompt"]));
        }
        let is_reply = line["type"] == "assistant";
        if !is_spoken(line) || is_reply && used.contains(&index) {
            continue;
        }
        // Parallel calls look like forks, so a reply is every line with its id, on the path or not.
        let pieces = line["message"]["id"]
            .as_str()
            .filter(|_| is_reply)
            .and_then(|id| replies.remove(id))
            .unwrap_or(vec![index]);
        let mut parts = Vec::new();
        for piece in pieces {
            let (number, line) = &lines[piece];
            parts.extend(
                builder
                    .parts(&line["message"]["content"], if is_reply { &[] } else { INJECTED })
                    .with_context(|| format!("line {number}"))?,
            );
            used.insert(piece);
        }
        let message = crate::session::Message::new(if is_reply { Role::Assistant } else { Role::User }, parts);
        let answers: Vec<_> = message.calls().filter_map(|call| results.get(call.id.as_str())).collect();
        builder.say(message.role, message.parts);
        for (index, block) in answers {
            builder.result(string(block, &["tool_use_id"]), &block["content"], block["is_error"] == true);
            used.insert(*index);
        }
    }
    for (_, (_, line)) in
        lines.iter().enumerate().filter(|(index, (_, line))| line["message"].is_object() && !used.contains(index))
    {
        builder.skip(match is_message(line) {
            true if is_spoken(line) => "message on another branch or behind a summary",
            true => "injected note",
            false => "message of an unknown type",
        });
    }
    Ok("claude-code")
}

fn active(lines: &[(usize, Value)]) -> Result<Vec<usize>> {
    let leaf = lines.iter().rposition(|(_, line)| is_spoken(line));
    let Some(leaf) = leaf.filter(|_| lines.iter().any(|(_, line)| line.get("parentUuid").is_some())) else {
        return Ok((0..lines.len()).collect());
    };
    let links: Vec<_> = lines.iter().map(|(_, line)| (line["uuid"].as_str(), line["parentUuid"].as_str())).collect();
    let walk = |leaf| branch(&links, leaf, |index| lines[index].0);
    let mut path = walk(leaf)?;
    // A compaction may keep a run of older lines after its summary.
    let segment = &lines[path[0]].1["compactMetadata"]["preservedSegment"];
    let place = |key: &str| links.iter().position(|(id, _)| id.is_some() && *id == segment[key].as_str());
    if let (Some(head), Some(tail), Some(anchor)) = (place("headUuid"), place("tailUuid"), place("anchorUuid"))
        && let Some(after) = path.iter().position(|&index| index == anchor)
        && !path.contains(&tail)
    {
        path.splice(after + 1..after + 1, walk(tail)?.into_iter().skip_while(|&index| index != head));
    }
    Ok(path)
}
