//! Stored sessions, as rows of text.

use std::path::PathBuf;

use serde::Serialize;

use crate::paths::Paths;
use crate::session::{Session, plan_text};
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
    let mut text = String::with_capacity(2 * table.len());
    for (index, row) in table.lines().enumerate() {
        text.extend([if index > 0 { "\n" } else { "" }, row]);
        text.extend(
            hits.get(index).filter(|hit| !hit.snippet.is_empty()).into_iter().flat_map(|hit| ["\n    ", &hit.snippet]),
        );
    }
    text
}

pub fn details(session: &Session, journal: Option<PathBuf>, context: Option<String>) -> String {
    let (header, labels, total) = (&session.header, &session.view.labels, session.total());
    let counts = format!(
        "{}, {} on this branch; {} in the tree",
        words::count(session.exchanges(), "exchange"),
        words::count(session.tree.length(session.head()), "message"),
        session.tree.nodes().len()
    );
    let rows = [
        ("name", session.name().into()),
        ("title", session.title().into()),
        ("id", header.id.clone()),
        ("created", words::timestamp(header.created)),
        ("updated", words::timestamp(session.updated)),
        ("folder", header.project.clone()),
        ("worktree", header.worktree.clone().unwrap_or_default()),
        ("journal", journal.map_or("none yet".into(), |path| path.display().to_string())),
        ("space", labels.space.clone().unwrap_or_default()),
        ("favorite", if labels.favorite { "yes".into() } else { String::new() }),
        ("model", session.settings().model.to_string()),
        ("tools", session.settings().tools.to_string()),
        ("depth", session.top().depth.to_string()),
        ("counts", counts),
        ("tokens", [words::tokens(total.usage)].into_iter().chain(context).collect::<Vec<_>>().join("; ")),
        ("cost", words::cost(&total)),
        ("plan", plan_text(&session.settings().plan).replace('\n', "  ")),
    ];
    words::columns(rows.into_iter().filter(|(_, value)| !value.is_empty()).map(|(key, value)| [key.into(), value]))
}

/// A session as `--json` and RPC give it.
#[derive(Serialize)]
pub struct Row<'a> {
    id: &'a str,
    name: &'a str,
    title: &'a str,
    model: &'a str,
    updated: String,
    path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    snippet: Option<&'a str>,
}

impl<'a> Row<'a> {
    pub fn new(entry: &'a Entry, snippet: Option<&'a str>, paths: &Paths) -> Self {
        let path = paths.journal(&entry.id).to_string_lossy().into_owned();
        Self {
            id: &entry.id,
            name: &entry.name,
            title: entry.title(),
            model: &entry.model,
            updated: words::timestamp(entry.updated),
            path,
            snippet,
        }
    }
}
