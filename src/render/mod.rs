//! Text for people: Markdown in a terminal, lists, and exported pages.

mod blocks;
mod cells;
pub mod export;
mod highlight;
mod inline;
pub mod listing;
mod literal;
mod markdown;
mod markup;
pub mod outline;
mod table;

use std::borrow::Cow;
use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthChar;

pub use markdown::Markdown;

pub const DIM: Style = Style::new().dimmed();
pub const BOLD: Style = Style::new().bold();
pub const ACCENT: Style = AnsiColor::Cyan.on_default();
pub const WARNING: Style = AnsiColor::Yellow.on_default();
pub const ERROR: Style = AnsiColor::Red.on_default();

/// Whether and how text is dressed for a terminal.
#[derive(Clone, Copy, Debug)]
pub struct Look {
    pub width: usize,
    pub has_colour: bool,
}

impl Look {
    /// Adds text, which must be inert already, in a style.
    pub fn put(self, out: &mut String, style: Style, text: &str) {
        if self.has_colour && style != Style::new() && !text.is_empty() {
            write!(out, "{style}{text}{style:#}").ok();
        } else {
            out.push_str(text);
        }
    }

    pub fn paint(self, style: Style, text: &str) -> String {
        let mut out = String::new();
        self.put(&mut out, style, &inert(text));
        out
    }
}

fn is_active(c: char) -> bool {
    c.is_control() && c != '\n' && c != '\t' || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// JSON that is safe for a terminal, and means the same.
pub fn json(value: &impl serde::Serialize) -> String {
    escape_active(&serde_json::to_string(value).expect("it has a JSON form")).into_owned()
}

/// JSON escapes only some of the characters that a terminal obeys.
pub fn escape_active(json: &str) -> Cow<'_, str> {
    if json.is_ascii() && !json.contains('\x7f') || !json.contains(is_active) {
        return json.into();
    }
    let mut escaped = String::new();
    json.chars().for_each(|c| if is_active(c) { escaped += &format!("\\u{:04x}", c as u32) } else { escaped.push(c) });
    escaped.into()
}

/// Sentences, folded between words.
pub fn prose(text: &str, style: Style, look: Look, out: &mut String) {
    for line in inert(text).split('\n') {
        inline::wrap(&vec![(style, line.into())], look, false).iter().for_each(|(row, _)| out.extend([row, "\n"]));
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

/// Makes text safe for a terminal: a control character becomes its picture, one character at a
/// time, so that no way of cutting a stream can smuggle an escape through.
pub fn inert(text: &str) -> Cow<'_, str> {
    // The first bytes of the active characters. Without branches, so that it compiles to vector code.
    let is_suspect =
        |byte: u8| (byte < b' ') & (byte != b'\n') & (byte != b'\t') | (byte == 0x7f) | (byte == 0xc2) | (byte == 0xe2);
    if !text.bytes().fold(false, |any, byte| any | is_suspect(byte)) || !text.contains(is_active) {
        return text.into();
    }
    let picture = |c: char| match c {
        _ if !is_active(c) => Some(c),
        '\r' => None,
        ..' ' => char::from_u32(0x2400 + c as u32),
        _ => Some('\u{fffd}'),
    };
    text.chars().filter_map(picture).collect::<String>().into()
}

/// Inert text for a place that has only one row.
pub fn inert_row(text: &str) -> String {
    inert(text).replace(['\n', '\t'], " ")
}

/// Cuts one styled line into rows of at most `width` columns.
pub fn rows(line: &str, width: usize) -> Vec<String> {
    let (mut rows, mut row, mut used, mut is_escape) = (Vec::new(), String::new(), 0, false);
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
