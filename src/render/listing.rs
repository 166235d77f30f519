//! Stored sessions, as rows of text.

use crate::store::{Entry, Hit};
use crate::words;

const NONE: &str = "No sessions found.";

fn row(entry: &Entry, with_project: bool) -> [String; 6] {
    let name = format!("{}{}", entry.name, if entry.favorite { " ★" } else { "" });
    let project = if with_project { entry.project.clone() } else { String::new() };
    [entry.id.clone(), name, words::age(entry.updated), entry.model.clone(), project, entry.title().into()]
}

pub fn entries(entries: &[&Entry], with_project: bool) -> String {
    if entries.is_empty() { NONE.into() } else { words::columns(entries.iter().map(|entry| row(entry, with_project))) }
}

pub fn hits(hits: &[Hit], with_project: bool) -> String {
    let table = entries(&hits.iter().map(|hit| &hit.entry).collect::<Vec<_>>(), with_project);
    let snippets = hits.iter().map(|hit| if hit.snippet.is_empty() { String::new() } else { format!("\n    {}", hit.snippet) });
    table.lines().zip(snippets.chain([String::new()])).map(|(row, snippet)| row.to_owned() + &snippet).collect::<Vec<_>>().join("\n")
}
