//! `/prompt` and `/skill`.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::LazyLock;

use anyhow::{Result, bail};
use regex::{Captures, Regex};
use serde_json::{Map, Value};

use super::run::Run;
use super::{attach, large_message};
use crate::engine::setup;
use crate::engine::state::engine_state::State;
use crate::protocol::{Error, Output, PromptSummary};
use crate::render;
use crate::session::Part;
use crate::tool::mcp::McpServer;

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{\{\s*([\w-]+)\s*\}\}").expect("a valid pattern"));

/// A server's prompt, or a template from the config, whose description is its text.
struct Offered {
    /// Its name starts with that of its server.
    summary: PromptSummary,
    own_name: String,
    server: Option<Rc<McpServer>>,
}

impl Offered {
    fn of_template(name: &str, text: &str) -> Self {
        let arguments: BTreeSet<_> = PLACEHOLDER.captures_iter(text).map(|found| (found[1].to_owned(), true)).collect();
        let summary =
            PromptSummary { name: name.into(), description: text.into(), arguments: Vec::from_iter(arguments) };
        Self { summary, own_name: name.into(), server: None }
    }

    fn of_server(server: &Rc<McpServer>) -> impl Iterator<Item = Self> {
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
                bail!(Error::unknown("argument", &key, names()));
            };
            given.insert(name.clone(), value.into());
        }
        for (name, is_required) in &self.summary.arguments {
            let is_missing = *is_required && !given.contains_key(name);
            if is_missing {
                let usage = render::reports::prompt_usage(&self.summary);
                bail!(Error::invalid(format!("{name}= is missing")).with_hint(format!("Usage: {usage}")));
            }
        }
        Ok(given)
    }
}

async fn offered_prompts(run: &Run) -> Result<Vec<Offered>> {
    let prompts = &run.settings().prompts;
    let mut offered = Vec::new();
    if !prompts.hide_configured {
        offered.extend(run.services.config().prompts.iter().map(|(name, text)| Offered::of_template(name, text)));
    }
    for server in connect_servers(run, &prompts.servers).await? {
        offered.extend(Offered::of_server(&server));
    }
    Ok(offered)
}

async fn find_prompt(run: &Run, name: &str) -> Result<Offered> {
    let mut offered = offered_prompts(run).await?;
    let is_meant =
        |offer: &Offered| offer.summary.name.eq_ignore_ascii_case(name) || offer.own_name.eq_ignore_ascii_case(name);
    match offered.iter().position(is_meant) {
        Some(index) => Ok(offered.swap_remove(index)),
        None => bail!(Error::unknown("prompt", name, offered.iter().map(|offer| &offer.summary.name))),
    }
}

pub async fn list_prompts(run: &Run) -> Result<()> {
    run.print(Output::Prompts(offered_prompts(run).await?.into_iter().map(|offer| offer.summary).collect()));
    Ok(())
}

pub async fn explain_prompt(run: &Run, name: &str) -> Result<()> {
    let prompt = find_prompt(run, name).await?.summary;
    run.print(format!("{}\n{}", render::reports::prompt_usage(&prompt), prompt.description));
    Ok(())
}

pub async fn use_prompt(run: &Run, name: &str, values: Vec<(String, String)>) -> Result<()> {
    let offer = find_prompt(run, name).await?;
    let given = offer.check(values)?;
    let text = match &offer.server {
        Some(server) => {
            attach::mask(run, &run.settings()).await?.apply(run.wait(server.prompt(&offer.own_name, given)).await??)
        }
        None => {
            let value = |found: &Captures| given[&found[1]].as_str().unwrap_or_default().to_owned();
            PLACEHOLDER.replace_all(&offer.summary.description, value).into()
        }
    };
    large_message::confirm_size(run, &text, &[], Some(&run.session()), std::slice::from_ref(&run.settings().model))
        .await?;
    run.with(|state, run| run.send(state, &run.session(), text, Vec::new())).await.map(drop)
}

pub fn list_skills(run: &Run) {
    let instructions = run.session().project.instructions();
    let skills = instructions.skills.iter();
    run.print(Output::Skills(skills.map(|skill| (skill.name.clone(), skill.description.clone())).collect()));
}

pub fn attach_skill(state: &mut State, run: &Run, name: &str) -> Result<()> {
    let session = run.session();
    let skills = &session.project.instructions().skills;
    let Some(skill) = skills.iter().find(|skill| skill.name.eq_ignore_ascii_case(name)) else {
        bail!(Error::unknown("skill", name, skills.iter().map(|skill| &skill.name)));
    };
    attach::attach(state, run, "/attach", vec![Part::file(&skill.path.to_string_lossy(), &skill.text)])
}

pub async fn connect_servers(run: &Run, names: &BTreeSet<String>) -> Result<Vec<Rc<McpServer>>> {
    run.wait(setup::connect_servers(&run.services, names, |notice| run.tell(notice))).await
}
