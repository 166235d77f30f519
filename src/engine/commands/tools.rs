//! Toolsets, MCP servers and permissions.

use anyhow::{Result, bail, ensure};

use super::run::Run;
use super::{jobs, prompts, worktree};
use crate::command::ToolsCommand;
use crate::engine::agents;
use crate::engine::services::Services;
use crate::engine::setup::tool_specs;
use crate::engine::state::engine_state::State;
use crate::format::words;
use crate::preferences::permission_mode::PermissionMode;
use crate::project::Project;
use crate::protocol::{Error, Output, Permissions, ServerOffer, ServerSummary, ToolsetSummary};
use crate::render;
use crate::session::{Settings, ToolSpec};
use crate::tool;
use crate::tool::Workspace;
use crate::tool::mcp::McpServer;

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

pub fn permissions_at_start(services: &Services, agent: Option<&str>) -> Result<Permissions> {
    permissions(&services.project, &services.project.workspace(None), agent)
}

fn offer_of(server: &McpServer) -> ServerOffer {
    ServerOffer { tools: server.tools.len(), prompts: server.prompts.len() }
}

pub async fn tools(run: &Run, command: ToolsCommand) -> Result<()> {
    match command {
        ToolsCommand::Toolsets => list_toolsets(run),
        ToolsCommand::Load { names, select } => {
            run.with(move |state, run| load_toolsets(state, run, &names, select)).await?
        }
        ToolsCommand::Unload(name) => run.with(move |state, run| unload_toolset(state, run, &name)).await?,
        ToolsCommand::List => run.print(Output::ToolList(offered_tools(run).await?)),
        ToolsCommand::Info(name) => explain_tool(run, &name).await?,
        ToolsCommand::Servers => list_servers(run),
        ToolsCommand::Connect(name) => connect(run, &name).await?,
        ToolsCommand::Disconnect(name) => run.with(|state, run| disconnect(state, run, name)).await?,
        ToolsCommand::Prompts => prompts::list_prompts(run).await?,
        ToolsCommand::PromptInfo(name) => prompts::explain_prompt(run, &name).await?,
        ToolsCommand::UsePrompt { name, values } => prompts::use_prompt(run, &name, values).await?,
        ToolsCommand::Skill(None) => prompts::list_skills(run),
        ToolsCommand::Skill(Some(name)) => run.with(move |state, run| prompts::attach_skill(state, run, &name)).await?,
        ToolsCommand::Permissions => run.with(show_permissions).await?,
        ToolsCommand::Mode(mode) => run.with(move |state, run| set_mode(state, run, mode)).await,
        ToolsCommand::Revoke => run.with(revoke).await,
        ToolsCommand::Jobs => jobs::list_jobs(run),
        ToolsCommand::ShowJob(id) => jobs::show_job(run, id)?,
        ToolsCommand::StopJob(id) => jobs::stop_job(run, id).await?,
        ToolsCommand::WorktreeDiff => worktree::show_worktree(run).await?,
        ToolsCommand::WorktreeApply => worktree::apply_worktree(run).await?,
    }
    Ok(())
}

fn list_toolsets(run: &Run) {
    let loaded = &run.settings().tools.toolsets;
    let summaries = tool::toolsets().iter().map(|toolset| ToolsetSummary {
        name: toolset.name.into(),
        tools: toolset.tools.iter().map(|name| name.to_string()).collect(),
        is_loaded: loaded.contains_key(toolset.name),
    });
    run.print(Output::Toolsets(summaries.collect()));
}

fn load_toolsets(state: &mut State, run: &Run, names: &[String], select: Option<Vec<String>>) -> Result<()> {
    let toolsets = names.iter().map(|name| tool::toolset(name)).collect::<Result<Vec<_>>>()?;
    let tools: Vec<&str> = toolsets.iter().flat_map(|toolset| &toolset.tools).copied().collect();
    let own_spelling = |typed: &String| {
        let tool = tools.iter().find(|tool| tool.eq_ignore_ascii_case(typed));
        tool.copied().ok_or_else(|| Error::unknown("tool", typed, &tools))
    };
    let select: Option<Vec<&str>> = select.map(|names| names.iter().map(own_spelling).collect()).transpose()?;
    run.change_settings(state, "/toolset load", |settings| {
        for toolset in toolsets {
            let own = |select: &Vec<&str>| {
                select.iter().filter(|tool| toolset.tools.contains(tool)).map(|tool| tool.to_string()).collect()
            };
            settings.tools.toolsets.insert(toolset.name.into(), select.as_ref().map(own));
        }
    })?;
    run.print(format!("Tools: {}.", run.settings().tools));
    run.warn_of_obstacles();
    Ok(())
}

fn unload_toolset(state: &mut State, run: &Run, name: &str) -> Result<()> {
    let name = tool::toolset(name)?.name;
    let is_loaded = run.settings().tools.toolsets.contains_key(name);
    ensure!(is_loaded, Error::invalid(format!("the toolset {name} is not loaded")));
    run.change_settings(state, "/toolset unload", |settings| {
        settings.tools.toolsets.remove(name);
    })?;
    run.print(format!("Tools: {}.", run.settings().tools));
    Ok(())
}

async fn offered_tools(run: &Run) -> Result<Vec<ToolSpec>> {
    let tools = &run.settings().tools;
    Ok(tool_specs(tools, &prompts::connect_servers(run, &tools.servers).await?, &run.services.config()))
}

async fn explain_tool(run: &Run, name: &str) -> Result<()> {
    let specs = offered_tools(run).await?;
    let Some(spec) = specs.iter().find(|spec| spec.name.eq_ignore_ascii_case(name)) else {
        bail!(Error::unknown("tool in this frame", name, specs.iter().map(|spec| &spec.name)));
    };
    run.print(Output::Lines(format!("{}\n{}\n{:#}", spec.name, spec.description, spec.parameters)));
    Ok(())
}

fn list_servers(run: &Run) {
    let session = run.session();
    let config = run.services.config();
    let summaries = config.mcp.keys().map(|name| ServerSummary {
        name: name.clone(),
        is_connected: run.settings().uses_server(name),
        offer: session.project.servers.running(name).map(|server| offer_of(&server)),
    });
    run.print(Output::Servers(summaries.collect()));
}

async fn connect(run: &Run, name: &str) -> Result<()> {
    run.with(|state, run| state[&run.session()].ensure_top_is_idle()).await?;
    let server = run.wait(run.services.project.servers.reconnect(name)).await??;
    let name = server.name.clone();
    let add = |settings: &mut Settings| {
        settings.tools.servers.insert(name.clone());
        settings.prompts.servers.insert(name);
    };
    run.with(|state, run| run.change_settings(state, "/mcp connect", add)).await?;
    run.print(format!("Connected {}: {}.", server.name, render::reports::offer(offer_of(&server))));
    Ok(())
}

fn disconnect(state: &mut State, run: &Run, name: String) -> Result<()> {
    let present = run.settings();
    let connected = present.tools.servers.union(&present.prompts.servers);
    ensure!(present.uses_server(&name), Error::unknown("connected server", &name, connected));
    run.change_settings(state, "/mcp disconnect", |settings| {
        settings.tools.servers.remove(&name);
        settings.prompts.servers.remove(&name);
    })?;
    run.print(format!("Disconnected {name}."));
    Ok(())
}

fn show_permissions(state: &mut State, run: &Run) -> Result<()> {
    let (session, agent) = (run.session(), run.settings().agent.clone());
    let open = &state[&session];
    run.print(Output::Permissions(Permissions {
        mode: agents::mode_under(&run.services.config(), agent.as_slice(), open.permission_mode()),
        grants: open.grants.iter().cloned().collect(),
        prefixes: open.allowed_prefixes.iter().cloned().collect(),
        ..permissions(&session.project, &session.workspace(), agent.as_deref())?
    }));
    Ok(())
}

fn set_mode(state: &mut State, run: &Run, mode: Option<PermissionMode>) {
    let open = &mut state[&run.session()];
    open.chosen_mode = mode.or(open.chosen_mode);
    run.print(format!("The mode is {}.", render::reports::mode(open.permission_mode())));
}

fn revoke(state: &mut State, run: &Run) {
    let open = &mut state[&run.session()];
    let withdrawn = std::mem::take(&mut open.grants).len() + std::mem::take(&mut open.allowed_prefixes).len();
    run.print(format!("Withdrew {}.", words::count(withdrawn, "approval")));
}
