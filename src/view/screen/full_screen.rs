//! The alternate screen, and the keys that are pressed in it.

use std::io::{self, BufWriter};
use std::time::Duration;

use anyhow::{Result, ensure};
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use ratatui::{Frame, Terminal};
use tokio::task::JoinHandle;

use crate::view::terminal::{self, UnlockedOutput};

/// How often a screen follows the sessions that work behind it.
const TICK: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key {
    Plain(KeyCode),
    Ctrl(char),
    /// It does nothing unless the user has bound it.
    Other {
        has_ctrl: bool,
        has_alt: bool,
        code: KeyCode,
    },
    /// Time has passed, or the size has changed.
    Tick,
}

const ALTERNATE_SCREEN: &str = "\x1b[?1049h\x1b[2J";

impl Key {
    /// For a screen in which Ctrl-C and Esc both leave.
    pub fn or_esc(self) -> Self {
        if self == Key::Ctrl('c') { Key::Plain(KeyCode::Esc) } else { self }
    }
}

pub struct FullScreen {
    canvas: Terminal<CrosstermBackend<BufWriter<UnlockedOutput>>>,
    terminal: terminal::Terminal,
    times_retaken: usize,
    /// One read at a time, so that none is left to take a key from the line editor.
    reading: Option<JoinHandle<io::Result<Option<Event>>>>,
}

impl FullScreen {
    pub fn enter(terminal: &terminal::Terminal) -> Result<Self> {
        let canvas = Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(1 << 16, UnlockedOutput)))?;
        terminal::write(ALTERNATE_SCREEN);
        Ok(Self { canvas, terminal: terminal.clone(), times_retaken: terminal.times_retaken(), reading: None })
    }

    pub fn draw(&mut self, paint: impl FnOnce(&mut Frame)) -> Result<()> {
        // Another program has had the terminal meanwhile.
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
    pub async fn key(&mut self) -> Result<Key> {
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
                KeyCode::Char(letter) if modifiers == KeyModifiers::CONTROL => Key::Ctrl(letter),
                _ if modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) => Key::Other {
                    has_ctrl: modifiers.contains(KeyModifiers::CONTROL),
                    has_alt: modifiers.contains(KeyModifiers::ALT),
                    code,
                },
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
