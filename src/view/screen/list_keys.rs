//! The user's key bindings and vi mode in a list. Each is turned into the key that does the same by default.

use ratatui::crossterm::event::KeyCode;
use ratatui::style::Stylize;
use ratatui::text::Line;

use super::full_screen::Key;
use crate::preferences::{Binding, Chord, KeyBindings, KeyName, PickerAction};
use crate::protocol::Connection;
use crate::render::inert_row;

pub struct ListKeys {
    bindings: KeyBindings,
    /// vi's normal mode, in which letters move.
    is_moving: bool,
}

fn chord_of(key: Key) -> Option<Chord> {
    let (has_ctrl, has_alt, code) = match key {
        Key::Plain(code) => (false, false, code),
        Key::Ctrl(letter) => (true, false, KeyCode::Char(letter)),
        Key::Other { has_ctrl, has_alt, code } => (has_ctrl, has_alt, code),
        Key::Tick => return None,
    };
    let name = match code {
        KeyCode::Char(character) => KeyName::Character(character),
        KeyCode::F(number) => KeyName::Function(number),
        KeyCode::Enter => KeyName::Enter,
        KeyCode::Tab => KeyName::Tab,
        KeyCode::BackTab => KeyName::ShiftTab,
        KeyCode::Esc => KeyName::Esc,
        KeyCode::Backspace => KeyName::Backspace,
        KeyCode::Delete => KeyName::Delete,
        KeyCode::Up => KeyName::Up,
        KeyCode::Down => KeyName::Down,
        KeyCode::Left => KeyName::Left,
        KeyCode::Right => KeyName::Right,
        KeyCode::Home => KeyName::Home,
        KeyCode::End => KeyName::End,
        KeyCode::PageUp => KeyName::PageUp,
        KeyCode::PageDown => KeyName::PageDown,
        _ => return None,
    };
    Some(Chord::new(has_ctrl, has_alt, name))
}

fn usual_key(action: PickerAction) -> Key {
    match action {
        PickerAction::Up => Key::Plain(KeyCode::Up),
        PickerAction::Down => Key::Plain(KeyCode::Down),
        PickerAction::Open => Key::Plain(KeyCode::Enter),
        PickerAction::Back => Key::Plain(KeyCode::Esc),
        PickerAction::Details => Key::Plain(KeyCode::Right),
        PickerAction::Scope => Key::Plain(KeyCode::Tab),
        PickerAction::Sort => Key::Ctrl('s'),
        PickerAction::Group => Key::Ctrl('g'),
        PickerAction::Favorite => Key::Ctrl('f'),
        PickerAction::Space => Key::Ctrl('o'),
    }
}

impl ListKeys {
    pub fn new(connection: &Connection) -> Self {
        Self { bindings: connection.desk().project.keys.clone(), is_moving: false }
    }

    /// A key that has done its work here becomes a tick.
    pub fn translate(&mut self, key: Key) -> Key {
        if let Some(Binding::Picker(action)) = chord_of(key).and_then(|chord| self.bindings.get(chord)) {
            return usual_key(*action);
        }
        match key {
            Key::Plain(KeyCode::Esc) if self.bindings.is_vi && !self.is_moving => {
                self.is_moving = true;
                Key::Tick
            }
            Key::Plain(KeyCode::Char(letter)) if self.is_moving => self.move_as_in_vi(letter),
            // Esc and a letter in quick succession.
            Key::Other { has_alt: true, code: KeyCode::Char(letter), .. } if self.bindings.is_vi => {
                self.is_moving = true;
                self.move_as_in_vi(letter)
            }
            _ => key.or_esc(),
        }
    }

    fn move_as_in_vi(&mut self, letter: char) -> Key {
        self.is_moving = !matches!(letter, 'i' | 'a' | '/');
        match letter {
            'j' => Key::Plain(KeyCode::Down),
            'k' => Key::Plain(KeyCode::Up),
            'l' => Key::Plain(KeyCode::Right),
            'g' => Key::Plain(KeyCode::Home),
            'G' => Key::Plain(KeyCode::End),
            'q' => Key::Plain(KeyCode::Esc),
            _ => Key::Tick,
        }
    }

    /// The row that holds the filter.
    pub fn entry_line(&self, label: &'static str, text: &str) -> Line<'static> {
        let end = if self.is_moving { "  j/k move, i types, q leaves".dim() } else { " ".reversed() };
        Line::from(vec![label.dim(), inert_row(text).into(), end])
    }
}
