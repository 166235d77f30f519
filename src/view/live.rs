//! The rows at the bottom of a terminal that are painted over again. All above them is final.

use std::fmt::Write;
use std::io::IsTerminal;
use std::os::fd::AsFd;

use crate::os::paths::variable;
use crate::render::{self, Look};

/// Columns and rows.
pub fn size(terminal: impl AsFd) -> (usize, usize) {
    let known = rustix::termios::tcgetwinsize(terminal).ok().filter(|size| size.ws_col > 0 && size.ws_row > 0);
    known.map_or((80, 24), |size| (size.ws_col.into(), size.ws_row.into()))
}

/// `None` for a pipe, a file or a terminal that knows no escapes.
pub fn look(stream: impl AsFd + IsTerminal) -> Option<Look> {
    let is_able =
        stream.is_terminal() && variable("TERM").is_none_or(|name| !["dumb", "cons25", "emacs"].contains(&&*name));
    is_able.then(|| Look { width: size(stream).0, has_colour: variable("NO_COLOR").is_none() })
}

#[derive(Default)]
pub struct LiveRows {
    rows: Vec<String>,
}

impl LiveRows {
    /// Erases the live rows, which end `gap` rows above the cursor, and leaves the cursor where they began.
    pub fn erase(&mut self, width: usize, gap: isize, out: &mut String) {
        // A terminal that was narrowed has folded them.
        let height: usize = self.rows.drain(..).map(|row| render::rows(&row, width).len()).sum();
        // tmux moves a screen that is erased from its corner into the scrollback, so the top row goes separately.
        match height as isize + gap {
            0 => Ok(()),
            1 => write!(out, "\r\x1b[J\x1b[A\x1b[K"),
            up @ 2.. => write!(out, "\r\x1b[{}A\x1b[J\x1b[A\x1b[K", up - 1),
            down => write!(out, "\r\x1b[{}B\x1b[J", -down),
        }
        .ok();
    }

    pub fn draw(&mut self, rows: &[String], width: usize, out: &mut String) {
        self.rows = rows.iter().map(|row| render::rows(row, width).swap_remove(0)).collect();
        // A row that was cut may have lost the end of its style.
        for row in &self.rows {
            out.extend([row.as_str(), if row.contains('\x1b') { "\x1b[0m\n" } else { "\n" }]);
        }
    }
}
