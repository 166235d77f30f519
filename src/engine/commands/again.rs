//! Asking again: `/retry`, and a prompt that has been rewritten.

use std::sync::Arc;

use anyhow::Result;

use super::run::CommandRun;
use crate::command::{Command, History, Input};
use crate::protocol::{Answer, EventKind, Topic};
use crate::provider::Model;
use crate::session::{NodeId, RESEND_STEP, Session, Settings};

impl CommandRun {
    /// `model` answers this turn alone.
    pub(super) fn retry(&self, model: Option<String>) -> Result<()> {
        let model = model.map(|typed| self.model_name(&typed)).transpose()?;
        if let Some(name) = &model {
            Model::new(name, &self.core.config())?.endpoint.check()?;
        }
        self.change("/retry", self.read(Session::retry)?)?;
        self.start(async |job| {
            if let Some(model) = model {
                job.control.settings.replace(Arc::new(Settings { model, ..(*job.settings()).clone() }));
            }
            job.converse().await
        })
    }

    pub(super) fn resend(&self, id: NodeId, text: &str) -> Result<()> {
        let session = self.session();
        self.change(RESEND_STEP, self.read(|stored| stored.rewrite_prompt(id, text))?)?;
        self.set_ticket(self.core.start_turn(&session, session.top_frame(), text, None));
        Ok(())
    }

    /// Nothing waits for the answer, and any other line passes the offer by.
    pub(super) fn offer_to_ask_again(&self, prompt: NodeId, text: String) {
        let core = self.core.clone();
        let client = self.client.clone();
        let session = self.session();
        let head = session.read(Session::head);
        let later = session.read(|stored| stored.tree.length(head) - stored.tree.length(Some(prompt)));
        tokio::task::spawn_local(async move {
            let answer = core.ask(&session, None, Topic::AskAgain { later }).await;
            if answer != Some(Answer::Once) || session.read(Session::head) != head {
                return;
            }
            let resend = Input::Command(Command::History(History::Resend { message: format!("m{prompt}"), text }));
            let stop = client.stop_commands.borrow().clone();
            if let Err(error) = core.execute(&client, &session, resend, &[], &stop).await {
                core.tell(&client, &session, None, EventKind::Error(core.describe(&error).into()));
            }
        });
    }
}
