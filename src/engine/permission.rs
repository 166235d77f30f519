//! Getting leave for a call or an attachment: from the rules, from an earlier answer, or from the user.

use anyhow::{Context, Result};

use super::core::Core;
use super::job::Turn;
use super::open_session::OpenSession;
use crate::protocol::{Answer, During, Grant, Topic};
use crate::session::Outcome;
use crate::tool::{Approval, ApprovalTopic, Preview, Refusal, Rules, Verdict, Workspace};

fn topic_of(tool: &str, topic: ApprovalTopic, preview: Preview) -> Topic {
    match topic {
        ApprovalTopic::Call | ApprovalTopic::CallWithoutUndo => Topic::Call {
            tool: tool.into(),
            preview: preview.text,
            language: preview.language.into(),
            can_be_undone: topic == ApprovalTopic::Call,
        },
        ApprovalTopic::ReadFor(tool) => Topic::Read { tool, path: preview.text },
        ApprovalTopic::Attachment(typed) => Topic::AttachSecret { typed, path: preview.text },
    }
}

impl Core {
    pub(super) async fn approve(
        &self,
        session: &OpenSession,
        turn: Option<Turn>,
        agents: Vec<String>,
        approval: Approval,
    ) -> Result<(), Refusal> {
        let Approval { tool, judgement, topic, preview, only } = approval;
        let refusal = || Refusal::new(Outcome::Denied, judgement.refusal(&tool));
        let grant = Grant { tool: tool.clone(), only, agents };
        match judgement.verdict {
            Verdict::Allow => return Ok(()),
            Verdict::Deny => return Err(refusal()),
            Verdict::Ask if session.grants.borrow().contains(&grant) => return Ok(()),
            Verdict::Ask => {}
        }
        let answer = self.ask(session, turn, topic_of(&tool, topic, preview), Some(grant.clone())).await;
        match answer.ok_or_else(refusal)? {
            Answer::Deny => return Err(Refusal::new(Outcome::Denied, "the user declined")),
            Answer::Session => {
                session.grants.borrow_mut().insert(grant);
            }
            Answer::Once => {}
        }
        Ok(())
    }

    /// Typing a path is leave enough, unless the file is confidential: a script or a macro may have typed it.
    pub(super) async fn approve_attachment(
        &self,
        session: &OpenSession,
        agent: Option<&String>,
        typed: &str,
        workspace: &Workspace,
        rules: &Rules,
    ) -> Result<()> {
        // A path that leads nowhere is reported by the attempt to read it.
        let Ok(place) = workspace.follow(&session.project.paths.resolve(typed)) else { return Ok(()) };
        let access = workspace.may_read(&place, rules);
        if !access.is_confidential || !place.absolute.is_file() {
            return Ok(());
        }
        let approval = Approval::of_reading(&place, access.judgement, ApprovalTopic::Attachment(typed.into()));
        self.approve(session, None, Vec::from_iter(agent.cloned()), approval)
            .await
            .context(During::Attach(typed.into()))
    }
}
