//! Completion, hints, multi-line input and painting, as rustyline asks for them.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustyline::Context;
use rustyline::completion::{Completer, longest_common_prefix};
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::{Hint, Hinter};
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use tokio::sync::mpsc::UnboundedSender;

use super::painter::Painter;
use super::shared::{EditorMessage, EditorState, SharedState};
use crate::command::{self, Blocks, Completion, Input, ValueKind};
use crate::format::words;
use crate::render::{DIM, Look, inert_row};
use crate::session::Sigils;
use crate::view::live;

const MENU_ROWS: usize = 8;
/// The engine hears of typing this often, since a server may close the connection in the middle of a line.
const BETWEEN_ANNOUNCEMENTS: Duration = Duration::from_secs(1);

pub struct Helper {
    pub shared: Arc<SharedState>,
    pub messages: UnboundedSender<EditorMessage>,
    pub painter: RefCell<Painter>,
    /// The line as it was last seen outside the history.
    pub own_line: RefCell<String>,
    pub choosing: RefCell<Option<CompletionMenu>>,
    /// When the engine was last told that this line is being typed.
    pub announced: Cell<Option<Instant>>,
    pub look: Look,
    pub prompt: String,
}

/// Tab has left several candidates. While the line stays as it is, each further Tab takes the next.
pub struct CompletionMenu {
    line: String,
    cursor: usize,
    completion: Completion,
    chosen: Option<usize>,
}

impl rustyline::Helper for Helper {}

/// A line that the user has sent.
pub struct Submitted {
    /// With labels for its long pastes.
    pub shown: String,
    /// For the parser.
    pub text: String,
    pub sigils: Sigils,
}

/// The text of a `"""` block, which is `None` while it is open. Outside one, there is nothing.
fn block_in(input: &str) -> Option<Option<String>> {
    let mut blocks = Blocks::default();
    let mut messages = Vec::new();
    for line in input.split('\n') {
        if let Input::Message(text) = blocks.take(line)? {
            messages.push(text);
        }
    }
    Some((!blocks.is_open()).then(|| messages.join("\n")))
}

fn as_message(text: String) -> String {
    if text.starts_with('/') { format!("/{text}") } else { text }
}

/// What could be meant by the line so far.
fn tips(line: &str, state: &EditorState, look: Look) -> Vec<String> {
    match line {
        "!" | "!!" if !state.sigils.typed().shell => Vec::new(),
        "!" => vec!["Runs a command in your shell, and attaches its output. !! only runs it.".into()],
        "!!" => vec!["Runs a command in your shell, and attaches nothing.".into()],
        _ if line.starts_with('!') && !state.sigils.typed().shell => {
            vec!["This ! was not typed here, so it goes as text.".into()]
        }
        _ => {
            let mut found = command::suggestions(line, &state.macros);
            let more = found.split_off(found.len().min(MENU_ROWS)).len();
            let with_dim_help = |row: &str| match row.find("  ") {
                Some(gap) => inert_row(&row[..gap]) + &look.paint(DIM, &inert_row(&row[gap..])),
                None => inert_row(row),
            };
            let mut rows: Vec<String> = words::columns(found).lines().map(with_dim_help).collect();
            rows.extend((more > 0).then(|| format!("… and {more} more")));
            rows
        }
    }
}

fn is_pasted_message(line: &str, state: &EditorState) -> bool {
    state.pastes.starts_with_label(line) || state.sigils.began_with_paste() && line.trim_end().contains('\n')
}

impl Helper {
    /// Pasted lines and a block are never a command.
    pub fn submit(&self, input: String) -> Submitted {
        self.announced.take();
        let state = &mut *self.shared.lock();
        state.sigils.follow(&input, input.len());
        let mut sigils = state.sigils.typed();
        let is_pasted = is_pasted_message(&input, state);
        let block = if is_pasted { None } else { block_in(&input).flatten() };
        let is_message = is_pasted || block.is_some();
        let mut shown = block.unwrap_or(input);
        let mut text = state.pastes.expand(&shown);
        if is_message {
            sigils.shell = false;
            shown = as_message(shown);
            text = as_message(text);
            state.sigils.replace_line(&shown, &sigils);
        }
        state.sigils.end_line();
        Submitted { shown, text, sigils }
    }

    fn follow(&self, painter: &mut Painter, line: &str, cursor: usize) {
        self.shared.lock().sigils.follow(line, cursor);
        if painter.line != line {
            self.announce(line);
            let mut state = self.shared.lock();
            let menu = tips(line, &state, self.look);
            let has_changed = state.menu != menu;
            state.menu = menu;
            drop(state);
            if has_changed {
                self.shared.update(|state| state.is_dirty = true);
            }
        }
        painter.follow(line, cursor);
    }

    fn announce(&self, line: &str) {
        let is_message = !line.trim().is_empty() && !line.starts_with(['/', '!']);
        if is_message && self.announced.get().is_none_or(|last| last.elapsed() >= BETWEEN_ANNOUNCEMENTS) {
            self.announced.set(Some(Instant::now()));
            self.messages.send(EditorMessage::ExpectMessage).ok();
        }
    }

    fn ask_engine(&self, line: &str) -> Completion {
        let (reply, answer) = std::sync::mpsc::channel();
        self.messages.send(EditorMessage::Complete(line.into(), reply)).ok();
        answer.recv().unwrap_or(Completion { start: line.len(), candidates: Vec::new() })
    }

    fn menu(&self, candidates: &[String]) -> Vec<String> {
        let cells: Vec<_> = candidates.iter().map(|candidate| inert_row(candidate.trim_end())).collect();
        let widest = cells.iter().map(|cell| cell.chars().count() + 2).max().unwrap_or(1);
        let across = (live::size(std::io::stdout()).0 / widest).max(1);
        let mut rows: Vec<String> = cells
            .chunks(across)
            .take(MENU_ROWS)
            .map(|row| row.iter().map(|cell| format!("{cell:widest$}")).collect())
            .collect();
        if let more @ 1.. = cells.len().saturating_sub(across * MENU_ROWS) {
            rows.push(format!("… and {more} more"));
        }
        rows.into_iter().map(|row| row.trim_end().into()).collect()
    }
}

impl Completer for Helper {
    type Candidate = String;

    /// Always one candidate at most, because rustyline's own list would be printed over the live rows.
    fn complete(&self, line: &str, cursor: usize, _: &Context) -> rustyline::Result<(usize, Vec<String>)> {
        let earlier = self.choosing.take().filter(|choosing| choosing.line == line && choosing.cursor == cursor);
        let (Completion { start, candidates }, chosen) = match earlier {
            Some(CompletionMenu { completion, chosen, .. }) => {
                let next = chosen.map_or(0, |index| (index + 1) % completion.candidates.len());
                (completion, Some(next))
            }
            None => (self.ask_engine(&line[..cursor]), None),
        };
        let typed = &line[start..cursor];
        // Files that were found by a part of their names need not start as the line does.
        let goes_on = |common: &&str| candidates.len() == 1 || common.to_lowercase().starts_with(&typed.to_lowercase());
        let common = longest_common_prefix(&candidates).filter(goes_on).unwrap_or(typed);
        let word = chosen.map_or(common, |index| candidates[index].trim_end()).to_owned();
        let line = [&line[..start], &word, &line[cursor..]].concat();
        let cursor = start + word.len();
        self.painter.borrow_mut().follow(&line, cursor);
        let mut state = self.shared.lock();
        state.sigils.follow(&line, cursor);
        let is_name_of_command = start == 0 && chosen.is_none();
        state.menu = if candidates.len() > 1 && !is_name_of_command {
            self.menu(&candidates)
        } else {
            tips(&line, &state, self.look)
        };
        if candidates.len() > 1 {
            self.choosing.replace(Some(CompletionMenu {
                line,
                cursor,
                completion: Completion { start, candidates },
                chosen,
            }));
        }
        Ok((start, vec![word]))
    }
}

pub struct Suggestion {
    text: String,
    /// The rest of a word can be taken with the right arrow; a list of arguments cannot.
    is_literal: bool,
}

impl Hint for Suggestion {
    fn display(&self) -> &str {
        &self.text
    }

    fn completion(&self) -> Option<&str> {
        self.is_literal.then_some(&self.text)
    }
}

impl Hinter for Helper {
    type Hint = Suggestion;

    fn hint(&self, line: &str, cursor: usize, context: &Context) -> Option<Suggestion> {
        if context.history_index() < context.history().len() {
            self.shared.lock().history_edits.insert(context.history_index(), line.into());
        } else {
            self.own_line.replace(line.into());
        }
        let mut painter = self.painter.borrow_mut();
        self.follow(&mut painter, line, cursor);
        let macros =
            |kind, _: &str| if kind == ValueKind::Command { self.shared.lock().macros.clone() } else { Vec::new() };
        let hint = command::hint(line, macros).filter(|_| cursor == line.len());
        painter.hint = hint.clone().unwrap_or_default();
        hint.map(|text| Suggestion { text, is_literal: !line.ends_with(' ') })
    }
}

impl Highlighter for Helper {
    fn highlight<'l>(&self, line: &'l str, _: usize) -> Cow<'l, str> {
        // rustyline gives control characters no width, so they are left out rather than pictured.
        let is_active = |c: char| c.is_control() && c != '\n' && c != '\t';
        if line.contains(is_active) { line.replace(is_active, "").into() } else { line.into() }
    }

    fn highlight_prompt<'b, 's: 'b, 'p: 'b>(&'s self, prompt: &'p str, _: bool) -> Cow<'b, str> {
        let (mut frame, style) = self.shared.update(|state| {
            let frame = self.painter.borrow_mut().frame(prompt, state);
            state.reading.get_or_insert_with(|| self.prompt.clone());
            (frame, state.prompt_style)
        });
        self.look.put(&mut frame, style, prompt);
        frame.into()
    }

    fn highlight_hint<'h>(&self, hint: &'h str) -> Cow<'h, str> {
        self.look.paint(DIM, hint).into()
    }

    fn highlight_char(&self, line: &str, cursor: usize, kind: CmdKind) -> bool {
        let mut painter = self.painter.borrow_mut();
        self.follow(&mut painter, line, cursor);
        if kind == CmdKind::ForcedRefresh {
            painter.hint.clear();
        }
        false
    }
}

impl Validator for Helper {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let input = context.input();
        Ok(if is_pasted_message(input, &self.shared.lock()) || block_in(input) != Some(None) {
            ValidationResult::Valid(None)
        } else {
            ValidationResult::Incomplete
        })
    }
}
