//! What the sessions of one project share: its paths, environment, permission rules, instructions and MCP servers.

pub mod program;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use crate::config::{self, Config, CurrentConfig};
use crate::format::words;
use crate::os::environment::Environment;
use crate::os::paths::Paths;
use crate::provider;
use crate::session::{FrameId, Header, Settings};
use crate::store::Library;
use crate::tool::checkpoint::{self, Checkpoints, Recorder};
use crate::tool::instructions::Instructions;
use crate::tool::sandbox::{Isolation, Sandboxing};
use crate::tool::{self, Rules, Surroundings, Workspace, mcp};

type WorktreeAndDate = (Option<String>, jiff::civil::Date);

pub struct Project {
    pub paths: Paths,
    pub config: CurrentConfig,
    pub environment: Environment,
    pub servers: mcp::Servers,
    pub sandboxing: Sandboxing,
    pub checkpoints: Arc<Checkpoints>,
    /// The rules of `--allow`.
    allowed: Vec<String>,
    /// Without any agent's.
    rules: RefCell<Arc<Rules>>,
    instructions: RefCell<Option<Rc<Instructions>>>,
    surroundings: RefCell<HashMap<WorktreeAndDate, Rc<Surroundings>>>,
}

/// The user's rules, and those together with every agent's.
fn rules_of(config: &Config, allowed: &[String], paths: &Paths) -> Result<(Rules, Rules)> {
    let under = |agents: &[&str]| Rules::of_project(config, agents, allowed, tool::toolsets(), &paths.project);
    let own = under(&[])?;
    let with_rules = config.agents.iter().filter(|(_, agent)| !agent.ask.is_empty() || !agent.deny.is_empty());
    let agents: Vec<&str> = with_rules.map(|(name, _)| name.as_str()).collect();
    let all = if agents.is_empty() { own.clone() } else { under(&agents)? };
    Ok((own, all))
}

impl Project {
    /// Without `may_write`, nothing is left in digress's own folders.
    pub fn new(
        paths: Paths,
        config: Config,
        environment: Environment,
        allowed: &[String],
        may_write: bool,
    ) -> Result<Self> {
        let (rules, all_rules) = rules_of(&config, allowed, &paths)?;
        let config = CurrentConfig::new(config);
        Ok(Self {
            servers: mcp::Servers::new(config.clone(), environment.clone(), all_rules, &paths, may_write),
            sandboxing: Sandboxing::new(&paths, may_write),
            checkpoints: Checkpoints::new(&paths, may_write).into(),
            allowed: allowed.into(),
            rules: RefCell::new(rules.into()),
            instructions: None.into(),
            surroundings: RefCell::default(),
            paths,
            config,
            environment,
        })
    }

    /// Puts another config in force, whole or not at all.
    pub fn reconfigure(&self, config: Config) -> Result<()> {
        let (rules, all_rules) = rules_of(&config, &self.allowed, &self.paths)?;
        let earlier = self.config.replace(config);
        self.rules.replace(rules.into());
        self.instructions.take();
        self.surroundings.take();
        self.sandboxing.probe_again();
        self.servers.follow_config(&earlier, all_rules);
        Ok(())
    }

    /// Adds rules to config.toml, and puts them in force. Whatever else has changed there waits for a reload.
    pub fn save_allowed(&self, texts: &[String]) -> Result<()> {
        let mut config = (*self.config.get()).clone();
        config.permissions.allow.extend_from_slice(texts);
        let (rules, _) = rules_of(&config, &self.allowed, &self.paths)?;
        config::save_allowed(&self.paths.config_file(), texts)?;
        self.config.replace(config);
        self.rules.replace(rules.into());
        Ok(())
    }

    /// The user's rules, narrowed by those of `agents`. It fails if one has left the config, whose rules are then unknown.
    pub fn rules(&self, agents: &[&str]) -> Result<Arc<Rules>> {
        if agents.is_empty() {
            return Ok(self.rules.borrow().clone());
        }
        let config = self.config.get();
        if let Some(gone) = agents.iter().find(|name| config::find(&config.agents, name).is_none()) {
            bail!("the agent {gone} is not in config.toml, so its rules are unknown; `/agent none` goes on without it");
        }
        Ok(Rules::of_project(&config, agents, &self.allowed, tool::toolsets(), &self.paths.project)?.into())
    }

    /// Read from disk when first asked for.
    pub fn instructions(&self) -> Rc<Instructions> {
        let gather = || {
            if self.config.get().no_instructions {
                return Rc::default();
            }
            Instructions::gather(&self.paths, &self.environment, &self.rules.borrow()).into()
        };
        self.instructions.borrow_mut().get_or_insert_with(gather).clone()
    }

    pub fn surroundings(&self, worktree: Option<&str>, at: u64) -> Rc<Surroundings> {
        let time = jiff::Timestamp::from_millisecond(at as i64).unwrap_or_default();
        let date = jiff::tz::TimeZone::system().to_datetime(time).date();
        let find = || Surroundings::find(&self.workspace(worktree), date).into();
        self.surroundings.borrow_mut().entry((worktree.map(Into::into), date)).or_insert_with(find).clone()
    }

    pub fn isolation(&self) -> Isolation {
        self.sandboxing.isolation(&self.config.get().sandbox, &self.workspace(None))
    }

    /// The files that tools may touch: the project's, or those of a session's worktree.
    pub fn workspace(&self, worktree: Option<&str>) -> Workspace {
        Workspace::new(&self.paths, &self.environment, worktree)
    }

    /// For that session, in the private copy of that frame, or else in its own folder.
    pub fn recorder(&self, session: &Header, copy: Option<FrameId>) -> Result<Recorder> {
        let mut workspace = self.workspace(session.worktree.as_deref());
        if let Some(frame) = copy {
            workspace = workspace.in_copy(frame, self.checkpoints.copy_folder(&session.id, frame)?);
        }
        let rules = self.rules.borrow().clone();
        Ok(Recorder { checkpoints: self.checkpoints.clone(), session: session.id.clone(), workspace, rules })
    }

    /// Makes a git worktree for a session, and returns its folder and its branch.
    pub async fn create_worktree(&self, session_name: &str, session_id: &str) -> Result<(String, String)> {
        tool::worktree::create(&self.paths, &self.environment, session_name, session_id).await
    }
}

/// With its checkpoints, its private copies and the files that were saved for it.
pub fn delete_session(library: &Library, paths: &Paths, id: &str) -> Result<()> {
    library.delete(id)?;
    checkpoint::forget_session(paths, id).context("cannot free its checkpoints")
}

/// Reads config.toml, and checks the names in it against the tools, commands and providers that exist.
pub fn load_config(paths: &Paths) -> Result<Config> {
    let file = paths.config_file();
    let config = Config::read(&file)?;
    check_names(&config).with_context(|| file.display().to_string())?;
    Ok(config)
}

fn check_names(config: &Config) -> Result<()> {
    for name in &config.toolsets {
        tool::toolset(name).with_context(|| format!("{}: toolsets", config.line(&["toolsets", name])))?;
    }
    for (name, provider) in &config.providers {
        if let Err((key, error)) = provider::check_provider(name, provider) {
            return Err(error.context(format!("{}: [providers.{name}]", config.line(&["providers", name, key]))));
        }
    }
    for name in config.agents.keys() {
        check_agent(name, config)?;
    }
    Rules::new(config, &[], tool::toolsets())?;
    Ok(())
}

fn check_agent(name: &str, config: &Config) -> Result<()> {
    let agent = &config.agents[name];
    let place = |keys: &[&str]| format!("{}: [agents.{name}]", config.line(&[&["agents", name], keys].concat()));
    if let Some(model) = &agent.model {
        provider::model_name(model, config).with_context(|| place(&["model"]))?;
    }
    for tool in agent.tools.iter().flatten() {
        add_tools(&mut Settings::default(), tool, config).with_context(|| place(&["tools", tool]))?;
    }
    Rules::of_agent(name, config, tool::toolsets()).map(drop)
}

/// Loads the toolset, or else connects the MCP server, of that name.
pub fn add_tools(settings: &mut Settings, name: &str, config: &Config) -> Result<()> {
    if let Ok(toolset) = tool::toolset(name) {
        settings.tools.toolsets.insert(toolset.name.into(), None);
        return Ok(());
    }
    let Some((server, _)) = config::find(&config.mcp, name) else {
        let toolsets = tool::toolsets().iter().map(|toolset| toolset.name);
        bail!(words::unknown("toolset or MCP server", name, toolsets.chain(config.mcp.keys().map(String::as_str))));
    };
    settings.tools.servers.insert(server.clone());
    settings.prompts.servers.insert(server.clone());
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn the_example_config_loads() {
        let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples");
        let config = load_config(&Paths::under(&examples, examples.clone())).unwrap();
        assert_eq!(config.macros["handoff"].len(), 3);
    }
}
