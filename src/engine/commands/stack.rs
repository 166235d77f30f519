//! The stack's commands: pushing a frame, starting one afresh, and showing them all.

use anyhow::{Result, ensure};

use super::run::CommandRun;
use crate::command::Stack;
use crate::engine::open_session::Update;
use crate::engine::queue::label_of_turn;
use crate::protocol::{Activity, FrameSummary, Output, Problem, PushKind};
use crate::session::{Change, Extent, Frame, Push, RESET_STEP, Session};
use crate::store::import;

impl CommandRun {
    pub(super) async fn stack(&self, command: Stack) -> Result<()> {
        match command {
            Stack::Show => self.print(Output::Stack(self.frame_summaries())),
            Stack::Push { keep_tools, keep_prompts, keep_history, system_prompt, model, agent, back, text } => {
                let agent = agent.map(|name| self.core.under_agent(&self.settings(), &name)).transpose()?;
                let model = model.map(|typed| self.model_name(&typed)).transpose()?;
                let system = self.system_prompt_named(system_prompt)?;
                let of_child = self.settings_with(model.as_ref().or(agent.as_ref().map(|agent| &agent.model)));
                let files = self.mentioned_files(text.as_deref().unwrap_or_default(), &of_child).await?;
                self.push(Push { agent, keep_tools, keep_prompts, keep_history, system, model, back, text, files })?;
            }
            Stack::Pop { retain, replace, focus } => self.pop(retain, replace, focus).await?,
            Stack::Transform { prefix, response, replace } => {
                self.pop_and_transform(&prefix, &response, replace).await?
            }
            Stack::Aside { model, text } => self.aside(model, &text).await?,
            Stack::Digressions => self.list_digressions(),
            Stack::Reopen(number) => self.reopen(number).await?,
            Stack::Reset { system_prompt } => self.reset(self.system_prompt_named(system_prompt)?)?,
            Stack::Save { path, stack, digressions, force } => {
                let extent = Extent { whole_stack: stack, digressions, ..self.read(Session::extent) };
                self.save(&path, extent, force).await?;
            }
            Stack::Load { path, conversation: Some(wanted), salvage, .. } if wanted == "all" => {
                self.import_all(&path, salvage).await?;
            }
            Stack::Load { path, tail, conversation, salvage } => {
                self.load(&path, tail, import::Options { conversation, salvage }).await?;
            }
        }
        Ok(())
    }

    fn system_prompt_named(&self, name: Option<String>) -> Result<Option<String>> {
        name.map(|name| self.core.config().system_prompt(&name)).transpose()
    }

    fn push(&self, push: Push) -> Result<()> {
        let session = self.session();
        let is_during_turn = self.is_digressing_during_turn()?;
        ensure!(push.back.is_none() || session.job_in_view().is_none(), Problem::BackDuringReply);
        let opening = push.back.map_or(PushKind::New, PushKind::Back);
        let has_own_model = push.model.is_some() || push.agent.is_some();
        let text = push.text.clone();
        ensure!(text.as_ref().is_none_or(|text| !text.trim().is_empty()), Problem::EmptyMessage);
        let changes = self.read(|session| session.push(push, is_during_turn))?;
        let label = text.as_ref().map_or("/push".into(), |text| format!("/push, with {}", label_of_turn(text)));
        self.core.commit(&session, Update::step(&label, changes))?;
        self.print(Output::Pushed { opening, is_during_turn, position: session.position() });
        if has_own_model {
            self.warn_of_obstacles();
        }
        if let Some(text) = text {
            self.set_ticket(self.core.start_turn(&session, session.top_frame(), &text, None));
        }
        Ok(())
    }

    /// Fails if the top frame is about to be popped, since its child would then have no parent.
    pub(super) fn is_digressing_during_turn(&self) -> Result<bool> {
        let session = self.session();
        let job = session.job_on_top();
        ensure!(job.as_ref().is_none_or(|job| !job.is_popping.get()), Problem::Busy(session.name()));
        Ok(job.is_some())
    }

    fn reset(&self, system: Option<String>) -> Result<()> {
        let present = self.settings();
        let mut fresh = self.core.configured_settings(present.model.clone());
        if let Some(agent) = present.agent.as_ref().filter(|name| self.core.config().agents.contains_key(*name)) {
            fresh = self.core.with_agent_added(fresh, agent)?;
            fresh.model = present.model.clone();
        }
        if let Some(system) = system {
            fresh.system = Some(system.into());
        }
        let mut changes = vec![Change::Head(None)];
        changes.extend(present.changes_to(&fresh));
        self.change(RESET_STEP, changes)?;
        self.print(Output::Reset);
        Ok(())
    }

    fn frame_summaries(&self) -> Vec<FrameSummary> {
        let open = self.session();
        let mut activities = self.core.out_of_view(&open);
        activities.extend(open.job_in_view().map(|job| (job.turn.place, Activity::Streaming)));
        open.read(|session| {
            let summary = |frame: &Frame| FrameSummary {
                depth: frame.depth,
                settings: frame.settings.clone(),
                exchanges: session.tree.exchanges(frame.head),
                latest_prompt: session.tree.own(frame).find_map(|node| node.message.as_title()).unwrap_or_default(),
                activity: activities
                    .iter()
                    .find(|(place, _)| place.id == frame.id)
                    .map_or(Activity::Idle, |found| found.1),
            };
            let mut summaries: Vec<_> = session.frames().map(summary).collect();
            summaries.reverse();
            summaries
        })
    }
}
