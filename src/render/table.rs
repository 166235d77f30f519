//! A Markdown table, aligned and fitted to the terminal.

use anstyle::Style;

use super::inline::{self, Spans};
use super::{BOLD, DIM, Look};

const NARROWEST: usize = 4;
const GAP: &str = " │ ";

fn cells(line: &str) -> Vec<String> {
    let line = line.trim().replace("\\|", "\0");
    let line = line.strip_prefix('|').unwrap_or(&line);
    line.strip_suffix('|').unwrap_or(line).split('|').map(|cell| cell.trim().replace('\0', "|")).collect()
}

/// Whether `line` is the row of dashes under a table's heading.
pub fn is_rule(line: &str) -> bool {
    line.contains('|') && cells(line).iter().all(|cell| cell.contains('-') && cell.trim_matches(['-', ':']).is_empty())
}

/// `lines` are the heading, the rule and the rows.
pub fn render(lines: &[String], look: Look, out: &mut String) {
    let rule = cells(&lines[1]);
    let row = |(index, line): (usize, &String)| {
        cells(line).iter().map(|cell| inline::parse(cell, if index == 0 { BOLD } else { Style::new() })).collect()
    };
    let rows: Vec<Vec<Spans>> = lines.iter().enumerate().filter(|(index, _)| *index != 1).map(row).collect();
    let mut widths = vec![1; rows.iter().map(Vec::len).max().unwrap_or(0)];
    rows.iter()
        .flat_map(|row| row.iter().enumerate())
        .for_each(|(column, cell)| widths[column] = widths[column].max(inline::width(cell)));
    let room = look.width.saturating_sub(3 * widths.len().saturating_sub(1));
    let widest = (NARROWEST..=room)
        .rev()
        .find(|most| widths.iter().map(|width| width.min(most)).sum::<usize>() <= room)
        .unwrap_or(NARROWEST);
    widths.iter_mut().for_each(|width| *width = widest.min(*width));
    for (index, row) in rows.iter().enumerate() {
        let wrapped: Vec<_> =
            row.iter().zip(&widths).map(|(cell, &width)| inline::wrap(cell, Look { width, ..look }, true)).collect();
        for level in 0..wrapped.iter().map(Vec::len).max().unwrap_or(0) {
            for (column, cell) in wrapped.iter().enumerate() {
                let (text, used) = cell.get(level).map_or(("", 0), |(text, used)| (text, *used));
                let spare = widths[column].saturating_sub(used);
                let before = match rule.get(column).map(|dashes| (dashes.starts_with(':'), dashes.ends_with(':'))) {
                    Some((true, true)) => spare / 2,
                    Some((false, true)) => spare,
                    _ => 0,
                };
                look.put(out, DIM, if column > 0 { GAP } else { "" });
                out.extend([&" ".repeat(before), text, &" ".repeat(spare - before)]);
            }
            out.truncate(out.trim_end_matches(' ').len());
            out.push('\n');
        }
        if index == 0 {
            look.put(out, DIM, &widths.iter().map(|width| "─".repeat(*width)).collect::<Vec<_>>().join("─┼─"));
            out.push('\n');
        }
    }
}
