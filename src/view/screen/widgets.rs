//! The parts that the screens share.

use std::ops::Range;

use ratatui::crossterm::event::KeyCode;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::full_screen::Key;
use crate::render::{self, inert_row};

/// A selection in a list, and the part of the list that is in sight.
#[derive(Default)]
pub struct Cursor {
    pub selected: usize,
    top: usize,
    height: usize,
}

impl Cursor {
    /// Returns whether `key` is one that moves.
    pub fn navigate(&mut self, key: Key, length: usize) -> bool {
        let page = self.height.max(1) as isize;
        let step = match key {
            Key::Plain(KeyCode::Up) | Key::Ctrl('p') => -1,
            Key::Plain(KeyCode::Down) | Key::Ctrl('n') => 1,
            Key::Plain(KeyCode::PageUp) => -page,
            Key::Plain(KeyCode::PageDown) => page,
            Key::Plain(KeyCode::Home) => isize::MIN,
            Key::Plain(KeyCode::End) => isize::MAX,
            _ => return false,
        };
        self.selected = self.selected.saturating_add_signed(step).min(length.saturating_sub(1));
        true
    }

    pub fn window(&mut self, length: usize, height: u16) -> Range<usize> {
        self.height = height.into();
        let last_top = length.saturating_sub(self.height);
        let least_top = (self.selected + 1).saturating_sub(self.height);
        self.top = self.top.min(last_top).max(least_top).min(self.selected);
        self.top..length.min(self.top + self.height)
    }
}

/// Returns whether `key` changed `text`.
pub fn type_into(text: &mut String, key: Key) -> bool {
    match key {
        Key::Plain(KeyCode::Char(c)) => text.push(c),
        Key::Plain(KeyCode::Backspace) | Key::Ctrl('h') => return text.pop().is_some(),
        Key::Ctrl('u') => text.clear(),
        _ => return false,
    }
    true
}

/// In place of ratatui's wrapping, which can put a wide character outside the screen and panic.
pub fn folded(text: &str, width: u16) -> Vec<Line<'static>> {
    render::folded(text, width.into()).into_iter().map(Line::from).collect()
}

pub fn legend(keys: &[(&'static str, &'static str)]) -> Line<'static> {
    keys.iter().flat_map(|(key, does)| [key.bold(), Span::from(format!(" {does}  ")).dim()]).collect()
}

/// Exactly `width` columns, and a gap.
pub fn cell(text: &str, width: usize) -> String {
    let text = inert_row(text);
    let text = if text.width() > width { render::rows(&text, width - 1).swap_remove(0) + "…" } else { text };
    format!("{text}{}", " ".repeat((width + 1).saturating_sub(text.width())))
}
