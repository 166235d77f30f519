//! A project's MCP servers: started when first needed, and shared by the frames that name them.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, ensure};
use tempfile::TempDir;

use super::connection::{Connection, LastErrorLine};
use super::server::Server;
use crate::config::{Config, CurrentConfig, McpConfig, lookup, seconds};
use crate::environment::Environment;
use crate::files;
use crate::paths::{self, Paths};
use crate::provider::tool_name;
use crate::time_limit::{Expired, within};
use crate::tool::permission::Rules;

pub struct Servers {
    config: CurrentConfig,
    environment: Environment,
    /// The user's and every agent's, whose names of tools are checked as a server starts.
    rules: RefCell<Rules>,
    /// Where a relative `cwd` setting starts.
    cwd: PathBuf,
    /// Holds the folder that each server starts in. Without it, they start in temporary ones.
    folders: Option<PathBuf>,
    running: RefCell<HashMap<String, Rc<Server>>>,
    /// Those that ran out of time, so that not every turn waits for them again.
    timed_out: RefCell<HashSet<String>>,
    /// One lock a server, so that two sessions do not both start it.
    start_locks: RefCell<HashMap<String, Rc<tokio::sync::Mutex<()>>>>,
}

impl Servers {
    pub fn new(config: CurrentConfig, environment: Environment, rules: Rules, paths: &Paths, may_write: bool) -> Self {
        Self {
            rules: rules.into(),
            start_locks: RefCell::default(),
            config,
            environment,
            cwd: paths.cwd.clone(),
            folders: may_write.then(|| paths.data.join("servers")),
            running: RefCell::default(),
            timed_out: RefCell::default(),
        }
    }

    pub fn running(&self, name: &str) -> Option<Rc<Server>> {
        self.running.borrow().get(name).filter(|server| server.is_connected()).cloned()
    }

    /// Also tries a server that did not answer before.
    pub async fn reconnect(&self, name: &str) -> Result<Rc<Server>> {
        self.timed_out.borrow_mut().retain(|other| !other.eq_ignore_ascii_case(name));
        self.connect(name).await
    }

    pub async fn connect(&self, name: &str) -> Result<Rc<Server>> {
        let config = self.config.get();
        let (name, settings) = lookup(&config.mcp, "MCP server", name)?;
        let start_lock = self.start_locks.borrow_mut().entry(name.clone()).or_default().clone();
        let _lock = start_lock.lock().await;
        if let Some(server) = self.running(name) {
            return Ok(server);
        }
        ensure!(
            !self.timed_out.borrow().contains(name),
            "the MCP server {name} did not answer earlier; `/mcp connect {name}` tries again"
        );
        let server = Rc::new(self.start(name, settings, &config).await?);
        self.rules.borrow().check_server(name, &tool_names(&server))?;
        // After a reload that has changed it meanwhile, it serves only this turn.
        if self.config.get().mcp.get(name) == Some(settings) {
            self.running.borrow_mut().insert(name.clone(), server.clone());
        }
        Ok(server)
    }

    /// After a reload. A server that has changed, or that a new rule does not fit, starts again when it is next needed.
    pub fn follow_config(&self, earlier: &Config, rules: Rules) {
        let config = self.config.get();
        self.running.borrow_mut().retain(|name, server| {
            config.mcp.get(name) == earlier.mcp.get(name) && rules.check_server(name, &tool_names(server)).is_ok()
        });
        self.timed_out.take();
        self.rules.replace(rules);
    }

    /// Ends the servers that are not `wanted`.
    pub fn keep(&self, wanted: impl Fn(&str) -> bool) {
        self.running.borrow_mut().retain(|name, _| wanted(name));
    }

    async fn start(&self, name: &str, settings: &McpConfig, config: &Config) -> Result<Server> {
        let (folder, temporary_folder) = self.folder_for(name, settings)?;
        let last_error_line = LastErrorLine::default();
        let starting = async {
            let connection = match &settings.command {
                Some(program) => {
                    Connection::to_program(program, settings, &folder, &self.environment, last_error_line.clone())
                        .await?
                }
                None => Connection::to_address(settings, config, &self.environment).await?,
            };
            Server::new(name, connection, seconds(config.limits.tool_seconds), temporary_folder).await
        };
        let limit = config.limits.mcp_start_seconds;
        let cause = match within(seconds(limit), starting).await {
            Ok(Ok(server)) => return Ok(server),
            Ok(Err(error)) => format!("{error:#}"),
            Err(Expired) => {
                self.timed_out.borrow_mut().insert(name.into());
                format!("it did not answer within {limit} s")
            }
        };
        tracing::warn!(server = name, timed_out = self.timed_out.borrow().contains(name), "MCP server did not start");
        let quote = last_error_line.take().map(|line| format!(". It said: {line}")).unwrap_or_default();
        let advice = folder_advice(settings, &config.folder);
        Err(anyhow!("the MCP server {name} cannot be reached: {cause}{quote}{advice}"))
    }

    /// A server that is given `.` must find neither a project's files nor digress's own there.
    fn folder_for(&self, name: &str, settings: &McpConfig) -> Result<(PathBuf, Option<TempDir>)> {
        if settings.cwd.is_some() || settings.command.is_none() {
            return Ok((paths::resolve(&self.cwd, settings.cwd.as_deref().unwrap_or(".")), None));
        }
        let Some(folders) = &self.folders else {
            let folder = tempfile::tempdir().context("cannot make a folder for the MCP server")?;
            return Ok((folder.path().into(), Some(folder)));
        };
        let folder = folders.join(tool_name(name));
        files::private_folder(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        Ok((folder, None))
    }
}

fn tool_names(server: &Server) -> Vec<&str> {
    server.tools.iter().map(|(spec, _)| spec.name.as_str()).collect()
}

/// Names the setting, if the server seems to have looked for a file beside config.toml.
fn folder_advice(settings: &McpConfig, config_folder: &Path) -> String {
    let is_beside_config = |word: &String| {
        let file = config_folder.join(word);
        Path::new(word).is_relative() && (file.is_file() || file.with_extension("py").is_file())
    };
    if settings.cwd.is_some() || !settings.command.iter().chain(&settings.args).any(is_beside_config) {
        return String::new();
    }
    let folder = config_folder.display().to_string();
    format!(". It starts in a folder of its own; `cwd = {folder:?}` starts it beside config.toml")
}
