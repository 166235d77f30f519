//! An editor's prompt as lines for the engine.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use reqwest::Url;

use super::params::{ContentBlock, Resource};
use crate::command::{self, Chat, Command, Content, Desk, History, Input, LibraryCommand, Parallel, Start};
use crate::protocol::Connection;

/// The editor has its own ways to move between sessions, and would not follow these.
fn is_for_the_editor(input: &Input) -> bool {
    matches!(
        input,
        Input::Command(
            Command::Quit
                | Command::Chat(Chat::FoldReasoning(_))
                | Command::Desk(Desk::List | Desk::New { .. } | Desk::Goto(_) | Desk::Close(_) | Desk::Delete { .. })
                | Command::Library(LibraryCommand::Resume { .. })
                | Command::History(History::Fork { .. })
                | Command::Parallel(Parallel::Tell { .. } | Parallel::Pull(_))
        )
    )
}

fn is_offered(typed: &str) -> bool {
    // With as many words as any of those commands needs.
    let lines = ["", " a", " a b"].map(|words| command::parse(&format!("{typed}{words}"), &[]));
    !lines.iter().flatten().any(is_for_the_editor)
}

/// Each name, what it does, and its arguments. An editor's command is one word, so a family is offered by its first.
pub fn commands(macros: &[String]) -> Vec<(String, String, String)> {
    let mut found: Vec<(String, String, String)> = Vec::new();
    for [typed, does] in command::suggestions("/", macros) {
        let name = typed.trim_start_matches('/');
        let (first, second) = name.split_once(' ').unwrap_or((name, ""));
        // Most of that family has short forms, or is the editor's to do.
        if !is_offered(&typed) || first == "session" {
            continue;
        }
        match found.iter_mut().find(|(known, ..)| known == first) {
            Some((_, _, arguments)) if arguments.is_empty() => *arguments = second.into(),
            Some((_, _, arguments)) => *arguments += &format!(" | {second}"),
            None if second.is_empty() => found.push((first.into(), does, command::arguments_of(name))),
            None => found.push((first.into(), does, second.into())),
        }
    }
    found
}

fn path_of(uri: &str) -> Option<PathBuf> {
    Url::parse(uri).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()
}

/// A file goes by its path, with the lines that the editor means.
fn name_of(uri: &str) -> String {
    let lines = uri.rfind('#').map_or("", |start| &uri[start..]);
    path_of(uri).map_or_else(|| uri.into(), |path| format!("{}{lines}", path.display()))
}

/// A mention stands between two pieces of a sentence, or beside a text that knows nothing of it.
fn add_to_text(text: &mut String, more: &str) {
    if text.ends_with(|last: char| !last.is_whitespace())
        && more.starts_with(|first: char| first.is_alphanumeric() || first == '/')
    {
        text.push(' ');
    }
    text.push_str(more);
}

pub fn inputs(blocks: Vec<ContentBlock>, connection: &Connection) -> Result<Vec<Input>> {
    let is_command = matches!(blocks.first(), Some(ContentBlock::Text { text }) if text.starts_with('/'));
    let mut text = String::new();
    let mut start = Start::default();
    for block in blocks {
        match block {
            ContentBlock::Text { text: more } => add_to_text(&mut text, &more),
            ContentBlock::Image { data, uri } => {
                start.contents.push((uri.map_or("image".into(), |uri| name_of(&uri)), Content::Base64(data)));
            }
            // Nothing is fetched for a mere link.
            ContentBlock::ResourceLink { uri } => {
                add_to_text(&mut text, &name_of(&uri));
                start.files.extend(path_of(&uri).filter(|path| path.exists()).map(|path| path.display().to_string()));
            }
            ContentBlock::Resource { resource: Resource { uri, text: held, blob } } => {
                add_to_text(&mut text, &name_of(&uri));
                let content = held.map(Content::Text).or(blob.map(Content::Base64));
                start.contents.extend(content.map(|content| (name_of(&uri), content)));
            }
        }
    }
    if text.trim().is_empty() && !start.contents.is_empty() {
        text = start.contents.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ");
    }
    if !is_command {
        return Ok(vec![Input::Start(Start { text: Some(text), ..start }.into())]);
    }
    let input = connection.parse(text.trim_end())?;
    ensure!(!is_for_the_editor(&input), "that command is not available here; the editor has its own way");
    let attaching = (start != Start::default()).then(|| Input::Start(start.into()));
    Ok(attaching.into_iter().chain([input]).collect())
}
