//! The start and the end of a job.

use std::rc::Rc;

use anyhow::Result;
use tokio::task::spawn_local;
use tokio_util::sync::CancellationToken;

use super::job::Job;
use crate::engine::desk::{events, hooks, questions, queue, unseen};
use crate::engine::services::{catching_panic, is_interruption};
use crate::engine::state::engine_state::State;
use crate::engine::state::job::{JobKind, JobProgress, Listener, RunningJob, Turn};
use crate::engine::state::view::SessionRef;
use crate::protocol::{Activity, EventKind, Failed, Finished, Notice};
use crate::session::{FrameId, Stop};

/// Starts a job in a frame or an aside, which must be idle.
pub fn start_job(
    state: &mut State,
    session: &SessionRef,
    frame: FrameId,
    kind: JobKind,
    listener: Listener,
    work: impl AsyncFnOnce(Job) -> Result<Finished> + 'static,
) {
    let turn = Turn { id: state.next_id(), place: session.place_of(frame) };
    let settings = session.read(|session| session.frame(frame).settings.clone());
    let cancel = CancellationToken::new();
    let may_start = listener.may_start.clone();
    let job = Job {
        handle: state.handle.clone(),
        services: state.services.clone(),
        session: session.clone(),
        frame,
        approver: session.clone(),
        turn,
        files_frame: frame,
        attempt: None,
        cancel: cancel.clone(),
        own: JobProgress::new(settings, cancel.child_token()),
        helper_id: None,
        helpers: Rc::default(),
        budget: Rc::default(),
        outer_agent: None,
        reply_schema: None,
    };
    tracing::debug!(turn = turn.id, session = &*session.id, frame, "job started");
    state[&listener.client].own_turns.insert(turn.id);
    let running = RunningJob {
        turn,
        kind,
        cancel,
        progress: job.own.clone(),
        listeners: vec![listener],
        shown_reply: Vec::new(),
    };
    state[session].jobs.insert(frame, running);
    state[session].ended_out_of_view.remove(&frame);
    unseen::note_departure(state, session);
    spawn_local(async move {
        let result = result_of(&job, may_start, work).await;
        job.post(move |state, job| end_job(state, job, result));
    });
}

async fn result_of(
    job: &Job,
    may_start: CancellationToken,
    work: impl AsyncFnOnce(Job) -> Result<Finished>,
) -> Result<Finished, Failed> {
    // What started the job is on disk before the job does anything, and what it did before it ends.
    let worked = catching_panic(async {
        let synced = job.synced().await;
        job.cancel.run_until_cancelled(may_start.cancelled()).await;
        synced?;
        Box::pin(work(job.clone())).await
    });
    let finished = match worked.await {
        Err(error) if is_interruption(&error) => Ok(Finished { stop: Stop::Interrupted, ..Finished::default() }),
        other => other,
    };
    let synced = job.synced().await;
    let spent = job.own.spent.get();
    let (usage, cost) = (spent.usage, spent.dollars());
    match finished.and_then(|finished| synced.map(|()| finished)) {
        Ok(finished) => Ok(Finished { turn: job.turn.id, usage, cost, ..finished }),
        Err(error) => Err(Failed { error: job.services.describe(&error), usage, cost }),
    }
}

fn end_job(state: &mut State, job: &Job, result: Result<Finished, Failed>) {
    let (session, turn) = (&job.session, job.turn);
    let failure = result.as_ref().err().map(|failed| &failed.error);
    tracing::debug!(turn = turn.id, failure = ?failure.map(|error| error.kind), "job ended");
    let was_in_view = state[session].frame_in_view() == job.frame;
    let running = state[session].jobs.remove(&job.frame).expect("a job ends once");
    note_activity(state, job, failure.is_some(), was_in_view);
    unseen::note_ending(state, session, job.frame, failure);
    hooks::on_turn_end(state, session, &result);
    // An aside and a pop hold up the queue of the frame below them.
    let frame = session.read(|session| session.frame_on_stack(job.frame).id);
    if let joined @ 1.. = queue::join_waiting(state, session, frame) {
        events::broadcast(state, session, Some(turn), Notice::Joined(joined));
    }
    events::broadcast(state, session, Some(turn), EventKind::Ended(Box::new(result.clone())));
    if was_in_view {
        questions::announce_view(state, session);
    }
    for listener in running.listeners {
        state[&listener.client].own_turns.remove(&turn.id);
        listener.result.send(result.clone()).ok();
    }
    if (result.is_err() || job.cancel.is_cancelled()) && !state[session].jobs.contains_key(&frame) {
        queue::hold(state, session, frame);
    }
    state.changes.channels = true;
}

fn note_activity(state: &mut State, job: &Job, has_failed: bool, was_in_view: bool) {
    let is_in_sight = state.has_client(|client| client.current == job.session);
    let open = &mut state[&job.session];
    let ending = if has_failed { Activity::Failed } else { Activity::Done };
    open.activity_at_rest = if is_in_sight && open.unseen.is_none() && !has_failed { Activity::Idle } else { ending };
    if !was_in_view {
        open.ended_out_of_view.insert(job.frame, (job.turn.place, ending));
    }
}
