//! One turn's events as text on a page.

use anstyle::Style;

use super::page::{Page, Stream};
use crate::protocol::{Event, EventKind, Failed, Finished, Heading, Notice};
use crate::render::{self, ACCENT, DIGRESSION, DIM, Look, Markdown, Shown, WARNING, digression, inert, status};
use crate::session::{Message, Part, Role, Stop};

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

fn style_of(notice: &Notice) -> Style {
    match notice {
        Notice::Joined(_) => DIGRESSION,
        Notice::Trimmed { .. } => DIM,
        _ => WARNING,
    }
}

impl Presenter {
    pub fn show(&mut self, event: &Event, page: &mut Page) {
        match &event.kind {
            EventKind::Text(text) => return self.text(text, page),
            EventKind::Reasoning(text) => return self.reasoning(text, page),
            EventKind::Progress(progress) => return self.progress = status::progress(progress.as_ref()),
            _ => self.settle(page),
        }
        match &event.kind {
            EventKind::Prompt(text) | EventKind::Started(text) if page.echoes => {
                page.echo_at(&event.name, event.depth, text);
            }
            EventKind::Call(call) => page.call(call),
            EventKind::Result(result) => page.result(result),
            EventKind::Heading(Heading::Aside) if page.out.is_some() => {
                page.mark(Stream::Out, digression::aside_opened())
            }
            EventKind::AsideEnded(left) => page.mark(Stream::Err, digression::aside_ended(*left)),
            EventKind::Heading(heading) => {
                page.line(Stream::Out, ACCENT, &format!("── {} ──", status::heading(heading)))
            }
            EventKind::Closing(closing) => self.close(&status::closing(closing), page),
            EventKind::Ended(ending) => self.end(ending, page),
            EventKind::Question(question) => page.question(&event.name, question),
            EventKind::Output(output) => match render::output(output) {
                Shown::Sentences(text) => page.prose(Stream::Out, Style::new(), &text),
                Shown::Lines(text) => page.line(Stream::Out, Style::new(), &text),
                Shown::Mark(mark) => page.mark(Stream::Out, mark),
            },
            EventKind::Notice(notice) => page.prose(Stream::Err, style_of(notice), &render::notice(notice)),
            EventKind::Error(error) => page.error(error),
            EventKind::Shown(message) => self.message(message, page),
            EventKind::Clipboard(text) => page.copy(text),
            _ => {}
        }
    }

    fn end(&mut self, ending: &Result<Finished, Failed>, page: &mut Page) {
        match ending {
            Ok(finished) if finished.stop == Stop::Interrupted && !self.has_closing => self.close("interrupted", page),
            Ok(_) => {}
            Err(failed) => page.error(&failed.error),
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
                Part::Text(text) if message.role == Role::User => page.echo(&text.get()),
                Part::Text(_) if message.role == Role::Note => {}
                Part::Text(text) => self.text(&text.get(), page),
                Part::Call(call) => page.call(call),
                Part::Result(result) => page.result(result),
                _ => {
                    if let Some(name) = part.attachment() {
                        page.line(Stream::Out, DIM, &format!("[{name}]"));
                    }
                }
            }
            self.settle(page);
        }
        if let Some(reason) = message.incomplete_reason() {
            page.line(Stream::Err, DIM, &format!("[{reason}]"));
        }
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
