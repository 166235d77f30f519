//! Text in rows of a width.

use anstyle::Style;
use unicode_width::UnicodeWidthChar;

use super::inert::{inert, inert_row};
use super::look::Look;
use super::{highlight, inline};

/// Sentences, folded between words.
pub fn prose(text: &str, style: Style, look: Look, out: &mut String) {
    for line in inert(text).split('\n') {
        for (row, _) in inline::wrap(&vec![(style, line.into())], look, false) {
            out.extend([&row, "\n"]);
        }
    }
}

/// Inert rows of at most `width` columns, folded between words where it can be.
pub fn folded(text: &str, width: usize) -> Vec<String> {
    let look = Look { width: width.max(1), has_colour: false };
    let rows = |line: &str| inline::wrap(&vec![(Style::new(), inert_row(line))], look, true);
    text.lines().flat_map(rows).map(|(row, _)| row).collect()
}

/// Source code, in colour.
pub fn code(language: &str, text: &str, look: Look, out: &mut String) {
    let mut highlighter = highlight::Highlighter::new(if look.has_colour { language } else { "" });
    for line in inert(text).lines() {
        highlighter.paint(line, look, out);
        out.push('\n');
    }
}

/// Cuts one styled line into rows of at most `width` columns.
pub fn rows(line: &str, width: usize) -> Vec<String> {
    let mut rows = Vec::new();
    let mut row = String::new();
    let mut used = 0;
    let mut is_escape = false;
    for c in line.chars().map(|c| if c == '\t' { ' ' } else { c }) {
        let columns = if is_escape || c == '\x1b' { 0 } else { c.width().unwrap_or(0) };
        is_escape = c == '\x1b' || is_escape && c != 'm';
        if used + columns > width && used > 0 {
            rows.push(std::mem::take(&mut row));
            used = 0;
        }
        row.push(c);
        used += columns;
    }
    rows.push(row);
    rows
}
