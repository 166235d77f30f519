//! How the picker looks.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Paragraph};
use unicode_width::UnicodeWidthStr;

use super::shelf::{Row, Scope, Shelf};
use super::{Cursor, entry_line, folded, legend};
use crate::render::inert_row;
use crate::store::Entry;
use crate::{render, words};

/// Exactly `width` columns, and a gap.
fn cell(text: &str, width: usize) -> String {
    let text = inert_row(text);
    let text = if text.width() > width { render::rows(&text, width - 1).swap_remove(0) + "…" } else { text };
    format!("{text}{}", " ".repeat((width + 1).saturating_sub(text.width())))
}

fn session_line(shelf: &Shelf, entry: &Entry, current: &str, width: usize) -> Line<'static> {
    let is_wide = width >= 130;
    let state = shelf.state(entry);
    let mut tail = vec![
        if state == "failed" { cell(state, 9).red() } else { cell(state, 9).yellow() },
        format!("{:>5} msgs {:>8}", entry.messages, words::age(entry.updated)).dim(),
    ];
    if is_wide {
        tail.insert(0, cell(&entry.model, 30).dim());
    }
    if shelf.scope == Scope::All && width >= 100 {
        tail.insert(0, cell(entry.project.rsplit('/').next().unwrap_or_default(), 16).dim());
    }
    let mut spans = vec![
        if entry.id == current { "● " } else { "  " }.green(),
        if entry.favorite { "★ " } else { "  " }.yellow(),
        cell(&entry.name, if is_wide { 24 } else { 12 }).bold(),
    ];
    let used: usize = spans.iter().chain(&tail).map(Span::width).sum();
    spans.push(cell(entry.title(), width.saturating_sub(used + 2).max(2)).into());
    spans.into_iter().chain(tail).collect()
}

fn header(shelf: &Shelf) -> Line<'static> {
    let scope = match shelf.scope {
        Scope::Project if shelf.space.is_none() => "this project",
        Scope::Open => "open",
        _ => "all projects",
    };
    let count = shelf.rows.iter().filter(|row| matches!(row, Row::Entry(_))).count();
    let space = shelf.space.as_ref().map_or(String::new(), |name| format!(" · space {}", inert_row(name)));
    let order = format!(" · sort: {:?} · group: {:?}", shelf.sort, shelf.group).to_lowercase();
    Line::from(vec![words::count(count, "session").bold(), format!(" · {scope}{space}").cyan(), order.dim()])
}

pub fn draw(frame: &mut Frame, shelf: &Shelf, cursor: &mut Cursor, current: &str, note: &str) {
    let [top, list, preview, keys] =
        Layout::vertical([Constraint::Length(2), Constraint::Fill(1), Constraint::Length(4), Constraint::Length(2)])
            .areas(frame.area());
    frame.render_widget(Paragraph::new(vec![header(shelf), entry_line("Filter: ", &shelf.filter)]), top);
    let block = Block::new().borders(Borders::TOP).border_style(Style::new().dim());
    let line = |index: usize| match shelf.rows[index] {
        Row::New => Line::from(format!("  + New session {}", inert_row(&shelf.filter))).cyan(),
        Row::Heading(entry) => Line::from(inert_row(shelf.heading(&shelf.entries[entry]))).magenta().bold(),
        Row::Entry(entry) => session_line(shelf, &shelf.entries[entry], current, list.width.into()),
    };
    let window = cursor.window(shelf.rows.len(), block.inner(list).height);
    let lines: Vec<_> =
        window.map(|index| if index == cursor.selected { line(index).reversed() } else { line(index) }).collect();
    frame.render_widget(Paragraph::new(lines).block(block.clone()), list);

    let about = |entry: &Entry| {
        let place = [entry.id.as_str(), &entry.model, &entry.project]
            .into_iter()
            .chain(entry.space.as_deref())
            .collect::<Vec<_>>()
            .join(" · ");
        let place = folded(&inert_row(&place), preview.width).into_iter().map(Stylize::dim);
        place.chain(folded(&entry.preview, preview.width)).collect()
    };
    let lines = if note.is_empty() {
        shelf.entry(cursor.selected).map(about).unwrap_or_default()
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
        keys,
    );
}
