//! Paints replies and the status row as part of the prompt. rustyline asks for the prompt at each
//! repaint, so one thread writes everything, and nothing can land in the middle of the input.

use std::io;

use unicode_width::UnicodeWidthChar;

use super::shared::{EditorState, Questions};
use crate::view::live::{self, LiveRows};

pub const TAB_STOP: usize = 8;

#[derive(Default)]
pub struct Painter {
    live: LiveRows,
    /// Rows of a finished input that lie between the live rows and the cursor.
    gap: usize,
    width: usize,
    pub line: String,
    pub cursor: usize,
    pub hint: String,
    questions_shown: Questions,
    /// Those that were on screen when the line was begun.
    pub questions_seen: Questions,
}

/// The row, from 0, on which rustyline takes these texts to end.
fn last_row(texts: &[&str], width: usize) -> usize {
    let mut row = 0;
    let mut column = 0;
    for c in texts.iter().flat_map(|text| text.chars()) {
        let columns = if c == '\t' { TAB_STOP - column % TAB_STOP } else { c.width().unwrap_or(0) };
        if c == '\n' || column + columns > width {
            row += 1;
            column = 0;
        }
        if c != '\n' {
            column += columns;
        }
    }
    row + usize::from(column == width)
}

impl Painter {
    pub fn follow(&mut self, line: &str, cursor: usize) {
        if self.line.is_empty() {
            self.questions_seen = self.questions_shown.clone();
        }
        line.clone_into(&mut self.line);
        self.cursor = cursor;
    }

    pub fn begin_line(&mut self) {
        self.follow("", 0);
    }

    /// All that goes before `prompt`.
    pub fn frame(&mut self, prompt: &str, state: &mut EditorState) -> String {
        let (width, height) = live::size(io::stdout());
        let mut gap = std::mem::take(&mut self.gap) as isize;
        if state.reading.is_some() && width != self.width {
            // rustyline has gone up by the rows that the input had before the terminal folded it anew.
            let before_cursor = [prompt, &self.line[..self.cursor]];
            gap += last_row(&before_cursor, width) as isize - last_row(&before_cursor, self.width) as isize;
        }
        let room = height.saturating_sub(last_row(&[prompt, &self.line, &self.hint], width) + 1);
        let mut out = self.flush(width, gap, state);
        let rows = [&state.live[..], &state.menu].concat();
        self.live.draw(&rows[rows.len().saturating_sub(room)..], width, &mut out);
        self.width = width;
        self.questions_shown = state.questions.clone();
        state.is_tall = room == 0;
        out
    }

    fn flush(&mut self, width: usize, gap: isize, state: &mut EditorState) -> String {
        let mut out = String::new();
        if std::mem::take(&mut state.was_cleared) {
            self.live = LiveRows::default();
        }
        self.live.erase(width, gap, &mut out);
        state.is_dirty = false;
        out + &std::mem::take(&mut state.finished)
    }

    /// Notes that reading has ended. The input is erased with the next frame, and shown again when it is really sent.
    pub fn leave(&mut self, prompt: &str, line: &str) {
        let (width, height) = live::size(io::stdout());
        self.gap = last_row(&[prompt, line, &self.hint], width) + 1;
        if self.gap >= height {
            // Its top is in the scrollback, out of reach.
            self.live = LiveRows::default();
            self.gap = 0;
        }
    }

    /// Leaves only finished lines on the screen.
    pub fn clear(&mut self, state: &mut EditorState) -> String {
        let gap = std::mem::take(&mut self.gap) as isize;
        self.flush(live::size(io::stdout()).0, gap, state)
    }
}
