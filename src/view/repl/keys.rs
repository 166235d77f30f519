//! The keys that differ from rustyline's own.

use std::sync::Arc;

use rustyline::{
    Cmd, ConditionalEventHandler, Event, EventContext, EventHandler, KeyCode, KeyEvent, Modifiers, Movement,
    RepeatCount,
};
use tokio::sync::mpsc::UnboundedSender;

use super::shared::{EditorAction, EditorMessage, EditorState, SharedState};
use crate::command::is_command;

/// Given the line so far, it returns the command to run instead of the usual one.
type KeyAction = fn(&mut EditorState, &str, &UnboundedSender<EditorMessage>) -> Option<Cmd>;

struct Key {
    shared: Arc<SharedState>,
    messages: UnboundedSender<EditorMessage>,
    action: KeyAction,
}

impl ConditionalEventHandler for Key {
    fn handle(&self, _: &Event, _: RepeatCount, _: bool, context: &EventContext) -> Option<Cmd> {
        (self.action)(&mut self.shared.lock(), context.line(), &self.messages)
    }
}

fn interrupt(_: &mut EditorState, _: &str, messages: &UnboundedSender<EditorMessage>) -> Option<Cmd> {
    messages.send(EditorMessage::Interrupt).ok();
    Some(Cmd::Abort)
}

fn cancel(state: &mut EditorState, line: &str, messages: &UnboundedSender<EditorMessage>) -> Option<Cmd> {
    if state.is_busy {
        interrupt(state, line, messages)
    } else if line.is_empty() {
        state.menu = vec!["Ctrl-D or /quit leaves digress.".into()];
        Some(Cmd::Repaint)
    } else {
        state.began_with_paste = false;
        Some(Cmd::Kill(Movement::WholeBuffer))
    }
}

fn leave_for(action: EditorAction, state: &mut EditorState) -> Option<Cmd> {
    state.action = Some(action);
    Some(Cmd::Interrupt)
}

fn note_clearing(state: &mut EditorState, _: &str, _: &UnboundedSender<EditorMessage>) -> Option<Cmd> {
    state.was_cleared = true;
    None
}

fn note_paste(state: &mut EditorState, line: &str, _: &UnboundedSender<EditorMessage>) -> Option<Cmd> {
    state.began_with_paste |= line.is_empty();
    None
}

pub fn bindings(shared: &Arc<SharedState>, messages: &UnboundedSender<EditorMessage>) -> Vec<(Event, EventHandler)> {
    let plain = |code| Event::from(KeyEvent(code, Modifiers::NONE));
    let ctrl = |letter| Event::from(KeyEvent::ctrl(letter));
    let actions: [(Event, KeyAction); 11] = [
        (plain(KeyCode::Esc), interrupt),
        (ctrl('C'), cancel),
        (ctrl('J'), |_, _, _| Some(Cmd::Newline)),
        (KeyEvent(KeyCode::Enter, Modifiers::ALT).into(), |_, _, _| Some(Cmd::Newline)),
        (ctrl('Z'), |state, _, _| leave_for(EditorAction::Suspend, state)),
        (ctrl('G'), |state, _, _| leave_for(EditorAction::Digress, state)),
        (ctrl('O'), |state, _, _| leave_for(EditorAction::Compose, state)),
        (Event::KeySeq(vec![KeyEvent::ctrl('X'), KeyEvent::ctrl('E')]), |state, _, _| {
            leave_for(EditorAction::Compose, state)
        }),
        (ctrl('L'), note_clearing),
        (plain(KeyCode::BracketedPasteStart), note_paste),
        (plain(KeyCode::Tab), |_, line, _| (!is_command(line)).then(|| Cmd::Insert(1, "\t".into()))),
    ];
    let handler = |action| {
        EventHandler::Conditional(Box::new(Key { shared: shared.clone(), messages: messages.clone(), action }))
    };
    actions.into_iter().map(|(event, action)| (event, handler(action))).collect()
}
