//! `/session save` and `/session load`.

use std::collections::BTreeSet;

use anyhow::Result;

use super::Context;
use crate::provider::{LOCAL, Model};
use crate::session::{ModelName, Settings, one_line};
use crate::store::{import, saved};
use crate::{tool, words};

impl Context {
    pub(super) fn save(&self, typed: &str, whole_stack: bool, force: bool) -> Result<()> {
        let (path, snapshot) = (self.engine.paths.resolve(typed), self.read(|session| session.snapshot(whole_stack)));
        self.read(|session| saved::save(&path, session, &snapshot, force, &self.engine.paths))?;
        self.print(format!(
            "Saved {} in {} to {}.",
            words::count(snapshot.messages().len(), "message"),
            words::count(snapshot.frames.len(), "frame"),
            path.display()
        ));
        Ok(())
    }

    pub(super) async fn load(&self, typed: &str, tail: usize, options: import::Options) -> Result<()> {
        self.seat.ensure_idle()?;
        let path = self.engine.paths.resolve(typed);
        let mut file = tokio::task::spawn_blocking(move || import::read(&path, options)).await??;
        let (present, mut notes) = (self.read(|session| session.settings().clone()), BTreeSet::new());
        for frame in &mut file.snapshot.frames {
            let stored = std::mem::take(&mut frame.settings);
            frame.settings = match file.is_own {
                true => self.vouch_for(stored, &present.model, &mut notes),
                false => Settings {
                    model: present.model.clone(),
                    think: present.think,
                    system: stored.system.or(present.system.clone()),
                    ..stored
                },
            };
        }
        self.change("/session load", self.read(|session| session.graft(&file.snapshot)))?;

        let settings = self.read(|session| session.settings().clone());
        let (messages, frames) = (
            words::count(file.snapshot.messages().len(), "message"),
            words::count(file.snapshot.frames.len(), "frame"),
        );
        let system = settings.system.as_ref().map_or("none".into(), |system| one_line(system, 50));
        self.print(format!(
            "Loaded {messages} in {frames} ({}). Model: {}. System prompt: {system}. Tools: {}.",
            file.format, settings.model, settings.tools
        ));
        if !file.left_out.is_empty() {
            self.print(format!("Left out: {}.", import::counts(&file.left_out)));
        }
        if file.conversations > 1 {
            self.print(format!(
                "This is conversation {} of {}; conversation=N loads another.",
                options.conversation.unwrap_or(1),
                file.conversations
            ));
        }
        notes.into_iter().for_each(|note| self.print(note));
        self.engine.show_tail(&self.seat, tail);
        self.engine.connect(&settings.tools.servers, |problem| self.notice(problem)).await;
        self.engine.forewarn(&self.seat);
        Ok(())
    }

    /// Keeps of a file's settings only the names that mean something here.
    fn vouch_for(&self, mut settings: Settings, present: &ModelName, notes: &mut BTreeSet<String>) -> Settings {
        let config = &self.engine.config;
        let is_usable = |model: Model| {
            model.endpoint.check().is_ok()
                && (model.endpoint.name != LOCAL || self.engine.client.has_local(&model.name.id))
        };
        if settings.model.id != present.id && !Model::new(&settings.model, config).is_ok_and(is_usable) {
            notes.insert(format!("The file's model, {}, is not usable here.", settings.model));
            settings.model = present.clone();
        }
        settings.model.alias.take_if(|alias| {
            config.models.get(alias).is_none_or(|model| model.id.as_ref() != Some(&settings.model.id))
        });
        let mut is_known = |kind: &str, name: &str, is_known: bool| {
            notes.extend((!is_known).then(|| format!("The file names the {kind} {name}, which is unknown here.")));
            is_known
        };
        settings
            .tools
            .toolsets
            .retain(|name, _| is_known("toolset", name, tool::toolsets().iter().any(|toolset| toolset.name == name)));
        for servers in [&mut settings.tools.servers, &mut settings.prompts.servers] {
            servers.retain(|name| is_known("MCP server", name, config.mcp.contains_key(name)));
        }
        settings
    }
}
