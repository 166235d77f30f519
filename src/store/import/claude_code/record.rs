//! What one line of a Claude Code transcript is.

use serde_json::Value;

use crate::store::import::json::{block_text, is_result, items, string};
use crate::store::import::notes::{self, Delimiters, TypedText};

const COMMAND_NAME: &str = "<command-name>";
const COMMAND_ARGUMENTS: &str = "<command-args>";
const COMMAND_STATUS: &str = "<command-message>";
const NOTES: [Delimiters; 15] = [
    (COMMAND_NAME, "</command-name>"),
    (COMMAND_ARGUMENTS, "</command-args>"),
    (COMMAND_STATUS, "</command-message>"),
    ("<command-contents>", "</command-contents>"),
    ("<local-command-caveat>", "</local-command-caveat>"),
    ("<local-command-stdout>", "</local-command-stdout>"),
    ("<local-command-stderr>", "</local-command-stderr>"),
    ("<bash-input>", "</bash-input>"),
    ("<bash-stdout>", "</bash-stdout>"),
    ("<bash-stderr>", "</bash-stderr>"),
    ("<ide_opened_file>", "</ide_opened_file>"),
    ("<ide_selection>", "</ide_selection>"),
    ("<ide_diagnostics>", "</ide_diagnostics>"),
    ("<system-reminder>", "</system-reminder>"),
    ("[Request interrupted", "]"),
];
/// Types of line that hold no message, or a copy of one.
const BOOKKEEPING: [&str; 11] = [
    "summary",
    "system",
    "progress",
    "queue-operation",
    "file-history-snapshot",
    "permission-mode",
    "last-prompt",
    "custom-title",
    "ai-title",
    "agent-name",
    "pr-link",
];

#[derive(Clone, Debug, PartialEq)]
pub enum RecordKind {
    Prompt,
    /// Typed while the model worked.
    QueuedPrompt,
    /// A slash command, which may have been for the model or for Claude Code itself.
    Command {
        name: String,
        has_arguments: bool,
    },
    Reply,
    /// Nothing but the results of calls.
    Results,
    /// What Claude Code said in the user's or the model's name.
    Note,
    /// What a local command printed.
    CommandOutput,
    Bookkeeping,
    Unknown,
}

pub struct ClaudeRecord {
    pub line: usize,
    pub value: Value,
    pub kind: RecordKind,
}

impl ClaudeRecord {
    pub fn new(line: usize, value: Value) -> Self {
        Self { line, kind: classify(&value), value }
    }

    pub fn blocks(&self) -> &[Value] {
        items(content(&self.value))
    }

    /// Whether a person or the model said it, and not the tool.
    pub fn is_conversation(&self) -> bool {
        self.is_prompt() || matches!(self.kind, RecordKind::QueuedPrompt | RecordKind::Reply | RecordKind::Results)
    }

    pub fn is_prompt(&self) -> bool {
        self.kind == RecordKind::Prompt
    }

    pub fn is_message(&self) -> bool {
        !matches!(self.kind, RecordKind::Bookkeeping | RecordKind::Unknown)
    }
}

/// `user` or `assistant`, for a line that is a message.
pub fn role(line: &Value) -> Option<&str> {
    let role = match string(line, &["type"]) {
        "" => string(&line["message"], &["role"]),
        given => given,
    };
    Some(role).filter(|role| matches!(*role, "user" | "assistant"))
}

fn content(line: &Value) -> &Value {
    match &line["message"] {
        Value::Null if line["type"] == "attachment" => &line["attachment"]["prompt"],
        Value::Null => &line["content"],
        text @ Value::String(_) => text,
        message => &message["content"],
    }
}

fn classify(line: &Value) -> RecordKind {
    match role(line) {
        Some(_) if line["isMeta"] == true || line["message"]["model"] == "<synthetic>" => RecordKind::Note,
        Some("assistant") => RecordKind::Reply,
        Some(_) => classify_user_blocks(items(content(line))),
        None if line["attachment"]["type"] == "queued_command" => RecordKind::QueuedPrompt,
        None if BOOKKEEPING.contains(&string(line, &["type"])) && !line["message"].is_object() => {
            RecordKind::Bookkeeping
        }
        None => RecordKind::Unknown,
    }
}

fn classify_user_blocks(blocks: &[Value]) -> RecordKind {
    let mut found = Vec::new();
    for block in blocks.iter().filter(|block| !is_result(block)) {
        let Some((typed, notes)) = block_text(block).map(|text| notes::split(text, &NOTES)) else {
            return RecordKind::Prompt;
        };
        if !typed.trim().is_empty() {
            return RecordKind::Prompt;
        }
        found.extend(notes);
    }
    if let Some((name, arguments)) = command(&found) {
        RecordKind::Command { name, has_arguments: !arguments.is_empty() }
    } else if blocks.iter().any(is_result) {
        RecordKind::Results
    } else if found.iter().any(|note| note.opening.starts_with("<local-command-std")) {
        RecordKind::CommandOutput
    } else if found.is_empty() {
        RecordKind::Prompt
    } else {
        RecordKind::Note
    }
}

/// The name, with its slash, and the arguments.
fn command<'a>(notes: &[notes::Note<'a>]) -> Option<(String, &'a str)> {
    let inside = |opening: &str| notes.iter().find(|note| note.opening == opening).map(|note| note.inside.trim());
    let name = inside(COMMAND_NAME)?.trim_start_matches('/');
    Some((format!("/{name}"), inside(COMMAND_ARGUMENTS).unwrap_or_default()))
}

/// A slash command comes back as it was typed.
pub fn remove_notes(text: &str) -> TypedText {
    let (rest, notes) = notes::split(text, &NOTES);
    let Some((name, arguments)) = command(&notes) else { return TypedText { text: rest.into(), notes: notes.len() } };
    let is_other = |note: &&notes::Note| ![COMMAND_NAME, COMMAND_ARGUMENTS, COMMAND_STATUS].contains(&note.opening);
    let command = format!("{name} {arguments}");
    TypedText {
        text: [command.trim_end(), rest].join("\n").trim_end().into(),
        notes: notes.iter().filter(is_other).count(),
    }
}
