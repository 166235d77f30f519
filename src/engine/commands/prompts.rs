//! `/prompt` and `/skill`.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::LazyLock;

use anyhow::{Result, bail, ensure};
use regex::{Captures, Regex};
use serde_json::{Map, Value};

use super::run::CommandRun;
use crate::protocol::{Named, Output, Problem, PromptSummary};
use crate::session::Part;
use crate::tool::mcp::Server;

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{\{\s*([\w-]+)\s*\}\}").expect("a valid pattern"));

/// A server's prompt, or a template from the config, whose description is its text.
struct Offered {
    /// Its name starts with that of its server.
    summary: PromptSummary,
    own_name: String,
    server: Option<Rc<Server>>,
}

impl Offered {
    fn of_template(name: &str, text: &str) -> Self {
        let arguments: BTreeSet<_> = PLACEHOLDER.captures_iter(text).map(|found| (found[1].to_owned(), true)).collect();
        let summary =
            PromptSummary { name: name.into(), description: text.into(), arguments: Vec::from_iter(arguments) };
        Self { summary, own_name: name.into(), server: None }
    }

    fn of_server(server: &Rc<Server>) -> impl Iterator<Item = Self> {
        server.prompts.iter().map(|prompt| {
            let summary = PromptSummary {
                name: format!("{}:{}", server.name, prompt.name),
                description: prompt.description.clone(),
                arguments: prompt.arguments.clone(),
            };
            Self { summary, own_name: prompt.name.clone(), server: Some(server.clone()) }
        })
    }

    /// The values, under the prompt's own spelling of their names.
    fn check(&self, values: Vec<(String, String)>) -> Result<Map<String, Value>> {
        let names = || self.summary.arguments.iter().map(|(name, _)| name);
        let mut given = Map::new();
        for (key, value) in values {
            let Some(name) = names().find(|name| name.eq_ignore_ascii_case(&key)) else {
                bail!(Problem::unknown(Named::PromptArgument, &key, names()));
            };
            given.insert(name.clone(), value.into());
        }
        for (name, is_required) in &self.summary.arguments {
            let is_missing = *is_required && !given.contains_key(name);
            ensure!(!is_missing, Problem::MissingArgument { name: name.clone(), prompt: self.summary.clone() });
        }
        Ok(given)
    }
}

impl CommandRun {
    async fn offered_prompts(&self) -> Vec<Offered> {
        let prompts = &self.settings().prompts;
        let mut offered = Vec::new();
        if !prompts.hide_configured {
            offered.extend(self.core.config().prompts.iter().map(|(name, text)| Offered::of_template(name, text)));
        }
        for server in self.connect_servers(&prompts.servers).await {
            offered.extend(Offered::of_server(&server));
        }
        offered
    }

    async fn find_prompt(&self, name: &str) -> Result<Offered> {
        let mut offered = self.offered_prompts().await;
        let is_meant = |offer: &Offered| {
            offer.summary.name.eq_ignore_ascii_case(name) || offer.own_name.eq_ignore_ascii_case(name)
        };
        match offered.iter().position(is_meant) {
            Some(index) => Ok(offered.swap_remove(index)),
            None => bail!(Problem::unknown(Named::Prompt, name, offered.iter().map(|offer| &offer.summary.name))),
        }
    }

    pub(super) async fn list_prompts(&self) {
        self.print(Output::Prompts(self.offered_prompts().await.into_iter().map(|offer| offer.summary).collect()));
    }

    pub(super) async fn explain_prompt(&self, name: &str) -> Result<()> {
        self.print(Output::PromptInfo(self.find_prompt(name).await?.summary));
        Ok(())
    }

    pub(super) async fn use_prompt(&self, name: &str, values: Vec<(String, String)>) -> Result<()> {
        let offer = self.find_prompt(name).await?;
        let given = offer.check(values)?;
        let text = match &offer.server {
            Some(server) => self.mask(&self.settings()).await?.apply(server.prompt(&offer.own_name, given).await?),
            None => {
                let value = |found: &Captures| given[&found[1]].as_str().unwrap_or_default().to_owned();
                PLACEHOLDER.replace_all(&offer.summary.description, value).into()
            }
        };
        self.confirm_size(&text, &[], Some(&self.session()), std::slice::from_ref(&self.settings().model)).await?;
        self.send(&text)
    }

    pub(super) fn list_skills(&self) {
        let instructions = self.session().project.instructions();
        let skills = instructions.skills.iter();
        self.print(Output::Skills(skills.map(|skill| (skill.name.clone(), skill.description.clone())).collect()));
    }

    pub(super) fn attach_skill(&self, name: &str) -> Result<()> {
        let session = self.session();
        let skills = &session.project.instructions().skills;
        let Some(skill) = skills.iter().find(|skill| skill.name.eq_ignore_ascii_case(name)) else {
            bail!(Problem::unknown(Named::Skill, name, skills.iter().map(|skill| &skill.name)));
        };
        self.attach(vec![Part::file(&skill.path.to_string_lossy(), &skill.text)])
    }
}
