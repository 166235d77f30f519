//! `/prompt` and `/skill`.

use std::rc::Rc;

use anyhow::{Context as _, Result, ensure};
use regex::{Captures, Regex};
use serde_json::Map;

use super::Context;
use crate::session::{Part, one_line};
use crate::tool::mcp::{Prompt, Server};
use crate::words;

/// A template from the config, whose description is its text, or a server's prompt.
struct Offered {
    prompt: Prompt,
    server: Option<Rc<Server>>,
}

impl Offered {
    fn name(&self) -> String {
        self.server.as_ref().map_or(self.prompt.name.clone(), |server| format!("{}:{}", server.name, self.prompt.name))
    }

    fn arguments(&self) -> String {
        let shown =
            |(name, is_required): &(String, bool)| if *is_required { format!("{name}=") } else { format!("[{name}=]") };
        self.prompt.arguments.iter().map(shown).collect::<Vec<_>>().join(" ")
    }
}

fn placeholder() -> Regex {
    Regex::new(r"\{\{\s*([\w-]+)\s*\}\}").expect("a valid pattern")
}

impl Context {
    async fn offered(&self) -> Vec<Offered> {
        let (prompts, placeholder) = (self.read(|session| session.settings().prompts.clone()), placeholder());
        let template = |(name, text): (&String, &String)| {
            let names: std::collections::BTreeSet<_> =
                placeholder.captures_iter(text).map(|found| (found[1].to_owned(), true)).collect();
            Offered {
                prompt: Prompt {
                    name: name.clone(),
                    description: text.clone(),
                    arguments: names.into_iter().collect(),
                },
                server: None,
            }
        };
        let mut offered: Vec<_> =
            self.engine.config.prompts.iter().filter(|_| !prompts.hide_configured).map(template).collect();
        for server in self.engine.connect(&prompts.servers, |problem| self.notice(problem)).await {
            offered.extend(
                server.prompts.iter().map(|prompt| Offered { prompt: prompt.clone(), server: Some(server.clone()) }),
            );
        }
        offered
    }

    async fn find_prompt(&self, name: &str) -> Result<Offered> {
        let mut offered = self.offered().await;
        let index = offered
            .iter()
            .position(|offer| offer.name().eq_ignore_ascii_case(name) || offer.prompt.name.eq_ignore_ascii_case(name));
        Ok(offered
            .swap_remove(index.with_context(|| words::unknown("prompt", name, offered.iter().map(Offered::name)))?))
    }

    pub(super) async fn list_prompts(&self) {
        let table = words::columns(
            self.offered()
                .await
                .iter()
                .map(|offer| [offer.name(), offer.arguments(), one_line(&offer.prompt.description, 60)]),
        );
        self.print(if table.is_empty() {
            "This frame has no prompts; they come from [prompts] in config.toml and from MCP servers.".into()
        } else {
            table
        });
    }

    pub(super) async fn explain_prompt(&self, name: &str) -> Result<()> {
        let offer = self.find_prompt(name).await?;
        self.print(format!("/prompt use {} {}\n{}", offer.name(), offer.arguments(), offer.prompt.description));
        Ok(())
    }

    pub(super) async fn use_prompt(&self, name: &str, values: Vec<(String, String)>) -> Result<()> {
        let offer = self.find_prompt(name).await?;
        let (wanted, mut given) = (&offer.prompt.arguments, Map::new());
        for (key, value) in values {
            let known = wanted.iter().find(|(name, _)| name.eq_ignore_ascii_case(&key));
            let (key, _) =
                known.with_context(|| words::unknown("argument", &key, wanted.iter().map(|(name, _)| name)))?;
            given.insert(key.clone(), value.into());
        }
        for (key, _) in wanted.iter().filter(|(_, is_required)| *is_required) {
            ensure!(
                given.contains_key(key),
                "{key}= is missing. Usage: /prompt use {} {}",
                offer.name(),
                offer.arguments()
            );
        }
        let text = match &offer.server {
            Some(server) => self.engine.client.redact(server.prompt(&offer.prompt.name, given).await?),
            None => placeholder()
                .replace_all(&offer.prompt.description, |found: &Captures| {
                    given[&found[1]].as_str().unwrap_or_default().to_owned()
                })
                .into(),
        };
        self.send(&text)
    }

    pub(super) fn skill(&self, name: Option<String>) -> Result<()> {
        let skills = &self.engine.project.instructions().skills;
        let Some(name) = name else {
            let table =
                words::columns(skills.iter().map(|skill| [skill.name.clone(), one_line(&skill.description, 70)]));
            self.print(if table.is_empty() {
                "No skills were found; one is a file such as .agents/skills/NAME/SKILL.md.".into()
            } else {
                table
            });
            return Ok(());
        };
        let skill = skills.iter().find(|skill| skill.name.eq_ignore_ascii_case(&name));
        let skill = skill.with_context(|| words::unknown("skill", &name, skills.iter().map(|skill| &skill.name)))?;
        self.attach(vec![Part::file(&skill.path.to_string_lossy(), &skill.text)])
    }
}
