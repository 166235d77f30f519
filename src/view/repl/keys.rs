//! The keys that differ from rustyline's own.

use std::sync::Arc;

use rustyline::{
    Cmd, ConditionalEventHandler, Event, EventContext, EventHandler, KeyCode, KeyEvent, Modifiers, Movement,
    RepeatCount,
};
use tokio::sync::mpsc::UnboundedSender;

use super::board::{Board, Errand, Request, State};
use crate::command::is_command;

/// Given the line so far, it returns the command to run instead of the usual one.
type Action = fn(&mut State, &str, &UnboundedSender<Request>) -> Option<Cmd>;

struct Key {
    board: Arc<Board>,
    requests: UnboundedSender<Request>,
    action: Action,
}

impl ConditionalEventHandler for Key {
    fn handle(&self, _: &Event, _: RepeatCount, _: bool, context: &EventContext) -> Option<Cmd> {
        (self.action)(&mut self.board.lock(), context.line(), &self.requests)
    }
}

fn interrupt(_: &mut State, _: &str, requests: &UnboundedSender<Request>) -> Option<Cmd> {
    requests.send(Request::Interrupt).ok();
    Some(Cmd::Abort)
}

fn cancel(state: &mut State, line: &str, requests: &UnboundedSender<Request>) -> Option<Cmd> {
    if state.is_busy {
        interrupt(state, line, requests)
    } else if line.is_empty() {
        state.menu = vec!["Ctrl-D or /quit leaves digress.".into()];
        Some(Cmd::Repaint)
    } else {
        state.began_with_paste = false;
        Some(Cmd::Kill(Movement::WholeBuffer))
    }
}

fn leave_for(errand: Errand, state: &mut State) -> Option<Cmd> {
    state.errand = Some(errand);
    Some(Cmd::Interrupt)
}

fn note_clearing(state: &mut State, _: &str, _: &UnboundedSender<Request>) -> Option<Cmd> {
    state.was_cleared = true;
    None
}

fn note_paste(state: &mut State, line: &str, _: &UnboundedSender<Request>) -> Option<Cmd> {
    state.began_with_paste |= line.is_empty();
    None
}

pub fn bindings(board: &Arc<Board>, requests: &UnboundedSender<Request>) -> Vec<(Event, EventHandler)> {
    let (plain, ctrl) =
        (|code| Event::from(KeyEvent(code, Modifiers::NONE)), |letter| Event::from(KeyEvent::ctrl(letter)));
    let actions: [(Event, Action); 10] = [
        (plain(KeyCode::Esc), interrupt),
        (ctrl('C'), cancel),
        (ctrl('J'), |_, _, _| Some(Cmd::Newline)),
        (KeyEvent(KeyCode::Enter, Modifiers::ALT).into(), |_, _, _| Some(Cmd::Newline)),
        (ctrl('Z'), |state, _, _| leave_for(Errand::Suspend, state)),
        (ctrl('O'), |state, _, _| leave_for(Errand::Compose, state)),
        (Event::KeySeq(vec![KeyEvent::ctrl('X'), KeyEvent::ctrl('E')]), |state, _, _| {
            leave_for(Errand::Compose, state)
        }),
        (ctrl('L'), note_clearing),
        (plain(KeyCode::BracketedPasteStart), note_paste),
        (plain(KeyCode::Tab), |_, line, _| (!is_command(line)).then(|| Cmd::Insert(1, "\t".into()))),
    ];
    let handler =
        |action| EventHandler::Conditional(Box::new(Key { board: board.clone(), requests: requests.clone(), action }));
    actions.into_iter().map(|(event, action)| (event, handler(action))).collect()
}
