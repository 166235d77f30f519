//! The prompt, and the rows just above it.

use anstyle::Style;

use crate::protocol::{Activity, DeskSnapshot, SessionState, Status};
use crate::render::{self, ACCENT, DIM, ERROR, Look, WARNING};
use crate::session::one_line;
use crate::view::{answers, page};

/// More of one kind are counted instead.
const MOST_LISTED: usize = 3;
/// It shares its row with a remark.
const LONGEST_TYPED_LINE: usize = 60;
const NEWS: [(Activity, Style); 4] =
    [(Activity::Waiting, WARNING), (Activity::Failed, ERROR), (Activity::Done, ACCENT), (Activity::Streaming, DIM)];

pub fn prompt(session: &SessionState) -> String {
    page::prompt(&session.position.name, session.position.depth)
}

pub fn rows(desk: &DeskSnapshot, current: &SessionState, look: Look) -> Vec<String> {
    let Some(status) = &current.status else { return Vec::new() };
    let mut rows: Vec<String> = waiting(current, status).iter().map(|row| look.paint(DIM, row)).collect();
    let mut fields = own_fields(desk, current, status);
    fields.extend(news_of_others(desk));
    let fields: Vec<String> = fields.iter().map(|(style, text)| look.paint(*style, &text.replace('\n', " "))).collect();
    rows.push(fields.join(&look.paint(DIM, " · ")));
    if let Some(question) = &current.question {
        let mut choices = String::new();
        render::prose(&answers::choices(question), WARNING.bold(), look, &mut choices);
        rows.extend(choices.lines().map(Into::into));
    }
    rows
}

fn own_fields(desk: &DeskSnapshot, current: &SessionState, status: &Status) -> Vec<(Style, String)> {
    let mut fields = Vec::new();
    if current.is_unsaved {
        fields.push((ERROR, "NOT SAVED".into()));
    }
    let model = &current.position.model;
    fields.push((DIM, without_folder(model.alias.as_ref().unwrap_or(&model.id))));
    fields.push((DIM, render::status::context(status.context)));
    if !desk.project.is_saving {
        fields.push((DIM, "no save".into()));
    }
    if status.attached > 0 {
        fields.push((DIM, format!("{} attached", status.attached)));
    }
    if current.activity == Activity::Streaming {
        fields.push((ACCENT, "streaming".into()));
    }
    fields
}

fn news_of_others(desk: &DeskSnapshot) -> Vec<(Style, String)> {
    let mut fields = Vec::new();
    for (activity, style) in NEWS {
        let others = desk.sessions.iter().filter(|other| other.activity == activity && other.id != desk.current);
        let names: Vec<&str> = others.map(|other| &*other.position.name).collect();
        let who = match names.len() {
            0 => continue,
            1..=MOST_LISTED => names.join(", "),
            many => format!("{many} others"),
        };
        fields.push((style, format!("{who}: {}", render::status::activity(activity))));
    }
    fields
}

/// A model that is a file is known by the file's name.
fn without_folder(model: &str) -> String {
    match (model.split_once(":/"), model.rsplit_once('/')) {
        (Some((provider, _)), Some((_, file))) => format!("{provider}:{file}"),
        _ => model.into(),
    }
}

/// The queued messages, the command under way, and the lines held behind it.
fn waiting(current: &SessionState, status: &Status) -> Vec<String> {
    let label = if current.is_unsaved { "not saved" } else { "queued" };
    let mut rows: Vec<String> =
        status.first_queued.iter().take(MOST_LISTED).map(|text| format!("{label}: {text}")).collect();
    if status.queued_here > MOST_LISTED {
        rows.push(format!("{label}: … and {} more", status.queued_here - MOST_LISTED));
    }
    let mut typed = status.typed_lines.iter().map(|line| one_line(line, LONGEST_TYPED_LINE));
    if let Some(running) = typed.next() {
        rows.push(format!("running {running} (Esc stops it)"));
    }
    rows.extend(typed.map(|line| format!("then: {line}")));
    rows
}
