//! Finished text that waits to be written: styled for a terminal, or plain for a pipe.

use anstyle::Style;

use super::clipboard;
use crate::format::words;
use crate::protocol::{Error, ErrorKind, Question};
use crate::render::digression::Mark;
use crate::render::{self, ACCENT, BOLD, DIGRESSION, DIM, ERROR, Look, WARNING, inert, outline, status};
use crate::session::{Call, Message, Outcome, Part, ToolResult, one_line};

/// A long paste is not worth scrolling past a second time.
const ECHOED_LINES: usize = 12;
const ECHOED_CHARACTERS: usize = 2000;
/// A tool's result is for the model; the user needs only to recognise it.
const RESULT_LINES: usize = 4;
const RESULT_COLUMNS: usize = 200;
const NOTE_COLUMNS: usize = 600;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stream {
    Out,
    Err,
}

#[derive(Default)]
pub struct Page {
    pub pieces: Vec<(Stream, String)>,
    /// `None` where the stream is no terminal.
    pub out: Option<Look>,
    pub err: Option<Look>,
    /// Whether the user's lines are shown as they are carried out.
    pub echoes: bool,
    pub folds_reasoning: bool,
}

pub fn prompt(name: &str, depth: u32) -> String {
    format!("{}:{depth}> ", inert(name))
}

pub fn prompt_style(depth: u32) -> Style {
    if depth > 1 { DIGRESSION.bold() } else { ACCENT.bold() }
}

impl Page {
    pub fn end_of(&mut self, stream: Stream) -> &mut String {
        if self.pieces.last().is_none_or(|(last, _)| *last != stream) {
            self.pieces.push((stream, String::new()));
        }
        &mut self.pieces.last_mut().expect("a piece was just added").1
    }

    fn look(&self, stream: Stream) -> Option<Look> {
        if stream == Stream::Out { self.out } else { self.err }
    }

    pub fn put(&mut self, stream: Stream, style: Style, text: &str) {
        match self.look(stream) {
            Some(look) => look.put(self.end_of(stream), style, &inert(text)),
            None => self.end_of(stream).push_str(&inert(text)),
        }
    }

    pub fn line(&mut self, stream: Stream, style: Style, text: &str) {
        self.put(stream, style, text);
        self.end_of(stream).push('\n');
    }

    pub fn prose(&mut self, stream: Stream, style: Style, text: &str) {
        match self.look(stream) {
            Some(look) => render::prose(text, style, look, self.end_of(stream)),
            None => self.line(stream, style, text),
        }
    }

    /// A turn's own failure has been shown by its last event.
    pub fn error(&mut self, error: &Error) {
        if error.kind != ErrorKind::TurnFailed {
            self.prose(Stream::Err, ERROR, &format!("error: {error}"));
        }
    }

    pub fn mark(&mut self, stream: Stream, mark: Mark) {
        match self.look(stream) {
            Some(_) => self.prose(stream, DIGRESSION, &mark.for_terminal()),
            None => self.line(stream, Style::new(), &mark.into_plain_text()),
        }
    }

    /// Shows what was typed at the prompt of a frame.
    pub fn echo_at(&mut self, name: &str, depth: u32, text: &str) {
        self.put(Stream::Out, prompt_style(depth), &prompt(name, depth));
        self.typed_text(text);
    }

    /// Shows a stored prompt.
    pub fn echo(&mut self, text: &str) {
        self.put(Stream::Out, ACCENT.bold(), "> ");
        self.typed_text(text);
    }

    /// Shows the text, or the start of it.
    fn typed_text(&mut self, text: &str) {
        let by_lines = text.match_indices('\n').nth(ECHOED_LINES - 1).map_or(text.len(), |(index, _)| index);
        let by_characters = text.char_indices().nth(ECHOED_CHARACTERS).map_or(text.len(), |(index, _)| index);
        let (shown, rest) = text.split_at(by_lines.min(by_characters));
        self.line(Stream::Out, BOLD, shown);
        if !rest.trim().is_empty() {
            self.line(Stream::Out, DIM, &format!("… {} in all", words::count(text.lines().count(), "line")));
        }
    }

    pub fn attachments(&mut self, message: &Message, most: usize) {
        let names: Vec<&str> = message.parts.iter().filter_map(Part::attachment).collect();
        for name in names.iter().take(most) {
            self.line(Stream::Out, DIM, &format!("[{name}]"));
        }
        if let more @ 1.. = names.len().saturating_sub(most) {
            self.line(Stream::Out, DIM, &format!("[and {more} more]"));
        }
    }

    /// Says so if a stored reply is not whole.
    pub fn ending(&mut self, message: &Message) {
        if let Some(reason) = message.incomplete_reason() {
            self.line(Stream::Err, DIM, &format!("[{reason}]"));
        }
    }

    pub fn call(&mut self, call: &Call) {
        self.line(Stream::Err, ACCENT, &format!("→ {}", outline::call(call)));
    }

    pub fn result(&mut self, result: &ToolResult) {
        let text = result.text.get();
        let style = if result.outcome == Outcome::Ok { DIM } else { WARNING };
        let more = text.lines().count().saturating_sub(RESULT_LINES);
        // How a command went is at its end, with what digress has to say of it.
        let shows_end = ["shell", "job"].contains(&result.name.as_str());
        if more > 0 && shows_end {
            self.line(Stream::Err, DIM, "  …");
        }
        for line in text.lines().skip(if shows_end { more } else { 0 }).take(RESULT_LINES) {
            let columns = if shows_end && line.starts_with('[') { NOTE_COLUMNS } else { RESULT_COLUMNS };
            self.line(Stream::Err, style, &format!("  {}", one_line(line, columns)));
        }
        if more > 0 && !shows_end {
            self.line(Stream::Err, DIM, &format!("  … {}", words::count(more, "more line")));
        }
    }

    pub fn question(&mut self, session: &str, question: &Question) {
        self.prose(Stream::Err, WARNING.bold(), &status::question(session, question));
        let (preview, language) = status::preview(&question.topic);
        if !preview.is_empty() {
            self.code(Stream::Err, language, preview);
        }
    }

    pub fn code(&mut self, stream: Stream, language: &str, text: &str) {
        match self.look(stream) {
            Some(look) => render::code(language, text, look, self.end_of(stream)),
            None => self.line(stream, Style::new(), text.strip_suffix('\n').unwrap_or(text)),
        }
    }

    pub fn copy(&mut self, text: &str) {
        if self.out.is_none() {
            return self.line(Stream::Out, Style::new(), text);
        }
        let copied = clipboard::copy(text, &words::count(text.chars().count(), "character"));
        self.end_of(Stream::Out).push_str(&copied.escape);
        self.prose(Stream::Err, DIM, &copied.message);
    }
}
