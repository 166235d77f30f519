//! The model, the agent, the system prompt, the context and its cost.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::run::CommandRun;
use crate::command::Chat;
use crate::engine::compact::Occasion;
use crate::engine::model_request::ReplyBranch;
use crate::engine::open_session::Update;
use crate::protocol::{Finished, Notice, Output, Problem, Screen};
use crate::provider::Model;
use crate::session::{Keep, Session, Think};
use crate::store::unfinished::ReplyUse;

impl CommandRun {
    pub(super) async fn chat(&self, command: Chat) -> Result<()> {
        let config = &self.core.config();
        let settings = self.settings();
        match command {
            Chat::Model(None) if self.has_screen() => {
                self.open_screen(Screen::Models(self.core.model_choices(settings.model.clone())));
            }
            Chat::Model(None) => self.print(Output::Model(settings.model.clone())),
            Chat::Model(Some(typed)) => self.set_model(&typed)?,
            Chat::Agent(None) => self.print(Output::Agents(self.core.agent_summaries(&settings))),
            Chat::Agent(Some(name)) => self.set_agent(&name)?,
            Chat::System(None) => self.print(Output::SystemPrompt(settings.system.clone())),
            Chat::System(text) => self.set_system(text)?,
            Chat::UseSystemPrompt(None) => self.set_system(None)?,
            Chat::UseSystemPrompt(Some(name)) => self.set_system(Some(config.system_prompt(&name)?))?,
            Chat::SystemPrompts => self.print(Output::SystemPrompts(config.system_prompts.clone())),
            Chat::ShowThink => self.print(Output::Think(self.model()?.think(settings.think))),
            Chat::Think(level) => self.set_think(level)?,
            Chat::FoldReasoning(folds) => self.print(Output::FoldReasoning(folds)),
            Chat::Retry(model) => self.retry(model)?,
            Chat::Compact(focus) => self.compact(focus)?,
            Chat::Usage => self.print(Output::Usage {
                by_model: self.read(|session| session.spent.clone()),
                total: self.read(Session::total),
                context: self.core.context_on_top(&self.session()),
            }),
            Chat::Context => self.show_context()?,
            Chat::LatestUsage => self.print(Output::LatestUsage {
                usage: self.read(Session::latest_usage),
                context: self.core.context_on_top(&self.session()),
            }),
        }
        Ok(())
    }

    pub(super) fn model(&self) -> Result<Model> {
        Model::new(&self.settings().model, &self.core.config())
    }

    /// Where a server has yet to start, its tools are not known, and the request tells of the loss.
    pub(super) fn warn_of_cache_loss(&self) {
        let (session, settings) = (self.session(), self.settings());
        let are_tools_known = settings.tools.servers.iter().all(|name| session.project.servers.running(name).is_some());
        let is_unused = self.read(|session| session.requests.is_empty());
        if is_unused || !are_tools_known || session.job_in_view().is_some() {
            return;
        }
        let Ok(model) = self.model() else { return };
        let setup = session.setup_as_it_stands(&settings, &model).into();
        if let Some((notice, _)) = self.core.notice_of_cache_loss(&session, &model, &setup, self.read(Session::head)) {
            self.tell(notice);
        }
    }

    fn print_setting(&self, output: Output) {
        self.print(output);
        if self.session().job_in_view().is_some() {
            self.print(Output::AppliesFromNextTurn);
        }
    }

    fn set_model(&self, typed: &str) -> Result<()> {
        let model = self.model_name(typed)?;
        self.change_settings_of_next_turn("/model", |settings| settings.model = model.clone())?;
        self.print_setting(Output::ModelSet(model));
        self.warn_of_obstacles();
        Ok(())
    }

    fn set_agent(&self, name: &str) -> Result<()> {
        let changed = self.core.under_agent(&self.settings(), name)?;
        self.change_settings_of_next_turn("/agent", |settings| *settings = changed.clone())?;
        self.print_setting(Output::AgentSet(changed));
        self.warn_of_obstacles();
        Ok(())
    }

    fn set_system(&self, text: Option<String>) -> Result<()> {
        let text: Option<Arc<str>> = text.map(Into::into);
        self.change_settings_of_next_turn("/system", |settings| settings.system = text.clone())?;
        self.print_setting(Output::SystemPromptSet(text));
        Ok(())
    }

    fn set_think(&self, level: Option<Think>) -> Result<()> {
        self.change_settings_of_next_turn("/think", |settings| settings.think = level)?;
        self.print_setting(Output::ThinkSet(level));
        if level.is_some() && !self.model()?.may_think {
            self.tell(Notice::DoesNotReason(self.settings().model.clone()));
        }
        Ok(())
    }

    fn compact(&self, focus: Option<String>) -> Result<()> {
        const KEEP: Keep = Keep::Exchanges(1);
        let has_any =
            self.read(|session| session.compaction(session.head(), KEEP).is_some_and(|cut| !cut.summarised.is_empty()));
        ensure!(has_any, Problem::NothingToCompact);
        self.start(async move |job| {
            let head = job.read_frame(|frame| frame.head);
            let mut branch = ReplyBranch::new(job.own_model().await?, head, ReplyUse::History);
            let (setup, _) = job.prepare(&branch.model).await?;
            let changes = job.compact(&mut branch, &setup, KEEP, Occasion::Asked { focus: focus.as_deref() }).await?;
            job.keep(Update::step("/compact", changes))?;
            Ok(Finished::default())
        })
    }
}
