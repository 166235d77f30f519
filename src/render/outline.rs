//! A branch or a whole tree, one message to a line.

use std::sync::Arc;

use serde_json::Value;

use crate::session::{Call, Message, Part, Role, SideBranch, TreeRow, one_line};
use crate::words;

const LONGEST_GIST: usize = 60;
const LONGEST_CALL: usize = 100;
/// Past this, deeper branches are drawn at the same margin.
const DEEPEST_INDENT: usize = 12;
/// The first of these that a call has says most about it.
const MAIN_ARGUMENTS: [&str; 4] = ["command", "pattern", "path", "task"];
const STARTS_OF_PATCHED_PATHS: [&str; 5] =
    ["*** Update File:", "*** Add File:", "*** Delete File:", "--- a/", "+++ b/"];

/// A call on one line.
pub fn call(call: &Call) -> String {
    let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    let main = MAIN_ARGUMENTS.iter().find_map(|key| arguments[key].as_str());
    let patched = arguments["patch"].as_str().map(patched_paths).filter(|paths| !paths.is_empty());
    one_line(&format!("{} {}", call.name, main.or(patched.as_deref()).unwrap_or(&call.arguments)), LONGEST_CALL)
}

fn patched_paths(patch: &str) -> String {
    let path_in = |line| STARTS_OF_PATCHED_PATHS.iter().find_map(|start| str::strip_prefix(line, start));
    let mut paths: Vec<&str> = patch.lines().filter_map(path_in).map(str::trim).collect();
    paths.dedup();
    paths.join(" ")
}

pub fn gist(message: &Message) -> String {
    let part = |part: &Part| match part {
        Part::Text(text) => Some(one_line(&text.get(), LONGEST_GIST)),
        Part::Call(made) => Some(format!("→ {}", call(made))),
        Part::Result(result) => {
            Some(format!("{} ({}): {}", result.name, result.outcome.name(), one_line(&result.text.get(), LONGEST_GIST)))
        }
        _ => part.attachment().map(|name| format!("[{name}]")),
    };
    let text = one_line(&message.parts.iter().filter_map(part).collect::<Vec<_>>().join(" "), LONGEST_GIST);
    match message.incomplete_reason() {
        Some(reason) => format!("{text} [{reason}]"),
        None => text,
    }
}

pub fn history(messages: &[Arc<Message>]) -> String {
    words::columns(messages.iter().enumerate().map(|(index, message)| {
        let has_no_reply = messages.get(index + 1).is_none_or(|next| next.role == Role::User);
        let remark = if message.role == Role::User && has_no_reply { " [unanswered]" } else { "" };
        [(index + 1).to_string(), message.role.name().into(), gist(message) + remark]
    }))
}

pub fn tree(rows: &[TreeRow]) -> String {
    rows.iter().map(tree_row).collect::<Vec<_>>().join("\n")
}

pub fn tree_row(row: &TreeRow) -> String {
    let mark = if row.is_head { '*' } else { ' ' };
    let number = row.digression.map_or(String::new(), |number| format!(" {number}"));
    let (corner, kind) = match row.opens {
        None => ("", String::new()),
        Some(SideBranch::Aside) => ("├─", format!("(aside{number}) ")),
        Some(SideBranch::Digression) => ("├─", format!("(digression{number}) ")),
        Some(SideBranch::Branch) => ("├─", "(branch) ".into()),
    };
    let margin = "│ ".repeat(row.level.min(DEEPEST_INDENT).saturating_sub(row.opens.is_some().into()));
    format!("{mark} {margin}{corner}m{} {kind}{}: {}", row.id, row.message.role.name(), gist(&row.message))
}
