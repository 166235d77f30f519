//! What the command line asks for, besides a session and its model. All of it is checked before any is applied.

use std::rc::Rc;

use anyhow::Result;

use super::run::CommandRun;
use crate::attach::{self, Wanted};
use crate::command::Start;
use crate::engine::json_reply::ReplySchema;
use crate::engine::open_session::Update;
use crate::engine::queue::Prompt;
use crate::project::add_tools;
use crate::session::Settings;

impl CommandRun {
    pub(super) async fn start_as_asked(&self, start: Start) -> Result<()> {
        let session = self.session();
        let settings = self.settings_for(&start)?;
        let schema = start.schema.map(ReplySchema::new).transpose()?.map(Rc::new);
        let mut attachments = Vec::new();
        if !start.files.is_empty() {
            attachments = self.gather(&start.files, Wanted::Named, &settings).await?;
        }
        for (name, content) in start.contents {
            attachments.push(attach::given_part(&name, content, &self.mask(&settings).await?)?);
        }
        attachments.extend(schema.as_ref().map(|schema| schema.as_attachment()));

        let changes = self.settings().changes_to(&settings);
        if !changes.is_empty() {
            // Staged, so that a session in which nothing is said leaves no file.
            session.stage(Update::step("the options of the command line", changes));
        }
        match start.text {
            Some(text) => {
                self.warn_if_blind(&attachments);
                let prompt = Prompt { text: &text, attachments, schema };
                self.set_ticket(self.core.send(&session, prompt)?.ticket);
            }
            None if attachments.is_empty() => {}
            None => self.attach(attachments)?,
        }
        Ok(())
    }

    /// The other options win over the agent.
    fn settings_for(&self, start: &Start) -> Result<Settings> {
        let present = self.settings();
        let mut settings = match &start.agent {
            Some(name) => self.core.under_agent(&present, name)?,
            None => (*present).clone(),
        };
        if self.client.has_named_model.get() {
            settings.model = present.model.clone();
        }
        if let Some(text) = &start.system {
            settings.system = (!text.trim().is_empty()).then(|| text.as_str().into());
        }
        for name in &start.tools {
            add_tools(&mut settings, name, &self.core.config())?;
        }
        settings.tools.servers.extend(start.servers.iter().cloned());
        settings.prompts.servers.extend(start.servers.iter().cloned());
        Ok(settings)
    }
}
