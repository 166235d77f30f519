//! The model, the system prompt, attachments, the context and its cost.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};

use super::run::CommandRun;
use crate::command::Chat;
use crate::engine::model_request::ReplyBranch;
use crate::engine::open_session::Update;
use crate::files::{self, MIB};
use crate::protocol::{Finished, Notice, Output, Problem};
use crate::provider::Model;
use crate::session::{Change, Image, Keep, Part, Session, Text, Think};
use crate::store::unfinished::ReplyUse;

const LARGEST_ATTACHMENT: u64 = 20 * MIB;

fn image_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

impl CommandRun {
    pub(super) async fn chat(&self, command: Chat) -> Result<()> {
        let config = &self.core.config;
        let settings = self.settings();
        match command {
            Chat::Model(None) => self.print(Output::Model(settings.model.clone())),
            Chat::Model(Some(typed)) => self.set_model(&typed)?,
            Chat::System(None) => self.print(Output::SystemPrompt(settings.system.clone())),
            Chat::System(text) => self.set_system(text)?,
            Chat::UseSystemPrompt(None) => self.set_system(None)?,
            Chat::UseSystemPrompt(Some(name)) => self.set_system(Some(config.system_prompt(&name)?))?,
            Chat::SystemPrompts => self.print(Output::SystemPrompts(config.system_prompts.clone())),
            Chat::ShowThink => self.print(Output::Think(self.model()?.think(settings.think))),
            Chat::Think(level) => self.set_think(level)?,
            Chat::Attach(paths) => self.attach_files(&paths).await?,
            Chat::Retry => {
                self.change("/retry", self.read(Session::retry)?)?;
                self.start(async |job| job.converse().await)?;
            }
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

    fn model(&self) -> Result<Model> {
        Model::new(&self.settings().model, &self.core.config)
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
            let changes = job.compact(&mut branch, &setup, KEEP, focus.as_deref()).await?;
            job.keep(Update::step("/compact", changes))?;
            Ok(Finished::default())
        })
    }

    async fn attach_files(&self, paths: &[String]) -> Result<()> {
        let session = self.session();
        session.ensure_top_is_idle()?;
        for typed in paths {
            self.core.approve_attachment(&session, typed).await?;
        }
        self.attach(paths.iter().map(|typed| self.read_attachment(typed)).collect::<Result<_>>()?)
    }

    fn read_attachment(&self, typed: &str) -> Result<Part> {
        let bytes = files::read(&self.session().project.paths.resolve(typed), LARGEST_ATTACHMENT)?;
        if let Some(media_type) = image_type(&bytes) {
            let base64 = Text::new(&BASE64_STANDARD.encode(bytes));
            return Ok(Part::Image(Box::new(Image { name: typed.into(), media_type: media_type.into(), base64 })));
        }
        let text = files::decode(&bytes).context(Problem::NotAttachable(typed.into()))?;
        ensure!(!text.contains('\0'), Problem::NotAttachable(typed.into()));
        Ok(Part::file(typed, &self.core.models.redact(text.into())))
    }

    pub(super) fn attach(&self, parts: Vec<Part>) -> Result<()> {
        let names = parts.iter().filter_map(Part::attachment).map(Into::into).collect();
        let has_image = parts.iter().any(|part| matches!(part, Part::Image(_)));
        self.change("/attach", vec![Change::Attach(parts)])?;
        self.print(Output::Attached(names));
        if has_image && self.model().is_ok_and(|model| !model.abilities.vision) {
            self.tell(Notice::CannotSeeImages);
        }
        Ok(())
    }
}
