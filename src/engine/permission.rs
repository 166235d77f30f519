//! Getting leave for a call or an attachment: from the rules, from an earlier answer, or from the user.

use anyhow::{Result, bail};

use super::{Answer, Engine, Question, Seat};
use crate::session::Outcome;
use crate::tool::{Approval, ApprovalTopic, Refusal, Verdict};

impl Engine {
    pub(super) async fn approve(&self, seat: &Seat, turn: Option<u64>, approval: Approval) -> Result<(), Refusal> {
        let Approval { tool, judgement, topic, preview, only } = approval;
        let refusal = || Refusal::new(Outcome::Denied, judgement.refusal(&tool));
        let offer = if only.is_some() { "this very call".into() } else { format!("every {tool} call") };
        let grant = (tool.clone(), only);
        match judgement.verdict {
            Verdict::Allow => return Ok(()),
            Verdict::Deny => return Err(refusal()),
            Verdict::Ask if seat.grants.borrow().contains(&grant) => return Ok(()),
            Verdict::Ask => {}
        }
        let text = match topic {
            ApprovalTopic::Call => format!("Allow {tool}?"),
            ApprovalTopic::CallWithoutUndo => {
                format!("Allow {tool}? It replaces text that may be secret, so /undo will keep no copy.")
            }
            ApprovalTopic::ReadFor(reader) => format!("Allow {reader} to read this file?"),
            ApprovalTopic::Attachment(typed) => format!("{typed} may hold a secret. Send it to the model?"),
        };
        let question = Question {
            text,
            exhibit: preview.text,
            language: preview.language,
            for_session: Some(offer),
            ..Question::default()
        };
        match self.ask(seat, turn, question).await {
            None => return Err(refusal()),
            Some(Answer::Deny) => return Err(Refusal::new(Outcome::Denied, "the user declined")),
            Some(Answer::Session) => drop(seat.grants.borrow_mut().insert(grant)),
            Some(Answer::Once) => {}
        }
        Ok(())
    }

    /// Typing a path is leave enough, unless the file is confidential: a script or a macro may have typed it.
    pub(super) async fn approve_attachment(&self, seat: &Seat, typed: &str) -> Result<()> {
        let workspace = self.project.workspace(None);
        // A path that leads nowhere is reported by the attempt to read it.
        let Ok(place) = workspace.follow(&self.paths.resolve(typed)) else { return Ok(()) };
        let access = workspace.may_read(&place, &self.project.rules);
        if !access.is_confidential || !place.absolute.is_file() {
            return Ok(());
        }
        let topic = ApprovalTopic::Attachment(typed.into());
        if let Err(refusal) = self.approve(seat, None, Approval::of_reading(&place, access.judgement, topic)).await {
            bail!("{typed} was not attached: {refusal}");
        }
        Ok(())
    }
}
