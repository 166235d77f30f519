//! Making room in a model's context window.

use std::sync::Arc;

use anyhow::{Result, bail};

use super::job::{Job, ReplyBranch};
use super::summary::{ASSUMED_WINDOW, SummaryTask, fits_with_summary, start_of};
use super::{summary, trim};
use crate::engine::state::engine_state::State;
use crate::engine::state::writer::Update;
use crate::format::words;
use crate::protocol::{Error, Problem};
use crate::provider::Failure;
use crate::session::{
    Change, Compaction, Keep, Node, NodeId, Part, Role, Session, Setup, Tree, estimate_tokens, span_of_ids,
};

/// Past this, the reply may not fit, and the estimate may be too low.
const NEARLY_FULL_PERCENT: u64 = 80;
/// Earlier summaries may take this much of the room before they are summarised again.
const SUMMARIES_PERCENT: u64 = 25;
/// Skills and instruction files may take this much of the window word for word.
const INSTRUCTIONS_PERCENT: u64 = 25;
/// Unless the provider has complained, less gain than this is not worth a request and a cache miss.
const LEAST_GAIN_PERCENT: u64 = 10;
/// What stays word for word must leave room to go on: this much for two exchanges, and for one.
const TWO_EXCHANGES_PERCENT: u64 = 33;
const ONE_EXCHANGE_PERCENT: u64 = 50;

fn percent(whole: u64, percent: u64) -> u64 {
    (u128::from(whole) * u128::from(percent) / 100) as u64
}

/// What is left of these messages once the first `trimmed` of their branch are trimmed.
fn size(session: &Session, nodes: &[&Node], trimmed: u32) -> u64 {
    let (Some(first), Some(last)) = (nodes.first(), nodes.last()) else { return 0 };
    let lost_up_to = |head| session.tree.trimmed_tokens(head, trimmed);
    let whole: u64 = nodes.iter().map(|node| node.message.estimate()).sum();
    whole.saturating_sub(lost_up_to(Some(last.id)).saturating_sub(lost_up_to(first.parent)))
}

fn size_of_summaries(compaction: &Compaction) -> u64 {
    estimate_tokens(compaction.earlier.iter().map(|text| text.escaped().len()).sum())
}

/// The most that can be kept with a gain of more than `least_gain`. `room` is what the history takes of the window,
/// and `most` what it could.
fn choose_keep(
    session: &Session,
    head: Option<NodeId>,
    trimmed: u32,
    room: u64,
    most: u64,
    least_gain: u64,
) -> Option<Keep> {
    let choices = [
        (Keep::Exchanges(2), percent(room, TWO_EXCHANGES_PERCENT)),
        (Keep::Exchanges(1), percent(room, ONE_EXCHANGE_PERCENT)),
        (Keep::LastStep, most),
        (Keep::Exchanges(1), most),
    ];
    for (keep, most_kept) in choices {
        let Some(compaction) = session.compaction(head, keep) else { continue };
        let excess_of_summaries = size_of_summaries(&compaction).saturating_sub(percent(room, SUMMARIES_PERCENT));
        let gain = size(session, &compaction.summarised, trimmed) + excess_of_summaries;
        if gain > least_gain && size(session, &compaction.kept, trimmed) <= most_kept {
            return Some(keep);
        }
    }
    None
}

#[derive(Clone, Copy)]
pub enum Occasion<'a> {
    Asked { focus: Option<&'a str> },
    WindowIsFull,
}

/// What goes into a new summary.
struct Compactable {
    /// Earlier summaries that stay as they are.
    kept_parts: Vec<Part>,
    task: SummaryTask,
    messages: usize,
    ids: Option<(NodeId, NodeId)>,
}

impl Compactable {
    fn of(tree: &Tree, compaction: &Compaction, trimmed: u32, window: u64, focus: Option<&str>) -> Option<Self> {
        // A prompt that has yet to be answered is in no cache, and the model might answer it.
        let last = compaction.kept.last()?;
        let head = if last.message.role == Role::User { last.parent } else { Some(last.id) };
        let mut transcript = tree.transcript(&compaction.summarised, trimmed);
        let mut scope = String::new();
        let mut kept_parts = Vec::new();
        let earlier = compaction.earlier.iter();
        if size_of_summaries(compaction) >= percent(window, SUMMARIES_PERCENT) || transcript.is_empty() {
            let summaries: String = earlier.map(|text| format!("summary: {}\n\n", text.get())).collect();
            transcript.insert_str(0, &summaries);
        } else if !compaction.earlier.is_empty() {
            kept_parts.extend(earlier.map(|text| Part::Text((*text).clone())));
            scope += " Leave out what the summary at the start says, since that stays.";
        }
        let first_kept = compaction.kept[0];
        if head != first_kept.parent {
            scope += &format!(
                " Leave out the end, from the message that starts “{}”, since that stays.",
                start_of(first_kept)
            );
        }
        let task = SummaryTask { head, scope, transcript, focus: focus.map(Into::into) };
        let ids = span_of_ids(compaction.summarised.iter().copied());
        Some(Self { kept_parts, task, messages: compaction.summarised.len(), ids })
    }
}

/// Trims if that pays. Trims or compacts if the window is nearly full, or if the provider has complained that it is.
pub async fn make_room(
    job: &Job,
    branch: &mut ReplyBranch,
    setup: &Arc<Setup>,
    complaint: Option<&Failure>,
) -> Result<()> {
    let batch = trim::next_batch(job, branch, setup).await;
    let window = job.services.models.window(&branch.model);
    let overhead = setup.overhead();
    let model = branch.model.name.id.clone();
    let trim = || job.read_frame(|frame| frame.trim);
    let next_prompt = |head| job.session.read(|session| session.gauge(head, trim(), &model, overhead).next);
    let is_nearly_full = |tokens| window.is_some_and(|window| tokens > percent(window, NEARLY_FULL_PERCENT));
    let is_full = complaint.is_some();
    let prompt = next_prompt(branch.head);
    if !is_full && !is_nearly_full(prompt) {
        if let Some(batch) = batch {
            trim::trim_if_it_pays(job, branch, setup, batch, prompt).await;
        }
        return Ok(());
    }
    let complaint = complaint.map_or(String::new(), |failure| format!(" ({failure})"));
    let limit = window.unwrap_or(u64::MAX);
    if overhead >= limit {
        let message = format!(
            "the system prompt, instructions and tools alone take about {overhead} tokens, and the context window of \
             {model} holds {limit}{complaint}"
        );
        bail!(Error::invalid(message).with_hint("Shorten them, or choose a larger model"));
    }

    let room = |head| limit.min(next_prompt(head)).saturating_sub(overhead);
    let worthwhile_gain = percent(room(branch.head), LEAST_GAIN_PERCENT);
    if let Some(batch) = batch.filter(|batch| batch.tokens >= worthwhile_gain) {
        let is_enough = !is_nearly_full(prompt.saturating_sub(batch.tokens));
        // Otherwise a summary follows, and a trim would only keep that from reading the cache.
        if is_enough || is_full || !fits_with_summary(prompt, window) {
            trim::trim(job, branch, batch).await;
        }
        if is_enough {
            return Ok(());
        }
    }
    let room = room(branch.head);
    let least_gain = if is_full { 0 } else { worthwhile_gain };
    let keep = job
        .session
        .read(|session| choose_keep(session, branch.head, trim().length, room, limit - overhead, least_gain));
    if let Some(keep) = keep {
        let how_full = if is_full { "full" } else { "nearly full" };
        job.notify(format!("The context of {model} is {how_full}; compacting."));
        compact(job, branch, setup, keep, Occasion::WindowIsFull).await?;
    } else if is_full {
        let besides = match overhead {
            0 => String::new(),
            _ => format!(", with the system prompt and tools (about {overhead} tokens),"),
        };
        let message = format!("the latest message{besides} does not fit the context window of {model}{complaint}");
        let hint = "Shorten it (/undo takes it back), or choose a larger model and /retry";
        bail!(Error::invalid(message).with_hint(hint));
    }
    Ok(())
}

/// Writes a summary and moves the branch behind it.
pub async fn compact(
    job: &Job,
    branch: &mut ReplyBranch,
    setup: &Arc<Setup>,
    keep: Keep,
    occasion: Occasion<'_>,
) -> Result<()> {
    let focus = if let Occasion::Asked { focus } = occasion { focus } else { None };
    let head = branch.head;
    let window = job.services.models.window(&branch.model).unwrap_or(ASSUMED_WINDOW);
    let trimmed = trim::allowed_trim(job, head, setup);
    let source = job
        .session
        .read(|session| Compactable::of(&session.tree, &session.compaction(head, keep)?, trimmed, window, focus));
    let Compactable { kept_parts: mut parts, task, messages, ids } = source.ok_or(Problem::NothingToCompact)?;
    let summary = match occasion {
        Occasion::Asked { .. } => summary::summarise(job, branch, setup, &task).await?,
        Occasion::WindowIsFull => summary::summary_or_excerpts(job, branch, setup, &task).await?,
    };
    parts.push(Part::text(&summary.text));
    let label = matches!(occasion, Occasion::Asked { .. }).then(|| "/compact".into());
    let (is_history, read_to) = (branch.is_history(), summary.read_to);
    let move_behind = move |state: &mut State, job: &Job| {
        let compacted = job.session.read(|session| {
            let compaction = session.compaction(head, keep)?;
            parts.extend(session.instructions_in(&compaction, percent(window, INSTRUCTIONS_PERCENT)));
            Some(session.compact(job.frame, &compaction, parts, read_to))
        });
        let (mut changes, new_head) = compacted.ok_or(Problem::NothingToCompact)?;
        changes.extend(is_history.then_some(Change::Head(new_head)));
        job.keep(state, Update { label, ..Update::of(changes) }).map(|()| new_head)
    };
    branch.head = job.with(move_behind).await?;
    let messages = words::count(messages, "message");
    let ids = ids.map_or(String::new(), |(first, last)| format!(" (m{first}-m{last})"));
    job.notify(format!("Compacted {messages}{ids} into this summary; the journal keeps them all:\n{}", summary.text));
    Ok(())
}
