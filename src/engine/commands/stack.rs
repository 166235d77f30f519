//! Push and pop.

use std::rc::Rc;

use anyhow::{Result, ensure};

use super::run::CommandRun;
use crate::command::Stack;
use crate::engine::core::Core;
use crate::engine::model_request::ReplyBranch;
use crate::engine::open_session::{OpenSession, Update};
use crate::engine::summary::transcript;
use crate::protocol::{BroughtBack, EventKind, Finished, FrameSummary, Output, Problem};
use crate::session::{Change, Frame, Push, Retain, Session};
use crate::store::import;
use crate::store::unfinished::ReplyUse;

impl CommandRun {
    pub(super) async fn stack(&self, command: Stack) -> Result<()> {
        match command {
            Stack::Show => self.print(Output::Stack(self.read(frame_summaries))),
            Stack::Push { keep_tools, keep_prompts, keep_history, system_prompt, model } => {
                let model = model.map(|typed| self.model_name(&typed)).transpose()?;
                let system = self.system_prompt_named(system_prompt)?;
                self.push(Push { keep_tools, keep_prompts, keep_history, system, model })?;
            }
            Stack::Pop { retain, replace } => self.pop(retain, replace)?,
            Stack::Transform { prefix, response, replace } => self.pop_and_transform(&prefix, &response, replace)?,
            Stack::Reset { system_prompt } => self.reset(self.system_prompt_named(system_prompt)?)?,
            Stack::Save { path, stack, force } => self.save(&path, stack, force).await?,
            Stack::Load { path, tail, conversation, salvage } => {
                self.load(&path, tail, import::Options { conversation, salvage }).await?;
            }
        }
        Ok(())
    }

    fn system_prompt_named(&self, name: Option<String>) -> Result<Option<String>> {
        name.map(|name| self.core.config.system_prompt(&name)).transpose()
    }

    fn push(&self, push: Push) -> Result<()> {
        let has_own_model = push.model.is_some();
        self.change("/push", self.read(|session| session.push(push)))?;
        self.print(Output::Pushed(self.session().position()));
        if has_own_model {
            self.warn_of_obstacles();
        }
        Ok(())
    }

    fn reset(&self, system: Option<String>) -> Result<()> {
        let present = self.settings();
        let mut fresh = self.core.configured_settings(present.model.clone());
        if let Some(system) = system {
            fresh.system = Some(system.into());
        }
        let mut changes = vec![Change::Head(None)];
        changes.extend(present.changes_to(&fresh));
        self.change("/session reset", changes)?;
        self.print(Output::Reset);
        Ok(())
    }

    fn ensure_poppable(&self) -> Result<()> {
        let session = self.session();
        session.ensure_idle()?;
        session.read(|session| session.parent().map(drop))?;
        ensure!(session.left_in_queue().is_empty(), Problem::FrameHasQueue);
        Ok(())
    }

    fn pop(&self, retain: Retain, replace: bool) -> Result<()> {
        self.ensure_poppable()?;
        let session = self.session();
        let source =
            if retain == Retain::Summary { session.read(|stored| transcript(&stored.own())) } else { String::new() };
        if source.is_empty() {
            self.print(commit_pop(&self.core, &session, retain, replace, None)?);
            self.tell_each(session.queue_notice());
            return Ok(());
        }
        self.start(async move |job| {
            let mut branch = ReplyBranch::new(job.own_model().await?, None, ReplyUse::Aside);
            let summary = job.summarise(&mut branch, &source, None).await?;
            ensure!(job.session.left_in_queue().is_empty(), Problem::QueuedDuringPop);
            let popped = commit_pop(&job.core, &job.session, retain, replace, Some(&summary))?;
            // The job goes on in the parent, which must not start another before this one has ended.
            job.move_to_top_frame();
            job.synced().await?;
            job.emit(EventKind::Text(summary.clone()));
            job.emit(popped);
            Ok(Finished { text: summary, ..Finished::default() })
        })
    }

    fn pop_and_transform(&self, prefix: &str, response: &str, replace: bool) -> Result<()> {
        self.ensure_poppable()?;
        let stop = self.read(|session| {
            let reply = session.tree.own(session.top()).find(|node| node.message.is_answer());
            reply.map(|node| node.message.stop()).unwrap_or_default()
        });
        let changes = self.read(|session| session.pop_and_transform(prefix, response, replace))?;
        self.change("/session pop_and_transform", changes)?;
        let session = self.session();
        let brought = BroughtBack::ReplyAsPrompt(stop);
        self.print(Output::Popped { brought, has_replaced: replace, position: session.position() });
        self.tell_each(session.queue_notice());
        Ok(())
    }
}

fn frame_summaries(session: &Session) -> Vec<FrameSummary> {
    let summary = |frame: &Frame| FrameSummary {
        depth: frame.depth,
        settings: frame.settings.clone(),
        exchanges: session.tree.exchanges(frame.head),
        latest_prompt: session.tree.own(frame).find_map(|node| node.message.as_title()).unwrap_or_default(),
    };
    let mut summaries: Vec<_> = session.frames().map(summary).collect();
    summaries.reverse();
    summaries
}

fn commit_pop(
    core: &Rc<Core>,
    session: &Rc<OpenSession>,
    retain: Retain,
    replace: bool,
    summary: Option<&str>,
) -> Result<Output> {
    let (changes, count) = session.read(|session| session.pop(retain, replace, summary))?;
    core.commit(session, Update::step("/pop", changes))?;
    let last_reply = session.read(|session| {
        let last = session.tree.get(session.head()).filter(|node| node.message.is_answer());
        last.map(|node| node.message.stop())
    });
    let brought = if count == 0 { BroughtBack::Nothing } else { BroughtBack::Messages { retain, count, last_reply } };
    Ok(Output::Popped { brought, has_replaced: replace, position: session.position() })
}
