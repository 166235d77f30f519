//! A project's MCP servers: started when first needed, and shared by the frames that name them.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::connection::{Handshake, McpConnection, was_refused};
use super::program::{Program, StderrTail, arguments_of};
use super::server::McpServer;
use crate::config::{Config, CurrentConfig, McpConfig, lookup, seconds};
use crate::os::environment::Environment;
use crate::os::files;
use crate::os::paths::{self, Paths};
use crate::os::time_limit::{Expired, within};
use crate::provider::tool_name;
use crate::tool::permission::Rules;

/// More than a program gets before it is killed.
const LONGEST_ENDING: Duration = Duration::from_secs(3);

pub struct Servers {
    config: CurrentConfig,
    environment: Environment,
    /// The user's and every agent's, whose names of tools are checked as a server starts.
    rules: RefCell<Rules>,
    /// Where a relative `cwd` setting starts.
    cwd: PathBuf,
    project: PathBuf,
    /// Holds the folder that each server starts in. Without it, they start in temporary ones.
    folders: Option<PathBuf>,
    running: RefCell<HashMap<String, Rc<McpServer>>>,
    /// Those that ran out of time, so that not every turn waits for them again.
    timed_out: RefCell<HashSet<String>>,
    /// One lock a server, so that two sessions do not both start it.
    start_locks: RefCell<HashMap<String, Rc<tokio::sync::Mutex<()>>>>,
    /// For each program that has been started, its end.
    endings: RefCell<Vec<CancellationToken>>,
}

impl Servers {
    pub fn new(config: CurrentConfig, environment: Environment, rules: Rules, paths: &Paths, may_write: bool) -> Self {
        Self {
            rules: rules.into(),
            start_locks: RefCell::default(),
            config,
            environment,
            cwd: paths.cwd.clone(),
            project: paths.project.clone(),
            endings: RefCell::default(),
            folders: may_write.then(|| paths.data.join("servers")),
            running: RefCell::default(),
            timed_out: RefCell::default(),
        }
    }

    pub fn running(&self, name: &str) -> Option<Rc<McpServer>> {
        self.running.borrow().get(name).filter(|server| server.is_connected()).cloned()
    }

    /// Also tries a server that did not answer before.
    pub async fn reconnect(&self, name: &str) -> Result<Rc<McpServer>> {
        self.timed_out.borrow_mut().retain(|other| !other.eq_ignore_ascii_case(name));
        self.connect(name).await
    }

    pub async fn connect(&self, name: &str) -> Result<Rc<McpServer>> {
        let config = self.config.get();
        let (name, settings) = lookup(&config.mcp, "MCP server", name)?;
        let start_lock = self.start_locks.borrow_mut().entry(name.clone()).or_default().clone();
        let _lock = start_lock.lock().await;
        let running = self.running(name);
        if let Some(server) = running.clone().filter(|server| !server.is_out_of_date()) {
            return Ok(server);
        }
        if let Some(server) = running {
            let server = Rc::new(server.listed_again().await?);
            self.running.borrow_mut().entry(name.clone()).and_modify(|known| *known = server.clone());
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

    /// Ends them all, and gives each the time to save its work.
    pub async fn end(&self) {
        self.running.take();
        for ending in self.endings.take() {
            // Something may still hold one. It then ends with the process.
            within(LONGEST_ENDING, ending.cancelled()).await.ok();
        }
    }

    async fn start(&self, name: &str, settings: &McpConfig, config: &Config) -> Result<McpServer> {
        let (folder, temporary_folder) = self.folder_for(name, settings)?;
        let last_words = StderrTail::default();
        let open = async |handshake| {
            if settings.command.is_none() {
                return McpConnection::to_address(settings, config, &self.environment, handshake).await;
            }
            let (program, pipes) =
                Program::start(settings, &folder, temporary_folder.clone(), &self.environment, &last_words)?;
            self.endings.borrow_mut().retain(|ending| !ending.is_cancelled());
            self.endings.borrow_mut().push(program.has_ended.clone());
            let connection = McpConnection::over(pipes, self.roots_for(settings, &folder), handshake).await?;
            Ok(connection.of_program(program, last_words.clone()))
        };
        let starting = async {
            // `initialize` goes first, since many servers exit or fall silent on anything else.
            let connection = match open(Handshake::Initialize).await {
                Err(error) if was_refused(&error) => open(Handshake::Discover).await.or(Err(error))?,
                opened => opened?,
            };
            McpServer::new(name, connection.into(), seconds(config.limits.tool_seconds)).await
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
        let quote = last_words.quote().await;
        let advice = folder_advice(settings, &config.folder);
        Err(anyhow!("the MCP server {name} cannot be reached: {cause}{quote}{advice}"))
    }

    /// Servers put these in place of the folders in their arguments, so the project must not widen what the user chose.
    fn roots_for(&self, settings: &McpConfig, folder: &Path) -> Vec<PathBuf> {
        let named: Vec<PathBuf> = arguments_of(settings)
            .filter(|word| word.starts_with(['/', '.']) || folder.join(word).is_dir())
            .map(|word| folder.join(word))
            .collect();
        let names_only_files = named.iter().all(|path| path.is_file());
        let roots = if names_only_files { vec![self.project.clone()] } else { named };
        let real = roots.into_iter().filter_map(|root| root.canonicalize().ok()).filter(|root| root.is_dir());
        real.filter(|root| !names_only_files || !paths::is_home_or_above(root)).collect()
    }

    /// A server that is given `.` must find neither a project's files nor digress's own there.
    fn folder_for(&self, name: &str, settings: &McpConfig) -> Result<(PathBuf, Option<Rc<TempDir>>)> {
        if settings.cwd.is_some() || settings.command.is_none() {
            return Ok((paths::resolve(&self.cwd, settings.cwd.as_deref().unwrap_or(".")), None));
        }
        let Some(folders) = &self.folders else {
            let folder = tempfile::tempdir().context("cannot make a folder for the MCP server")?;
            return Ok((folder.path().into(), Some(folder.into())));
        };
        let folder = folders.join(tool_name(name));
        files::private_folder(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        Ok((folder, None))
    }
}

fn tool_names(server: &McpServer) -> Vec<&str> {
    server.tools.iter().map(|tool| tool.spec.name.as_str()).collect()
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
