//! What the sessions of one project share: its paths, environment, permission rules, instructions and MCP servers.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio_util::sync::CancellationToken;

use crate::config::Config;
use crate::environment::Environment;
use crate::paths::Paths;
use crate::tool::instructions::Instructions;
use crate::tool::{self, CallContext, Rules, ToolHost, Workspace, mcp};
use crate::{command, provider};

pub struct Project {
    pub paths: Paths,
    pub config: Rc<Config>,
    pub environment: Environment,
    pub rules: Arc<Rules>,
    pub servers: mcp::Servers,
    instructions: OnceCell<Instructions>,
}

impl Project {
    /// `allowed` are the rules of `--allow`. Without `may_write`, nothing is left in digress's own folders.
    pub fn new(
        paths: Paths,
        config: Rc<Config>,
        environment: Environment,
        allowed: &[String],
        may_write: bool,
    ) -> Result<Self> {
        let rules = Arc::new(Rules::of_project(&config, allowed, tool::toolsets(), &paths.project)?);
        let servers = mcp::Servers::new(config.clone(), environment.clone(), rules.clone(), &paths, may_write);
        Ok(Self { paths, config, environment, rules, servers, instructions: OnceCell::new() })
    }

    /// Read from disk when first asked for.
    pub fn instructions(&self) -> &Instructions {
        self.instructions.get_or_init(|| {
            if self.config.no_instructions {
                return Instructions::default();
            }
            Instructions::gather(&self.paths, &self.environment, &self.rules)
        })
    }

    /// The files that tools may touch: the project's, or those of a session's worktree.
    pub fn workspace(&self, worktree: Option<&str>) -> Workspace {
        Workspace::new(&self.paths, &self.environment, worktree)
    }

    /// What the calls of one reply run in. `cancel` interrupts them.
    pub fn call_context<'a>(
        &'a self,
        worktree: Option<&str>,
        host: &'a dyn ToolHost,
        cancel: CancellationToken,
    ) -> CallContext<'a> {
        CallContext {
            workspace: self.workspace(worktree),
            config: &self.config,
            rules: &self.rules,
            servers: &self.servers,
            host,
            cancel,
        }
    }

    /// Makes a git worktree for a session, and returns its folder and its branch.
    pub async fn create_worktree(&self, session_name: &str, session_id: &str) -> Result<(String, String)> {
        tool::worktree::create(&self.paths, &self.environment, session_name, session_id).await
    }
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
        tool::toolset(name).context("toolsets")?;
    }
    for name in config.macros.keys() {
        ensure!(!command::is_reserved(name), "[macros] {name}: /{name} is a built-in command; choose another name");
    }
    for (name, provider) in &config.providers {
        provider::check_provider(name, provider).with_context(|| format!("[providers.{name}]"))?;
    }
    Rules::new(config, &[], tool::toolsets())?;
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
