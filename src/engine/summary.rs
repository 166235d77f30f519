//! Summaries and titles: requests whose prompt is ours, and whose answer is no part of the chat.

use std::sync::Arc;

use anyhow::{Result, bail};

use super::job::{Control, Interrupted, Job};
use super::turn::Lane;
use super::{Finished, Kind};
use crate::provider::{self, Failure};
use crate::session::{Api, Change, Labels, Node, Request, Session, Setup, Stop, Text, estimate_bytes, one_line};
use crate::store::Durability;

/// Sizes pieces for a model whose window is unknown. An overflow halves them.
pub(super) const ASSUMED_WINDOW: u64 = 128_000;
/// Up to this window, a summary's length is enforced and not just asked for.
const SMALL_WINDOW: u64 = 8192;
const SMALLEST_PIECE: usize = 256;
const TITLE_SOURCE_BYTES: usize = 4000;
/// Ample for six words, and soon reached when the in-process model runs on.
const LOCAL_TITLE_TOKENS: u64 = 96;
/// A summary is asked to have one word for this many tokens of the window, up to [`MOST_SUMMARY_WORDS`].
const WINDOW_PER_SUMMARY_WORD: u64 = 20;
const MOST_SUMMARY_WORDS: u64 = 1000;
/// In a small window, a summary may take one part in this many, which is about twice what is asked for.
const WINDOW_PER_SUMMARY: u64 = 8;
const EXCERPTS_LEAD: &str = "Excerpts, in place of a summary:\n";

/// The model reached its length limit, so what it wrote is not used.
#[derive(Debug)]
struct RanOn;

impl std::fmt::Display for RanOn {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("the model's answer was stopped at the length limit")
    }
}

impl std::error::Error for RanOn {}

/// The start and the end of `text` word for word, in about `bytes`.
fn excerpts(text: &str, bytes: usize) -> String {
    let text = text.strip_prefix(EXCERPTS_LEAD).unwrap_or(text).trim();
    if text.len() <= bytes {
        return format!("{EXCERPTS_LEAD}{text}");
    }
    let start = &text[..text.floor_char_boundary(bytes / 2)];
    let end = &text[text.ceil_char_boundary(text.len() - bytes / 2)..];
    format!("{EXCERPTS_LEAD}{start}\n[…]\n{end}")
}

pub(super) fn transcript(nodes: &[&Node]) -> String {
    nodes.iter().map(|node| format!("{}: {}\n\n", node.message.role.name(), node.message.transcript())).collect()
}

impl Job {
    /// Reads `source` in pieces that fit, carrying the summary from one to the next.
    pub async fn summarise(&self, lane: &mut Lane, source: &str, focus: Option<&str>) -> Result<String> {
        let (mut rest, mut summary, mut piece) = (source, String::new(), usize::MAX);
        let focus = focus.map_or(String::new(), |focus| format!(" Above all, keep: {focus}"));
        while !rest.is_empty() {
            let window = self.engine.client.window(&lane.model).unwrap_or(ASSUMED_WINDOW);
            piece = piece.min(estimate_bytes(window / 2)).max(4);
            // The summary so far shares the prompt with the piece.
            let length = piece.saturating_sub(summary.len()).max(piece.min(SMALLEST_PIECE));
            let (text, after) = rest.split_at(rest.floor_char_boundary(length));
            self.emit(Kind::Progress(format!("summarising, {}%", 100 - rest.len() * 100 / source.len())));
            match self.summarise_piece(lane, &summary, text, &focus, window).await {
                Err(error)
                    if text.len() > SMALLEST_PIECE
                        && error
                            .downcast_ref::<Failure>()
                            .is_some_and(|failure| matches!(failure.kind, provider::FailureKind::Overflow(_))) =>
                {
                    piece = text.len() / 2
                }
                Err(error) => return Err(error.context("the summary failed, so nothing changed")),
                Ok(written) => (summary, rest) = (written, after),
            }
        }
        self.emit(Kind::Progress(String::new()));
        Ok(summary)
    }

    /// A summary of `summary` and `text` together. One that the length limit cut is never used.
    async fn summarise_piece(
        &self,
        lane: &mut Lane,
        summary: &str,
        text: &str,
        focus: &str,
        window: u64,
    ) -> Result<String> {
        let so_far = if summary.is_empty() { String::new() } else { format!("Summary so far:\n{summary}\n\n") };
        let prompt = |words: u64| {
            format!(
                "{so_far}Conversation:\n{text}\n\nWrite a summary of all the above, so that the conversation can go on without it. Keep the \
                 facts, names, decisions, instructions and open tasks. Use at most {words} words.{focus}"
            )
        };
        let words = (window / WINDOW_PER_SUMMARY_WORD).min(MOST_SUMMARY_WORDS);
        let tokens = window / WINDOW_PER_SUMMARY;
        let most = (window <= SMALL_WINDOW).then_some(tokens);
        match self.complete(lane, &prompt(words), most).await {
            // Asking again would be slow, and a model this small heeds no word count.
            Err(error) if error.is::<RanOn>() && lane.model.endpoint.api == Api::Local => {
                self.notice("The model did not finish its summary, so excerpts of the conversation stand in for it.");
                Ok(excerpts(&format!("{summary}\n\n{text}"), estimate_bytes(tokens)))
            }
            // Fewer words in more room, which a model that thinks first also needs.
            Err(error) if error.is::<RanOn>() && most.is_some() => {
                self.complete(lane, &prompt(words / 2), Some(tokens * 2)).await
            }
            answer => answer,
        }
    }

    /// The model's answer, if it is whole.
    async fn complete(&self, lane: &mut Lane, prompt: &str, most: Option<u64>) -> Result<String> {
        let plain = lane.model.setup(None, "summary");
        let most = most.filter(|_| !plain.abilities.reasons);
        let setup = Arc::new(Setup { max_output: most.or(plain.max_output), ..plain });
        let was_quiet = std::mem::replace(&mut lane.is_quiet, true);
        let answer =
            self.request(lane, &setup, Request { prompt: Some(Text::new(prompt)), ..Request::default() }).await;
        lane.is_quiet = was_quiet;
        let (reply, failure) = answer?;
        self.engine.flush(&self.seat, Durability::Written)?;
        match (failure, reply.reply.as_ref().map_or(Stop::End, |reply| reply.stop)) {
            (Some(failure), _) => Err(failure.into()),
            (_, Stop::Interrupted) => Err(Interrupted.into()),
            (_, Stop::Length) => Err(RanOn.into()),
            (_, Stop::End) if reply.has_text() => Ok(reply.text().trim().into()),
            (_, stop) => bail!("the model's answer was {}", stop.shortfall().unwrap_or("empty")),
        }
    }

    pub async fn write_title(&self) -> Result<String> {
        let said = self.seat.read(|session| transcript(&session.path().into_iter().take(8).collect::<Vec<_>>()));
        let prompt = format!(
            "{}\n\nWrite a title of at most six words for this conversation. Answer with the title alone.",
            &said[..said.floor_char_boundary(TITLE_SOURCE_BYTES)]
        );
        let mut lane = Lane::new(self.own_model().await?, None);
        let most = (lane.model.endpoint.api == Api::Local).then_some(LOCAL_TITLE_TOKENS);
        let written = self.complete(&mut lane, &prompt, most).await?;
        let lines = provider::after_lone_closing(&written).lines();
        match lines.map(|line| line.trim_matches(['"', '*', '#', ' ', '.'])).find(|line| !line.is_empty()) {
            Some(title) => Ok(one_line(title, 80)),
            None => bail!("the model's answer was empty"),
        }
    }

    /// With `auto_title`, has a first exchange titled, without keeping its session busy.
    pub fn name_if_asked(&self, finished: &Finished) {
        let is_untitled = |session: &Session| session.view.labels.title.is_none();
        if !self.engine.config.auto_title
            || self.is_delegated()
            || finished.stop != Stop::End
            || !self.seat.read(|session| is_untitled(session) && session.exchanges() == 1)
        {
            return;
        }
        let errand = Job { control: Control::new(self.control.turn, Default::default()), ..self.clone() };
        self.engine.errands.update(|count| count + 1);
        tokio::task::spawn_local(async move {
            let titled = errand.write_title().await.and_then(|title| {
                let labels = errand.seat.read(|session| {
                    is_untitled(session).then(|| Labels { title: Some(title), ..(*session.view.labels).clone() })
                });
                errand.keep(labels.map(Change::Labels).into_iter().collect())
            });
            titled.unwrap_or_else(|error| errand.notice(format!("No title was written: {error:#}")));
            errand.engine.errands.update(|count| count - 1);
            errand.engine.settled.notify_waiters();
        });
    }
}
