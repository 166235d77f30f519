//! A Markdown table, aligned and fitted to the terminal.

use anstyle::Style;

use super::cells::{Alignment, Table};
use super::inline::{self, Spans};
use super::{BOLD, DIM, Look};

/// Narrower columns would cut ordinary words in two, so the table becomes a list instead.
const NARROWEST_COLUMN: usize = 12;
const GAP: &str = " │ ";
const GAP_WIDTH: usize = 3;

pub fn rows(table: &Table, look: Look) -> Vec<String> {
    let mut styled_rows: Vec<Vec<Spans>> = Vec::new();
    for cells in &table.rows {
        let style = if styled_rows.is_empty() { BOLD } else { Style::new() };
        styled_rows.push(cells.iter().map(|cell| inline::parse(cell, style)).collect());
    }
    let Some(widths) = column_widths(&styled_rows, look.width) else { return as_list(&styled_rows, look) };
    let mut rows = Vec::new();
    for (index, cells) in styled_rows.iter().enumerate() {
        rows.extend(wrapped_row(cells, &widths, &table.alignments, look));
        if index == 0 {
            let dashes: Vec<_> = widths.iter().map(|width| "─".repeat(*width)).collect();
            rows.push(look.paint(DIM, &dashes.join("─┼─")));
        }
    }
    rows
}

/// Each row as a bullet, with each cell on its own line after its column's heading.
fn as_list(table: &[Vec<Spans>], look: Look) -> Vec<String> {
    let inside = Look { width: look.width.saturating_sub(2).max(1), ..look };
    let (headings, body) = if table.len() > 1 { (&table[0][..], &table[1..]) } else { (&[][..], table) };
    let mut rows = Vec::new();
    for cells in body {
        let mut margin = "• ";
        for column in 0..cells.len().max(headings.len()) {
            let mut spans = headings.get(column).cloned().unwrap_or_default();
            if inline::width(&spans) > 0 {
                spans.push((Style::new(), ": ".into()));
            }
            spans.extend(cells.get(column).into_iter().flatten().cloned());
            for (row, _) in inline::wrap(&spans, inside, false) {
                rows.push(format!("{}{row}", std::mem::replace(&mut margin, "  ")));
            }
        }
    }
    rows
}

/// The rows of the screen that one row of the table takes.
fn wrapped_row(cells: &[Spans], widths: &[usize], alignments: &[Alignment], look: Look) -> Vec<String> {
    let wrapped_cells: Vec<_> =
        cells.iter().zip(widths).map(|(cell, &width)| inline::wrap(cell, Look { width, ..look }, true)).collect();
    let height = wrapped_cells.iter().map(Vec::len).max().unwrap_or(0);
    let mut rows = vec![String::new(); height];
    for (index, row) in rows.iter_mut().enumerate() {
        for (column, cell) in wrapped_cells.iter().enumerate() {
            if column > 0 {
                look.put(row, DIM, GAP);
            }
            let (text, text_width) = cell.get(index).map_or(("", 0), |(text, width)| (text, *width));
            let spare = widths[column].saturating_sub(text_width);
            let before = match alignments[column] {
                Alignment::Left => 0,
                Alignment::Centre => spare / 2,
                Alignment::Right => spare,
            };
            row.extend([&" ".repeat(before), text, &" ".repeat(spare - before)]);
        }
        row.truncate(row.trim_end_matches(' ').len());
    }
    rows
}

/// The widest columns give way until the table fits. `None` if it cannot.
fn column_widths(rows: &[Vec<Spans>], table_width: usize) -> Option<Vec<usize>> {
    let mut widths = vec![1; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for (column, cell) in rows.iter().flat_map(|cells| cells.iter().enumerate()) {
        widths[column] = widths[column].max(inline::width(cell));
    }
    let room = table_width.saturating_sub(GAP_WIDTH * widths.len().saturating_sub(1));
    let fits = |most: &usize| widths.iter().map(|width| width.min(most)).sum::<usize>() <= room;
    let widest = (NARROWEST_COLUMN..=room.max(NARROWEST_COLUMN)).rev().find(fits)?;
    Some(widths.into_iter().map(|width| width.min(widest)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_is_aligned_and_fitted() {
        let cases = [
            ("|aaa|bbb|ccc|\n|-|:-:|-:|\n|d|e|f|", 80, "aaa │ bbb │ ccc\n────┼─────┼────\nd   │  e  │   f"),
            ("|a|b|\n|-|-|\n|日本|c|", 80, "a    │ b\n─────┼──\n日本 │ c"),
            ("|a|b|\n|-|-|\n|c|one two three|", 16, "a │ b\n──┼─────────────\nc │ one two\n  │ three"),
            ("|a|b|\n|-|-|\n|c|one two three|\n||d|", 12, "• a: c\n  b: one two\n  three\n• a:\n  b: d"),
        ];
        for (source, width, expected) in cases {
            let table = Table::read(&source.lines().map(String::from).collect::<Vec<_>>());
            assert_eq!(rows(&table, Look { width, has_colour: false }).join("\n"), expected);
        }
    }
}
