//! Asking again: `/retry`, and a prompt that has been rewritten.

use std::sync::Arc;

use anyhow::Result;
use tokio::task::spawn_local;

use super::run::Run;
use crate::engine::desk::questions::Asker;
use crate::engine::state::engine_state::State;
use crate::engine::state::job::JobKind;
use crate::engine::turn::{conversation, send};
use crate::protocol::{Answer, EventKind, Topic};
use crate::provider::Model;
use crate::session::{NodeId, RESEND_STEP, Session, Settings};

/// `model` answers this turn alone.
pub fn retry(state: &mut State, run: &Run, model: Option<String>) -> Result<()> {
    let model = model.map(|typed| run.services.model_name(&typed)).transpose()?;
    if let Some(name) = &model {
        Model::new(name, &run.services.config())?.endpoint.check()?;
    }
    run.change(state, "/retry", run.read(Session::retry)?)?;
    run.start(state, JobKind::Conversation, async |job| {
        if let Some(model) = model {
            job.own.settings.replace(Arc::new(Settings { model, ..(*job.settings()).clone() }));
        }
        conversation::converse(&job).await
    })
}

pub fn resend(state: &mut State, run: &Run, id: NodeId, text: &str) -> Result<()> {
    let session = run.session();
    run.change(state, RESEND_STEP, run.read(|stored| stored.rewrite_prompt(id, text))?)?;
    send::start_turn(state, &session, session.top_frame(), run.listener(), text.into(), None);
    Ok(())
}

/// Nothing waits for the answer, and any other line passes the offer by.
pub fn offer_to_ask_again(run: &Run, prompt: NodeId, text: String) {
    let (asker, client) = (run.asker(), run.client.clone());
    let head = run.read(Session::head);
    let later = run.read(|stored| stored.tree.length(head) - stored.tree.length(Some(prompt)));
    spawn_local(async move {
        if asker.ask(Topic::AskAgain { later }).await != Some(Answer::Once) || asker.session.read(Session::head) != head
        {
            return;
        }
        let Asker { handle, session, .. } = asker;
        let run = handle.call(move |state| Run::begin(state, &client, &session, true)).await;
        let sent = run.with(move |state, run| resend(state, run, prompt, &text)).await;
        if let Err(error) = sent.and(run.deliver().await) {
            run.tell_at_once(EventKind::Error(run.services.describe(&error).into()));
        }
        run.end(|_, _| {});
    });
}
