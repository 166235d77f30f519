//! The values that an argument can take, for Tab.

use std::cell::Cell;
use std::collections::BTreeSet;

use super::core::Core;
use super::models::tool_specs;
use super::open_session::OpenSession;
use crate::command::{self, Completion, ValueKind};
use crate::paths::Paths;
use crate::session::Tools;
use crate::{files, provider, tool};

impl Core {
    pub(super) async fn complete(&self, session: &OpenSession, line: &str) -> Completion {
        let wants_sessions = Cell::new(false);
        let completion = command::complete(line, |kind, typed| {
            wants_sessions.update(|wants| wants || kind == ValueKind::Session);
            self.names(session, kind, typed).into_iter().collect()
        });
        if !wants_sessions.get() {
            return completion;
        }
        // Only now is the index worth asking.
        let stored = self.stored(false).await.unwrap_or_default();
        command::complete(line, |kind, typed| {
            let mut names = self.names(session, kind, typed);
            names.extend(stored.iter().filter(|stored| !stored.is_child).map(|stored| stored.name.clone()));
            names.into_iter().collect()
        })
    }

    /// `typed` is the start of the value.
    fn names(&self, session: &OpenSession, kind: ValueKind, typed: &str) -> BTreeSet<String> {
        let config = &self.config;
        let project = &session.project;
        let settings = session.read(|session| session.top().settings.clone());
        let running = |names: &BTreeSet<String>| -> Vec<_> {
            names.iter().filter_map(|name| project.servers.running(name)).collect()
        };
        match kind {
            ValueKind::Command => config.macros.keys().cloned().collect(),
            ValueKind::SystemPrompt => config.system_prompts.keys().cloned().collect(),
            ValueKind::Server => config.mcp.keys().cloned().collect(),
            ValueKind::Toolset => tool::toolsets().iter().map(|toolset| toolset.name.into()).collect(),
            ValueKind::Skill => project.instructions().skills.iter().map(|skill| skill.name.clone()).collect(),
            ValueKind::Session => self.open_sessions().iter().map(|open| open.name().to_string()).collect(),
            ValueKind::Path => paths_from(typed, &project.paths),
            ValueKind::Model if typed.contains(':') => provider::usable_models(config, true).into_iter().collect(),
            ValueKind::Model => {
                let providers = provider::provider_names(config).into_iter().map(|name| format!("{name}:"));
                config.models.keys().cloned().chain(providers).collect()
            }
            ValueKind::Tool => {
                let built_in = tool::toolsets().iter().flat_map(|toolset| &toolset.tools).map(|name| name.to_string());
                let served = tool_specs(&Tools::default(), &running(&settings.tools.servers));
                built_in.chain(served.into_iter().map(|spec| spec.name)).collect()
            }
            ValueKind::Prompt => {
                let servers = running(&settings.prompts.servers);
                let served = servers.iter().flat_map(|server| &server.prompts).map(|prompt| prompt.name.clone());
                config.prompts.keys().cloned().chain(served).collect()
            }
            ValueKind::Word | ValueKind::Number | ValueKind::YesNo | ValueKind::Choice(_) => BTreeSet::new(),
        }
    }
}

fn paths_from(typed: &str, paths: &Paths) -> BTreeSet<String> {
    let (folder, start) = typed.split_at(typed.rfind('/').map_or(0, |index| index + 1));
    let mut found = BTreeSet::new();
    for entry in files::entries(&paths.resolve(folder)) {
        let Ok(name) = entry.file_name().into_string() else { continue };
        if start.starts_with('.') || !name.starts_with('.') {
            found.insert(format!("{folder}{name}{}", if entry.path().is_dir() { "/" } else { "" }));
        }
    }
    found
}
