//! The prompt, and the rows just above it.

use anstyle::Style;

use crate::format::words::count;
use crate::preferences::permission_mode::PermissionMode;
use crate::protocol::{Activity, Connection, DeskSnapshot, LinkHealth, SessionState, Status};
use crate::render::{self, ACCENT, DIGRESSION, DIM, ERROR, Look, WARNING, attachments};
use crate::session::one_line;
use crate::view::page;

/// More of one kind are counted instead.
const MOST_LISTED: usize = 3;
/// It shares its row with a remark.
const LONGEST_TYPED_LINE: usize = 60;
const NEWS: [(Activity, Style); 4] =
    [(Activity::Waiting, WARNING), (Activity::Failed, ERROR), (Activity::Done, ACCENT), (Activity::Streaming, DIM)];

pub fn prompt(session: &SessionState) -> String {
    page::prompt(&session.position.name, session.position.depth)
}

pub fn rows(connection: &Connection, look: Look) -> Vec<String> {
    let desk = &*connection.desk();
    let current = desk.current_state();
    let Some(status) = &current.status else { return Vec::new() };
    let mut rows: Vec<String> = waiting(current, status).iter().map(|row| look.paint(DIM, row)).collect();
    let mut fields = match connection.link() {
        LinkHealth::Sound => Vec::new(),
        LinkHealth::Silent => vec![(WARNING, "no answer from the desk".to_owned())],
        LinkHealth::Down => vec![(ERROR, "reconnecting".to_owned())],
    };
    fields.extend(own_fields(desk, current, status));
    fields.extend(news_of_others(desk));
    let fields: Vec<String> = fields.iter().map(|(style, text)| look.paint(*style, &text.replace('\n', " "))).collect();
    rows.push(fields.join(&look.paint(DIM, " · ")));
    let out_of_view = current.question_out_of_view.iter();
    let mut questions = Vec::from_iter(
        out_of_view
            .map(|(place, question)| render::status::question_out_of_view(&current.position.name, *place, question)),
    );
    questions.extend(current.question.as_deref().map(render::status::choices));
    for text in questions {
        let mut painted = String::new();
        render::prose(&text, WARNING.bold(), look, &mut painted);
        rows.extend(painted.lines().map(Into::into));
    }
    rows
}

fn own_fields(desk: &DeskSnapshot, current: &SessionState, status: &Status) -> Vec<(Style, String)> {
    let mut fields = Vec::new();
    if current.is_unsaved {
        fields.push((ERROR, "NOT SAVED".into()));
    }
    // Early, so that a narrow window does not cut it off.
    fields.extend(news_of_other_frames(current));
    if current.position.depth > 1 {
        fields.push((DIGRESSION, "digression".into()));
    }
    fields.extend(desk.project.desk.as_ref().map(|place| (DIM, render::desks::label(place))));
    if current.other_viewers > 0 {
        fields.push((ACCENT, format!("{} here", count(current.other_viewers, "other terminal"))));
    }
    fields.extend(status.agent.clone().map(|agent| (DIM, agent)));
    let model = &current.position.model;
    fields.push((DIM, without_folder(model.alias.as_ref().unwrap_or(&model.id))));
    fields.push((DIM, render::status::context(status.context)));
    if let Some(mode) = status.mode.filter(|mode| *mode != PermissionMode::Ask) {
        fields.push((WARNING, mode.name().into()));
    }
    if status.jobs > 0 {
        fields.push((DIM, count(status.jobs, "job")));
    }
    if !desk.project.is_saving {
        fields.push((DIM, "no save".into()));
    }
    if status.attached > 0 {
        fields.push((DIM, format!("{} attached, {}", status.attached, attachments::size(status.attached_tokens))));
    }
    if current.is_replying && (current.activity == Activity::Streaming || is_waiting_out_of_view(current)) {
        fields.push((ACCENT, "streaming".into()));
    }
    if status.joining > 0 {
        fields.push((DIGRESSION, format!("{} to join", count(status.joining, "message"))));
    }
    fields
}

fn is_waiting_out_of_view(current: &SessionState) -> bool {
    current.out_of_view.iter().any(|(_, activity)| *activity == Activity::Waiting)
}

fn news_of_other_frames(current: &SessionState) -> Vec<(Style, String)> {
    let mut fields = Vec::new();
    for (activity, style) in NEWS {
        let places = current.out_of_view.iter().filter(|(_, own)| *own == activity);
        let names: Vec<String> =
            places.map(|(place, _)| render::status::frame(&current.position.name, *place)).collect();
        if let Some(who) = listed(&names) {
            fields.push((style, format!("{who} {}", render::status::activity_out_of_view(activity))));
        }
    }
    fields
}

fn listed(names: &[String]) -> Option<String> {
    match names.len() {
        0 => None,
        1..=MOST_LISTED => Some(names.join(", ")),
        many => Some(format!("{many} others")),
    }
}

fn news_of_others(desk: &DeskSnapshot) -> Vec<(Style, String)> {
    let mut fields = Vec::new();
    for (activity, style) in NEWS {
        let others = desk.sessions.iter().filter(|other| other.activity == activity && other.id != desk.current);
        let names: Vec<String> = others.map(|other| other.position.name.to_string()).collect();
        if let Some(who) = listed(&names) {
            fields.push((style, format!("{who}: {}", render::status::activity(activity))));
        }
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
        rows.push(if status.is_pop_waiting {
            format!("{running} waits for the reply (Esc stops the reply, and pops now)")
        } else {
            format!("running {running} (Esc stops it)")
        });
    }
    rows.extend(typed.map(|line| format!("then: {line}")));
    rows
}
