//! The keys that differ from rustyline's own, the user's bindings, and pastes.

use std::sync::Arc;

use rustyline::{
    CharSearch, Cmd, ConditionalEventHandler, EditMode, Event, EventContext, EventHandler, InputMode, KeyCode,
    KeyEvent, Modifiers, Movement, RepeatCount, Word,
};
use tokio::sync::mpsc::UnboundedSender;

use super::shared::{BetweenLines, EditorMessage, EditorState, SharedState};
use super::sigils::EditCause;
use crate::command::{self, is_command};
use crate::os::files;
use crate::preferences::{Binding, Chord, EditorAction, KeyName};

const END_OF_PASTE: &str = "\x1b[201~";

struct KeyHandler {
    shared: Arc<SharedState>,
    messages: UnboundedSender<EditorMessage>,
}

/// One handler takes every key, so that a reload can change what they do.
pub fn bindings(shared: &Arc<SharedState>, messages: &UnboundedSender<EditorMessage>) -> [(Event, EventHandler); 2] {
    let handler =
        || EventHandler::Conditional(Box::new(KeyHandler { shared: shared.clone(), messages: messages.clone() }));
    [(Event::Any, handler()), (open_editor_as_in_bash(), handler())]
}

fn open_editor_as_in_bash() -> Event {
    Event::KeySeq(vec![KeyEvent::ctrl('X'), KeyEvent::ctrl('E')])
}

fn chord_of(KeyEvent(code, modifiers): KeyEvent) -> Option<Chord> {
    let key = match code {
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
    Some(Chord::new(modifiers.contains(Modifiers::CTRL), modifiers.contains(Modifiers::ALT), key))
}

fn usual_action(chord: Chord, state: &EditorState, context: &EventContext) -> Option<EditorAction> {
    let is_inserting_in_vi = context.mode() == EditMode::Vi && context.input_mode() != InputMode::Command;
    Some(match (chord.has_ctrl, chord.has_alt, chord.key) {
        (false, false, KeyName::Esc) if is_inserting_in_vi && !(state.is_busy && context.line().is_empty()) => {
            return None;
        }
        (false, false, KeyName::Esc) => EditorAction::Stop,
        (false, false, KeyName::Tab) => EditorAction::Complete,
        // In vi, that is Esc and Enter in quick succession.
        (false, true, KeyName::Enter) if context.mode() == EditMode::Vi => EditorAction::Send,
        (false, true, KeyName::Enter) | (true, false, KeyName::Character('j')) => EditorAction::Newline,
        (true, false, KeyName::Character('c')) => EditorAction::Cancel,
        (true, false, KeyName::Character('g')) => EditorAction::Digress,
        (true, false, KeyName::Character('l')) => EditorAction::ClearScreen,
        (true, false, KeyName::Character('o')) => EditorAction::OpenEditor,
        (true, false, KeyName::Character('z')) => EditorAction::Suspend,
        _ => return None,
    })
}

impl ConditionalEventHandler for KeyHandler {
    fn handle(&self, event: &Event, _: RepeatCount, _: bool, context: &EventContext) -> Option<Cmd> {
        let state = &mut *self.shared.lock();
        let key = match event {
            Event::KeySeq(keys) if keys.len() == 1 => keys[0],
            _ if *event == open_editor_as_in_bash() => return Some(self.act(EditorAction::OpenEditor, state, context)),
            _ => return None,
        };
        if state.pastes.arriving.is_some() {
            return Some(continue_paste(key, state, context));
        }
        state.sigils.cause = match key {
            KeyEvent(KeyCode::Char(sign @ ('@' | '!')), Modifiers::NONE) => EditCause::Sigil(sign),
            KeyEvent(KeyCode::BracketedPasteStart, _) => EditCause::Paste,
            _ => EditCause::Other,
        };
        if key.0 == KeyCode::BracketedPasteStart {
            return begin_paste(state, context);
        }
        let chord = chord_of(key)?;
        match state.keys.get(chord).cloned() {
            Some(Binding::Line(line)) => {
                self.messages.send(EditorMessage::Bound(line)).ok();
                Some(Cmd::Noop)
            }
            Some(Binding::Editor(action)) => Some(self.act(action, state, context)),
            Some(Binding::Picker(_)) | None => self.unbound(chord, state, context),
        }
    }
}

impl KeyHandler {
    fn unbound(&self, chord: Chord, state: &mut EditorState, context: &EventContext) -> Option<Cmd> {
        match chord.key {
            KeyName::Character('@') => drop(self.messages.send(EditorMessage::ExpectMention)),
            KeyName::Backspace if state.pastes.ends_in_label(&context.line()[..context.pos()]) => {
                return Some(Cmd::Kill(Movement::ViCharSearch(1, CharSearch::Backward('['))));
            }
            _ => {}
        }
        Some(self.act(usual_action(chord, state, context)?, state, context))
    }

    fn act(&self, action: EditorAction, state: &mut EditorState, context: &EventContext) -> Cmd {
        let line = context.line();
        let mut leave_for = |work| {
            state.between_lines = Some(work);
            Cmd::Interrupt
        };
        match action {
            EditorAction::Digress => leave_for(BetweenLines::Digress),
            EditorAction::OpenEditor => leave_for(BetweenLines::Compose),
            EditorAction::Suspend => leave_for(BetweenLines::Suspend),
            EditorAction::Send => Cmd::AcceptOrInsertLine { accept_in_the_middle: true },
            EditorAction::Newline => Cmd::Newline,
            EditorAction::Stop => self.interrupt(),
            EditorAction::Cancel if state.is_busy => self.interrupt(),
            EditorAction::Cancel if !state.history_edits.is_empty() => leave_for(BetweenLines::StartAfresh),
            EditorAction::Cancel if line.is_empty() => {
                state.menu = vec!["Ctrl-D or /quit leaves digress.".into()];
                Cmd::Repaint
            }
            EditorAction::Cancel => Cmd::Kill(Movement::WholeBuffer),
            EditorAction::Complete if can_complete(&line[..context.pos()]) => Cmd::Complete,
            EditorAction::Complete => Cmd::Insert(1, "\t".into()),
            EditorAction::SearchHistory => Cmd::ReverseSearchHistory,
            EditorAction::PreviousLine => Cmd::LineUpOrPreviousHistory(1),
            EditorAction::NextLine => Cmd::LineDownOrNextHistory(1),
            EditorAction::LineStart => Cmd::Move(Movement::BeginningOfLine),
            EditorAction::LineEnd => Cmd::Move(Movement::EndOfLine),
            EditorAction::DeleteWord => Cmd::Kill(Movement::BackwardWord(1, Word::Big)),
            EditorAction::Undo => Cmd::Undo(1),
            EditorAction::ClearScreen => {
                state.was_cleared = true;
                Cmd::ClearScreen
            }
            EditorAction::Nothing => Cmd::Noop,
        }
    }

    fn interrupt(&self) -> Cmd {
        self.messages.send(EditorMessage::Interrupt).ok();
        Cmd::Abort
    }
}

fn can_complete(before_cursor: &str) -> bool {
    is_command(before_cursor) || before_cursor.starts_with('!') || command::open_mention(before_cursor).is_some()
}

/// rustyline would draw a paste whole before anything could shorten it, so its keys are gathered here.
fn begin_paste(state: &mut EditorState, context: &EventContext) -> Option<Cmd> {
    // There rustyline takes digits as counts before it asks, so it has to read the paste itself.
    if context.mode() == EditMode::Vi && context.input_mode() == InputMode::Command {
        return None;
    }
    state.pastes.arriving = Some(String::new());
    Some(Cmd::Noop)
}

fn continue_paste(KeyEvent(code, modifiers): KeyEvent, state: &mut EditorState, context: &EventContext) -> Cmd {
    let text = state.pastes.arriving.get_or_insert_default();
    match (code, modifiers) {
        (KeyCode::Char(character), Modifiers::NONE) => text.push(character),
        (KeyCode::Char(letter @ '@'..='_'), Modifiers::CTRL) => text.push(char::from(letter as u8 - b'@')),
        (KeyCode::Enter, _) => text.push('\r'),
        (KeyCode::Tab, _) => text.push('\t'),
        (KeyCode::BracketedPasteEnd, _) => text.push_str(END_OF_PASTE),
        // The last marker loses its Esc to a sequence that the paste leaves open, or comes apart on a slow link.
        _ => text.push('\x1b'),
    }
    let Some(pasted) = text.strip_suffix(END_OF_PASTE) else { return Cmd::Noop };
    let pasted = files::with_line_feeds(pasted.replace('\x1b', "")).replace('\r', "\n");
    state.pastes.arriving = None;
    Cmd::Insert(1, state.pastes.add(pasted, context.line()))
}
