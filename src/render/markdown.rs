//! Markdown as it streams. A line is rendered once, when it ends, so the result cannot depend on
//! how the text was cut into pieces.

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::highlight::Highlighter;
use super::{ACCENT, BOLD, DIM, Look, inert, inline, rows, table};

/// How much of an unfinished line is laid out again for each preview.
const PREVIEW_BYTES: usize = 3000;

struct Fence {
    marker: String,
    indent: usize,
    highlighter: Highlighter,
}

#[derive(Default)]
pub struct Markdown {
    open: String,
    fence: Option<Fence>,
    /// A table, or a line that may turn out to head one.
    held: Vec<String>,
    is_in_list: bool,
}

impl Markdown {
    /// Adds the lines that `text` completes to `out`.
    pub fn push(&mut self, text: &str, look: Look, out: &mut String) {
        for piece in inert(text).split_inclusive('\n') {
            self.open.push_str(piece);
            if piece.ends_with('\n') {
                let line = std::mem::take(&mut self.open);
                self.line(&line[..line.len() - 1], look, out);
            }
        }
    }

    pub fn finish(&mut self, look: Look, out: &mut String) {
        if !self.open.is_empty() {
            self.push("\n", look, out);
        }
        self.release(look, out);
        *self = Self::default();
    }

    /// The last `count` rows of what has arrived but is not final.
    pub fn preview(&self, look: Look, count: usize) -> Vec<String> {
        fn end(line: &str) -> &str {
            &line[line.ceil_char_boundary(line.len().saturating_sub(PREVIEW_BYTES))..]
        }
        let mut text = String::new();
        self.held[self.held.len().saturating_sub(count)..].iter().for_each(|line| text.extend([end(line), "\n"]));
        if self.fence.is_some() || !self.held.is_empty() {
            text.push_str(end(&self.open));
        } else if !self.open.is_empty() {
            prose(end(&self.open), self.is_in_list, look, &mut text);
        }
        let mut all: Vec<_> = text.lines().flat_map(|line| rows(line, look.width)).collect();
        all.split_off(all.len().saturating_sub(count))
    }

    fn line(&mut self, line: &str, look: Look, out: &mut String) {
        let text = line.trim_start_matches(' ');
        let indent = line.len() - text.len();
        if let Some(fence) = &mut self.fence {
            let is_marker =
                text.starts_with(&fence.marker) && text.trim_end().trim_start_matches(&fence.marker[..1]).is_empty();
            if is_marker && indent < fence.indent + 4 {
                look.put(out, DIM, text);
                self.fence = None;
            } else {
                fence.highlighter.paint(&line[indent.min(fence.indent)..], look, out);
            }
            return out.push('\n');
        }
        let marker = &text[..text.len() - text.trim_start_matches(if text.starts_with('~') { '~' } else { '`' }).len()];
        let info = text[marker.len()..].trim();
        let opens_fence = marker.len() >= 3 && !info.contains('`');
        let is_row = line.contains('|') && !opens_fence;
        if !is_row || self.held.len() == 1 && !table::is_rule(line) {
            self.release(look, out);
        }
        if is_row {
            self.held.push(line.into());
        } else if opens_fence {
            look.put(out, DIM, text);
            out.push('\n');
            self.fence = Some(Fence {
                marker: marker.into(),
                indent,
                highlighter: Highlighter::new(if look.has_colour { info } else { "" }),
            });
        } else {
            self.is_in_list = prose(line, self.is_in_list, look, out);
        }
    }

    fn release(&mut self, look: Look, out: &mut String) {
        match &std::mem::take(&mut self.held)[..] {
            [] => {}
            [line] => self.is_in_list = prose(line, self.is_in_list, look, out),
            lines => table::render(lines, look, out),
        }
    }
}

/// A list item's marker as it is shown, and the item's text.
fn list_item(text: &str) -> Option<(String, &str)> {
    let (marker, rest) = text.split_once(' ')?;
    let is_number = |digits: &str| (1..10).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_digit());
    match marker {
        "-" | "*" | "+" => Some(("• ".into(), rest)),
        _ => marker.strip_suffix(['.', ')']).is_some_and(is_number).then(|| (format!("{marker} "), rest)),
    }
}

/// Renders a line that is neither code nor table. Returns whether a list is open after it.
fn prose(line: &str, is_in_list: bool, look: Look, out: &mut String) -> bool {
    let mut text = line.trim();
    let indent = line[..line.len() - line.trim_start().len()].replace('\t', "    ").len();
    let is_rule = |mark: char| text.matches(mark).count() >= 3 && text.chars().all(|c| c == mark || c == ' ');
    if text.is_empty() || indent >= 4 && !is_in_list {
        out.extend([line.trim_end(), "\n"]);
        return is_in_list;
    }
    if ['-', '*', '_'].into_iter().any(is_rule) {
        look.put(out, DIM, &"─".repeat(look.width.min(40)));
        out.push('\n');
        return false;
    }
    let mut margin = " ".repeat(indent.min(look.width / 2));
    while let Some(quoted) = text.strip_prefix('>').filter(|_| margin.len() < look.width / 2) {
        margin.push_str("│ ");
        text = quoted.trim_start();
    }
    let item = list_item(text);
    let (marker, text) = item.clone().unwrap_or((String::new(), text));
    let heading = text
        .split_once(' ')
        .filter(|(marks, _)| (1..=6).contains(&marks.len()) && marks.bytes().all(|byte| byte == b'#'));
    let spans = match heading {
        Some((marks, title)) => inline::parse(title.trim(), if marks.len() <= 2 { ACCENT.bold() } else { BOLD }),
        None => inline::parse(text.trim_start(), Style::new()),
    };
    let width = look.width.saturating_sub(margin.width() + marker.width()).max(1);
    for (index, (row, _)) in inline::wrap(&spans, Look { width, ..look }, false).iter().enumerate() {
        look.put(out, if margin.contains('│') { DIM } else { Style::new() }, &margin);
        out.extend([&if index == 0 { marker.clone() } else { " ".repeat(marker.width()) }, row, "\n"]);
    }
    item.is_some() || is_in_list && indent > 0
}
