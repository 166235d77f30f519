//! Helpers: jobs that carry out a task for another job's call.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::{Result, ensure};
use tokio::sync::Semaphore;

use super::job::{Job, JobControl};
use super::open_session::{OpenSession, Update};
use crate::protocol::{EventKind, HelperProgress, Problem, Progress};
use crate::session::{Call, Change, FrameId, Header, Outcome, Session, Settings, one_line};
use crate::tool::{Delegation, Refusal, ToolOutput};

/// For the model.
const CANNOT_DELEGATE: &str = "you are a helper, and cannot delegate in turn; do the task yourself";

/// Each is a stream of requests, and providers limit those.
const MOST_AT_ONCE: usize = 4;
const LONGEST_SHOWN_TASK: usize = 40;

/// The helpers of one turn.
pub struct Helpers {
    places: Semaphore,
    at_work: RefCell<Vec<HelperProgress>>,
}

impl Default for Helpers {
    fn default() -> Self {
        Self { places: Semaphore::new(MOST_AT_ONCE), at_work: RefCell::default() }
    }
}

/// Keeps a helper from being reopened for as long as it works, however it ends.
struct AtWork<'a>(&'a Job);

impl Drop for AtWork<'_> {
    fn drop(&mut self) {
        self.0.session.helpers.borrow_mut().remove(&self.0.frame);
        self.0.update_helpers(|helpers, own| helpers.retain(|helper| helper.id != own));
    }
}

impl Job {
    /// The helper has its parent's approvals, and the settings that no agent changes.
    pub async fn run_helper(&self, delegation: Delegation<'_>) -> Result<ToolOutput> {
        let Delegation { task, with_context, agent } = delegation;
        ensure!(!self.is_delegated(), Refusal::new(Outcome::Unavailable, CANNOT_DELEGATE));
        let _place = self.helpers.places.acquire().await?;
        ensure!(!self.control.cancel.is_cancelled(), Problem::Interrupted);
        let settings = match agent {
            Some(name) => self.core.with_agent_added((*self.settings()).clone(), name)?,
            None => (*self.settings()).clone(),
        };
        let helper = if with_context {
            self.start_in_digression(task, settings)?
        } else {
            self.start_in_child_session(task, settings)?
        };
        helper.session.helpers.borrow_mut().insert(helper.frame);
        let _at_work = AtWork(&helper);
        let task = one_line(task, LONGEST_SHOWN_TASK);
        helper.update_helpers(|helpers, id| helpers.push(HelperProgress { id, task, calls: 0, latest: None }));
        helper.synced().await?;
        let finished = helper.answer_head().await;
        self.control.add_spent(&helper.control.spent.get());
        let changed_files = helper.session.read(|session| session.files_changed_in(session.frame(helper.frame)));
        let finished = match finished {
            Ok(finished) => finished,
            Err(error) if changed_files.is_empty() => return Err(error),
            Err(error) => {
                let text = format!("error: {}. It had edited {}", self.core.describe(&error), changed_files.join(", "));
                return Ok(ToolOutput::new(Outcome::Error, text).with_changed_files(changed_files));
            }
        };
        if with_context {
            let own = |session: &Session| {
                session.tree.own(session.frame(helper.frame)).skip(1).map(|node| node.message.estimate()).sum()
            };
            self.stage(vec![Change::LeftOut(self.session.read(own))]);
        }
        let output = match finished.stop.incomplete_reason() {
            None => ToolOutput::ok(finished.text),
            Some(reason) => ToolOutput::new(Outcome::Error, format!("{}\n[{reason}]", finished.text)),
        };
        Ok(output.with_changed_files(changed_files))
    }

    pub fn is_delegated(&self) -> bool {
        self.helper_id.is_some()
    }

    pub fn show_step_of_helper(&self, call: &Call) {
        self.update_helpers(|helpers, own| {
            for helper in helpers.iter_mut().filter(|helper| helper.id == own) {
                helper.calls += 1;
                helper.latest = Some(call.name.clone());
            }
        });
    }

    /// `change` also gets this helper's id. For any other job, nothing happens.
    fn update_helpers(&self, change: impl FnOnce(&mut Vec<HelperProgress>, u64)) {
        let Some(id) = self.helper_id else { return };
        change(&mut self.helpers.at_work.borrow_mut(), id);
        let at_work = self.helpers.at_work.borrow().clone();
        self.emit(EventKind::Progress((!at_work.is_empty()).then_some(Progress::Helpers(at_work))));
    }

    /// It is still offered `delegate`, since other tools would make it another prefix.
    fn start_in_digression(&self, task: &str, settings: Settings) -> Result<Job> {
        let frame = self.session.read(Session::next_frame_id);
        let trimmed = self.read_frame(|parent| parent.trim.length);
        self.keep(Update::of(
            self.session.read(|session| session.helper(session.frame(self.frame), settings.into(), task)),
        ))?;
        let helper = self.helper_in(self.session.clone(), frame);
        if trimmed > 0 {
            helper.stage(vec![Change::Trim(trimmed)]);
        }
        Ok(helper)
    }

    fn start_in_child_session(&self, task: &str, mut settings: Settings) -> Result<Job> {
        settings.tools.toolsets.remove("delegate");
        settings.plan.clear();
        let header = Header {
            parent: Some(self.session.id.to_string()),
            worktree: self.session.read(|session| session.header.worktree.clone()),
            ..self.core.new_header(&format!("{}-task", self.session.name()), settings.model.clone())
        };
        let helper = self.helper_in(self.core.create(header, Some(settings)), 0);
        helper.keep(Update::of(helper.session.read(|session| session.prompt(helper.frame, task))))?;
        Ok(helper)
    }

    fn helper_in(&self, session: Rc<OpenSession>, frame: FrameId) -> Job {
        let settings = session.read(|session| session.frame(frame).settings.clone());
        let control = JobControl::new(self.control.turn, settings, self.control.cancel.child_token());
        Job {
            session,
            frame,
            control,
            helper_id: Some(self.core.next_id()),
            reply_schema: None,
            outer_agent: self.settings().agent.clone(),
            ..self.clone()
        }
    }
}
