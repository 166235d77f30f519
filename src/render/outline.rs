//! A branch or a whole tree, one message to a line.

use std::sync::Arc;

use serde_json::Value;

use crate::format::words;
use crate::session::{Call, Message, Part, Role, SideBranch, TreeRow, one_line};

const LONGEST_GIST: usize = 60;
/// More would leave no room for the text.
const MOST_NAMED_ATTACHMENTS: usize = 2;
const LONGEST_CALL: usize = 100;
/// Past this, deeper branches are drawn at the same margin.
const DEEPEST_INDENT: usize = 12;
/// The first of these that a call has says most about it.
const MAIN_ARGUMENTS: [&str; 5] = ["command", "pattern", "path", "task", "url"];
const STARTS_OF_PATCHED_PATHS: [&str; 5] =
    ["*** Update File:", "*** Add File:", "*** Delete File:", "--- a/", "+++ b/"];

/// A call on one line.
pub fn call(call: &Call) -> String {
    let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    let main = MAIN_ARGUMENTS.iter().find_map(|key| arguments[key].as_str());
    let patched = arguments["patch"].as_str().map(patched_paths).filter(|paths| !paths.is_empty());
    one_line(&format!("{} {}", call.name, main.or(patched.as_deref()).unwrap_or(&call.arguments)), LONGEST_CALL)
}

/// A call with each argument in full.
pub fn whole_call(call: &Call) -> String {
    let Ok(Value::Object(arguments)) = serde_json::from_str(&call.arguments) else {
        return format!("→ {} {}", call.name, call.arguments);
    };
    let mut text = format!("→ {}", call.name);
    for (name, value) in arguments {
        text += &format!("\n{name}: {}", value.as_str().map_or_else(|| value.to_string(), Into::into).trim_end());
    }
    text
}

fn patched_paths(patch: &str) -> String {
    let path_in = |line| STARTS_OF_PATCHED_PATHS.iter().find_map(|start| str::strip_prefix(line, start));
    let mut paths: Vec<&str> = patch.lines().filter_map(path_in).map(str::trim).collect();
    paths.dedup();
    paths.join(" ")
}

pub fn gist(message: &Message) -> String {
    start_of(message, LONGEST_GIST)
}

/// At most about `length` characters, on one line.
pub fn start_of(message: &Message, length: usize) -> String {
    // The note is for the model, and its name would take half the line.
    let parts_of_the_user = message.parts.iter().filter(|part| !part.is_note_of_changed_files());
    let names: Vec<&str> = parts_of_the_user.filter_map(Part::attachment).collect();
    let mut pieces = match names.len() {
        ..=MOST_NAMED_ATTACHMENTS => names.iter().map(|name| format!("[{name}]")).collect(),
        many => vec![format!("[{many} attached]")],
    };
    for part in &message.parts {
        match part {
            Part::Text(text) => pieces.push(one_line(&text.get(), length)),
            Part::Call(made) => pieces.push(format!("→ {}", call(made))),
            Part::Result(result) => {
                pieces.push(format!(
                    "{} ({}): {}",
                    result.name,
                    result.outcome.name(),
                    one_line(&result.text.get(), length)
                ));
            }
            _ => {}
        }
    }
    let text = one_line(&pieces.join(" "), length);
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

/// Each message's number and speaker.
pub fn heading(label: &str, message: &Message) -> String {
    match (message.role, &message.reply) {
        (Role::User, _) => format!("{label} · you"),
        (_, Some(reply)) => format!("{label} · {}", reply.model),
        (role, None) => format!("{label} · {}", role.name()),
    }
}

/// For a program, which gets text in place of a screen.
pub fn whole(messages: &[(String, Arc<Message>)]) -> String {
    let shown = |(label, message): &(String, Arc<Message>)| {
        format!("── {} ──\n{}", heading(label, message), message.transcript())
    };
    messages.iter().map(shown).collect::<Vec<_>>().join("\n")
}

pub fn tree(rows: &[TreeRow]) -> String {
    rows.iter().map(tree_row).collect::<Vec<_>>().join("\n")
}

fn tree_row(row: &TreeRow) -> String {
    let mark = if row.is_head { '*' } else { ' ' };
    format!("{mark} {}m{} {}{}: {}", margin(row), row.id, opening(row), row.message.role.name(), gist(&row.message))
}

/// The lines that show which side branch a row is in.
pub fn margin(row: &TreeRow) -> String {
    let bars = "│ ".repeat(row.level.min(DEEPEST_INDENT).saturating_sub(row.opens.is_some().into()));
    if row.opens.is_some() { bars + "├─" } else { bars }
}

/// Empty unless a side branch opens with this row.
pub fn opening(row: &TreeRow) -> String {
    let number = row.digression.map_or(String::new(), |number| format!(" {number}"));
    match row.opens {
        None => String::new(),
        Some(SideBranch::Aside) => format!("(aside{number}) "),
        Some(SideBranch::Digression) => format!("(digression{number}) "),
        Some(SideBranch::Branch) => "(branch) ".into(),
    }
}
