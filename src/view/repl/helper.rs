//! Completion, hints, multi-line input and painting, as rustyline asks for them.

use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::Arc;

use rustyline::Context;
use rustyline::completion::{Completer, longest_common_prefix};
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::{Hint, Hinter};
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use tokio::sync::mpsc::UnboundedSender;

use super::painter::Painter;
use super::shared::{EditorMessage, SharedState};
use crate::command::{self, Blocks, Completion, Input, ValueKind};
use crate::render::{DIM, Look, inert_row};
use crate::view::live;

const MENU_ROWS: usize = 6;

pub struct Helper {
    pub shared: Arc<SharedState>,
    pub messages: UnboundedSender<EditorMessage>,
    pub painter: RefCell<Painter>,
    pub look: Look,
    pub prompt: String,
}

impl rustyline::Helper for Helper {}

impl Helper {
    fn is_pasted(&self, input: &str) -> bool {
        self.shared.lock().began_with_paste && input.trim_end().contains('\n')
    }

    /// The input as a line for the parser, or `None` inside a `"""` block. Pasted lines and a block are never a command.
    pub fn line(&self, input: &str) -> Option<String> {
        let literal = |text: &str| format!("{}{text}", if text.starts_with('/') { "/" } else { "" });
        if self.is_pasted(input) {
            return Some(literal(input));
        }
        let mut blocks = Blocks::default();
        let mut messages = Vec::new();
        for line in input.split('\n') {
            match blocks.take(line) {
                None => return Some(input.into()),
                Some(Input::Message(text)) => messages.push(text),
                Some(_) => {}
            }
        }
        (!blocks.is_open()).then(|| literal(&messages.join("\n")))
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
        let (reply, answer) = std::sync::mpsc::channel();
        self.messages.send(EditorMessage::Complete(line[..cursor].into(), reply)).ok();
        let Ok(Completion { start, candidates }) = answer.recv() else { return Ok((cursor, Vec::new())) };
        let common = longest_common_prefix(&candidates)
            .filter(|common| common.len() >= cursor - start)
            .unwrap_or(&line[start..cursor]);
        let completed = [&line[..start], common, &line[cursor..]].concat();
        self.painter.borrow_mut().follow(&completed, start + common.len());
        self.shared.lock().menu = if candidates.len() > 1 { self.menu(&candidates) } else { Vec::new() };
        Ok((start, vec![common.into()]))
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

    fn hint(&self, line: &str, cursor: usize, _: &Context) -> Option<Suggestion> {
        let mut painter = self.painter.borrow_mut();
        if painter.line != line && !std::mem::take(&mut self.shared.lock().menu).is_empty() {
            self.shared.update(|state| state.is_dirty = true);
        }
        painter.follow(line, cursor);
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
        painter.follow(line, cursor);
        if kind == CmdKind::ForcedRefresh {
            painter.hint.clear();
        }
        false
    }
}

impl Validator for Helper {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(if self.line(context.input()).is_some() {
            ValidationResult::Valid(None)
        } else {
            ValidationResult::Incomplete
        })
    }
}
