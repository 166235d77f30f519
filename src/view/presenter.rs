//! One turn's events as text on a page.

use std::sync::Arc;

use anstyle::Style;

use super::page::{Page, Stream};
use super::reasoning::ReasoningView;
use crate::format::words;
use crate::protocol::{Event, EventKind, Failed, Finished, Heading, Missed, Notice, Output, Progress};
use crate::render::{self, ACCENT, BOLD, DIGRESSION, DIM, Look, Markdown, Shown, WARNING, digression, outline, status};
use crate::session::{Message, Part, Role, Stop};

const MOST_NAMED_ATTACHMENTS: usize = 4;

#[derive(Default)]
pub struct Presenter {
    markdown: Markdown,
    reasoning: ReasoningView,
    /// Where plain text has left a line open.
    open_line: Option<Stream>,
    progress: String,
    has_closing: bool,
    has_several_helpers: bool,
}

fn style_of(notice: &Notice) -> Style {
    match notice {
        Notice::Joined(_) => DIGRESSION,
        Notice::Trimmed { .. } | Notice::JobEnded { .. } | Notice::AtDesk { .. } => DIM,
        _ => WARNING,
    }
}

impl Presenter {
    pub fn show(&mut self, event: &Event, page: &mut Page) {
        match &event.kind {
            EventKind::Text(text) => return self.text(text, page),
            EventKind::Reasoning(text) => return self.reasoning(text, page),
            EventKind::Progress(progress) => {
                self.has_several_helpers = matches!(progress, Some(Progress::Helpers(helpers)) if helpers.len() > 1);
                return self.progress = status::progress(progress.as_ref());
            }
            // Their rows say what they do, and their lines would bury a question.
            EventKind::Call(_) | EventKind::Result(_) | EventKind::ShortDiff(_)
                if self.has_several_helpers && page.echoes =>
            {
                return;
            }
            _ => self.settle(page),
        }
        match &event.kind {
            EventKind::Prompt(text) | EventKind::Started(text) if page.echoes => {
                page.echo_at(&event.name, event.depth, text);
            }
            EventKind::Call(call) => page.call(call),
            EventKind::Result(result) => page.result(result),
            EventKind::ShortDiff(diff) => page.code(Stream::Err, "diff", diff),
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
            EventKind::Output(output) => self.output(output, page),
            EventKind::CommandOutput(lines) => page.put(Stream::Out, Style::new(), lines),
            EventKind::Notice(notice) => page.prose(Stream::Err, style_of(notice), &render::notice(notice)),
            EventKind::Error(error) => page.error(error),
            EventKind::Shown(message) => self.message(message, page),
            EventKind::LastExchange(messages) => {
                for message in messages {
                    self.message(message, page);
                }
            }
            EventKind::Missed(missed) => self.missed(missed, page),
            EventKind::Clipboard(text) => page.copy(text),
            _ => {}
        }
    }

    fn output(&mut self, output: &Output, page: &mut Page) {
        match output {
            Output::Messages { messages, has_whole_results } if !messages.is_empty() => {
                return self.messages(messages, *has_whole_results, page);
            }
            Output::Question { session, question } => {
                page.question(session, question);
                return page.prose(Stream::Err, WARNING, &status::choices_after_command(question));
            }
            Output::Diff(diff) => return page.code(Stream::Out, "diff", diff),
            Output::FoldReasoning(choice) if page.err.is_some() => {
                page.folds_reasoning = choice.unwrap_or(!page.folds_reasoning);
                let said = render::output(&Output::FoldReasoning(Some(page.folds_reasoning))).into_text();
                return page.prose(Stream::Out, Style::new(), &said);
            }
            _ => {}
        }
        let style = match output {
            Output::Mentioned(_) => DIM,
            Output::CommandFailed(_) => WARNING,
            _ => Style::new(),
        };
        match render::output(output) {
            Shown::Sentences(text) => page.prose(Stream::Out, style, &text),
            Shown::Lines(text) => page.line(Stream::Out, style, &text),
            Shown::Mark(mark) => page.mark(Stream::Out, mark),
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
        if self.reasoning.is_open() {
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
        self.reasoning.push(text, page);
    }

    /// Ends whatever is unfinished.
    pub fn settle(&mut self, page: &mut Page) {
        self.reasoning.finish(page);
        if let Some(look) = page.out {
            self.markdown.finish(look, page.end_of(Stream::Out));
        }
        if let Some(stream) = self.open_line.take() {
            page.end_of(stream).push('\n');
        }
    }

    /// As a reminder: a long prompt is cut short, and reasoning is left out.
    fn message(&mut self, message: &Message, page: &mut Page) {
        page.attachments(message, MOST_NAMED_ATTACHMENTS);
        for part in &message.parts {
            match part {
                Part::Text(text) if message.role == Role::User => page.echo(&text.get()),
                Part::Text(_) if message.role == Role::Note => {}
                Part::Text(text) => self.text(&text.get(), page),
                Part::Call(call) => page.call(call),
                Part::Result(result) => page.result(result),
                _ => {}
            }
            self.settle(page);
        }
        page.ending(message);
    }

    fn missed(&mut self, missed: &Missed, page: &mut Page) {
        if missed.left_out > 0 {
            let left_out = words::count(missed.left_out, "earlier message");
            page.line(Stream::Err, DIM, &format!("… {left_out}; /history lists them, and /show shows any"));
        }
        for message in &missed.messages {
            self.message(message, page);
        }
        if let Some(failure) = &missed.failure {
            page.error(failure);
        }
        if !missed.off_branch.is_empty() {
            page.mark(Stream::Err, digression::off_branch_opened());
            missed.off_branch.iter().for_each(|message| self.message(message, page));
            page.mark(Stream::Err, digression::off_branch_ended());
        }
    }

    /// For rereading.
    fn messages(&mut self, messages: &[(String, Arc<Message>)], has_whole_results: bool, page: &mut Page) {
        let folds = std::mem::take(&mut page.folds_reasoning);
        for (label, message) in messages {
            page.line(Stream::Err, ACCENT, &format!("── {} ──", outline::heading(label, message)));
            page.attachments(message, usize::MAX);
            for part in &message.parts {
                match part {
                    Part::Text(text) if message.role == Role::User => page.prose(Stream::Out, BOLD, &text.get()),
                    Part::Text(text) => self.text(&text.get(), page),
                    Part::Reasoning(text) => self.reasoning(&text.get(), page),
                    Part::Call(call) if has_whole_results => page.line(Stream::Out, ACCENT, &outline::whole_call(call)),
                    Part::Call(call) => page.call(call),
                    Part::Result(result) if has_whole_results => {
                        page.line(Stream::Out, Style::new(), result.text.get().trim_end())
                    }
                    Part::Result(result) => page.result(result),
                    _ => {}
                }
                self.settle(page);
            }
            page.ending(message);
        }
        page.folds_reasoning = folds;
    }

    /// At most `count` rows of what is not final yet.
    pub fn preview(&self, look: Look, count: usize) -> Vec<String> {
        let mut rows = self.markdown.preview(look, count);
        let thought = self.reasoning.preview(count * look.width);
        for text in [&thought, &self.progress].into_iter().filter(|text| !text.is_empty()) {
            rows.extend(render::folded(text, look.width).iter().map(|row| look.paint(DIM, row)));
        }
        rows.split_off(rows.len().saturating_sub(count))
    }
}
