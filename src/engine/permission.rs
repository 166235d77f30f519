//! Getting leave for a call or an attachment: from the rules, from an earlier answer, or from the user.

use std::rc::Rc;

use anyhow::{Context, Result};

use super::client::Client;
use super::core::Core;
use super::job::Turn;
use super::open_session::OpenSession;
use super::questions::Answered;
use crate::permission_mode::Access;
use crate::protocol::{Answer, During, Grant, Notice, Offers, Topic};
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
        ApprovalTopic::Redirect { from } => Topic::Redirect { from, to: preview.text },
        ApprovalTopic::Command(access) => Topic::Command { line: preview.text, access },
    }
}

impl Core {
    pub(super) async fn approve(
        self: &Rc<Self>,
        session: &OpenSession,
        turn: Option<Turn>,
        agents: Vec<String>,
        approval: Approval,
        may_ask: bool,
    ) -> Result<(), Refusal> {
        let Approval { tool, judgement, topic, preview, offers } = approval;
        let refusal = || Refusal::new(Outcome::Denied, judgement.refusal(&tool));
        let is_granted = offers.as_ref().is_some_and(|offers| {
            let grant = |tool: &str| Grant { tool: tool.into(), only: offers.only.clone(), agents: agents.clone() };
            offers.wider_tools.iter().chain([&&*offers.tool]).any(|tool| session.grants.borrow().contains(&grant(tool)))
        });
        match judgement.verdict {
            Verdict::Allow => return Ok(()),
            Verdict::Deny => return Err(refusal()),
            Verdict::Ask if is_granted => return Ok(()),
            Verdict::Ask if !may_ask => return Err(refusal()),
            Verdict::Ask => {}
        }
        let mut offers = offers.map_or_else(Offers::default, |offers| Offers {
            grant: Some(Grant { tool: offers.tool, only: offers.only, agents }),
            prefixes: offers.prefixes,
            rules: offers.rules,
        });
        if self.options.no_save || !judgement.yields_to_allow_rule() {
            offers.rules.clear();
        }
        let access = if let ApprovalTopic::Command(access) = topic { access } else { Access::default() };
        let answered = self.ask_with_offers(session, turn, topic_of(&tool, topic, preview), Some(offers.clone())).await;
        let Answered { answer, reason } = answered.ok_or_else(refusal)?;
        match answer {
            Answer::Deny => {
                let reason = reason.map_or(String::new(), |reason| format!(", and said: {reason}"));
                return Err(Refusal::denied(format!("the user declined{reason}")));
            }
            Answer::Once => {}
            Answer::Session => session.grants.borrow_mut().extend(offers.grant),
            Answer::Prefix => {
                session
                    .allowed_prefixes
                    .borrow_mut()
                    .extend(offers.prefixes.into_iter().map(|prefix| (access, prefix)));
            }
            Answer::Rule => self.save_rules(session, turn, offers.rules),
        }
        Ok(())
    }

    /// The call goes ahead even if they cannot be saved.
    fn save_rules(&self, session: &OpenSession, turn: Option<Turn>, rules: Vec<String>) {
        let notice = match session.project.save_allowed(&rules).context("the rule is not saved") {
            Ok(()) => Notice::RulesSaved(rules),
            Err(error) => Notice::Problem(self.describe(&error)),
        };
        self.broadcast(session, turn, notice);
    }

    /// Typing a path is leave enough, unless the file is confidential: a script or a macro may have typed it.
    pub(super) async fn approve_attachment(
        self: &Rc<Self>,
        client: &Client,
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
        self.approve(session, None, Vec::from_iter(agent.cloned()), approval, client.can_answer.get())
            .await
            .context(During::Attach(typed.into()))
    }
}
