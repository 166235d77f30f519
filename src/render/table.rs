//! A Markdown table, aligned and fitted to the terminal.

use anstyle::Style;

use super::cells::{Alignment, Table};
use super::inline::{self, Spans};
use super::{BOLD, DIM, Look};

const NARROWEST: usize = 4;
const GAP: &str = " │ ";
const GAP_WIDTH: usize = 3;

pub fn rows(table: &Table, look: Look) -> Vec<String> {
    let styled = |(index, cells): (usize, &Vec<String>)| {
        let style = if index == 0 { BOLD } else { Style::new() };
        cells.iter().map(|cell| inline::parse(cell, style)).collect()
    };
    let styled_rows: Vec<Vec<Spans>> = table.rows.iter().enumerate().map(styled).collect();
    let widths = column_widths(&styled_rows, look.width);
    let mut rows = Vec::new();
    for (index, cells) in styled_rows.iter().enumerate() {
        let wrapped: Vec<_> =
            cells.iter().zip(&widths).map(|(cell, &width)| inline::wrap(cell, Look { width, ..look }, true)).collect();
        for level in 0..wrapped.iter().map(Vec::len).max().unwrap_or(0) {
            let mut row = String::new();
            for (column, cell) in wrapped.iter().enumerate() {
                let (text, used) = cell.get(level).map_or(("", 0), |(text, used)| (text, *used));
                let spare = widths[column].saturating_sub(used);
                let before = match table.alignments[column] {
                    Alignment::Left => 0,
                    Alignment::Centre => spare / 2,
                    Alignment::Right => spare,
                };
                look.put(&mut row, DIM, if column > 0 { GAP } else { "" });
                row.extend([&" ".repeat(before), text, &" ".repeat(spare - before)]);
            }
            row.truncate(row.trim_end_matches(' ').len());
            rows.push(row);
        }
        if index == 0 {
            let dashes: Vec<_> = widths.iter().map(|width| "─".repeat(*width)).collect();
            rows.push(look.paint(DIM, &dashes.join("─┼─")));
        }
    }
    rows
}

/// The widest columns give way until the table fits.
fn column_widths(rows: &[Vec<Spans>], table_width: usize) -> Vec<usize> {
    let mut widths = vec![1; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for (column, cell) in rows.iter().flat_map(|cells| cells.iter().enumerate()) {
        widths[column] = widths[column].max(inline::width(cell));
    }
    let room = table_width.saturating_sub(GAP_WIDTH * widths.len().saturating_sub(1));
    let fits = |most: &usize| widths.iter().map(|width| width.min(most)).sum::<usize>() <= room;
    let widest = (NARROWEST..=room).rev().find(fits).unwrap_or(NARROWEST);
    widths.into_iter().map(|width| width.min(widest)).collect()
}
