//! A turn: ask the model, run what it calls for, and ask again until it has answered.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail};

use super::host::TurnHost;
use super::job::{Job, ReplyBranch};
use super::reply_schema::ReplySchema;
use super::{calls, compact, model, request, title, trim};
use crate::engine::desk::saving;
use crate::engine::services::is_interruption;
use crate::engine::state::engine_state::State;
use crate::engine::state::inbox::InboxEntry;
use crate::engine::state::job::JobKind;
use crate::engine::state::writer::Update;
use crate::engine::{cache_loss, setup};
use crate::protocol::{Closing, Error, ErrorKind, EventKind, Finished, Notice, Topic};
use crate::provider::FailureKind;
use crate::session::{Change, Message, Outcome, Queued, Setup, Stop};
use crate::store::unfinished::ReplyUse;

/// How often one step may compact in answer to the provider's complaint.
const MOST_OVERFLOWS: usize = 3;
/// For the model.
const NO_TOOLS_HERE: &str = "tools do not run in a comparison; answer without them";

/// Answers the prompt at the frame's head, and whatever the user steers in meanwhile.
pub async fn converse(job: &Job) -> Result<Finished> {
    loop {
        let answered = match answer_head(job).await {
            Err(error) if !is_interruption(&error) => return Err(error),
            answered => answered,
        };
        let steers = job.with(take_steers).await?;
        if steers.is_empty() {
            return answered.inspect(|finished| title::write_in_background(job, finished));
        }
        job.synced().await?;
        for text in steers {
            job.emit(EventKind::Prompt(text));
        }
    }
}

/// It asks once more after a mismatch. The result's text is the JSON alone.
pub async fn answer_in_json(job: &Job, schema: &ReplySchema) -> Result<Finished> {
    let mut has_asked_again = false;
    loop {
        let finished = converse(job).await?;
        let mismatch = match schema.check(&finished) {
            _ if finished.stop == Stop::Interrupted => return Ok(finished),
            Ok(text) => return Ok(Finished { text, ..finished }),
            Err(mismatch) if has_asked_again => bail!("the second reply does not match the schema either: {mismatch}"),
            Err(mismatch) => mismatch,
        };
        has_asked_again = true;
        let correction = format!("That reply does not conform to the schema: {mismatch}. Reply with the JSON alone.");
        job.with(move |state, job| {
            job.keep(state, Update::of(job.session.read(|session| session.prompt(job.frame, &correction))))
        })
        .await?;
        job.notify(format!("The reply does not match the schema: {mismatch}. Asking once more."));
    }
}

/// Adds them to the history, and returns their texts. Once there are none, a steer is a message like any other.
fn take_steers(state: &mut State, job: &Job) -> Result<Vec<String>> {
    let session = &job.session;
    let is_own = |item: u32| session.queue_item(item).is_some_and(|item| item.frame == job.frame);
    let mut texts = Vec::new();
    let is_steer = |entry: &mut InboxEntry| {
        matches!(*entry, InboxEntry::Message { item, is_steer: true, .. } if is_own(item)) && !job.cancel.is_cancelled()
    };
    for entry in Vec::from_iter(state[session].inbox.entries.extract_if(.., is_steer)) {
        let InboxEntry::Message { item, listener, .. } = entry else { continue };
        let Some(Queued { text, attachments, .. }) = session.queue_item(item) else { continue };
        let mut changes = vec![Change::Dequeue(item)];
        changes.extend(session.read(|session| session.prompt_with(job.frame, &text.get(), attachments)));
        job.keep(state, Update::step("/steer", changes))?;
        state[&listener.client].own_turns.insert(job.turn.id);
        state[session].jobs.entry(job.frame).and_modify(|running| running.listeners.push(listener));
        texts.push(text.get().into());
    }
    if texts.is_empty() {
        state[session].jobs.entry(job.frame).and_modify(|running| running.kind = JobKind::Other);
    } else {
        job.own.stop_waiting.replace(job.cancel.child_token());
        job.own.settings.replace(job.read_frame(|frame| frame.settings.clone()));
    }
    Ok(texts)
}

pub async fn answer_head(job: &Job) -> Result<Finished> {
    let mut branch =
        ReplyBranch::new(model::own_model(job).await?, job.read_frame(|frame| frame.head), ReplyUse::History);
    branch.is_shown = !job.is_delegated();
    run_steps(job, &mut branch).await
}

pub async fn host_of(job: &Job) -> Result<TurnHost<'_>> {
    TurnHost::new(job, |helper| Box::pin(answer_head(helper))).await
}

pub async fn run_steps(job: &Job, branch: &mut ReplyBranch) -> Result<Finished> {
    let started = Instant::now();
    let (mut setup, mut servers) = model::prepare(job, &branch.model).await?;
    if job.settings().tools.toolsets.contains_key("shell") {
        tokio::task::spawn_local(job.approver.recorder(None)?.prepare());
    }
    let limit = job.services.config().limits.steps;
    for steps in 0.. {
        if steps > 0 && steps % limit == 0 && !job.may_go_on(Topic::StepLimit(steps)).await? {
            break;
        }
        let reply = step(job, branch, &setup).await?;
        if reply.stop() != Stop::ToolUse {
            return Ok(finish(job, branch, &reply, started));
        }
        if branch.is_history() {
            // After a stop, each call still needs its result.
            job.unless_stopped(job.services.models.fetch_keys(&branch.model.name)).await.ok();
            calls::run_calls(&host_of(job).await?, branch, &reply, &setup, &servers).await?;
            if servers.iter().any(|server| server.is_out_of_date()) {
                (setup, servers) = model::prepare(job, &branch.model).await?;
            }
        } else {
            calls::refuse_calls(job, branch, reply.calls(), Outcome::Unavailable, NO_TOOLS_HERE).await?;
        }
    }
    let message = format!("stopped at the step limit of {limit} (steps under [limits] sets it)");
    bail!(Error::new(ErrorKind::StepLimit, message).with_hint("/retry goes on from here"))
}

/// Gets one reply and stores it, trimming and compacting first if need be.
async fn step(job: &Job, branch: &mut ReplyBranch, setup: &Arc<Setup>) -> Result<Arc<Message>> {
    let setup = &trim::with_cache_time(job, setup, &branch.model);
    let loss = cache_loss::notice_of_cache_loss(&job.services, &job.session, &branch.model, setup, branch.head);
    if let Some((notice, true)) = loss.filter(|_| branch.is_shown) {
        job.emit(notice);
    }
    compact::make_room(job, branch, setup, None).await?;
    let mut overflows = 0;
    loop {
        let request = trim::request_for(job, branch, branch.head, setup);
        let schema = job.reply_schema.as_deref();
        let with_schema = schema.map_or(setup.clone(), |schema| schema.added_to(setup));
        let (reply, failure) = request::request(job, branch, &with_schema, request).await?;
        let reply = Arc::new(reply);
        store_reply(job, branch, &reply).await?;
        let Some(failure) = failure else { return Ok(reply) };
        let is_overflow = matches!(failure.kind, FailureKind::Overflow(_)) && reply.parts.is_empty();
        if is_overflow && overflows < MOST_OVERFLOWS {
            overflows += 1;
            compact::make_room(job, branch, setup, Some(&failure)).await?;
        } else if failure.kind == FailureKind::BadRequest && schema.is_some_and(ReplySchema::stop_sending) {
            job.emit(Notice::AskingOtherwise { refusal: failure.message, how: "without structured output".into() });
        } else if branch.is_history() && !job.turn.place.is_aside {
            let hint = if reply.has_text() {
                "The partial reply is kept, marked as cut off; /retry asks again".into()
            } else {
                request::hint_after_failure(job, branch, setup, &failure)
            };
            bail!(Error::new(ErrorKind::Provider, failure.message).with_hint(hint));
        } else {
            // The advice to /retry would be about the history's last prompt.
            bail!(failure);
        }
    }
}

async fn store_reply(job: &Job, branch: &mut ReplyBranch, reply: &Arc<Message>) -> Result<()> {
    if reply.parts.is_empty() {
        job.post(|state, job| state[&job.session].writer.needs_sync = true);
        job.with(|state, job| saving::write_staged(state, &job.session)).await?;
    } else {
        job.append(branch, reply.clone()).await?;
    }
    job.synced().await?;
    job.post(|state, job| saving::remove_reply_file_if_stored(state, &job.session));
    Ok(())
}

fn finish(job: &Job, branch: &ReplyBranch, reply: &Message, started: Instant) -> Finished {
    let stop = reply.stop();
    if reply.calls().next().is_some() {
        job.notify("The reply ended inside a tool call, so no call was run.");
    } else if !reply.has_text() && stop != Stop::Interrupted {
        job.notify("The model's reply was empty; /retry asks again.");
    }
    if branch.is_shown {
        job.emit(EventKind::Closing(closing(job, branch, stop, started)));
    }
    Finished { text: reply.text().into(), stop, ..Finished::default() }
}

pub fn closing(job: &Job, branch: &ReplyBranch, stop: Stop, started: Instant) -> Box<Closing> {
    let mut frame = job.read_frame(Clone::clone);
    frame.head = branch.head;
    let setup = Arc::new(setup::as_it_stands(&job.session, &job.settings(), &branch.model));
    Box::new(Closing {
        stop,
        model: branch.model.name.clone(),
        think: job.services.models.accepted_setup(&branch.model, &setup).think,
        seconds: started.elapsed().as_secs_f64(),
        spent: if branch.is_history() { job.own.spent.get() } else { branch.spent },
        context: setup::context_use(&job.services, &job.session, &frame, &setup, &branch.model),
        is_compared: branch.used_as == ReplyUse::Choice,
    })
}
