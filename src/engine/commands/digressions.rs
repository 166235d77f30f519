//! Asides, the list of digressions, and taking one up again.

use anyhow::{Result, bail, ensure};

use super::pop::size_of_nodes;
use super::run::Run;
use super::{attach, large_message, pop};
use crate::engine::desk::file_changes::Restore;
use crate::engine::desk::{copies, file_report, saving};
use crate::engine::schedule::Phase;
use crate::engine::state::engine_state::State;
use crate::engine::state::job::JobKind;
use crate::engine::state::writer::Update;
use crate::engine::turn::job::Job;
use crate::engine::turn::{conversation, lifecycle};
use crate::protocol::{DigressionSummary, Error, EventKind, Finished, Heading, LeftBehind, Output, Problem, PushKind};
use crate::session::FileRecord;
use crate::session::{
    Change, Digression, DigressionKind, FileNote, Message, ModelName, Node, Role, Session, Stop, Visibility,
};

pub async fn aside(run: &Run, model: Option<String>, text: &str) -> Result<()> {
    ensure!(!text.trim().is_empty(), Problem::EmptyMessage);
    let model = model.map(|typed| run.services.model_name(&typed)).transpose()?;
    let settings = run.settings_with(model.as_ref());
    let files = attach::read_mentions(run, text, &settings).await?;
    large_message::confirm_size(run, text, &files, None, &[settings.model]).await?;
    let question = Message::prompt(text, files);
    run.with(|state, run| start_aside(state, run, model, question)).await
}

fn start_aside(state: &mut State, run: &Run, model: Option<ModelName>, question: Message) -> Result<()> {
    let session = run.session();
    let is_during_turn = pop::is_digressing_during_turn(state, run)?;
    let frame = run.read(Session::next_frame_id);
    saving::commit(
        state,
        &session,
        Update::step("/aside", run.read(|session| session.aside(model, question, is_during_turn))),
    )?;
    let number = run.read(|session| session.last_left()?.number);
    lifecycle::start_job(state, &session, frame, JobKind::Other, run.listener(), async move |job| {
        answer_aside(&job, number).await
    });
    Ok(())
}

pub fn list_digressions(run: &Run) {
    let summaries = run.read(|session| {
        let visibility = session.visibility();
        session.digressions().into_iter().filter_map(|one| summary(session, &visibility, one)).collect()
    });
    run.print(Output::Digressions(summaries));
}

pub async fn reopen(run: &Run, wanted: Option<usize>, with_files: bool) -> Result<()> {
    let open = run.session();
    let is_finished = move |state: &State| {
        let job = open.read(|session| state[&open].jobs.get(&to_reopen(session, wanted).ok()?.0.frame.id));
        job.is_none_or(|job| !job.turn.place.is_aside)
    };
    run.until(Phase::Waiting, is_finished).await?;
    let session = run.session();
    let (frame, number) =
        run.read(|session| to_reopen(session, wanted).map(|(digression, number)| (digression.frame.clone(), number)))?;
    let discarded = run.read(|session| session.discarded_by(&frame)).filter(|_| with_files && !frame.is_private);
    let mut restore = Restore::NOTHING;
    if let Some(discarded) = discarded {
        let recorder = run.wait(copies::recorder_of(&run.asker(), session.top_frame())).await??;
        let way_out = format!("/reopen {number} files=no leaves its files out");
        restore = Restore::plan(recorder, vec![discarded.reversed().into()], None, &way_out).await?;
    }
    let own = run.clone();
    let decide = move |state: &mut State, record: Option<FileRecord>| {
        let (mut changes, is_during_turn) = plan_reopening(state, &own, number)?;
        changes.extend((frame.is_private && !with_files).then_some(Change::Private(false)));
        changes.extend(record.map(|record| Change::Files(record.into())));
        Ok((Update::step("/reopen", changes), is_during_turn))
    };
    let (is_during_turn, restored) = restore.apply(&run.asker(), Change::Undo, decide).await?;
    let mut files = restored.report("Brought back its changes to");
    if run.read(|session| session.top().is_private) {
        make_copy_or_undo(run).await?;
        files += " It works in a private copy of the project, with its changes. /pop merges them, and /pop files=no drops them.";
    }
    run.print(Output::Pushed { opening: PushKind::Reopened(number), is_during_turn, position: session.position() });
    if !files.is_empty() {
        run.print(files.trim_start());
    }
    if run.client.abilities.is_person {
        run.tell_each(session.tail(1));
    }
    run.warn_of_obstacles();
    Ok(())
}

/// For the private frame that the last step has put on top.
pub async fn make_copy_or_undo(run: &Run) -> Result<()> {
    let steps = run.read(|session| session.undo.len());
    let Err(error) = async { run.wait(copies::recorder_of(&run.asker(), run.session().top_frame())).await? }.await
    else {
        return Ok(());
    };
    if run.read(|session| session.undo.len()) == steps {
        run.with(|state, run| saving::commit(state, &run.session(), Update::of(vec![Change::Undo]))).await?;
    }
    Err(error)
}

/// With whether a turn goes on below it.
fn plan_reopening(state: &State, run: &Run, number: usize) -> Result<(Vec<Change>, bool)> {
    let open = run.session();
    let is_during_turn = pop::is_digressing_during_turn(state, run)?;
    run.read(|session| {
        let (digression, _) = to_reopen(session, Some(number))?;
        let is_at_work = state[&open].helpers.contains(&digression.frame.id);
        ensure!(!is_at_work, Error::busy(format!("digression {number} is still at work")));
        let Some(reopened) = session.reopen(digression, number) else {
            let deleted = Error::invalid(format!("digression {number} has been deleted or cleared"));
            bail!(deleted.with_hint("/tree still has its messages, and can go to them"));
        };
        Ok((reopened, is_during_turn))
    })
}

/// The digression of that number, or else the latest, and its number.
fn to_reopen(session: &Session, wanted: Option<usize>) -> Result<(&Digression, usize)> {
    let found = match wanted {
        Some(number) => session.digression(number),
        None => session.latest_digression(),
    };
    let Some(digression @ &Digression { number: Some(number), .. }) = found else {
        let (message, hint) = match (wanted, session.digression_count()) {
            (_, 0) => ("this session has no digression yet".into(), "/push starts one"),
            (None, _) => ("every digression is open already".into(), "/digressions lists them"),
            (Some(number), count) => {
                (format!("there is no digression {number}: this session has {count}"), "/digressions lists them")
            }
        };
        bail!(Error::not_found(message).with_hint(hint));
    };
    if let Some(frame) = session.reopening(digression) {
        bail!(Error::invalid(format!("digression {number} is open already, at depth {}", frame.depth)));
    }
    Ok((digression, number))
}

/// `None` for one in which nothing was said, or all has been deleted.
fn summary(session: &Session, visibility: &Visibility, digression: &Digression) -> Option<DigressionSummary> {
    let reopening = session.reopening(digression);
    let own: Vec<&Node> = match reopening {
        Some(frame) => session.tree.own_in_order(frame),
        None if visibility.hides(digression) => return None,
        None => visibility.messages_of(digression),
    };
    let (exchanges, tokens) = size_of_nodes(&own);
    let mut first_exchange = own.iter().skip(1).take_while(|node| node.message.role != Role::User);
    let is_final_reply = |node: &Node| node.message.is_answer() && node.message.stop() == Stop::End;
    Some(DigressionSummary {
        number: digression.number?,
        question: own.iter().find_map(|node| node.message.as_title()).unwrap_or_default(),
        model: reopening.unwrap_or(&digression.frame).settings.model.clone(),
        exchanges,
        tokens,
        kind: digression.kind,
        has_answered_call: digression.kind == DigressionKind::Helper && first_exchange.any(|node| is_final_reply(node)),
        retained: digression.frame.retained.iter().map(|retained| (retained.retain, retained.count)).collect(),
        open_at: reopening.map(|frame| frame.depth),
    })
}

async fn answer_aside(job: &Job, number: Option<usize>) -> Result<Finished> {
    job.emit(EventKind::Heading(Heading::Aside));
    let finished = conversation::answer_head(job).await;
    job.with(move |state, job| end_aside(state, job, number)).await;
    finished
}

fn end_aside(state: &mut State, job: &Job, number: Option<usize>) {
    let (exchanges, tokens) =
        job.session.read(|session| size_of_nodes(&session.tree.own_in_order(session.frame(job.frame))));
    let parent = job.session.read(|session| session.frame_on_stack(job.frame).id);
    let changed_files = job.session.read(|session| session.files_changed_in(session.frame(job.frame)));
    let mut changes = job
        .session
        .read(|session| session.notes_for_parent(session.frame(job.frame), FileNote::Changed, &changed_files, &[]));
    changes.push(Change::LeftOut(tokens));
    state[&job.session].writer.stage(Update::of(changes).in_frame(parent));
    if !changed_files.is_empty() {
        job.notify(file_report::edits_stay(&changed_files).trim_start());
    }
    saving::write_staged(state, &job.session).ok();
    job.emit(EventKind::AsideEnded(LeftBehind { number, exchanges, tokens }));
}
