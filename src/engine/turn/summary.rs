//! Summaries: requests whose prompt is ours, and whose answer is no part of the chat.

use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::job::{Job, ReplyBranch};
use super::{request, trim};
use crate::engine::desk::saving;
use crate::protocol::{EventKind, Notice, Problem, Progress};
use crate::provider::{Failure, FailureKind};
use crate::session::{Api, CacheTime, ModelRequest, Node, NodeId, Setup, Stop, Text, estimate_bytes, one_line};

/// Sizes pieces for a model whose window is unknown. An overflow halves them.
pub const ASSUMED_WINDOW: u64 = 128_000;
const SUMMARY_FAILED: &str = "the summary failed, so nothing changed";
/// Up to this window, a summary's length is enforced and not just asked for.
const SMALL_WINDOW: u64 = 8192;
/// A piece may take one part in this many of the window, which leaves room for the prompt and the answer.
const WINDOW_PER_PIECE: u64 = 2;
/// If even this overflows, the piece is not the cause.
const SMALLEST_PIECE: usize = 256;
/// A piece must hold any one character.
const LONGEST_CHARACTER: usize = 4;
/// A summary is asked to have one word for this many tokens of the window, up to [`MOST_SUMMARY_WORDS`].
const WINDOW_PER_SUMMARY_WORD: u64 = 20;
const MOST_SUMMARY_WORDS: u64 = 1000;
/// In a small window, a summary may take one part in this many, which is about twice what is asked for.
const WINDOW_PER_SUMMARY: u64 = 8;
/// Generous, so that the words which ask for the summary fit too.
const TOKENS_PER_SUMMARY_WORD: u64 = 2;
const QUOTED_START: usize = 120;
const NO_TOOLS: &str = " Call no tool, and answer with the summary alone.";
const NO_TOOLS_AGAIN: &str = " Tools are switched off for this reply, and a call would fail. Write only text.";
const EXCERPTS_LEAD: &str = "Excerpts, in place of a summary:\n";

pub struct SummaryTask {
    /// The end of the history, where it is asked for.
    pub head: Option<NodeId>,
    /// Tells the model what to leave out of that history.
    pub scope: String,
    /// Only what is to be summed up, in case the history does not fit.
    pub transcript: String,
    pub focus: Option<String>,
}

pub struct Summary {
    pub text: String,
    /// The task's head, if the model read the history itself.
    pub read_to: Option<NodeId>,
}

/// What a request for a summary holds before the words that ask for it.
enum Reading<'a> {
    /// The history, as the chat sends it, so that the cache serves it.
    History {
        setup: &'a Arc<Setup>,
        head: Option<NodeId>,
    },
    Piece {
        summary: &'a str,
        text: &'a str,
    },
}

fn has_called_tool(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Problem::AnswerUnusable(Stop::ToolUse)))
}

/// Whether the model reached its length limit, so that what it wrote is not used.
fn has_run_on(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Problem::AnswerUnusable(Stop::Length)))
}

fn is_overflow(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Failure>().is_some_and(|failure| matches!(failure.kind, FailureKind::Overflow(_)))
}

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

/// Enough of a message for a model to know which is meant.
pub fn start_of(node: &Node) -> String {
    one_line(&node.message.transcript(), QUOTED_START)
}

fn words_of_summary(window: u64) -> u64 {
    (window / WINDOW_PER_SUMMARY_WORD).min(MOST_SUMMARY_WORDS)
}

/// Whether a summary can be asked for at the end of a prompt of this size.
pub fn fits_with_summary(prompt: u64, window: Option<u64>) -> bool {
    window.is_none_or(|window| prompt + words_of_summary(window) * TOKENS_PER_SUMMARY_WORD <= window)
}

pub async fn summarise(job: &Job, branch: &mut ReplyBranch, setup: &Arc<Setup>, task: &SummaryTask) -> Result<Summary> {
    let focus = task.focus.as_ref().map_or(String::new(), |focus| format!(" Above all, keep: {focus}"));
    job.emit(EventKind::Progress(Some(Progress::Summarising { percent: 0 })));
    let summary = match summarise_history(job, branch, setup, task, &focus).await.context(SUMMARY_FAILED)? {
        Some(text) => Summary { text, read_to: task.head },
        None => Summary { text: summarise_in_pieces(job, branch, &task.transcript, &focus).await?, read_to: None },
    };
    job.emit(EventKind::Progress(None));
    Ok(summary)
}

/// For a turn that cannot go on without one. A small model that never ends its summary would stop every later turn too.
pub async fn summary_or_excerpts(
    job: &Job,
    branch: &mut ReplyBranch,
    setup: &Arc<Setup>,
    task: &SummaryTask,
) -> Result<Summary> {
    let summary = summarise(job, branch, setup, task).await;
    let window = job.services.models.window(&branch.model).unwrap_or(ASSUMED_WINDOW);
    if window > SMALL_WINDOW || !summary.as_ref().is_err_and(has_run_on) {
        return summary;
    }
    job.emit(EventKind::Progress(None));
    job.emit(Notice::SummaryIsExcerpts);
    Ok(Summary { text: excerpts(&task.transcript, estimate_bytes(window / WINDOW_PER_SUMMARY)), read_to: None })
}

/// `None` if the history does not fit, or the model will only call tools. No call of it is run.
async fn summarise_history(
    job: &Job,
    branch: &mut ReplyBranch,
    setup: &Arc<Setup>,
    task: &SummaryTask,
    focus: &str,
) -> Result<Option<String>> {
    let trim = job.read_frame(|frame| frame.trim);
    let prompt = job.session.read(|session| session.gauge(task.head, trim, &setup.model, setup.overhead()).next);
    // Asked within the chat, the in-process models often repeat their last reply.
    if setup.api == Api::Local || !fits_with_summary(prompt, job.services.models.window(&branch.model)) {
        return Ok(None);
    }
    let setup = &trim::with_cache_time(job, setup, &branch.model);
    let reading = Reading::History { setup, head: task.head };
    for no_tools in [NO_TOOLS, NO_TOOLS_AGAIN] {
        let no_tools = if setup.tools.is_empty() { "" } else { no_tools };
        match summarise_reading(job, branch, &reading, &format!("{}{no_tools}{focus}", task.scope)).await {
            Err(error) if has_called_tool(&error) => {}
            Err(error) if is_overflow(&error) => break,
            written => return written.map(Some),
        }
    }
    Ok(None)
}

/// Reads `source` in pieces that fit, carrying the summary from one to the next.
async fn summarise_in_pieces(job: &Job, branch: &mut ReplyBranch, source: &str, focus: &str) -> Result<String> {
    let mut rest = source;
    let mut summary = String::new();
    let mut largest_piece = usize::MAX;
    while !rest.is_empty() {
        let window = job.services.models.window(&branch.model).unwrap_or(ASSUMED_WINDOW);
        largest_piece = largest_piece.min(estimate_bytes(window / WINDOW_PER_PIECE)).max(LONGEST_CHARACTER);
        // The summary so far shares the prompt with the piece.
        let length = largest_piece.saturating_sub(summary.len()).max(largest_piece.min(SMALLEST_PIECE));
        let (piece, after) = rest.split_at(rest.floor_char_boundary(length));
        let percent = 100 - rest.len() * 100 / source.len();
        job.emit(EventKind::Progress(Some(Progress::Summarising { percent })));
        match summarise_reading(job, branch, &Reading::Piece { summary: &summary, text: piece }, focus).await {
            Err(error) if is_overflow(&error) && piece.len() > SMALLEST_PIECE => largest_piece = piece.len() / 2,
            Err(error) => return Err(error.context(SUMMARY_FAILED)),
            Ok(written) => {
                summary = written;
                rest = after;
            }
        }
    }
    Ok(summary)
}

/// `more` is added to the words that ask for it. A summary that the length limit cut is never used.
async fn summarise_reading(job: &Job, branch: &mut ReplyBranch, reading: &Reading<'_>, more: &str) -> Result<String> {
    let (lead, history) = match *reading {
        Reading::History { setup, head } => (String::new(), Some((setup, head))),
        Reading::Piece { summary: "", text } => (format!("Conversation:\n{text}\n\n"), None),
        Reading::Piece { summary, text } => (format!("Summary so far:\n{summary}\n\nConversation:\n{text}\n\n"), None),
    };
    let prompt = |words: u64| {
        format!(
            "{lead}Write a summary of all the above, so that the conversation can go on without it. Keep the facts, \
             names, decisions, instructions and open tasks. Use at most {words} words.{more}"
        )
    };
    let window = job.services.models.window(&branch.model).unwrap_or(ASSUMED_WINDOW);
    let words = words_of_summary(window);
    let tokens = window / WINDOW_PER_SUMMARY;
    let most = (window <= SMALL_WINDOW).then_some(tokens);
    match (complete(job, branch, history, &prompt(words), most).await, reading) {
        // Asking again would be slow, and a model this small heeds no word count.
        (Err(error), Reading::Piece { summary, text })
            if has_run_on(&error) && branch.model.endpoint.api == Api::Local =>
        {
            job.emit(Notice::SummaryIsExcerpts);
            Ok(excerpts(&format!("{summary}\n\n{text}"), estimate_bytes(tokens)))
        }
        // Fewer words in more room, which a model that thinks first also needs.
        (Err(error), _) if has_run_on(&error) && most.is_some() => {
            complete(job, branch, history, &prompt(words / 2), Some(tokens * 2)).await
        }
        (answer, _) => answer,
    }
}

/// The model's answer, if it is whole. With `history`, the prompt follows the chat's own request up to that head.
pub async fn complete(
    job: &Job,
    branch: &mut ReplyBranch,
    history: Option<(&Arc<Setup>, Option<NodeId>)>,
    prompt: &str,
    most: Option<u64>,
) -> Result<String> {
    let (mut setup, mut request) = match history {
        Some((setup, head)) => ((**setup).clone(), trim::request_for(job, branch, head, setup)),
        None => {
            let cache = branch.model.needs_cache_marks().then_some(CacheTime::NotAtAll);
            (Setup { cache, ..branch.model.setup(None, "summary") }, ModelRequest::default())
        }
    };
    // The user's limit is meant for replies, and may be too low for what is asked here.
    let window = job.services.models.window(&branch.model).unwrap_or(ASSUMED_WINDOW);
    let own_limit = setup.max_output.map(|own| own.max(words_of_summary(window) * TOKENS_PER_SUMMARY_WORD));
    setup.max_output = most.filter(|_| !setup.abilities.reasons).or(own_limit);
    request.prompt = Some(Text::new(prompt));
    let setup = Arc::new(setup);
    let (reply, failure) = request::request(job, branch, &setup, request).await?;
    job.with(|state, job| saving::write_staged(state, &job.session)).await?;
    if let Some(failure) = failure {
        bail!(failure);
    }
    match reply.stop() {
        Stop::Interrupted => bail!(Problem::Interrupted),
        Stop::End if reply.has_text() => Ok(reply.text().trim().into()),
        stop => bail!(Problem::AnswerUnusable(stop)),
    }
}
