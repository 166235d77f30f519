//! One session's events as text: dressed for a terminal, or plain for a pipe.

use anstyle::Style;
use base64::prelude::{BASE64_STANDARD, Engine as _};

use crate::engine::{Event, Failed, Kind, Question};
use crate::render::{self, ACCENT, BOLD, DIM, ERROR, Look, Markdown, WARNING, inert};
use crate::session::{Call, Message, Outcome, Part, Role, Stop, ToolResult, one_line};
use crate::{tool, words};

const ECHOED_LINES: usize = 12;
const ECHOED_CHARACTERS: usize = 2000;
const RESULT_LINES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stream {
    Out,
    Err,
}

/// Finished text that waits to be written.
#[derive(Default)]
pub struct Page {
    pub pieces: Vec<(Stream, String)>,
    /// `None` where the stream is no terminal.
    pub out: Option<Look>,
    pub err: Option<Look>,
    /// Whether the user's messages are shown as they are sent.
    pub echoes: bool,
}

impl Page {
    fn end_of(&mut self, stream: Stream) -> &mut String {
        if self.pieces.last().is_none_or(|(last, _)| *last != stream) {
            self.pieces.push((stream, String::new()));
        }
        &mut self.pieces.last_mut().expect("a piece was just added").1
    }

    fn look(&self, stream: Stream) -> Option<Look> {
        if stream == Stream::Out { self.out } else { self.err }
    }

    fn put(&mut self, stream: Stream, style: Style, text: &str) {
        match self.look(stream) {
            Some(look) => look.put(self.end_of(stream), style, &inert(text)),
            None => self.end_of(stream).push_str(&inert(text)),
        }
    }

    pub fn line(&mut self, stream: Stream, style: Style, text: &str) {
        self.put(stream, style, text);
        self.end_of(stream).push('\n');
    }

    fn prose(&mut self, stream: Stream, style: Style, text: &str) {
        match self.look(stream) {
            Some(look) => render::prose(text, style, look, self.end_of(stream)),
            None => self.line(stream, style, text),
        }
    }

    /// A turn's own failure has been shown by its last event.
    pub fn fail(&mut self, error: &anyhow::Error) {
        if !error.is::<Failed>() {
            self.error(&format!("{error:#}"));
        }
    }

    fn error(&mut self, text: &str) {
        self.prose(Stream::Err, ERROR, &format!("error: {text}"));
    }

    /// Shows what was typed, or the start of it.
    pub fn echo(&mut self, prompt: &str, text: &str) {
        let lines = text.match_indices('\n').nth(ECHOED_LINES - 1).map_or(text.len(), |(index, _)| index);
        let (shown, rest) =
            text.split_at(text.char_indices().nth(ECHOED_CHARACTERS).map_or(lines, |(index, _)| index.min(lines)));
        self.put(Stream::Out, ACCENT.bold(), prompt);
        self.line(Stream::Out, BOLD, shown);
        if !rest.trim().is_empty() {
            self.line(Stream::Out, DIM, &format!("… {} in all", words::count(text.lines().count(), "line")));
        }
    }

    fn call(&mut self, call: &Call) {
        self.line(Stream::Err, ACCENT, &format!("→ {}", tool::summary(call)));
    }

    fn result(&mut self, result: &ToolResult) {
        let (text, style) = (result.text.get(), if result.outcome == Outcome::Ok { DIM } else { WARNING });
        text.lines()
            .take(RESULT_LINES)
            .for_each(|line| self.line(Stream::Err, style, &format!("  {}", one_line(line, 200))));
        if let more @ 1.. = text.lines().count().saturating_sub(RESULT_LINES) {
            self.line(Stream::Err, DIM, &format!("  … {}", words::count(more, "more line")));
        }
    }

    fn question(&mut self, question: &Question) {
        self.prose(Stream::Err, WARNING.bold(), &question.text);
        match self.err {
            _ if question.exhibit.is_empty() => {}
            Some(look) => render::code(question.language, &question.exhibit, look, self.end_of(Stream::Err)),
            None => self.line(Stream::Err, Style::new(), question.exhibit.trim_end_matches('\n')),
        }
    }

    fn copy(&mut self, text: &str) {
        if self.out.is_none() {
            return self.line(Stream::Out, Style::new(), text);
        }
        self.end_of(Stream::Out).push_str(&clipboard(text));
        self.line(
            Stream::Err,
            DIM,
            &format!("Sent {} to the terminal's clipboard.", words::count(text.chars().count(), "character")),
        );
    }
}

/// OSC 52.
pub fn clipboard(text: &str) -> String {
    format!("\x1b]52;c;{}\x07", BASE64_STANDARD.encode(text))
}

pub fn prompt(name: &str, depth: u32) -> String {
    format!("{}:{depth}> ", inert(name))
}

#[derive(Default)]
pub struct Presenter {
    markdown: Markdown,
    /// The unfinished line of reasoning.
    thought: String,
    /// Where plain text has left a line open.
    open_line: Option<Stream>,
    progress: String,
    has_closing: bool,
}

impl Presenter {
    pub fn show(&mut self, event: &Event, page: &mut Page) {
        match &event.kind {
            Kind::Text(text) => return self.text(text, page),
            Kind::Reasoning(text) => return self.reasoning(text, page),
            Kind::Progress(text) => return self.progress.clone_from(text),
            _ => self.settle(page),
        }
        match &event.kind {
            Kind::Prompt(text) if page.echoes => page.echo(&prompt(&event.name, event.depth), text),
            Kind::Call(call) => page.call(call),
            Kind::Result(result) => page.result(result),
            Kind::Heading(text) => page.line(Stream::Out, ACCENT, &format!("── {text} ──")),
            Kind::Closing(text) => self.close(text, page),
            Kind::Ended(Ok(finished)) if finished.stop == Stop::Interrupted && !self.has_closing => {
                self.close("interrupted", page)
            }
            Kind::Ended(Err(failed)) => page.error(&failed.message),
            Kind::Question(question) => page.question(question),
            // A table keeps its rows.
            Kind::Output(text) if !text.contains("  ") => page.prose(Stream::Out, Style::new(), text),
            Kind::Output(text) => page.line(Stream::Out, Style::new(), text),
            Kind::Notice(text) => page.prose(Stream::Err, WARNING, text),
            Kind::Shown(message) => self.message(message, page),
            Kind::Clipboard(text) => page.copy(text),
            _ => {}
        }
    }

    fn close(&mut self, text: &str, page: &mut Page) {
        self.has_closing = true;
        page.prose(Stream::Err, DIM, text);
        if page.echoes {
            page.line(Stream::Err, Style::new(), "");
        }
    }

    fn plain(&mut self, stream: Stream, text: &str, page: &mut Page) {
        if self.open_line.is_some_and(|open| open != stream) {
            self.settle(page);
        }
        page.put(stream, Style::new(), text);
        if !text.is_empty() {
            self.open_line = (!text.ends_with('\n')).then_some(stream);
        }
    }

    fn text(&mut self, text: &str, page: &mut Page) {
        if !self.thought.is_empty() {
            self.settle(page);
        }
        match page.out {
            Some(look) => self.markdown.push(text, look, page.end_of(Stream::Out)),
            None => self.plain(Stream::Out, text, page),
        }
    }

    fn reasoning(&mut self, text: &str, page: &mut Page) {
        if page.err.is_none() {
            return self.plain(Stream::Err, text, page);
        }
        if let Some((lines, rest)) = text.rsplit_once('\n') {
            page.line(Stream::Err, DIM, &(std::mem::replace(&mut self.thought, rest.into()) + lines));
        } else {
            self.thought.push_str(text);
        }
    }

    /// Ends whatever is unfinished.
    fn settle(&mut self, page: &mut Page) {
        if !self.thought.is_empty() {
            page.line(Stream::Err, DIM, &std::mem::take(&mut self.thought));
        }
        if let Some(look) = page.out {
            self.markdown.finish(look, page.end_of(Stream::Out));
        }
        if let Some(stream) = self.open_line.take() {
            page.end_of(stream).push('\n');
        }
    }

    fn message(&mut self, message: &Message, page: &mut Page) {
        for part in &message.parts {
            match part {
                Part::Text(text) if message.role == Role::User => page.echo("> ", &text.get()),
                Part::Text(text) => self.text(&text.get(), page),
                Part::Call(call) => page.call(call),
                Part::Result(result) => page.result(result),
                _ => part.attachment().iter().for_each(|name| page.line(Stream::Out, DIM, &format!("[{name}]"))),
            }
            self.settle(page);
        }
        message.shortfall().iter().for_each(|shortfall| page.line(Stream::Err, DIM, &format!("[{shortfall}]")));
    }

    /// At most `count` rows of what is not final yet.
    pub fn preview(&self, look: Look, count: usize) -> Vec<String> {
        let mut rows = self.markdown.preview(look, count);
        let thought =
            &self.thought[self.thought.ceil_char_boundary(self.thought.len().saturating_sub(count * look.width))..];
        for text in [thought, &self.progress].into_iter().filter(|text| !text.is_empty()) {
            rows.extend(render::rows(&inert(text), look.width).iter().map(|row| look.paint(DIM, row)));
        }
        rows.split_off(rows.len().saturating_sub(count))
    }
}
