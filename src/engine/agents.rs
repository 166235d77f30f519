//! What the config, and an agent in it, make of a frame's settings.

use anyhow::Result;

use super::services::Services;
use crate::config::{AgentConfig, Config, NO_AGENT};
use crate::preferences::permission_mode::PermissionMode;
use crate::project::add_tools;
use crate::protocol::AgentSummary;
use crate::session::{ModelName, Settings, Tools};
use crate::{config, provider};

/// What a frame starts with.
pub fn configured_settings(services: &Services, model: ModelName) -> Settings {
    let config = services.config();
    let system = config.system_prompt.as_deref().map(Into::into);
    let mut settings = Settings { model, system, ..Settings::default() };
    settings.tools.toolsets.extend(config.toolsets.iter().map(|name| (name.to_lowercase(), None)));
    let connected = config.mcp.iter().filter(|(_, server)| server.autoconnect);
    settings.tools.servers.extend(connected.map(|(name, _)| name.clone()));
    settings.prompts.servers = settings.tools.servers.clone();
    settings
}

pub fn settings_of_new_session(services: &Services, agent: Option<&str>) -> Result<Settings> {
    under_agent(services, &configured_settings(services, services.default_model()), agent.unwrap_or(NO_AGENT))
}

/// In place of the earlier agent, and of what that had set.
pub fn under_agent(services: &Services, present: &Settings, name: &str) -> Result<Settings> {
    let config = services.config();
    let mut settings = Settings { agent: None, ..present.clone() };
    if let Some((_, earlier)) = present.agent.as_ref().and_then(|name| config::find(&config.agents, name)) {
        take_back(services, earlier, &mut settings);
    }
    if name.eq_ignore_ascii_case(NO_AGENT) {
        return Ok(settings);
    }
    with_agent_added(services, settings, name)
}

/// What the agent leaves open stays as it is.
pub fn with_agent_added(services: &Services, mut settings: Settings, name: &str) -> Result<Settings> {
    let config = services.config();
    let (name, agent) = config::lookup(&config.agents, "agent", name)?;
    settings.agent = Some(name.clone());
    settings.system = agent.system_prompt.as_deref().map(Into::into).or(settings.system);
    settings.think = agent.think.or(settings.think);
    if let Some(typed) = &agent.model {
        settings.model = provider::model_name(typed, &config)?;
    }
    if let Some(tools) = &agent.tools {
        settings.tools = Tools::default();
        settings.prompts.servers.clear();
        for tool in tools {
            add_tools(&mut settings, tool, &config)?;
        }
    }
    Ok(settings)
}

fn take_back(services: &Services, agent: &AgentConfig, settings: &mut Settings) {
    let usual = configured_settings(services, services.default_model());
    if agent.model.is_some() {
        settings.model = usual.model;
    }
    if agent.system_prompt.is_some() {
        settings.system = usual.system;
    }
    if agent.think.is_some() {
        settings.think = usual.think;
    }
    if agent.tools.is_some() {
        settings.tools = usual.tools;
        settings.prompts.servers = usual.prompts.servers;
    }
}

pub fn agent_summaries(services: &Services, present: &Settings) -> Vec<AgentSummary> {
    let summary = |(name, agent): (&String, &AgentConfig)| AgentSummary {
        name: name.clone(),
        model: agent.model.clone(),
        purpose: agent.description.clone().or(agent.system_prompt.clone()).unwrap_or_default(),
        is_current: present.agent.as_ref() == Some(name),
    };
    services.config().agents.iter().map(summary).collect()
}

/// A read-only agent among them overrides the session's own mode.
pub fn mode_under(config: &Config, agents: &[String], own: PermissionMode) -> PermissionMode {
    let is_read_only = |name: &String| config::find(&config.agents, name).is_some_and(|(_, agent)| agent.read_only);
    if agents.iter().any(is_read_only) { PermissionMode::ReadOnly } else { own }
}
