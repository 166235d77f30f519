//! Stored sessions, as rows of text and as JSON.

use serde::Serialize;

use crate::format::words::{self, count};
use crate::os::paths::Paths;
use crate::protocol::{SessionDetails, StoredSession};
use crate::session::plan_text;

fn row(session: &StoredSession, with_project: bool) -> [String; 6] {
    let name = format!("{}{}", session.name, if session.favorite { " ★" } else { "" });
    let project = if with_project { session.project.clone() } else { String::new() };
    [session.id.clone(), name, words::age(session.updated), session.model.clone(), project, session.title.clone()]
}

/// A row each, with what a search found under it.
pub fn sessions(sessions: &[StoredSession], with_project: bool) -> String {
    if sessions.is_empty() {
        return "No sessions found.".into();
    }
    let table = words::columns(sessions.iter().map(|session| row(session, with_project)));
    let mut text = String::with_capacity(2 * table.len());
    for (row, session) in table.lines().zip(sessions) {
        text.extend([row, "\n"]);
        if let Some(snippet) = session.snippet.as_deref().filter(|snippet| !snippet.is_empty()) {
            let place = if session.is_snippet_in_digression { "in a digression: " } else { "" };
            text.extend(["    ", place, snippet, "\n"]);
        }
    }
    text.pop();
    text
}

/// They come last used first.
pub fn of_former_folders(all: &[StoredSession]) -> String {
    const MOST_SHOWN: usize = 3;
    format!(
        "\nIf this folder was renamed or moved: folders that have gone hold {}.\n{}\n\
         `digress --session ID` opens one here, and `digress session list --all` shows all.",
        count(all.len(), "session"),
        sessions(&all[..all.len().min(MOST_SHOWN)], true)
    )
}

pub fn details(details: &SessionDetails) -> String {
    let SessionDetails { header, labels, settings, total, .. } = details;
    let counts = format!(
        "{}, {} on this branch; {} in the tree",
        count(details.exchanges, "exchange"),
        count(details.on_branch, "message"),
        details.in_tree
    );
    let mut tokens = words::tokens(total);
    if let Some(context) = details.context {
        tokens += &format!("; {}", words::context(context.gauge, context.window));
    }
    let rows = [
        ("name", labels.name.clone()),
        ("title", details.title.clone()),
        ("id", header.id.clone()),
        ("created", words::timestamp(header.created)),
        ("updated", words::timestamp(details.updated)),
        ("folder", header.project.clone()),
        ("worktree", header.worktree.clone().unwrap_or_default()),
        ("journal", details.journal.clone().unwrap_or("none yet".into())),
        ("space", labels.space.clone().unwrap_or_default()),
        ("favorite", if labels.favorite { "yes".into() } else { String::new() }),
        ("model", settings.model.to_string()),
        ("tools", settings.tools.to_string()),
        ("depth", details.depth.to_string()),
        ("counts", counts),
        ("tokens", tokens),
        ("cost", words::cost(total)),
        ("plan", plan_text(&settings.plan).replace('\n', "  ")),
    ];
    words::columns(rows.into_iter().filter(|(_, value)| !value.is_empty()).map(|(key, value)| [key.into(), value]))
}

/// A session as `--json` and RPC give it.
#[derive(Serialize)]
pub struct JsonSession<'a> {
    id: &'a str,
    name: &'a str,
    title: &'a str,
    model: &'a str,
    updated: String,
    path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    snippet: Option<&'a str>,
    /// Only beside a snippet.
    #[serde(skip_serializing_if = "Option::is_none")]
    in_digression: Option<bool>,
}

pub fn as_json<'a>(sessions: &'a [StoredSession], paths: &Paths) -> Vec<JsonSession<'a>> {
    let as_json = |session: &'a StoredSession| JsonSession {
        id: &session.id,
        name: &session.name,
        title: &session.title,
        model: &session.model,
        updated: words::timestamp(session.updated),
        path: paths.journal(&session.id).to_string_lossy().into_owned(),
        snippet: session.snippet.as_deref(),
        in_digression: session.snippet.is_some().then_some(session.is_snippet_in_digression),
    };
    sessions.iter().map(as_json).collect()
}
