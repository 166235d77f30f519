//! Styles, and whether a terminal gets them.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};

use super::inert::inert;

pub const DIM: Style = Style::new().dimmed();
pub const BOLD: Style = Style::new().bold();
pub const ACCENT: Style = AnsiColor::Cyan.on_default();
pub const DIGRESSION: Style = AnsiColor::Magenta.on_default();
pub const WARNING: Style = AnsiColor::Yellow.on_default();
pub const ERROR: Style = AnsiColor::Red.on_default();

/// Whether and how text is styled for a terminal.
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
