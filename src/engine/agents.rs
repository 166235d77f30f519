//! What the config, and an agent in it, make of a frame's settings.

use anyhow::Result;

use super::core::Core;
use crate::config::{self, AgentConfig, NO_AGENT};
use crate::project::add_tools;
use crate::protocol::AgentSummary;
use crate::provider;
use crate::session::{ModelName, Settings, Tools};

impl Core {
    /// What a frame starts with.
    pub(super) fn configured_settings(&self, model: ModelName) -> Settings {
        let config = self.config();
        let system = config.system_prompt.as_deref().map(Into::into);
        let mut settings = Settings { model, system, ..Settings::default() };
        settings.tools.toolsets.extend(config.toolsets.iter().map(|name| (name.to_lowercase(), None)));
        let connected = config.mcp.iter().filter(|(_, server)| server.autoconnect);
        settings.tools.servers.extend(connected.map(|(name, _)| name.clone()));
        settings.prompts.servers = settings.tools.servers.clone();
        settings
    }

    pub fn settings_of_new_session(&self, agent: Option<&str>) -> Result<Settings> {
        self.under_agent(&self.configured_settings(self.default_model()), agent.unwrap_or(NO_AGENT))
    }

    /// In place of the earlier agent, and of what that had set.
    pub(super) fn under_agent(&self, present: &Settings, name: &str) -> Result<Settings> {
        let config = self.config();
        let mut settings = Settings { agent: None, ..present.clone() };
        if let Some((_, earlier)) = present.agent.as_ref().and_then(|name| config::find(&config.agents, name)) {
            self.take_back(earlier, &mut settings);
        }
        if name.eq_ignore_ascii_case(NO_AGENT) {
            return Ok(settings);
        }
        self.with_agent_added(settings, name)
    }

    /// What the agent leaves open stays as it is.
    pub(super) fn with_agent_added(&self, mut settings: Settings, name: &str) -> Result<Settings> {
        let config = self.config();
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

    fn take_back(&self, agent: &AgentConfig, settings: &mut Settings) {
        let usual = self.configured_settings(self.default_model());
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

    pub(super) fn agent_summaries(&self, present: &Settings) -> Vec<AgentSummary> {
        let summary = |(name, agent): (&String, &AgentConfig)| AgentSummary {
            name: name.clone(),
            model: agent.model.clone(),
            purpose: agent.description.clone().or(agent.system_prompt.clone()).unwrap_or_default(),
            is_current: present.agent.as_ref() == Some(name),
        };
        self.config().agents.iter().map(summary).collect()
    }
}
