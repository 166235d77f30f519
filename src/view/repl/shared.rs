//! What the main thread and the line editor's thread share.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use rustyline::ExternalPrinter;

use super::pastes::Pastes;
use super::sigils::SigilTracker;
use crate::command::Completion;
use crate::preferences::KeyBindings;
use crate::protocol::Question;
use crate::session::Sigils;

#[derive(Clone, Default)]
pub struct Questions {
    pub in_view: Option<Arc<Question>>,
    pub out_of_view: Option<Arc<Question>>,
}

/// From the editor to the main thread.
pub enum EditorMessage {
    /// With the means to wake the editor.
    Ready(Box<dyn ExternalPrinter + Send>),
    /// `questions` were on screen before the line was begun.
    Line {
        text: String,
        sigils: Sigils,
        questions: Questions,
    },
    /// The key for a side question, with the draft that was being written.
    Digress(String),
    /// The line that the config binds a key to. The editor reads on.
    Bound(String),
    ExpectMention,
    ExpectMessage,
    Complete(String, std::sync::mpsc::Sender<Completion>),
    Interrupt,
    /// The editor has left the terminal, as it was told to.
    Parked,
    /// Ctrl-D, or the terminal has gone.
    EndOfInput,
    /// The editor's thread has ended.
    Ended,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum EditorTurn {
    /// The last line is being carried out, and may change the prompt.
    #[default]
    Wait,
    Read,
    /// Something else needs the terminal.
    Park,
}

/// A key that the editor's loop carries out, between two lines.
#[derive(Clone, Copy)]
pub enum BetweenLines {
    Suspend,
    Compose,
    Digress,
    /// Leaves the history, which rustyline does only for a new line.
    StartAfresh,
}

#[derive(Default)]
pub struct EditorState {
    pub turn: EditorTurn,
    pub prompt: String,
    pub prompt_style: anstyle::Style,
    /// What was being written when a side question began, or a line that was refused. It goes back into the next line that is empty.
    pub returned_draft: Option<String>,
    /// Lines that wait to be painted, once.
    pub finished: String,
    pub live: Vec<String>,
    /// Completions or a tip, until the next key.
    pub menu: Vec<String>,
    pub questions: Questions,
    pub macros: Vec<String>,
    pub is_busy: bool,
    pub is_dirty: bool,
    pub is_recall_stale: bool,
    /// The entries of the history that this line has visited, by index, as the user left them.
    pub history_edits: HashMap<usize, String>,
    /// The prompt of the line being read, if one is.
    pub reading: Option<String>,
    /// The input fills the screen, so painting has to wait.
    pub is_tall: bool,
    /// Reading was broken off by us, not by the user.
    pub is_breaking: bool,
    /// The terminal's modes have been changed behind the editor's back.
    pub must_restart_line: bool,
    pub between_lines: Option<BetweenLines>,
    pub was_cleared: bool,
    pub keys: KeyBindings,
    pub pastes: Pastes,
    pub sigils: SigilTracker,
}

#[derive(Default)]
pub struct SharedState {
    state: Mutex<EditorState>,
    changed: Condvar,
}

impl SharedState {
    pub fn lock(&self) -> MutexGuard<'_, EditorState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn update<T>(&self, change: impl FnOnce(&mut EditorState) -> T) -> T {
        let result = change(&mut self.lock());
        self.changed.notify_all();
        result
    }

    pub fn wait_until(&self, is_ready: impl Fn(&EditorState) -> bool) -> MutexGuard<'_, EditorState> {
        self.changed.wait_while(self.lock(), |state| !is_ready(state)).unwrap_or_else(PoisonError::into_inner)
    }
}
