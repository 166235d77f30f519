//! Returning to the parent frame.

use anyhow::{Result, ensure};

use super::run::Run;
use crate::engine::desk::saving;
use crate::engine::schedule::{FrameState, Phase};
use crate::engine::state::engine_state::State;
use crate::engine::state::job::JobKind;
use crate::engine::state::open_session::OpenSession;
use crate::engine::state::view::SessionRef;
use crate::engine::state::writer::Update;
use crate::engine::turn::job::ReplyBranch;
use crate::engine::turn::summary::{SummaryTask, start_of};
use crate::engine::turn::{model, summary};
use crate::protocol::{BroughtBack, EventKind, Finished, LeftBehind, Output, Problem};
use crate::session::{Change, Node, Pop, Queued, Retain, Role, Session};
use crate::store::unfinished::ReplyUse;

pub async fn pop(run: &Run, retain: Retain, replace: bool, focus: Option<String>) -> Result<()> {
    ensure!(focus.is_none() || retain == Retain::Summary, Problem::FocusWithoutSummary);
    after_reply(run, move |state, run| pop_now(state, run, retain, replace, focus)).await
}

fn pop_now(state: &mut State, run: &Run, retain: Retain, replace: bool, focus: Option<String>) -> Result<()> {
    let session = run.session();
    // A focus asks for another summary, even if nothing is new.
    let afresh = replace || focus.is_some() && session.read(|stored| stored.retainable(retain, false).is_empty());
    let choice = PopChoice { retain, replace, afresh };
    let Some(task) = session.read(|stored| choice.summary_task(stored, focus)) else {
        run.print(pop_with(state, &session, "/pop", |stored| choice.plan(stored, None))?);
        run.tell_each(state[&session].queue_notice());
        return Ok(());
    };
    run.start(state, JobKind::Pop, async move |job| {
        let mut branch = ReplyBranch::new(model::own_model(&job).await?, None, ReplyUse::Summary);
        let (setup, _) = model::prepare(&job, &branch.model).await?;
        let text = summary::summarise(&job, &mut branch, &setup, &task).await?.text;
        let summary = text.clone();
        let popped = job
            .with(move |state, job| pop_with(state, &job.session, "/pop", |stored| choice.plan(stored, Some(&summary))))
            .await?;
        job.synced().await?;
        job.emit(EventKind::Text(text.clone()));
        job.emit(popped);
        if let Some(notice) = job.with(|state, job| state[&job.session].queue_notice()).await {
            job.emit(notice);
        }
        Ok(Finished { text, ..Finished::default() })
    })
}

pub async fn pop_and_transform(run: &Run, prefix: String, response: String, replace: bool) -> Result<()> {
    let transform = move |state: &mut State, run: &Run| {
        let session = run.session();
        run.print(pop_with(state, &session, "/session pop_and_transform", |stored| {
            let stop = stored.last_own_answer().map(|node| node.message.stop()).unwrap_or_default();
            Ok((stored.plan_transform(&prefix, &response, replace)?, BroughtBack::ReplyAsPrompt(stop)))
        })?);
        run.tell_each(state[&session].queue_notice());
        Ok(())
    };
    after_reply(run, transform).await
}

/// Pops once nothing is replying in the top frame, and its queue has gone out.
async fn after_reply(run: &Run, pop: impl FnOnce(&mut State, &Run) -> Result<()> + 'static) -> Result<()> {
    let session = run.session();
    let frame = session.top_frame();
    session.read(|session| session.parent().map(drop))?;
    run.with(|state, run| is_digressing_during_turn(state, run)).await?;
    run.until(Phase::AwaitingJob, move |state| {
        session.top_frame() != frame || state[&session].top_state() == FrameState::Idle
    })
    .await?;
    let pop_if_ready = move |state: &mut State, run: &Run| {
        let session = run.session();
        ensure!(!state.is_shutting_down, Problem::Leaving);
        // Another client may have used the wait.
        ensure!(session.top_frame() == frame, Problem::Busy(session.name()));
        state[&session].ensure_top_is_idle()?;
        // Held lines pass to the parent, and stay held.
        ensure!(state[&session].left_in_queue(frame).iter().all(|item| item.is_line), Problem::FrameHasQueue);
        pop(state, run)
    };
    run.with(pop_if_ready).await
}

/// Fails if the top frame is about to be popped, since a child of it would then have no parent.
pub fn is_digressing_during_turn(state: &State, run: &Run) -> Result<bool> {
    let session = run.session();
    let job = state[&session].job_on_top();
    ensure!(job.is_none_or(|job| job.kind != JobKind::Pop), Problem::Busy(session.name()));
    Ok(job.is_some())
}

/// What the user wants kept.
#[derive(Clone, Copy)]
struct PopChoice {
    retain: Retain,
    replace: bool,
    /// Whatever earlier pops of this digression brought back.
    afresh: bool,
}

impl PopChoice {
    /// `None` if no summary is wanted, or there is nothing to sum up.
    fn summary_task(self, session: &Session, focus: Option<String>) -> Option<SummaryTask> {
        if self.retain != Retain::Summary {
            return None;
        }
        let nodes = session.retainable(self.retain, self.afresh);
        let start = start_of(nodes.first()?);
        Some(SummaryTask {
            head: session.head(),
            scope: format!(" Leave out all that comes before the side question that starts “{start}”."),
            transcript: session.tree.transcript(&nodes, session.top().trim.length),
            focus,
        })
    }

    fn plan<'a>(self, session: &'a Session, summary: Option<&str>) -> Result<(Pop<'a>, BroughtBack)> {
        let Self { retain, replace, afresh } = self;
        let pop = Session::plan_pop(retain, session.retainable(retain, afresh), replace, summary)?;
        let brought = match pop.returned.last().map(|last| last.message()) {
            None if retain != Retain::None && !session.top().retained.is_empty() => BroughtBack::NothingNew,
            None => BroughtBack::Nothing,
            Some(last) => {
                let last_reply = last.is_answer().then(|| last.stop());
                BroughtBack::Messages { retain, count: pop.returned.len(), last_reply }
            }
        };
        Ok((pop, brought))
    }
}

/// How many exchanges and estimated tokens these messages are.
pub fn size_of_nodes(nodes: &[&Node]) -> (usize, u64) {
    let exchanges = nodes.iter().filter(|node| node.message.role == Role::User).count();
    (exchanges, nodes.iter().map(|node| node.message.estimate()).sum())
}

/// Messages that were sent while the summary was being written were meant for the parent.
fn pass_queue_to_parent(open: &OpenSession, session: &Session) -> Result<Vec<Change>> {
    let parent = session.parent()?.id;
    let messages = open.left_in_queue(session.top().id).into_iter().filter(|item| !item.is_line);
    Ok(messages.map(|item| Change::Enqueue(Queued { frame: parent, ..item })).collect())
}

fn pop_with(
    state: &mut State,
    open: &SessionRef,
    label: &str,
    plan: impl FnOnce(&Session) -> Result<(Pop<'_>, BroughtBack)>,
) -> Result<Output> {
    let is_waiting = state[open].jobs.contains_key(&open.read(|session| session.parent().map(|parent| parent.id))?);
    let changed_files = open.read(|session| session.files_changed_in(session.top()));
    let (changes, brought, has_replaced, mut left) = open.read(|session| {
        let (pop, brought) = plan(session)?;
        let has_replaced = pop.replace;
        let left = left_behind(session, &pop);
        let note = session.note_changed_files(&changed_files, &pop.returned);
        let mut changes = session.pop(pop, is_waiting)?;
        changes.extend(note);
        if left.tokens > 0 {
            changes.push(Change::LeftOut(left.tokens));
        }
        changes.extend(pass_queue_to_parent(&state[open], session)?);
        anyhow::Ok((changes, brought, has_replaced, left))
    })?;
    saving::commit(state, open, Update::step(label, changes))?;
    left.number = open.read(|session| session.last_left()?.number);
    Ok(Output::Popped { brought, is_waiting, has_replaced, left, changed_files, position: open.position() })
}

/// The digression gets its number only with the pop.
fn left_behind(session: &Session, pop: &Pop) -> LeftBehind {
    let (exchanges, tokens) = size_of_nodes(&session.retainable(Retain::Session, false));
    let returned: u64 = pop.returned.iter().map(|returned| returned.message().estimate()).sum();
    LeftBehind { number: None, exchanges, tokens: tokens.saturating_sub(returned) }
}
