//! `/export`: which format, which file, and the format for fine-tuning.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::command::{ExportFormat, ExportOptions};
use crate::os::files;
use crate::os::paths::Paths;
use crate::provider::{HistoryEntry, api};
use crate::render::export as document;
use crate::session::{Abilities, Message, Role, Session, Setup};
use crate::store::saved;

const ENDINGS: [(&str, ExportFormat); 6] = [
    ("html", ExportFormat::Html),
    ("md", ExportFormat::Md),
    ("json", ExportFormat::Json),
    ("jsonl", ExportFormat::Messages),
    ("htm", ExportFormat::Html),
    ("markdown", ExportFormat::Md),
];

/// An export that has yet to be written, which another thread can do.
pub struct Export {
    path: PathBuf,
    content: String,
}

impl Export {
    /// Without a path, the file is named after the session.
    pub fn of(session: &Session, options: &ExportOptions, paths: &Paths) -> Result<Self> {
        let format = match (options.format, &options.path) {
            (Some(format), _) => format,
            (None, Some(typed)) => format_by_ending(typed)?,
            (None, None) => ExportFormat::Html,
        };
        let path = paths.resolve(&options.path.clone().unwrap_or_else(|| own_name(session, format)));
        saved::refuse_journal(&path, paths)?;
        let is_free = path.symlink_metadata().is_err();
        ensure!(options.force || is_free, "{} exists; add force=yes to overwrite it", path.display());
        Ok(Self { path, content: content(session, format, options.digressions)? })
    }

    /// Returns the file's path.
    pub fn write(self) -> Result<String> {
        files::write_atomically(&self.path, |out| out.write_all(self.content.as_bytes()))?;
        Ok(self.path.display().to_string())
    }
}

fn format_by_ending(typed: &str) -> Result<ExportFormat> {
    let ending = Path::new(typed).extension().unwrap_or_default();
    let known = ENDINGS.iter().find(|(known, _)| ending.eq_ignore_ascii_case(known));
    known.map(|(_, format)| *format).with_context(|| {
        format!("the ending of {typed} names no format; use .html, .md, .json or .jsonl, or give format=")
    })
}

fn own_name(session: &Session, format: ExportFormat) -> String {
    let ending = ENDINGS.iter().find(|(_, known)| *known == format).map_or("", |(ending, _)| ending);
    let name = session.name().replace(|c: char| !c.is_alphanumeric(), "-");
    format!("{name}-{:.8}.{ending}", session.header.id)
}

pub fn content(session: &Session, format: ExportFormat, digressions: bool) -> Result<String> {
    let items = document::gather(session, digressions);
    Ok(match format {
        ExportFormat::Html => document::page(session, &items),
        ExportFormat::Md => document::markdown(session, &items),
        ExportFormat::Json => document::json(session, &items),
        ExportFormat::Messages => for_fine_tuning(session)?,
    })
}

/// The branch as Chat Completions would be sent it, without summaries, and ending as it really ends.
fn for_fine_tuning(session: &Session) -> Result<String> {
    let path = session.path();
    let mut history: Vec<&Message> = path.iter().map(|node| &*node.message).collect();
    history.retain(|message| !matches!(message.role, Role::Summary | Role::Note));
    ensure!(!history.is_empty(), "there is nothing to export yet");

    // A request ends with the user's turn, so one is added for the while.
    let last_said = history.iter().rfind(|message| message.role != Role::Assistant || message.has_text());
    let ends_in_reply = last_said.is_some_and(|last| last.role != Role::User);
    let stand_in = Message::user(".");
    if ends_in_reply {
        history.push(&stand_in);
    }
    let mut messages = as_chat_messages(session, &history)?;
    if ends_in_reply {
        messages.pop();
    }
    for unfinished in history.iter().filter(|message| message.incomplete_reason().is_some() && message.has_text()) {
        mark_as_no_example(&unfinished.text(), &mut messages);
    }
    Ok(format!("{}\n", json!({"messages": messages})))
}

fn as_chat_messages(session: &Session, history: &[&Message]) -> Result<Vec<Value>> {
    let setup = Setup {
        system: session.settings().system.as_deref().map(Into::into),
        abilities: Abilities { vision: true, ..Abilities::default() },
        ..Setup::default()
    };
    let history: Vec<_> = history.iter().map(|message| HistoryEntry::plain(message)).collect();
    let mut body: Value = serde_json::from_slice(&api::body(&setup, &history).payload.to_vec())?;
    Ok(serde_json::from_value(body["messages"].take())?)
}

fn mark_as_no_example(reply: &str, messages: &mut [Value]) {
    for message in messages.iter_mut().filter(|message| message["role"] == "assistant") {
        if message["content"].as_str().is_some_and(|text| text.trim() == reply.trim()) {
            message["weight"] = 0.into();
        }
    }
}
