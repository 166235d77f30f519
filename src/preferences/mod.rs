//! What the config says about keys and the screen. A view gets it from its engine.

pub mod permission_mode;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::format::words;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct DisplayPreferences {
    pub bell: bool,
    pub window_title: bool,
    pub fold_reasoning: bool,
}

impl Default for DisplayPreferences {
    fn default() -> Self {
        Self { bell: true, window_title: true, fold_reasoning: false }
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct KeyBindings {
    pub is_vi: bool,
    bound: Vec<(Chord, Binding)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Chord {
    pub has_ctrl: bool,
    pub has_alt: bool,
    pub key: KeyName,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum KeyName {
    /// In lower case, if it comes with Ctrl.
    Character(char),
    Function(u8),
    Enter,
    Tab,
    ShiftTab,
    Esc,
    Backspace,
    Delete,
    Up,
    Down,
    Left,
    Right,
    Home,
    End,
    PageUp,
    PageDown,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub enum Binding {
    Line(String),
    Editor(EditorAction),
    Picker(PickerAction),
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum EditorAction {
    Send,
    Newline,
    Stop,
    Cancel,
    Digress,
    OpenEditor,
    Suspend,
    Complete,
    SearchHistory,
    PreviousLine,
    NextLine,
    LineStart,
    LineEnd,
    DeleteWord,
    Undo,
    ClearScreen,
    Nothing,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum PickerAction {
    Up,
    Down,
    Open,
    Back,
    Details,
    Scope,
    Sort,
    Group,
    Favorite,
    Space,
}

const ACTIONS: [(&str, Binding); 27] = [
    ("send", Binding::Editor(EditorAction::Send)),
    ("newline", Binding::Editor(EditorAction::Newline)),
    ("stop", Binding::Editor(EditorAction::Stop)),
    ("cancel", Binding::Editor(EditorAction::Cancel)),
    ("digress", Binding::Editor(EditorAction::Digress)),
    ("open-editor", Binding::Editor(EditorAction::OpenEditor)),
    ("suspend", Binding::Editor(EditorAction::Suspend)),
    ("complete", Binding::Editor(EditorAction::Complete)),
    ("search-history", Binding::Editor(EditorAction::SearchHistory)),
    ("previous-line", Binding::Editor(EditorAction::PreviousLine)),
    ("next-line", Binding::Editor(EditorAction::NextLine)),
    ("line-start", Binding::Editor(EditorAction::LineStart)),
    ("line-end", Binding::Editor(EditorAction::LineEnd)),
    ("delete-word", Binding::Editor(EditorAction::DeleteWord)),
    ("undo", Binding::Editor(EditorAction::Undo)),
    ("clear-screen", Binding::Editor(EditorAction::ClearScreen)),
    ("nothing", Binding::Editor(EditorAction::Nothing)),
    ("picker-up", Binding::Picker(PickerAction::Up)),
    ("picker-down", Binding::Picker(PickerAction::Down)),
    ("picker-open", Binding::Picker(PickerAction::Open)),
    ("picker-back", Binding::Picker(PickerAction::Back)),
    ("picker-details", Binding::Picker(PickerAction::Details)),
    ("picker-scope", Binding::Picker(PickerAction::Scope)),
    ("picker-sort", Binding::Picker(PickerAction::Sort)),
    ("picker-group", Binding::Picker(PickerAction::Group)),
    ("picker-favorite", Binding::Picker(PickerAction::Favorite)),
    ("picker-space", Binding::Picker(PickerAction::Space)),
];

const KEY_NAMES: [(&str, KeyName); 15] = [
    ("enter", KeyName::Enter),
    ("tab", KeyName::Tab),
    ("shift-tab", KeyName::ShiftTab),
    ("esc", KeyName::Esc),
    ("space", KeyName::Character(' ')),
    ("backspace", KeyName::Backspace),
    ("delete", KeyName::Delete),
    ("up", KeyName::Up),
    ("down", KeyName::Down),
    ("left", KeyName::Left),
    ("right", KeyName::Right),
    ("home", KeyName::Home),
    ("end", KeyName::End),
    ("pageup", KeyName::PageUp),
    ("pagedown", KeyName::PageDown),
];
const LAST_FUNCTION_KEY: u8 = 12;

impl KeyBindings {
    /// Takes in one entry of `[keys]`.
    pub fn add(&mut self, name: &str, value: &str) -> Result<()> {
        if name == "mode" {
            ensure!(["vi", "emacs"].contains(&value), words::unknown("mode", value, ["vi", "emacs"]));
            self.is_vi = value == "vi";
            return Ok(());
        }
        let chord = Chord::parse(name)?;
        ensure!(self.get(chord).is_none(), "a terminal cannot tell this key from another that is bound here");
        self.bound.push((chord, Binding::parse(value)?));
        Ok(())
    }

    pub fn can_send(&self) -> bool {
        let sends = |binding: &Binding| matches!(binding, Binding::Editor(EditorAction::Send));
        let enter = self.get(Chord::new(false, false, KeyName::Enter));
        enter.is_none_or(|binding| matches!(binding, Binding::Picker(_)))
            || self.bound.iter().any(|(_, binding)| sends(binding))
    }

    pub fn get(&self, chord: Chord) -> Option<&Binding> {
        self.bound.iter().find(|(bound, _)| *bound == chord).map(|(_, binding)| binding)
    }
}

impl Chord {
    /// A terminal sends the same bytes for Ctrl-M and Enter, and so on.
    pub fn new(has_ctrl: bool, has_alt: bool, key: KeyName) -> Self {
        let (has_ctrl, key) = match key {
            KeyName::Character(letter) if has_ctrl => match letter.to_ascii_lowercase() {
                'm' => (false, KeyName::Enter),
                'i' => (false, KeyName::Tab),
                'h' => (false, KeyName::Backspace),
                '@' => (true, KeyName::Character(' ')),
                lower => (true, KeyName::Character(lower)),
            },
            _ => (has_ctrl, key),
        };
        Self { has_ctrl, has_alt, key }
    }

    fn parse(typed: &str) -> Result<Self> {
        let name = typed.to_lowercase().replace('+', "-");
        let bare = name.replace("ctrl-", "").replace("alt-", "");
        let key = KeyName::parse(&bare).context("this is no key; write it as ctrl-t, alt-enter, f2 or the like")?;
        let has_ctrl = name.contains("ctrl-");
        let has_alt = name.contains("alt-");
        let is_for_typing = matches!(key, KeyName::Character(_)) && !has_ctrl && !has_alt;
        ensure!(!is_for_typing, "this key is needed for typing; add ctrl- or alt-");
        let shows_ctrl = match key {
            KeyName::Character(letter) => letter.is_ascii_lowercase() || letter == ' ',
            KeyName::Enter | KeyName::Tab | KeyName::ShiftTab | KeyName::Esc | KeyName::Backspace => false,
            _ => true,
        };
        ensure!(!has_ctrl || shows_ctrl, "terminals do not report Ctrl with this key");
        ensure!(!has_alt || !bare.starts_with(|c: char| c.is_ascii_digit()), "Alt with a digit repeats the next key");
        Ok(Self::new(has_ctrl, has_alt, key))
    }
}

impl KeyName {
    fn parse(name: &str) -> Option<Self> {
        if let Some((_, key)) = KEY_NAMES.iter().find(|(known, _)| *known == name) {
            return Some(*key);
        }
        if let Ok(character) = name.parse() {
            return Some(Self::Character(character));
        }
        let number = name.strip_prefix('f')?.parse().ok()?;
        (1..=LAST_FUNCTION_KEY).contains(&number).then_some(Self::Function(number))
    }
}

impl Binding {
    /// A single word is an action, so that a slip in one is not sent to a model.
    fn parse(value: &str) -> Result<Self> {
        let value = value.trim();
        ensure!(!value.starts_with('!'), "`!` runs a command only where it is typed");
        if value.starts_with('/') || value.contains(char::is_whitespace) {
            return Ok(Self::Line(value.into()));
        }
        match ACTIONS.iter().find(|(name, _)| *name == value) {
            Some((_, action)) => Ok(action.clone()),
            None => bail!(words::unknown("action", value, ACTIONS.map(|(name, _)| name))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_known_however_it_is_spelled() {
        let cases = [
            ("ctrl-t", Chord::new(true, false, KeyName::Character('T'))),
            ("Ctrl+Alt+T", Chord::new(true, true, KeyName::Character('t'))),
            ("ctrl-m", Chord::new(false, false, KeyName::Enter)),
            ("alt-f", Chord::new(false, true, KeyName::Character('f'))),
            ("F2", Chord::new(false, false, KeyName::Function(2))),
        ];
        for (name, chord) in cases {
            assert_eq!(Chord::parse(name).unwrap(), chord, "{name}");
        }
    }

    #[test]
    fn a_binding_that_could_not_work_is_refused() {
        let cases = [
            ("t", "/stack", "needed for typing"),
            ("ctrl-enter", "send", "do not report"),
            ("hyper-t", "send", "no key"),
            ("f13", "send", "no key"),
            ("ctrl-t", "new-line", "did you mean `newline`"),
            ("ctrl-t", "!ls", "only where it is typed"),
            ("mode", "vim", "did you mean `vi`"),
        ];
        for (name, value, cause) in cases {
            let error = KeyBindings::default().add(name, value).unwrap_err().to_string();
            assert!(error.contains(cause), "{name}: {error}");
        }
    }
}
