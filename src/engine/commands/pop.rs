//! Returning to the parent frame.

use anyhow::{Result, ensure};

use super::pop_files::{FileChoice, PopFiles};
use super::run::Run;
use crate::engine::desk::questions::Asker;
use crate::engine::schedule::{FrameState, Phase};
use crate::engine::state::engine_state::State;
use crate::engine::state::job::JobKind;
use crate::engine::state::open_session::OpenSession;
use crate::engine::state::view::SessionRef;
use crate::engine::state::writer::Update;
use crate::engine::turn::job::{Job, ReplyBranch};
use crate::engine::turn::summary::{SummaryTask, start_of};
use crate::engine::turn::{model, summary};
use crate::protocol::{BroughtBack, Error, EventKind, Finished, LeftBehind, Output, Problem};
use crate::session::{Change, FileRecord, FrameId, Node, Pop, Queued, Retain, Role, Session};
use crate::store::unfinished::ReplyUse;

pub async fn pop(run: &Run, retain: Retain, replace: bool, focus: Option<String>, files: FileChoice) -> Result<()> {
    let misplaced =
        Error::invalid("only a summary takes a focus, so nothing was popped").with_hint("Write /pop summary TEXT");
    ensure!(focus.is_none() || retain == Retain::Summary, misplaced);
    let frame = wait_for_reply(run).await?;
    let session = run.session();
    // A focus asks for another summary, even if nothing is new.
    let afresh = replace || focus.is_some() && session.read(|stored| stored.retainable(retain, false).is_empty());
    let choice = PopChoice { retain, replace, afresh };
    let Some(task) = session.read(|stored| choice.summary_task(stored, focus)) else {
        return pop_at_once(run, frame, "/pop", files, move |stored| choice.plan(stored, None)).await;
    };
    ensure!(!run.with(|state, run| state.ends_with(&run.client)).await, Problem::Leaving);
    // A conflict should not cost a summary.
    PopFiles::plan(&run.asker(), frame, files).await?;
    let summarise = async move |job: Job| {
        let mut branch = ReplyBranch::new(model::own_model(&job).await?, None, ReplyUse::Summary);
        let (setup, _) = model::prepare(&job, &branch.model).await?;
        let text = summary::summarise(&job, &mut branch, &setup, &task).await?.text;
        let summary = text.clone();
        let popped =
            pop_with(&job.asker(), frame, "/pop", files, move |stored| choice.plan(stored, Some(&summary))).await?;
        job.synced().await?;
        job.emit(EventKind::Text(text.clone()));
        job.emit(popped);
        if let Some(notice) = job.with(|state, job| state[&job.session].queue_notice()).await {
            job.emit(notice);
        }
        Ok(Finished { text, ..Finished::default() })
    };
    let start = move |state: &mut State, run: &Run| {
        ensure_ready(state, &run.session(), frame)?;
        run.start(state, JobKind::Pop, summarise)
    };
    run.with(start).await
}

pub async fn pop_and_transform(run: &Run, prefix: String, response: String, replace: bool) -> Result<()> {
    let frame = wait_for_reply(run).await?;
    let files = FileChoice { keeps: true, is_forced: false };
    let popping = pop_at_once(run, frame, "/session pop_and_transform", files, move |stored| {
        let stop = stored.last_own_answer().map(|node| node.message.stop()).unwrap_or_default();
        Ok((stored.plan_transform(&prefix, &response, replace)?, BroughtBack::ReplyAsPrompt(stop)))
    });
    popping.await
}

async fn pop_at_once(
    run: &Run,
    frame: FrameId,
    label: &'static str,
    files: FileChoice,
    plan: impl FnOnce(&Session) -> Planned + 'static,
) -> Result<()> {
    run.print(pop_with(&run.asker(), frame, label, files, plan).await?);
    run.tell_each(run.with(|state, run| state[&run.session()].queue_notice()).await);
    Ok(())
}

/// Until nothing is replying in the top frame, and its queue has gone out. Returns that frame.
async fn wait_for_reply(run: &Run) -> Result<FrameId> {
    let session = run.session();
    let frame = session.top_frame();
    session.read(|session| session.parent().map(drop))?;
    run.with(|state, run| is_digressing_during_turn(state, run)).await?;
    let is_over = move |state: &State| session.top_frame() != frame || state[&session].top_state() == FrameState::Idle;
    run.until(Phase::AwaitingJob, is_over).await?;
    run.with(move |state, run| ensure_ready(state, &run.session(), frame)).await?;
    Ok(frame)
}

/// Another client may have used any wait.
fn ensure_ready(state: &State, session: &SessionRef, frame: FrameId) -> Result<()> {
    ensure!(!state.is_shutting_down, Problem::Leaving);
    ensure!(session.top_frame() == frame, Problem::Busy(session.name()));
    Ok(state[session].ensure_top_is_idle()?)
}

/// Fails if the top frame is about to be popped, since a child of it would then have no parent.
pub fn is_digressing_during_turn(state: &State, run: &Run) -> Result<bool> {
    let session = run.session();
    let job = state[&session].job_on_top();
    ensure!(job.is_none_or(|job| job.kind != JobKind::Pop), Problem::Busy(session.name()));
    Ok(job.is_some())
}

type Planned<'a> = Result<(Pop<'a>, BroughtBack)>;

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

    fn plan<'a>(self, session: &'a Session, summary: Option<&str>) -> Planned<'a> {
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

/// Held messages stay held there. Those that were sent while the summary was being written were meant for it.
fn pass_queue_to_parent(open: &OpenSession, session: &Session) -> Result<Vec<Change>> {
    let parent = session.parent()?.id;
    let messages = open.left_in_queue(session.top().id).into_iter().filter(|item| !item.is_line);
    Ok(messages.map(|item| Change::Enqueue(Queued { frame: parent, ..item })).collect())
}

async fn pop_with(
    asker: &Asker,
    frame: FrameId,
    label: &'static str,
    choice: FileChoice,
    plan: impl FnOnce(&Session) -> Planned + 'static,
) -> Result<Output> {
    let (files, restore) = PopFiles::plan(asker, frame, choice).await?;
    let (open, own_files, is_by_job) = (asker.session.clone(), files.clone(), asker.turn.is_some());
    let decide = move |state: &mut State, record: Option<FileRecord>| {
        if !is_by_job {
            ensure_ready(state, &open, frame)?;
        }
        open.read(|session| {
            let is_waiting = state[&open].jobs.contains_key(&session.parent()?.id);
            let (pop, brought) = plan(session)?;
            let (has_replaced, left) = (pop.replace, left_behind(session, &pop));
            let mut changes = own_files.changes(session, record, &pop.returned);
            changes.extend(session.pop(pop, is_waiting)?);
            changes.extend((left.tokens > 0).then_some(Change::LeftOut(left.tokens)));
            changes.extend(state[&open].inbox.running_item().map(Change::Dequeue));
            changes.extend(pass_queue_to_parent(&state[&open], session)?);
            Ok((Update::step(label, changes), (brought, is_waiting, has_replaced, left)))
        })
    };
    let ((brought, is_waiting, has_replaced, mut left), restored) = restore.apply(asker, Change::Undo, decide).await?;
    let open = &asker.session;
    left.number = open.read(|session| session.last_left()?.number);
    let position = open.position();
    let files = files.conclude(open, restored, left.number).await;
    Ok(Output::Popped { brought, is_waiting, has_replaced, left, files, position })
}

/// The digression gets its number only with the pop.
fn left_behind(session: &Session, pop: &Pop) -> LeftBehind {
    let (exchanges, tokens) = size_of_nodes(&session.retainable(Retain::Session, false));
    let returned: u64 = pop.returned.iter().map(|returned| returned.message().estimate()).sum();
    LeftBehind { number: None, exchanges, tokens: tokens.saturating_sub(returned) }
}
