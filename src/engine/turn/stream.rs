//! One exchange with a model: journalled, sent, shown and written down as it arrives, and paid for.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::body::body_of;
use super::job::{Job, ReplyBranch};
use super::spending;
use super::spending::Bill;
use crate::engine::desk::{events, saving};
use crate::engine::state::engine_state::State;
use crate::engine::state::job::Turn;
use crate::engine::state::view::SessionRef;
use crate::protocol::EventKind;
use crate::provider::{Delta, Draft, Exchange, Failure, PromptTokens};
use crate::session::{Change, Message, ModelRequest, NodeId, Setup, Stop, Usage, estimate_bytes};
use crate::store::unfinished;
use crate::store::unfinished::{ReplyOrigin, ReplyUse, UnfinishedReply};

/// A crash loses at most this much of a reply. A shorter reply is written only once, when it ends.
const WRITE_INTERVAL: Duration = Duration::from_millis(400);

pub async fn request_once(
    job: &Job,
    branch: &mut ReplyBranch,
    setup: &Arc<Setup>,
    mut request: ModelRequest,
) -> Result<(Message, Option<Failure>)> {
    job.synced().await?;
    job.unless_stopped(async {}).await?;
    let body = job.session.read(|session| body_of(session, setup, &request));
    request.digest = body.payload.digest();
    let is_chat = request.prompt.is_none();
    let is_shown = is_chat && branch.is_shown;
    let left_out = spending::left_out_of(job, &request, setup);
    let tokens = prompt_tokens(job, &request, setup, body.payload.size());
    let (own_setup, parent, used_as) = (setup.clone(), branch.head, branch.used_as);
    let origin = job.with(move |state, job| begin_stream(state, job, own_setup, request, parent, used_as)).await?;
    let ending = job.clone();
    let _ends = job.handle.on_drop(move |state| end_stream(state, &ending, is_shown));
    tell_of_excess_media(job, body.excess_media, &setup.model);

    let unwritten = RefCell::new(UnfinishedReply { origin, reasoning: String::new(), text: String::new() });
    let mut draft = Draft::new(|delta| take_delta(job, delta, &mut unwritten.borrow_mut(), is_shown));
    let slot =
        if is_chat { format!("{} {} {}", job.session.id, job.frame, branch.is_history()) } else { "summary".into() };
    let exchange = Exchange { model: &branch.model, setup, body: body.payload, tokens, slot };
    let sent = tokio::select! {
        biased;
        never = write_as_it_arrives(job, &unwritten), if is_chat => match never {},
        sent = job.unless_stopped(job.services.models.send(&exchange, &mut draft)) => sent,
    };
    let (broken, failure) = match sent {
        Ok(Ok(())) => (None, None),
        Ok(Err(failure)) => (Some(Stop::CutOff), Some(failure)),
        Err(_) => (Some(Stop::Interrupted), None),
    };
    let is_estimate = broken.is_some() && draft.stop.is_none();
    if draft.usage.is_some() || draft.is_shown() || broken.is_none() {
        let prompt = Usage { input: tokens.estimate, cached: tokens.counted, ..Usage::default() };
        let usage = if is_estimate { Some(draft.estimated_usage(setup, prompt)) } else { draft.usage_under(setup) };
        spending::pay(job, branch, Bill { usage, dollars: draft.cost, is_estimate }, left_out);
    }
    Ok((draft.finish(setup, body.bound, broken), failure))
}

/// Journals the request. Returns what a reply that a crash cuts off will be known by.
fn begin_stream(
    state: &mut State,
    job: &Job,
    setup: Arc<Setup>,
    request: ModelRequest,
    parent: Option<NodeId>,
    used_as: ReplyUse,
) -> Result<ReplyOrigin> {
    let (model, api) = (setup.model.clone(), setup.api);
    let is_new = job.session.read(|session| session.setup.as_ref() != Some(&setup));
    job.stage(state, is_new.then_some(Change::Setup(setup)).into_iter().chain([Change::Request(request)]).collect());
    saving::write_staged(state, &job.session)?;
    state[&job.session].streams += 1;
    let (step, lowest_id) = job.session.read(|session| (session.requests.len(), session.tree.next_id()));
    Ok(ReplyOrigin { step, parent, lowest_id, frame: job.frame, model, api, used_as })
}

fn end_stream(state: &mut State, job: &Job, is_shown: bool) {
    let open = &mut state[&job.session];
    open.streams -= 1;
    if let Some(running) = open.jobs.get_mut(&job.frame).filter(|_| is_shown) {
        running.shown_reply.clear();
    }
}

fn take_delta(job: &Job, delta: Delta, unwritten: &mut UnfinishedReply, is_shown: bool) {
    let (so_far, text, piece): (_, _, fn(String) -> EventKind) = match delta {
        Delta::Text(text) => (&mut unwritten.text, text, EventKind::Text),
        Delta::Reasoning(text) => (&mut unwritten.reasoning, text, EventKind::Reasoning),
        Delta::Notice(_) | Delta::Progress(_) => return job.show(delta),
    };
    so_far.push_str(text);
    if is_shown {
        let (session, turn, piece) = (job.session.clone(), job.turn, piece(text.into()));
        job.handle.post(move |state| show_piece(state, &session, turn, piece));
    }
}

/// It is kept for a client that joins in the middle. A piece changes nothing else of its session.
fn show_piece(state: &mut State, session: &SessionRef, turn: Turn, piece: EventKind) {
    if let Some(running) = state.sessions.get_mut(&session.key).and_then(|open| open.jobs.get_mut(&turn.place.id))
        && !running.shown_reply.last_mut().is_some_and(|last| last.absorb(&piece))
    {
        running.shown_reply.push(piece.clone());
    }
    events::broadcast(state, session, Some(turn), piece);
}

/// After a failure, the next try takes the same piece along.
async fn write_as_it_arrives(job: &Job, unwritten: &RefCell<UnfinishedReply>) -> std::convert::Infallible {
    let open_file = |state: &mut State, job: &Job| {
        let open = &mut state[&job.session];
        open.writer.path().inspect(|_| open.has_reply_file = true)
    };
    loop {
        tokio::time::sleep(WRITE_INTERVAL).await;
        let is_empty = unwritten.borrow().text.is_empty() && unwritten.borrow().reasoning.is_empty();
        if !is_empty && let Some(journal) = job.with(open_file).await {
            let piece = &mut *unwritten.borrow_mut();
            if unfinished::append(&journal, piece).is_ok() {
                piece.text.clear();
                piece.reasoning.clear();
            }
        }
    }
}

fn tell_of_excess_media(job: &Job, count: usize, model: &str) {
    if count == 0 {
        return;
    }
    let note = format!(
        "A request to {model} cannot hold all the images and PDFs of {}, so it leaves out the oldest {count}. \
         A PDF goes as its text.",
        job.session.name()
    );
    if job.services.models.is_new_note(&note) {
        job.notify(note);
    }
}

fn prompt_tokens(job: &Job, request: &ModelRequest, setup: &Setup, bytes: usize) -> PromptTokens {
    let Usage { input: estimate, cached: counted, .. } = spending::expected_usage(job, request, setup);
    let uncounted = estimate_bytes(estimate.saturating_sub(counted)) as u64;
    PromptTokens { estimate, counted, most: if counted == 0 { bytes as u64 } else { counted + uncounted } }
}
