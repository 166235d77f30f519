//! The line editor's thread, which never waits for a reply, and the thread that wakes it to paint.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::{Signal, raise};
use rustyline::config::{BellStyle, ColorMode, CompletionType};
use rustyline::error::ReadlineError;
use rustyline::history::MemHistory;
use rustyline::{Config, ExternalPrinter, GraphemeClusterMode};
use tokio::sync::mpsc::UnboundedSender;

use super::board::{Board, Errand, Order, Request, State};
use super::helper::Helper;
use super::keys;
use super::painter::TAB_STOP;
use super::terminal::{self, Terminal};
use crate::paths::Paths;
use crate::render::{ERROR, Look};
use crate::store::recall;

/// Up one row and down again: it changes nothing, but rustyline repaints after it.
const NUDGE: &str = "\x1b[A\n";
const ESCAPE_MILLISECONDS: u16 = 25;

pub struct Editor {
    pub board: Arc<Board>,
    pub requests: UnboundedSender<Request>,
    pub terminal: Terminal,
    pub paths: Paths,
    pub look: Look,
}

type LineEditor = rustyline::Editor<Helper, MemHistory>;

impl Editor {
    pub fn spawn(self) {
        std::thread::spawn(move || {
            if let Err(error) = self.run() {
                terminal::write(&format!("error: cannot read the terminal: {error}\n"));
            }
            self.requests.send(Request::Quit).ok();
        });
    }

    fn line_editor(&self) -> rustyline::Result<LineEditor> {
        let config = Config::builder()
            .max_history_size(10_000)?
            // The highlighter does the painting, so it must be called under NO_COLOR too.
            .color_mode(ColorMode::Forced)
            .completion_type(CompletionType::List)
            .bell_style(BellStyle::None)
            .keyseq_timeout(Some(ESCAPE_MILLISECONDS))
            .grapheme_cluster_mode(GraphemeClusterMode::WcWidth)
            .tab_stop(TAB_STOP as u8)
            .build();
        let mut editor = LineEditor::with_history(config.clone(), MemHistory::with_config(&config))?;
        let (board, requests) = (self.board.clone(), self.requests.clone());
        editor.set_helper(Some(Helper {
            board,
            requests,
            painter: Default::default(),
            look: self.look,
            prompt: String::new(),
        }));
        keys::bindings(&self.board, &self.requests)
            .into_iter()
            .for_each(|(event, handler)| drop(editor.bind_sequence(event, handler)));
        self.recall(&mut editor)?;
        self.requests.send(Request::Ready(Box::new(editor.create_external_printer()?))).ok();
        Ok(editor)
    }

    fn recall(&self, editor: &mut LineEditor) -> rustyline::Result<()> {
        editor.clear_history()?;
        recall::load(&self.paths).into_iter().try_for_each(|text| editor.add_history_entry(text).map(drop))
    }

    fn run(&self) -> rustyline::Result<()> {
        let mut editor = self.line_editor()?;
        let (mut draft, mut cursor) = (String::new(), 0);
        loop {
            let helper = editor.helper_mut().expect("it has just been set");
            helper.prompt = self.await_turn(helper);
            let prompt = helper.prompt.clone();
            if std::mem::take(&mut self.board.lock().is_recall_stale) {
                self.recall(&mut editor)?;
            }
            let result = editor.readline_with_initial(&prompt, draft.split_at(cursor));
            let (errand, was_broken_off) = self.board.update(|state| {
                state.reading = None;
                state.must_restart_line = false;
                (state.errand.take(), std::mem::take(&mut state.is_breaking))
            });
            let helper = editor.helper_mut().expect("it has just been set");
            let painter = helper.painter.get_mut();
            (draft, cursor) = (painter.line.clone(), painter.cursor);
            painter.leave(&prompt, result.as_ref().unwrap_or(&draft));
            match (result, errand) {
                (Ok(input), _) => {
                    let question = painter.question_seen;
                    painter.follow("", 0);
                    let text = helper.line(&input).unwrap_or(input);
                    (draft, cursor) = (String::new(), 0);
                    self.board.update(|state| (state.began_with_paste, state.menu) = (false, Vec::new()));
                    editor.add_history_entry(&text)?;
                    self.submit(Request::Line { text, question });
                }
                (_, Some(errand)) => {
                    let cleared = painter.clear(&mut self.board.lock());
                    terminal::write(&cleared);
                    draft = self.run_errand(errand, draft);
                    cursor = draft.len();
                }
                (Err(ReadlineError::Interrupted), _) if was_broken_off => {}
                (Err(ReadlineError::Interrupted), _) => drop(self.requests.send(Request::Interrupt)),
                // Bytes that are no UTF-8, or a signal in the middle of a key.
                (Err(ReadlineError::Io(error)), _) if error.kind() == ErrorKind::InvalidData => {}
                (Err(ReadlineError::Signal(_)), _) => {}
                (Err(ReadlineError::Eof), _) => self.submit(Request::EndOfInput),
                (Err(error), _) => return Err(error),
            }
        }
    }

    fn submit(&self, request: Request) {
        self.board.update(|state| state.order = if state.order == Order::Read { Order::Wait } else { state.order });
        self.requests.send(request).ok();
    }

    /// Returns the prompt, once it is the editor's turn at the terminal.
    fn await_turn(&self, helper: &mut Helper) -> String {
        loop {
            let mut state = self.board.wait_until(|state| state.order != Order::Wait);
            if state.order == Order::Read {
                return state.prompt.clone();
            }
            state.order = Order::Wait;
            let cleared = helper.painter.get_mut().clear(&mut state);
            // A write can hang, and the engine's thread needs the lock.
            drop(state);
            terminal::write(&cleared);
            self.requests.send(Request::Parked).ok();
        }
    }

    fn run_errand(&self, errand: Errand, draft: String) -> String {
        match errand {
            Errand::Suspend => self.terminal.suspend(),
            Errand::Compose => match self.terminal.edit(&draft) {
                Ok(edited) => return edited,
                Err(error) => terminal::write(&(self.look.paint(ERROR, &format!("error: {error:#}")) + "\n")),
            },
        }
        draft
    }
}

/// rustyline cannot be cancelled or given a new prompt, but it returns on SIGINT; the draft is then put back.
pub fn wake(board: &Board, mut printer: Box<dyn ExternalPrinter + Send>) {
    let must_break = |state: &State| {
        let Some(prompt) = &state.reading else { return false };
        state.order == Order::Park || state.must_restart_line || *prompt != state.prompt && !state.is_tall
    };
    loop {
        let mut state =
            board.wait_until(|state| must_break(state) || state.reading.is_some() && state.is_dirty && !state.is_tall);
        if must_break(&state) {
            state.is_breaking = true;
            // Under the lock, so that it cannot reach the next line.
            raise(Signal::SIGINT).ok();
            drop(state);
            std::thread::sleep(Duration::from_millis(10));
        } else {
            state.is_dirty = false;
            drop(state);
            printer.print(NUDGE.into()).ok();
        }
    }
}
