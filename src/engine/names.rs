//! The values that an argument can take, for Tab.

use std::collections::BTreeSet;

use super::Engine;
use crate::command::Kind;
use crate::provider;
use crate::tool;

impl Engine {
    /// `typed` is the start of the value, which only a path needs.
    pub fn names(&self, kind: Kind, typed: &str) -> Vec<String> {
        let (config, settings) = (&self.config, self.current().read(|session| session.top().settings.clone()));
        let running = |names: &BTreeSet<String>| {
            names.iter().filter_map(|name| self.project.servers.running(name)).collect::<Vec<_>>()
        };
        let mut names = BTreeSet::new();
        match kind {
            Kind::Command => names.extend(config.macros.keys().cloned()),
            Kind::SystemPrompt => names.extend(config.system_prompts.keys().cloned()),
            Kind::Server => names.extend(config.mcp.keys().cloned()),
            Kind::Toolset => names.extend(tool::toolsets().iter().map(|toolset| toolset.name.to_owned())),
            Kind::Skill => names.extend(self.project.instructions().skills.iter().map(|skill| skill.name.clone())),
            Kind::Model if typed.contains(':') => names.extend(provider::usable_models(config, true)),
            Kind::Model => names.extend(
                config
                    .models
                    .keys()
                    .cloned()
                    .chain(provider::provider_names(config).iter().map(|name| format!("{name}:"))),
            ),
            Kind::Session => {
                names.extend(self.seats().iter().map(|seat| seat.name().to_string()));
                names.extend(
                    self.library
                        .list(false)
                        .into_iter()
                        .flatten()
                        .filter(|entry| !entry.is_child)
                        .map(|entry| entry.name),
                );
            }
            Kind::Tool => {
                names.extend(tool::toolsets().iter().flat_map(|toolset| &toolset.tools).map(|name| (*name).to_owned()));
                names.extend(
                    running(&settings.tools.servers)
                        .iter()
                        .flat_map(|server| &server.tools)
                        .map(|(spec, _)| spec.name.clone()),
                );
            }
            Kind::Prompt => {
                names.extend(config.prompts.keys().cloned());
                names.extend(
                    running(&settings.prompts.servers)
                        .iter()
                        .flat_map(|server| &server.prompts)
                        .map(|prompt| prompt.name.clone()),
                );
            }
            Kind::Path => {
                let (folder, start) = typed.split_at(typed.rfind('/').map_or(0, |index| index + 1));
                for file in self.paths.resolve(folder).read_dir().into_iter().flatten().flatten() {
                    let name = file
                        .file_name()
                        .into_string()
                        .ok()
                        .filter(|name| start.starts_with('.') || !name.starts_with('.'));
                    names.extend(
                        name.map(|name| format!("{folder}{name}{}", if file.path().is_dir() { "/" } else { "" })),
                    );
                }
            }
            Kind::Word | Kind::Number | Kind::YesNo | Kind::Choice(_) => {}
        }
        names.into_iter().collect()
    }
}
