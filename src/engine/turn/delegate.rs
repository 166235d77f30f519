//! Helpers: jobs that carry out a task for another job's call.

use anyhow::{Result, ensure};
use futures_util::future::LocalBoxFuture;

use super::job::Job;
use crate::engine::agents;
use crate::engine::desk::{saving, sessions};
use crate::engine::state::engine_state::State;
use crate::engine::state::job::JobProgress;
use crate::engine::state::view::SessionRef;
use crate::engine::state::writer::Update;
use crate::protocol::{EventKind, Finished, HelperProgress, Problem, Progress};
use crate::session::{Change, FrameId, Header, Outcome, Session, Settings, one_line};
use crate::tool::{Delegation, Refusal, ToolOutput};

/// For the model.
const CANNOT_DELEGATE: &str = "you are a helper, and cannot delegate in turn; do the task yourself";
const LONGEST_SHOWN_TASK: usize = 40;

/// Runs a helper's turn. The turn that calls the tool passes it in, since a helper's is the same code.
pub type AnswerHead = fn(&Job) -> LocalBoxFuture<'_, Result<Finished>>;

/// Keeps a helper from being reopened for as long as it works, however it ends.
pub struct AtWork(pub Job);

impl Drop for AtWork {
    fn drop(&mut self) {
        self.0.post(|state, job| _ = state[&job.session].helpers.remove(&job.frame));
        update_helpers(&self.0, |helpers, own| helpers.retain(|helper| helper.id != own));
    }
}

/// The helper has its parent's approvals, and the settings that no agent changes.
pub async fn run_helper(job: &Job, delegation: Delegation<'_>, answer: AnswerHead) -> Result<ToolOutput> {
    let Delegation { task, with_context, agent } = delegation;
    ensure!(!job.is_delegated(), Refusal::new(Outcome::Unavailable, CANNOT_DELEGATE));
    let _place = job.helpers.places.acquire().await?;
    ensure!(!job.cancel.is_cancelled(), Problem::Interrupted);
    let settings = match agent {
        Some(name) => agents::with_agent_added(&job.services, (*job.settings()).clone(), name)?,
        None => (*job.settings()).clone(),
    };
    let start = if with_context { start_in_digression } else { start_in_child_session };
    let own_task = task.to_owned();
    let AtWork(helper) = &job.with(move |state, job| start(state, job, &own_task, settings)).await?;
    show_start(helper, format!("helper “{}”", one_line(task, LONGEST_SHOWN_TASK)));
    helper.synced().await?;
    let finished = answer(helper).await;
    job.add_spent(&helper.own.spent.get());
    let changed_files = helper.session.read(|session| session.files_changed_in(session.frame(helper.frame)));
    let finished = match finished {
        Ok(finished) => finished,
        Err(error) if changed_files.is_empty() => return Err(error),
        Err(error) => {
            let text = format!("error: {}. It had edited {}", job.services.describe(&error), changed_files.join(", "));
            return Ok(ToolOutput::new(Outcome::Error, text).with_changed_files(changed_files));
        }
    };
    if with_context {
        let own = |session: &Session| {
            session.tree.own(session.frame(helper.frame)).skip(1).map(|node| node.message.estimate()).sum()
        };
        let left_out = Change::LeftOut(job.session.read(own));
        job.post(|state, job| job.stage(state, vec![left_out]));
    }
    let output = match finished.stop.incomplete_reason() {
        None => ToolOutput::ok(finished.text),
        Some(reason) => ToolOutput::new(Outcome::Error, format!("{}\n[{reason}]", finished.text)),
    };
    Ok(output.with_changed_files(changed_files))
}

pub fn show_start(job: &Job, name: String) {
    update_helpers(job, |helpers, id| helpers.push(HelperProgress { id, name, calls: 0, latest: None }));
}

pub fn show_step(job: &Job, name: &str) {
    update_helpers(job, |helpers, own| {
        for helper in helpers.iter_mut().filter(|helper| helper.id == own) {
            helper.calls += 1;
            helper.latest = Some(name.into());
        }
    });
}

/// `change` also gets this helper's id. For any other job, nothing happens.
fn update_helpers(job: &Job, change: impl FnOnce(&mut Vec<HelperProgress>, u64)) {
    let Some(id) = job.helper_id else { return };
    change(&mut job.helpers.at_work.borrow_mut(), id);
    let at_work = job.helpers.at_work.borrow().clone();
    job.emit(EventKind::Progress((!at_work.is_empty()).then_some(Progress::Helpers(at_work))));
}

/// It is still offered `delegate`, since other tools would make it another prefix.
fn start_in_digression(state: &mut State, job: &Job, task: &str, settings: Settings) -> Result<AtWork> {
    let frame = job.session.read(Session::next_frame_id);
    let trimmed = job.read_frame(|parent| parent.trim.length);
    job.keep(
        state,
        Update::of(job.session.read(|session| session.helper(session.frame(job.frame), settings.into(), task))),
    )?;
    let helper = helper_in(state, job, job.session.clone(), frame);
    if trimmed > 0 {
        helper.0.stage(state, vec![Change::Trim(trimmed)]);
    }
    Ok(helper)
}

fn start_in_child_session(state: &mut State, job: &Job, task: &str, mut settings: Settings) -> Result<AtWork> {
    settings.tools.toolsets.remove("delegate");
    settings.plan.clear();
    let header = Header {
        parent: Some(job.session.id.to_string()),
        worktree: job.session.read(|session| session.header.worktree.clone()),
        ..sessions::new_header(&job.services, &format!("{}-task", job.session.name()), settings.model.clone())
    };
    let session = sessions::create(state, header, Some(settings));
    saving::keep(state, &session, Update::of(session.read(|session| session.prompt(0, task))))?;
    Ok(helper_in(state, job, session, 0))
}

pub fn helper_in(state: &mut State, job: &Job, session: SessionRef, frame: FrameId) -> AtWork {
    let settings = session.read(|session| session.frame(frame).settings.clone());
    let cancel = job.cancel.child_token();
    state[&session].helpers.insert(frame);
    AtWork(Job {
        session,
        frame,
        own: JobProgress::new(settings, cancel.clone()),
        cancel,
        helper_id: Some(state.next_id()),
        reply_schema: None,
        outer_agent: job.settings().agent.clone(),
        ..job.clone()
    })
}
