//! Helpers: jobs that carry out a task for another job's call.

use std::rc::Rc;

use anyhow::{Result, ensure};

use super::job::{Job, JobControl};
use super::open_session::{OpenSession, Update};
use crate::session::{Change, FrameId, Header, Outcome, Session, Settings};
use crate::tool::{Delegation, Refusal, ToolOutput};

/// For the model.
const CANNOT_DELEGATE: &str = "you are a helper, and cannot delegate in turn; do the task yourself";

/// Keeps a helper from being reopened for as long as it works, however it ends.
struct AtWork<'a>(&'a Job);

impl Drop for AtWork<'_> {
    fn drop(&mut self) {
        self.0.session.helpers.borrow_mut().remove(&self.0.frame);
    }
}

impl Job {
    /// The helper has its parent's approvals, and the settings that no agent changes.
    pub async fn run_helper(&self, delegation: Delegation<'_>) -> Result<ToolOutput> {
        let Delegation { task, with_context, agent } = delegation;
        ensure!(!self.is_delegated, Refusal::new(Outcome::Unavailable, CANNOT_DELEGATE));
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
        helper.synced().await?;
        let finished = helper.answer_head().await;
        self.control.add_spent(&helper.control.spent.get());
        let finished = finished?;
        if with_context {
            let own = |session: &Session| {
                session.tree.own(session.frame(helper.frame)).skip(1).map(|node| node.message.estimate()).sum()
            };
            self.stage(vec![Change::LeftOut(self.session.read(own))]);
        }
        Ok(match finished.stop.incomplete_reason() {
            None => ToolOutput::ok(finished.text),
            Some(reason) => ToolOutput::new(Outcome::Error, format!("{}\n[{reason}]", finished.text)),
        })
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
            is_delegated: true,
            reply_schema: None,
            outer_agent: self.settings().agent.clone(),
            ..self.clone()
        }
    }
}
