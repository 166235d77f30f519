//! Reading what is longer than the screen: in `$PAGER`, or else in a small pager of our own.

use std::io;

use anyhow::Result;
use ratatui::crossterm::event::KeyCode;

use super::full_screen::{FullScreen, Key};
use super::widgets::type_into;
use crate::paths::variable;
use crate::render::{self, DIM, Look};
use crate::view::live;
use crate::view::terminal::{self, Terminal};

const KEYS: &str = "Space/b page  j/k line  g/G ends  / search  n next  q back";

struct Row {
    text: String,
    /// Otherwise the terminal folds it by itself, so that a long line of code is copied as one.
    ends_line: bool,
}

#[derive(Default)]
struct Pager {
    rows: Vec<Row>,
    top: usize,
    /// Columns and rows.
    size: (usize, usize),
    search: String,
    is_typing_search: bool,
    has_no_match: bool,
}

/// `text` is styled already.
pub async fn show(text: String, terminal: &Terminal) -> Result<()> {
    if let Some(pager) = variable("PAGER") {
        let terminal = terminal.clone();
        return tokio::task::spawn_blocking(move || terminal.page(&pager, &text)).await?;
    }
    let mut screen = FullScreen::enter(terminal)?;
    let mut pager = Pager::default();
    let mut key = Key::Tick;
    loop {
        let was_covered = screen.enter_again_if_covered()?;
        let size = live::size(io::stdout());
        if key != Key::Tick || size != pager.size || was_covered {
            pager.fit(&text, size);
            terminal::write(&pager.frame());
        }
        key = screen.key().await?.or_esc();
        if !pager.press(key) {
            return Ok(());
        }
    }
}

impl Pager {
    fn height(&self) -> usize {
        self.size.1.saturating_sub(1).max(1)
    }

    fn fit(&mut self, text: &str, size: (usize, usize)) {
        if size.0 != self.size.0 {
            self.rows.clear();
            for line in text.lines() {
                let pieces = render::rows(&render::without_tabs(line), size.0);
                let last = pieces.len() - 1;
                self.rows
                    .extend(pieces.into_iter().enumerate().map(|(index, text)| Row { text, ends_line: index == last }));
            }
        }
        self.size = size;
        self.top = self.top.min(self.rows.len().saturating_sub(self.height()));
    }

    /// Returns whether to go on.
    fn press(&mut self, key: Key) -> bool {
        if key == Key::Tick {
            return true;
        }
        self.has_no_match = false;
        if self.is_typing_search {
            self.is_typing_search = !matches!(key, Key::Plain(KeyCode::Enter | KeyCode::Esc));
            type_into(&mut self.search, key);
            if key == Key::Plain(KeyCode::Enter) {
                self.find_from(self.top);
            }
            return true;
        }
        let page = self.height() as isize;
        let step = match key {
            Key::Plain(KeyCode::Esc | KeyCode::Char('q')) => return false,
            Key::Plain(KeyCode::Down | KeyCode::Enter | KeyCode::Char('j')) | Key::Ctrl('n') => 1,
            Key::Plain(KeyCode::Up | KeyCode::Char('k')) | Key::Ctrl('p') => -1,
            Key::Plain(KeyCode::PageDown | KeyCode::Char(' ' | 'f')) | Key::Ctrl('f') => page,
            Key::Plain(KeyCode::PageUp | KeyCode::Char('b')) | Key::Ctrl('b') => -page,
            Key::Plain(KeyCode::Char('d')) | Key::Ctrl('d') => page / 2,
            Key::Plain(KeyCode::Char('u')) | Key::Ctrl('u') => -page / 2,
            Key::Plain(KeyCode::Home | KeyCode::Char('g')) => isize::MIN,
            Key::Plain(KeyCode::End | KeyCode::Char('G')) => isize::MAX,
            Key::Plain(KeyCode::Char('/')) => {
                self.search.clear();
                self.is_typing_search = true;
                0
            }
            Key::Plain(KeyCode::Char('n')) => {
                self.find_from(self.top + 1);
                0
            }
            _ => 0,
        };
        self.top = self.top.saturating_add_signed(step);
        true
    }

    fn find_from(&mut self, start: usize) {
        let wanted = self.search.to_lowercase();
        let holds_it = |row: &Row| anstream::adapter::strip_str(&row.text).to_string().to_lowercase().contains(&wanted);
        match self.rows.iter().skip(start).position(holds_it) {
            Some(offset) => self.top = start + offset,
            None => self.has_no_match = true,
        }
    }

    fn frame(&self) -> String {
        let (width, height) = self.size;
        let end = self.rows.len().min(self.top + self.height());
        let mut frame = String::from("\x1b[?25l\x1b[H\x1b[J");
        for row in &self.rows[self.top..end] {
            frame.extend([row.text.as_str(), if row.ends_line { "\r\n" } else { "" }]);
        }
        let foot = if self.is_typing_search {
            format!("/{}", self.search)
        } else if self.has_no_match {
            format!("No more of “{}” below.", self.search)
        } else {
            format!("{:>3}%  {KEYS}", end * 100 / self.rows.len().max(1))
        };
        let look = live::look(io::stdout()).unwrap_or(Look { width, has_colour: false });
        let foot = render::rows(&render::inert_row(&foot), width.saturating_sub(1)).swap_remove(0);
        frame + &format!("\x1b[0m\x1b[{height};1H{}", look.paint(DIM, &foot))
    }
}
