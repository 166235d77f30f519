//! Toolsets, MCP servers and permissions.

use std::collections::BTreeSet;
use std::rc::Rc;

use anyhow::{Result, bail, ensure};

use super::run::CommandRun;
use crate::command::ToolsCommand;
use crate::engine::core::Core;
use crate::engine::models::tool_specs;
use crate::permission_mode::PermissionMode;
use crate::project::Project;
use crate::protocol::{Named, Output, Permissions, Problem, ServerOffer, ServerSummary, ToolsetSummary};
use crate::session::ToolSpec;
use crate::tool::mcp::Server;
use crate::tool::{self, Workspace};

/// The rules in force, with no approvals yet.
fn permissions(project: &Project, workspace: &Workspace, agent: Option<&str>) -> Result<Permissions> {
    let rules = project.rules(agent.as_slice())?;
    Ok(Permissions {
        rules: rules.0.iter().map(|rule| [rule.verdict.name(), &rule.text, rule.source].map(String::from)).collect(),
        project: workspace.root.display().to_string(),
        is_project_home: workspace.is_home,
        sandbox: tool::sandbox::describe(&project.isolation(), &project.config.get().sandbox),
        mode: project.config.get().permissions.mode,
        grants: Vec::new(),
        prefixes: Vec::new(),
    })
}

impl Core {
    pub fn permissions_at_start(&self, agent: Option<&str>) -> Result<Permissions> {
        permissions(&self.project, &self.project.workspace(None), agent)
    }
}

fn offer_of(server: &Server) -> ServerOffer {
    ServerOffer { tools: server.tools.len(), prompts: server.prompts.len() }
}

impl CommandRun {
    pub(super) async fn tools(&self, command: ToolsCommand) -> Result<()> {
        let session = self.session();
        match command {
            ToolsCommand::Toolsets => self.list_toolsets(),
            ToolsCommand::Load { names, select } => self.load_toolsets(&names, select)?,
            ToolsCommand::Unload(name) => self.unload_toolset(&name)?,
            ToolsCommand::List => self.print(Output::ToolList(self.tool_specs().await)),
            ToolsCommand::Info(name) => self.explain_tool(&name).await?,
            ToolsCommand::Servers => self.list_servers(),
            ToolsCommand::Connect(name) => self.connect(&name).await?,
            ToolsCommand::Disconnect(name) => self.disconnect(name)?,
            ToolsCommand::Prompts => self.list_prompts().await,
            ToolsCommand::PromptInfo(name) => self.explain_prompt(&name).await?,
            ToolsCommand::UsePrompt { name, values } => self.use_prompt(&name, values).await?,
            ToolsCommand::Skill(None) => self.list_skills(),
            ToolsCommand::Skill(Some(name)) => self.attach_skill(&name)?,
            ToolsCommand::Permissions => {
                let grants = session.grants.borrow().iter().cloned().collect();
                let rules = permissions(&session.project, &session.workspace(), self.settings().agent.as_deref())?;
                let prefixes = session.allowed_prefixes.borrow().iter().cloned().collect();
                let agents = &self.core.config().agents;
                let agent = self.settings().agent.as_deref().and_then(|name| crate::config::find(agents, name));
                let is_read_only = agent.is_some_and(|(_, agent)| agent.read_only);
                let mode = if is_read_only { PermissionMode::ReadOnly } else { session.permission_mode() };
                self.print(Output::Permissions(Permissions { mode, grants, prefixes, ..rules }));
            }
            ToolsCommand::Mode(mode) => {
                session.chosen_mode.set(mode.or(session.chosen_mode.get()));
                self.print(Output::Mode(session.permission_mode()));
            }
            ToolsCommand::Revoke => {
                self.print(Output::Revoked(session.grants.take().len() + session.allowed_prefixes.take().len()));
            }
            ToolsCommand::Jobs => self.list_jobs(),
            ToolsCommand::ShowJob(id) => self.show_job(id)?,
            ToolsCommand::StopJob(id) => self.stop_job(id).await?,
            ToolsCommand::WorktreeDiff => self.show_worktree().await?,
            ToolsCommand::WorktreeApply => self.apply_worktree().await?,
        }
        Ok(())
    }

    fn list_toolsets(&self) {
        let loaded = &self.settings().tools.toolsets;
        let summaries = tool::toolsets().iter().map(|toolset| ToolsetSummary {
            name: toolset.name.into(),
            tools: toolset.tools.iter().map(|name| name.to_string()).collect(),
            is_loaded: loaded.contains_key(toolset.name),
        });
        self.print(Output::Toolsets(summaries.collect()));
    }

    fn load_toolsets(&self, names: &[String], select: Option<Vec<String>>) -> Result<()> {
        let toolsets = names.iter().map(|name| tool::toolset(name)).collect::<Result<Vec<_>>>()?;
        let tools: Vec<&str> = toolsets.iter().flat_map(|toolset| &toolset.tools).copied().collect();
        let own_spelling = |typed: &String| {
            let tool = tools.iter().find(|tool| tool.eq_ignore_ascii_case(typed));
            tool.copied().ok_or_else(|| Problem::unknown(Named::Tool, typed, &tools))
        };
        let select: Option<Vec<&str>> = select.map(|names| names.iter().map(own_spelling).collect()).transpose()?;
        self.change_settings("/toolset load", |settings| {
            for toolset in toolsets {
                let own = |select: &Vec<&str>| {
                    select.iter().filter(|tool| toolset.tools.contains(tool)).map(|tool| tool.to_string()).collect()
                };
                settings.tools.toolsets.insert(toolset.name.into(), select.as_ref().map(own));
            }
        })?;
        self.print(Output::ToolsSet(self.settings().tools.clone()));
        self.warn_of_obstacles();
        Ok(())
    }

    fn unload_toolset(&self, name: &str) -> Result<()> {
        let name = tool::toolset(name)?.name;
        ensure!(self.settings().tools.toolsets.contains_key(name), Problem::ToolsetNotLoaded(name.into()));
        self.change_settings("/toolset unload", |settings| {
            settings.tools.toolsets.remove(name);
        })?;
        self.print(Output::ToolsSet(self.settings().tools.clone()));
        Ok(())
    }

    pub(super) async fn connect_servers(&self, names: &BTreeSet<String>) -> Vec<Rc<Server>> {
        self.core.connect_servers(&self.session(), names, |notice| self.tell(notice)).await
    }

    async fn tool_specs(&self) -> Vec<ToolSpec> {
        let tools = &self.settings().tools;
        tool_specs(tools, &self.connect_servers(&tools.servers).await, &self.core.config())
    }

    async fn explain_tool(&self, name: &str) -> Result<()> {
        let specs = self.tool_specs().await;
        let Some(spec) = specs.iter().find(|spec| spec.name.eq_ignore_ascii_case(name)) else {
            bail!(Problem::unknown(Named::ToolOfFrame, name, specs.iter().map(|spec| &spec.name)));
        };
        self.print(Output::ToolInfo(spec.clone()));
        Ok(())
    }

    fn list_servers(&self) {
        let session = self.session();
        let config = self.core.config();
        let summaries = config.mcp.keys().map(|name| ServerSummary {
            name: name.clone(),
            is_connected: self.settings().uses_server(name),
            offer: session.project.servers.running(name).map(|server| offer_of(&server)),
        });
        self.print(Output::Servers(summaries.collect()));
    }

    async fn connect(&self, name: &str) -> Result<()> {
        let session = self.session();
        session.ensure_top_is_idle()?;
        let server = session.project.servers.reconnect(name).await?;
        self.change_settings("/mcp connect", |settings| {
            settings.tools.servers.insert(server.name.clone());
            settings.prompts.servers.insert(server.name.clone());
        })?;
        self.print(Output::Connected { name: server.name.clone(), offer: offer_of(&server) });
        Ok(())
    }

    fn disconnect(&self, name: String) -> Result<()> {
        let present = self.settings();
        let connected = present.tools.servers.union(&present.prompts.servers);
        ensure!(present.uses_server(&name), Problem::unknown(Named::ConnectedServer, &name, connected));
        self.change_settings("/mcp disconnect", |settings| {
            settings.tools.servers.remove(&name);
            settings.prompts.servers.remove(&name);
        })?;
        self.print(Output::Disconnected(name));
        Ok(())
    }
}
