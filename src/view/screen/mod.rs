//! The full-screen views. Each ends in a command that could have been typed.

mod details;
pub mod picker;
mod rows;
mod shelf;
pub mod tree;

use std::io::{self, BufWriter};
use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, ensure};
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::{Frame, Terminal};
use tokio::task::JoinHandle;

use super::repl::terminal::{self, Output};
use crate::render::{self, inert_row};

/// How often a screen follows the sessions that work behind it.
const TICK: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Key {
    Plain(KeyCode),
    Ctrl(char),
    /// Time has passed, or the size has changed.
    Tick,
}

const ALTERNATE_SCREEN: &str = "\x1b[?1049h\x1b[2J";

struct FullScreen {
    canvas: Terminal<CrosstermBackend<BufWriter<Output>>>,
    terminal: terminal::Terminal,
    times_retaken: usize,
    /// One read at a time, so that none is left to take a key from the line editor.
    reading: Option<JoinHandle<io::Result<Option<Event>>>>,
}

impl FullScreen {
    fn enter(terminal: &terminal::Terminal) -> Result<Self> {
        let canvas = Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(1 << 16, Output)))?;
        terminal::write(ALTERNATE_SCREEN);
        Ok(Self { canvas, terminal: terminal.clone(), times_retaken: terminal.times_retaken(), reading: None })
    }

    fn draw(&mut self, paint: impl FnOnce(&mut Frame)) -> Result<()> {
        if self.times_retaken != self.terminal.times_retaken() {
            self.times_retaken = self.terminal.times_retaken();
            terminal::write(ALTERNATE_SCREEN);
            // A blank frame, so that the next one is painted in full.
            self.canvas.draw(|_| {})?;
        }
        self.canvas.draw(paint)?;
        Ok(())
    }

    /// Safe to cancel.
    async fn key(&mut self) -> Result<Key> {
        let read_one = || event::poll(TICK)?.then(event::read).transpose();
        let read = loop {
            // On a terminal that has gone, crossterm reads for ever.
            ensure!(!terminal::has_hung_up(), "the terminal has gone");
            let reading = self.reading.get_or_insert_with(|| tokio::task::spawn_blocking(read_one));
            if let Ok(read) = tokio::time::timeout(2 * TICK, reading).await {
                break read;
            }
        };
        self.reading = None;
        Ok(match read?? {
            Some(Event::Key(KeyEvent { code, modifiers, kind: KeyEventKind::Press, .. })) => match code {
                KeyCode::Char('c') if modifiers == KeyModifiers::CONTROL => Key::Plain(KeyCode::Esc),
                KeyCode::Char(letter) if modifiers == KeyModifiers::CONTROL => Key::Ctrl(letter),
                _ => Key::Plain(code),
            },
            _ => Key::Tick,
        })
    }
}

impl Drop for FullScreen {
    fn drop(&mut self) {
        terminal::write("\x1b[?1049l\x1b[?25h");
    }
}

/// A selection in a list, and the part of the list that is in sight.
#[derive(Default)]
struct Cursor {
    selected: usize,
    top: usize,
    height: usize,
}

impl Cursor {
    /// Returns whether `key` is one that moves.
    fn steer(&mut self, key: Key, length: usize) -> bool {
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

    fn window(&mut self, length: usize, height: u16) -> Range<usize> {
        self.height = height.into();
        self.top = self
            .top
            .min(length.saturating_sub(self.height))
            .max((self.selected + 1).saturating_sub(self.height))
            .min(self.selected);
        self.top..length.min(self.top + self.height)
    }
}

/// Returns whether `key` changed `text`.
fn type_into(text: &mut String, key: Key) -> bool {
    match key {
        Key::Plain(KeyCode::Char(c)) => text.push(c),
        Key::Plain(KeyCode::Backspace) | Key::Ctrl('h') => return text.pop().is_some(),
        Key::Ctrl('u') => text.clear(),
        _ => return false,
    }
    true
}

/// In place of ratatui's wrapping, which can put a wide character outside the screen and panic.
fn folded(text: &str, width: u16) -> Vec<Line<'static>> {
    render::folded(text, width.into()).into_iter().map(Line::from).collect()
}

fn legend(keys: &[(&'static str, &'static str)]) -> Line<'static> {
    keys.iter().flat_map(|(key, does)| [key.cyan(), Span::from(format!(" {does}  ")).dim()]).collect()
}

fn entry_line(label: &'static str, text: &str) -> Line<'static> {
    Line::from(vec![label.dim(), inert_row(text).into(), " ".reversed()])
}
