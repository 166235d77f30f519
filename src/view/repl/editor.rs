//! The line editor's thread, which never waits for a reply, and the thread that wakes it to paint.

use std::cell::RefCell;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::{Signal, raise};
use rustyline::config::{BellStyle, ColorMode, CompletionType, Configurer, EditMode};
use rustyline::error::ReadlineError;
use rustyline::history::MemHistory;
use rustyline::{Config, ExternalPrinter, GraphemeClusterMode};
use tokio::sync::mpsc::UnboundedSender;

use super::helper::{Helper, Submitted};
use super::history::EditableHistory;
use super::keys;
use super::painter::{Painter, TAB_STOP};
use super::shared::{BetweenLines, EditorMessage, EditorState, EditorTurn, SharedState};
use crate::command::input_history::{self, Typed};
use crate::os::paths::Paths;
use crate::render::{ERROR, Look};
use crate::view::terminal::{self, Terminal};

/// Up one row and down again: it changes nothing, but rustyline repaints after it.
const NUDGE: &str = "\x1b[A\n";
/// An Esc that nothing follows within this time is the key itself.
const ESCAPE_MILLISECONDS: u16 = 25;
const MOST_RECALLED: usize = 10_000;
/// Time for the editor to take a signal, before another is sent.
const SIGNAL_PAUSE: Duration = Duration::from_millis(10);

pub struct Editor {
    pub shared: Arc<SharedState>,
    pub messages: UnboundedSender<EditorMessage>,
    pub terminal: Terminal,
    pub recall: Recall,
    pub look: Look,
}

/// Where the arrow keys get the earlier lines from.
pub enum Recall {
    Stored(Paths),
    /// Those of another machine. They are used once, since any of them may be erased later.
    Given(RefCell<Vec<Typed>>),
}

type LineEditor = rustyline::Editor<Helper, EditableHistory>;

impl Editor {
    pub fn spawn(self) {
        std::thread::spawn(move || {
            if let Err(error) = self.run() {
                terminal::write(&format!("error: cannot read the terminal: {error}\n"));
            }
            self.messages.send(EditorMessage::Ended).ok();
        });
    }

    fn line_editor(&self) -> rustyline::Result<LineEditor> {
        let config = Config::builder()
            .max_history_size(MOST_RECALLED)?
            // The highlighter does the painting, so it must be called under NO_COLOR too.
            .color_mode(ColorMode::Forced)
            .completion_type(CompletionType::List)
            .bell_style(BellStyle::None)
            .keyseq_timeout(Some(ESCAPE_MILLISECONDS))
            .grapheme_cluster_mode(GraphemeClusterMode::WcWidth)
            .tab_stop(TAB_STOP as u8)
            .build();
        let history = EditableHistory { lines: MemHistory::with_config(&config), shared: self.shared.clone() };
        let mut editor = LineEditor::with_history(config, history)?;
        editor.set_helper(Some(Helper {
            shared: self.shared.clone(),
            messages: self.messages.clone(),
            painter: Default::default(),
            own_line: Default::default(),
            choosing: None.into(),
            announced: None.into(),
            look: self.look,
            prompt: String::new(),
        }));
        for (event, handler) in keys::bindings(&self.shared, &self.messages) {
            editor.bind_sequence(event, handler);
        }
        self.recall(&mut editor)?;
        self.messages.send(EditorMessage::Ready(Box::new(editor.create_external_printer()?))).ok();
        Ok(editor)
    }

    fn recall(&self, editor: &mut LineEditor) -> rustyline::Result<()> {
        editor.clear_history()?;
        let lines = match &self.recall {
            Recall::Stored(paths) => input_history::load(paths),
            Recall::Given(lines) => lines.take(),
        };
        for typed in lines {
            self.shared.lock().sigils.learn(&typed.text, &typed.sigils);
            editor.add_history_entry(typed.text)?;
        }
        Ok(())
    }

    fn run(&self) -> rustyline::Result<()> {
        let mut editor = self.line_editor()?;
        let mut draft = String::new();
        let mut cursor = 0;
        loop {
            let helper = editor.helper_mut().expect("it has just been set");
            helper.prompt = self.await_turn(helper);
            let prompt = helper.prompt.clone();
            if std::mem::take(&mut self.shared.lock().is_recall_stale) {
                self.recall(&mut editor)?;
            }
            let is_vi = self.shared.lock().keys.is_vi;
            editor.set_edit_mode(if is_vi { EditMode::Vi } else { EditMode::Emacs });
            // Setting the mode sets this too.
            editor.set_keyseq_timeout(Some(ESCAPE_MILLISECONDS));
            let result = editor.readline_with_initial(&prompt, draft.split_at(cursor));
            let has_browsed = !self.shared.lock().history_edits.is_empty();
            let (action, was_broken_off) = self.shared.update(|state| {
                state.reading = None;
                state.history_edits.clear();
                state.must_restart_line = false;
                (state.between_lines.take(), std::mem::take(&mut state.is_breaking))
            });
            let helper = editor.helper().expect("it has just been set");
            let own_line = helper.own_line.take();
            if has_browsed && own_line != helper.painter.borrow().line {
                // So that Up finds what was typed before an earlier line took its place.
                editor.add_history_entry(own_line)?;
            }
            let helper = editor.helper_mut().expect("it has just been set");
            let painter = helper.painter.get_mut();
            draft = painter.line.clone();
            cursor = painter.cursor;
            painter.leave(&prompt, result.as_ref().unwrap_or(&draft));
            match (result, action) {
                (Ok(input), _) => {
                    let questions = painter.questions_seen.clone();
                    painter.begin_line();
                    let Submitted { shown, text, sigils } = helper.submit(input);
                    draft.clear();
                    cursor = 0;
                    self.shared.update(|state| {
                        state.menu.clear();
                        state.must_restart_line = state.returned_draft.is_some();
                    });
                    editor.add_history_entry(shown)?;
                    self.submit(EditorMessage::Line { text, sigils, questions });
                }
                (_, Some(BetweenLines::Digress)) => {
                    painter.begin_line();
                    cursor = 0;
                    self.shared.update(|state| {
                        state.sigils.end_line();
                        state.menu.clear();
                    });
                    // So that Up finds it, also if the user never returns.
                    editor.add_history_entry(&draft)?;
                    self.submit(EditorMessage::Digress(std::mem::take(&mut draft)));
                }
                (_, Some(BetweenLines::StartAfresh)) => {
                    draft.clear();
                    cursor = 0;
                }
                (_, Some(BetweenLines::Suspend)) => {
                    self.clear_rows(painter);
                    self.terminal.suspend();
                }
                (_, Some(BetweenLines::Compose)) => {
                    self.clear_rows(painter);
                    match self.compose(&draft) {
                        Ok(edited) => draft = edited,
                        Err(error) => terminal::write(&(self.look.paint(ERROR, &format!("error: {error:#}")) + "\n")),
                    }
                    cursor = draft.len();
                }
                // Only now, when all that was typed ahead has been read, so that none of it is added to the draft.
                (Err(ReadlineError::Interrupted), _) if was_broken_off && draft.is_empty() => {
                    draft = self.shared.lock().returned_draft.take().unwrap_or_default();
                    cursor = draft.len();
                }
                (Err(ReadlineError::Interrupted), _) if was_broken_off => {}
                (Err(ReadlineError::Interrupted), _) => drop(self.messages.send(EditorMessage::Interrupt)),
                // Bytes that are no UTF-8, or a signal in the middle of a key.
                (Err(ReadlineError::Io(error)), _) if error.kind() == ErrorKind::InvalidData => {}
                (Err(ReadlineError::Signal(_)), _) => {}
                (Err(ReadlineError::Eof), _) => self.submit(EditorMessage::EndOfInput),
                (Err(error), _) => return Err(error),
            }
        }
    }

    fn submit(&self, message: EditorMessage) {
        self.shared.update(|state| {
            if state.turn == EditorTurn::Read {
                state.turn = EditorTurn::Wait;
            }
        });
        self.messages.send(message).ok();
    }

    /// Returns the prompt, once it is the editor's turn at the terminal.
    fn await_turn(&self, helper: &mut Helper) -> String {
        loop {
            let mut state = self.shared.wait_until(|state| state.turn != EditorTurn::Wait);
            if state.turn == EditorTurn::Read {
                return state.prompt.clone();
            }
            state.turn = EditorTurn::Wait;
            let cleared = helper.painter.get_mut().clear(&mut state);
            // A write can hang, and the main thread needs the lock.
            drop(state);
            terminal::write(&cleared);
            self.messages.send(EditorMessage::Parked).ok();
        }
    }

    /// What was typed in the user's editor cannot be told from what was pasted there, so no new sign acts.
    fn compose(&self, draft: &str) -> anyhow::Result<String> {
        let (whole, typed) = self.shared.update(|state| (state.pastes.expand(draft), state.sigils.typed()));
        let edited = self.terminal.edit(&whole)?;
        self.shared.lock().sigils.replace_line(&edited, &typed);
        Ok(edited)
    }

    fn clear_rows(&self, painter: &mut Painter) {
        let cleared = painter.clear(&mut self.shared.lock());
        terminal::write(&cleared);
    }
}

/// rustyline cannot be cancelled or given a new prompt, but it returns on SIGINT; the draft is then put back.
pub fn wake(shared: &SharedState, mut printer: Box<dyn ExternalPrinter + Send>) {
    let must_break = |state: &EditorState| {
        let Some(prompt) = &state.reading else { return false };
        state.turn == EditorTurn::Park || state.must_restart_line || *prompt != state.prompt && !state.is_tall
    };
    loop {
        let mut state =
            shared.wait_until(|state| must_break(state) || state.reading.is_some() && state.is_dirty && !state.is_tall);
        if must_break(&state) {
            state.is_breaking = true;
            // Under the lock, so that it cannot reach the next line.
            raise(Signal::SIGINT).ok();
            drop(state);
            std::thread::sleep(SIGNAL_PAUSE);
        } else {
            state.is_dirty = false;
            drop(state);
            printer.print(NUDGE.into()).ok();
        }
    }
}
