//! One line's emphasis, code and links as terminal styles, and wrapping it to a width.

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
    for event in markup::events(text) {
        let style = styles.last().copied().unwrap_or(base);
        match event {
            Event::Text(text) => spans.push((style, text.replace('\t', " "))),
            Event::Code(text) => spans.push((style.fg_color(ACCENT.get_fg_color()), text.replace('\t', " "))),
            Event::Start(Tag::Emphasis) => styles.push(style.italic()),
            Event::Start(Tag::Strong) => styles.push(style.bold()),
            Event::Start(Tag::Strikethrough) => styles.push(style.strikethrough()),
            Event::Start(Tag::Link { dest_url, title, .. }) => {
                styles.push(style.underline());
                links.push((dest_url, title));
            }
            Event::End(TagEnd::Link) => {
                styles.pop();
                if let Some((target, title)) = links.pop() {
                    let is_shown = spans.last().is_some_and(|(_, label)| **label == *target);
                    spans.push((DIM, inert_row(&markup::link_note(if is_shown { "" } else { &target }, &title))));
                }
            }
            Event::End(_) => drop(styles.pop()),
            _ => {}
        }
    }
    spans
}

pub fn width(spans: &Spans) -> usize {
    spans.iter().map(|(_, text)| text.width()).sum()
}

/// Breaks at spaces and beside wide characters. A word longer than a row is left whole for the
/// terminal to fold, so that a link copies intact, unless `must_fit`. Returns each row with its width.
pub fn wrap(spans: &Spans, look: Look, must_fit: bool) -> Vec<(String, usize)> {
    let text: String = spans.iter().map(|(_, text)| text.as_str()).collect();
    let mut cuts = Vec::new();
    let (mut start, mut used, mut chance, mut was_wide) = (0, 0, None, false);
    for (index, c) in text.char_indices() {
        let columns = c.width().unwrap_or(0);
        if c == ' ' {
            chance = Some((index + 1, used + 1));
        } else {
            let is_forced = must_fit && chance.is_none() && used + columns > look.width;
            if index > start && columns > 0 && (columns > 1 || was_wide || is_forced) {
                chance = Some((index, used));
            }
            if let Some((at, before)) = chance.take_if(|_| used + columns > look.width) {
                cuts.push(start..at);
                (start, used) = (at, used - before);
            }
        }
        (used, was_wide) = (used + columns, columns > 1);
    }
    cuts.push(start..text.len());
    let (mut spans, mut span_start) = (spans.iter().peekable(), 0);
    let row = |cut: std::ops::Range<usize>| {
        let (mut out, end) = (String::new(), cut.start + text[cut.clone()].trim_end_matches(' ').len());
        while let Some((style, span)) = spans.peek() {
            let span_end = span_start + span.len();
            look.put(&mut out, *style, &text[span_start.clamp(cut.start, end)..span_end.clamp(cut.start, end)]);
            if span_end > cut.end {
                break;
            }
            span_start = span_end;
            spans.next();
        }
        (out, text[cut.start..end].width())
    };
    cuts.into_iter().map(row).collect()
}
