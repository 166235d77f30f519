//! Getting permission for a call or an attachment: from the rules, from an earlier answer, or from the user.

use anyhow::{Context, Result};

use super::events;
use super::questions::Asker;
use crate::engine::state::engine_state::{GivenAnswer, State};
use crate::engine::state::job::Turn;
use crate::engine::state::view::SessionRef;
use crate::preferences::permission_mode::Access;
use crate::protocol::{Answer, Grant, Notice, Offers, Topic};
use crate::render;
use crate::session::Outcome;
use crate::tool::{Approval, ApprovalTopic, Preview, Refusal, Verdict};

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

/// Returns whether the user was asked.
pub async fn approve(asker: &Asker, agents: Vec<String>, approval: Approval, may_ask: bool) -> Result<bool, Refusal> {
    let Approval { tool, judgement, topic, preview, offers } = approval;
    let refusal = || Refusal::new(Outcome::Denied, judgement.refusal(&tool));
    match judgement.verdict {
        Verdict::Allow => return Ok(false),
        Verdict::Deny => return Err(refusal()),
        Verdict::Ask => {}
    }
    let session = asker.session.clone();
    let grants = asker.handle.call(move |state| state[&session].grants.clone()).await;
    let is_granted = offers.as_ref().is_some_and(|offers| {
        let grant = |tool: &str| Grant { tool: tool.into(), only: offers.only.clone(), agents: agents.clone() };
        offers.wider_tools.iter().chain([&&*offers.tool]).any(|tool| grants.contains(&grant(tool)))
    });
    if is_granted {
        return Ok(false);
    }
    if !may_ask {
        return Err(refusal());
    }
    let mut offers = offers.map_or_else(Offers::default, |offers| Offers {
        grant: Some(Grant { tool: offers.tool, only: offers.only, agents }),
        prefixes: offers.prefixes,
        rules: offers.rules,
    });
    if asker.services.options.no_save || !judgement.yields_to_allow_rule() {
        offers.rules.clear();
    }
    let access = if let ApprovalTopic::Command(access) = topic { access } else { Access::default() };
    let answered = asker.ask_with_offers(topic_of(&tool, topic, preview), Some(offers.clone())).await;
    let GivenAnswer { answer, reason } = answered.ok_or_else(refusal)?;
    if answer == Answer::Deny {
        let reason = reason.map_or(String::new(), |reason| format!(", and said: {reason}"));
        return Err(Refusal::denied(format!("the user declined{reason}")));
    }
    let Asker { session, turn, .. } = asker.clone();
    asker.handle.post(move |state| match answer {
        Answer::Once | Answer::Deny => {}
        Answer::Session => state[&session].grants.extend(offers.grant),
        Answer::Prefix => {
            state[&session].allowed_prefixes.extend(offers.prefixes.into_iter().map(|prefix| (access, prefix)))
        }
        Answer::Rule => save_rules(state, &session, turn, offers.rules),
    });
    Ok(true)
}

/// The call goes ahead even if they cannot be saved.
fn save_rules(state: &mut State, session: &SessionRef, turn: Option<Turn>, rules: Vec<String>) {
    let notice = match session.project.save_allowed(&rules).context("the rule is not saved") {
        Ok(()) => format!("Saved {} under [permissions] in config.toml.", render::status::rules(&rules)).into(),
        Err(error) => Notice::Problem(state.services.describe(&error)),
    };
    events::broadcast(state, session, turn, notice);
}
