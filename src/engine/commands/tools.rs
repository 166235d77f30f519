//! Toolsets, MCP servers and permissions.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result, ensure};

use super::Context;
use crate::command::Tools;
use crate::config::Config;
use crate::session::{ToolSpec, one_line};
use crate::tool::{self, Rules, Workspace};
use crate::words;

/// The rules in force, strictest first, with where each came from.
pub fn permissions(rules: &Rules, config: &Config, workspace: &Workspace) -> String {
    let reading = if workspace.is_home { "ask" } else { "allow" };
    let defaults = [
        (reading, "reading inside the project"),
        ("ask", "reading secrets, or outside the project"),
        ("ask", "writes, shell commands and MCP calls"),
    ];
    let own = rules.0.iter().map(|rule| [rule.verdict.name(), &rule.text, rule.source].map(String::from));
    let table = words::columns(own.chain(defaults.map(|(verdict, what)| [verdict, what, "default"].map(String::from))));
    format!(
        "{table}\nProject: {}\nSandbox: {}",
        workspace.root.display(),
        tool::shell::describe(&config.sandbox, workspace)
    )
}

impl Context {
    pub(super) async fn tools(&self, command: Tools) -> Result<()> {
        let (engine, settings) = (&self.engine, self.read(|session| session.top().settings.clone()));
        let mark = |is_on: bool, name: &str| format!("{} {name}", if is_on { '*' } else { ' ' });
        match command {
            Tools::Toolsets => self.print(words::columns(tool::toolsets().iter().map(|toolset| {
                [mark(settings.tools.toolsets.contains_key(toolset.name), toolset.name), toolset.tools.join(", ")]
            }))),
            Tools::Load { name, select } => {
                let toolset = tool::toolset(&name)?;
                let known = |name: &String| {
                    toolset
                        .tools
                        .iter()
                        .find(|tool| tool.eq_ignore_ascii_case(name))
                        .map(|tool| (*tool).into())
                        .with_context(|| words::unknown("tool", name, &toolset.tools))
                };
                let select =
                    select.map(|names| names.iter().map(known).collect::<Result<BTreeSet<String>>>()).transpose()?;
                self.adjust("/toolset load", |settings| {
                    drop(settings.tools.toolsets.insert(toolset.name.into(), select))
                })?;
                self.print_tools();
                engine.forewarn(&self.seat);
            }
            Tools::Unload(name) => {
                let name = tool::toolset(&name)?.name;
                ensure!(settings.tools.toolsets.contains_key(name), "the toolset {name} is not loaded");
                self.adjust("/toolset unload", |settings| drop(settings.tools.toolsets.remove(name)))?;
                self.print_tools();
            }
            Tools::List => {
                let table = words::columns(
                    self.specs().await.iter().map(|spec| [spec.name.clone(), one_line(&spec.description, 70)]),
                );
                self.print(if table.is_empty() {
                    "This frame has no tools; /toolset load and /mcp connect add some.".into()
                } else {
                    table
                });
            }
            Tools::Info(name) => {
                let specs = self.specs().await;
                let spec = specs.iter().find(|spec| spec.name.eq_ignore_ascii_case(&name));
                let spec = spec.with_context(|| {
                    words::unknown("tool in this frame", &name, specs.iter().map(|spec| &spec.name))
                })?;
                self.print(format!("{}\n{}\n{:#}", spec.name, spec.description, spec.parameters));
            }
            Tools::Servers if engine.config.mcp.is_empty() => {
                self.print("config.toml names no MCP server; add one under [mcp.NAME].")
            }
            Tools::Servers => {
                let state = |name| {
                    engine
                        .project
                        .servers
                        .running(name)
                        .map_or("not running".into(), |server| format!("running, {}", offers(&server)))
                };
                self.print(words::columns(
                    engine.config.mcp.keys().map(|name| [mark(settings.uses_server(name), name), state(name)]),
                ));
            }
            Tools::Connect(name) => {
                self.seat.ensure_idle()?;
                let server = engine
                    .project
                    .servers
                    .reconnect(&name)
                    .await
                    .map_err(|error| anyhow::anyhow!(engine.client.redact(format!("{error:#}"))))?;
                self.adjust("/mcp connect", |settings| {
                    settings.tools.servers.insert(server.name.clone());
                    settings.prompts.servers.insert(server.name.clone());
                })?;
                self.print(format!("Connected {}: {}.", server.name, offers(&server)));
            }
            Tools::Disconnect(name) => {
                ensure!(
                    settings.uses_server(&name),
                    words::unknown("connected server", &name, settings.tools.servers.union(&settings.prompts.servers))
                );
                self.adjust("/mcp disconnect", |settings| {
                    settings.tools.servers.remove(&name);
                    settings.prompts.servers.remove(&name);
                })?;
                self.print(format!("Disconnected {name}."));
            }
            Tools::Prompts => self.list_prompts().await,
            Tools::PromptInfo(name) => self.explain_prompt(&name).await?,
            Tools::UsePrompt { name, values } => self.use_prompt(&name, values).await?,
            Tools::Skill(name) => self.skill(name)?,
            Tools::Permissions => {
                let grant = |(tool, only): &(String, Option<String>)| {
                    format!("\nAllowed for this session: {tool} {}", only.as_deref().unwrap_or("(every call)"))
                };
                let grants: String = self.seat.grants.borrow().iter().map(grant).collect();
                self.print(permissions(&engine.project.rules, &engine.config, &engine.workspace(&self.seat)) + &grants);
            }
            Tools::Revoke => {
                self.print(format!("Withdrew {}.", words::count(self.seat.grants.take().len(), "approval")))
            }
        }
        Ok(())
    }

    fn print_tools(&self) {
        self.print(format!("Tools: {}.", self.read(|session| session.settings().tools.to_string())));
    }

    async fn specs(&self) -> Vec<ToolSpec> {
        let tools = self.read(|session| session.settings().tools.clone());
        let servers = self.engine.connect(&tools.servers, |problem| self.notice(problem)).await;
        tool::specs(&tools)
            .into_iter()
            .chain(servers.iter().flat_map(|server| &server.tools).map(|(spec, _)| spec.clone()))
            .collect()
    }
}

fn offers(server: &tool::mcp::Server) -> String {
    format!("{} and {}", words::count(server.tools.len(), "tool"), words::count(server.prompts.len(), "prompt"))
}
