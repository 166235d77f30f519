//! A model's reasoning in a terminal: under a label, or folded to one line.

use super::page::{Page, Stream};
use crate::format::words::count;
use crate::render::DIM;

#[derive(Default)]
pub struct ReasoningView {
    unfinished_line: String,
    /// Those of the finished lines.
    words: usize,
    /// Decided as it begins, so that its start and its end agree. `None` between two stretches of reasoning.
    is_folded: Option<bool>,
}

impl ReasoningView {
    pub fn is_open(&self) -> bool {
        self.is_folded.is_some()
    }

    pub fn push(&mut self, text: &str, page: &mut Page) {
        let text = if self.is_open() { text } else { text.trim_start() };
        if text.is_empty() {
            return;
        }
        if !self.is_open() && !page.folds_reasoning {
            page.line(Stream::Err, DIM.italic(), "▾ thinking");
        }
        self.is_folded.get_or_insert(page.folds_reasoning);
        match text.rsplit_once('\n') {
            Some((lines, rest)) => {
                let lines = std::mem::replace(&mut self.unfinished_line, rest.into()) + lines;
                self.put(&lines, page);
            }
            None => self.unfinished_line.push_str(text),
        }
    }

    fn put(&mut self, lines: &str, page: &mut Page) {
        self.words += lines.split_whitespace().count();
        if self.is_folded == Some(false) {
            page.prose(Stream::Err, DIM, lines);
        }
    }

    pub fn finish(&mut self, page: &mut Page) {
        let last_line = std::mem::take(&mut self.unfinished_line);
        if !last_line.is_empty() {
            self.put(&last_line, page);
        }
        let Self { words, is_folded, .. } = std::mem::take(self);
        match is_folded {
            Some(true) => {
                page.line(Stream::Err, DIM.italic(), &format!("▸ thought {}; /show has them", count(words, "word")))
            }
            Some(false) => page.line(Stream::Err, DIM, ""),
            None => {}
        }
    }

    /// At most about `bytes` of what is not final yet.
    pub fn preview(&self, bytes: usize) -> String {
        let line = &self.unfinished_line;
        match self.is_folded {
            Some(true) => format!("▸ thinking, {}", count(self.words + line.split_whitespace().count(), "word")),
            _ => line[line.ceil_char_boundary(line.len().saturating_sub(bytes))..].into(),
        }
    }
}
