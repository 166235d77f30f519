//! One line's emphasis, code and links as terminal styles, and wrapping it to a width.

use std::ops::Range;

use anstyle::Style;
use pulldown_cmark::{Event, Tag, TagEnd};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::{ACCENT, DIM, Look, inert_row, markup};

pub type Spans = Vec<(Style, String)>;

/// `text` must be inert already.
pub fn parse(text: &str, base: Style) -> Spans {
    if markup::is_plain(text) {
        return vec![(base, text.replace('\t', " "))];
    }
    let mut spans = Spans::new();
    let mut styles = Vec::new();
    let mut links = Vec::new();
    markup::parse(text, |event| {
        let style = styles.last().copied().unwrap_or(base);
        match event {
            Event::Text(text) => spans.push((style, text.replace('\t', " "))),
            Event::Code(text) => spans.push((style.fg_color(ACCENT.get_fg_color()), text.replace('\t', " "))),
            Event::Start(Tag::Emphasis) => styles.push(style.italic()),
            Event::Start(Tag::Strong) => styles.push(style.bold()),
            Event::Start(Tag::Strikethrough) => styles.push(style.strikethrough()),
            Event::Start(Tag::Link { dest_url, title, .. }) => {
                styles.push(style.underline());
                links.push((dest_url.into_string(), title.into_string()));
            }
            Event::End(TagEnd::Link) => {
                styles.pop();
                if let Some((target, title)) = links.pop() {
                    let is_shown = spans.last().is_some_and(|(_, label)| **label == *target);
                    let note = markup::link_note(if is_shown { "" } else { &target }, &title);
                    spans.push((DIM, inert_row(&note)));
                }
            }
            Event::End(_) => {
                styles.pop();
            }
            _ => {}
        }
    });
    spans
}

pub fn width(spans: &Spans) -> usize {
    spans.iter().map(|(_, text)| text.width()).sum()
}

/// Breaks at spaces and beside wide characters. A word longer than a row is left whole for the
/// terminal to fold, so that a link copies intact, unless `must_fit`. Returns each row with its width.
pub fn wrap(spans: &Spans, look: Look, must_fit: bool) -> Vec<(String, usize)> {
    let text: String = spans.iter().map(|(_, text)| text.as_str()).collect();
    let mut spans = spans.iter().peekable();
    let mut span_start = 0;
    let mut rows = Vec::new();
    for range in row_ranges(&text, look.width, must_fit) {
        let shown = text[range.clone()].trim_end_matches(' ');
        let within_row = |position: usize| position.clamp(range.start, range.start + shown.len());
        let mut row = String::new();
        while let Some((style, span)) = spans.peek() {
            let span_end = span_start + span.len();
            look.put(&mut row, *style, &text[within_row(span_start)..within_row(span_end)]);
            if span_end > range.end {
                break;
            }
            span_start = span_end;
            spans.next();
        }
        rows.push((row, shown.width()));
    }
    rows
}

/// A place where a row may end.
struct Break {
    position: usize,
    columns_before: usize,
}

fn row_ranges(text: &str, width: usize, must_fit: bool) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    let mut row_start = 0;
    let mut used = 0;
    let mut last_break = None;
    let mut follows_wide = false;
    for (position, c) in text.char_indices() {
        let columns = c.width().unwrap_or(0);
        let is_wide = columns > 1;
        if c == ' ' {
            last_break = Some(Break { position: position + 1, columns_before: used + 1 });
        } else {
            let overflows = used + columns > width;
            let is_forced = overflows && must_fit && last_break.is_none();
            if position > row_start && columns > 0 && (is_wide || follows_wide || is_forced) {
                last_break = Some(Break { position, columns_before: used });
            }
            if overflows && let Some(taken) = last_break.take() {
                ranges.push(row_start..taken.position);
                row_start = taken.position;
                used -= taken.columns_before;
            }
        }
        used += columns;
        follows_wide = is_wide;
    }
    ranges.push(row_start..text.len());
    ranges
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_break_between_words() {
        let cases = [
            ("one two three", 7, false, "one two|three"),
            ("a https://b.c d", 5, false, "a|https://b.c|d"),
            ("abcdefg", 3, true, "abc|def|g"),
            ("日本語です", 5, false, "日本|語で|す"),
            ("e\u{301}e\u{301}", 1, true, "e\u{301}|e\u{301}"),
            ("**a b** c", 1, false, "\x1b[1ma\x1b[0m|\x1b[1mb\x1b[0m|c"),
        ];
        for (text, width, must_fit, expected) in cases {
            let rows = wrap(&parse(text, Style::new()), Look { width, has_colour: true }, must_fit);
            assert_eq!(rows.into_iter().map(|(row, _)| row).collect::<Vec<_>>().join("|"), expected);
        }
    }
}
