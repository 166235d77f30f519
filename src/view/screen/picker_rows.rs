//! How the picker looks.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Paragraph};
use unicode_width::UnicodeWidthStr;

use super::list_keys::ListKeys;
use super::picker_model::{PickerModel, PickerRow, PickerScope, SpaceOutput};
use super::widgets::{Cursor, cell, folded, legend};
use crate::format::words;
use crate::protocol::{SpaceRow, StoredSession};
use crate::render::inert_row;
use crate::session::FIRST_NAME;

/// On a narrower screen, these would leave the title too little room.
const COLUMNS_FOR_MODEL: usize = 130;
const COLUMNS_FOR_PROJECT: usize = 100;

fn session_line(model: &PickerModel, session: &StoredSession, current: &str, width: usize) -> Line<'static> {
    let is_wide = width >= COLUMNS_FOR_MODEL;
    let state = model.state(session);
    let has_title = !session.title.is_empty();
    let name = if has_title && session.name != FIRST_NAME { &session.name } else { "" };
    let desk = model.other_desk_of(session).map(|desk| format!("desk {desk}"));
    let mut tail = vec![cell(desk.as_deref().unwrap_or(name), if is_wide { 24 } else { 12 }).dim()];
    if model.scope == PickerScope::All && width >= COLUMNS_FOR_PROJECT {
        tail.push(cell(session.project.rsplit('/').next().unwrap_or_default(), 16).dim());
    }
    if is_wide {
        tail.push(cell(&session.model, 30).dim());
    }
    tail.push(if state == "failed" { cell(state, 9).red() } else { cell(state, 9).dim() });
    tail.push(format!("{:>4} msgs {:>8}", session.messages, words::age(session.updated)).dim());
    let marks = [if session.id == current { "●" } else { " " }, if session.favorite { "★ " } else { "  " }].concat();
    let used: usize = marks.width() + tail.iter().map(Span::width).sum::<usize>();
    let lead = cell(if has_title { &session.title } else { &session.name }, width.saturating_sub(used + 2).max(2));
    [marks.into(), lead.into()].into_iter().chain(tail).collect()
}

fn printed_line(row: &SpaceRow, width: usize) -> Line<'static> {
    const BADGE_COLUMNS: usize = 16;
    let title = cell(&row.title, width.saturating_sub(BADGE_COLUMNS + 5).max(2));
    Line::from(vec!["   ".into(), title.into(), cell(row.badge.as_deref().unwrap_or_default(), BADGE_COLUMNS).dim()])
}

fn about_printed(row: &SpaceRow) -> String {
    match (&row.session, &row.prompt) {
        (Some(session), _) => format!("Opens {session}."),
        (None, prompt) => format!("Starts a session, and sends: {}", prompt.as_deref().unwrap_or_default()),
    }
}

fn header(model: &PickerModel) -> Line<'static> {
    if let (Some(printed), Some(name)) = (&model.printed, &model.space) {
        let state = match printed {
            SpaceOutput::Awaited => "Running its command…".into(),
            SpaceOutput::Rows(_) => words::count(model.rows.len() - 1, "row"),
            SpaceOutput::Failed(_) => "Its command failed".into(),
        };
        return Line::from(vec![state.bold(), format!(" · space {}", inert_row(name)).into()]);
    }
    let scope = match model.scope {
        PickerScope::Project if model.space.is_none() => "this project",
        PickerScope::Open => "open",
        _ => "all projects",
    };
    let count = model.rows.iter().filter(|row| matches!(row, PickerRow::Session(_))).count();
    let space = model.space.as_ref().map_or(String::new(), |name| format!(" · space {}", inert_row(name)));
    let order = format!(" · sort: {:?} · group: {:?}", model.sort, model.group).to_lowercase();
    Line::from(vec![words::count(count, "session").bold(), format!(" · {scope}{space}").into(), order.dim()])
}

pub fn draw(frame: &mut Frame, model: &PickerModel, cursor: &mut Cursor, keys: &ListKeys, current: &str, note: &str) {
    let [top, list, preview, foot] =
        Layout::vertical([Constraint::Length(2), Constraint::Fill(1), Constraint::Length(4), Constraint::Length(2)])
            .areas(frame.area());
    frame.render_widget(Paragraph::new(vec![header(model), keys.entry_line("Filter: ", &model.filter)]), top);
    let block = Block::new().borders(Borders::TOP).border_style(Style::new().dim());
    let line = |index: usize| match model.rows[index] {
        PickerRow::New => Line::from(format!(" + New session {}", inert_row(&model.filter))),
        PickerRow::Heading(session) => Line::from(inert_row(model.heading(&model.sessions[session]))).bold(),
        PickerRow::Session(session) => session_line(model, &model.sessions[session], current, list.width.into()),
        PickerRow::Printed(index) => printed_line(&model.printed_rows()[index], list.width.into()),
    };
    let window = cursor.window(model.rows.len(), block.inner(list).height);
    let lines: Vec<_> = window
        .map(
            |index| if index == cursor.selected { Line::from(line(index).to_string()).reversed() } else { line(index) },
        )
        .collect();
    frame.render_widget(Paragraph::new(lines).block(block.clone()), list);

    let about = |session: &StoredSession| {
        let place = [session.name.as_str(), &session.id, &session.model, &session.project]
            .into_iter()
            .chain(session.space.as_deref())
            .collect::<Vec<_>>()
            .join(" · ");
        let place = folded(&inert_row(&place), preview.width).into_iter().map(Stylize::dim);
        place.chain(folded(&session.preview, preview.width)).collect()
    };
    let note = if let Some(SpaceOutput::Failed(cause)) = &model.printed { cause } else { note };
    let lines = if let Some(row) = model.printed_at(cursor.selected) {
        folded(&about_printed(row), preview.width)
    } else if note.is_empty() {
        model.session_at(cursor.selected).map(about).unwrap_or_default()
    } else {
        folded(note.trim_end(), preview.width).into_iter().map(Stylize::yellow).collect::<Vec<_>>()
    };
    frame.render_widget(Paragraph::new(lines).block(block), preview);
    let main = legend(&[("Enter", "open"), ("→", "details"), ("Tab", "project/all/open"), ("Esc", "back")]);
    frame.render_widget(
        Paragraph::new(vec![
            main,
            legend(&[("^F", "favorite"), ("^S", "sort"), ("^G", "group"), ("^O", "next space")]),
        ]),
        foot,
    );
}
