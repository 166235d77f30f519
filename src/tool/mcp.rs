//! MCP servers from the user's config: started when first needed, and shared by the frames that name them.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use rmcp::model::{CallToolRequestParams, GetPromptRequestParams, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RoleClient, RunningService};
use rmcp::transport::streamable_http_client::{StreamableHttpClientTransport, StreamableHttpClientTransportConfig};
use serde::Serialize;
use serde_json::{Map, Value};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::ChildStderr;

use super::Rules;
use super::process::{self, Group, PROXIES};
use crate::config::{Config, McpConfig, lookup, seconds};
use crate::provider::api::tool_name;
use crate::session::{Outcome, ToolSpec, one_line};
use crate::{files, paths};

#[derive(Clone)]
pub struct Prompt {
    pub name: String,
    pub description: String,
    /// Each with whether it is required.
    pub arguments: Vec<(String, bool)>,
}

pub struct Server {
    pub name: String,
    /// Each with the server's own name for it.
    pub tools: Vec<(ToolSpec, String)>,
    pub prompts: Vec<Prompt>,
    service: RunningService<RoleClient, ()>,
    limit: Duration,
    _group: Option<Group>,
    _temporary_folder: Option<TempDir>,
}

pub struct Servers {
    config: Rc<Config>,
    rules: Arc<Rules>,
    /// Holds the folder that each server starts in. Without it, they start in temporary ones.
    folders: Option<PathBuf>,
    running: RefCell<HashMap<String, Rc<Server>>>,
    /// Those that ran out of time, so that not every turn waits for them again.
    silent: RefCell<HashSet<String>>,
    /// One lock a server, so that two sessions do not both start it.
    starting: BTreeMap<String, tokio::sync::Mutex<()>>,
}

impl Servers {
    pub fn new(config: Rc<Config>, rules: Arc<Rules>, folders: Option<PathBuf>) -> Self {
        let starting = config.mcp.keys().map(|name| (name.clone(), tokio::sync::Mutex::default())).collect();
        Self { config, rules, folders, running: RefCell::default(), silent: RefCell::default(), starting }
    }

    pub fn running(&self, name: &str) -> Option<Rc<Server>> {
        self.running.borrow().get(name).filter(|server| !server.service.is_transport_closed()).cloned()
    }

    /// Also tries a server that did not answer before.
    pub async fn reconnect(&self, name: &str) -> Result<Rc<Server>> {
        self.silent.borrow_mut().retain(|silent| !silent.eq_ignore_ascii_case(name));
        self.connect(name).await
    }

    pub async fn connect(&self, name: &str) -> Result<Rc<Server>> {
        let (name, wanted) = lookup(&self.config.mcp, "MCP server", name)?;
        let _alone = self.starting[name].lock().await;
        if let Some(server) = self.running(name) {
            return Ok(server);
        }
        ensure!(
            !self.silent.borrow().contains(name),
            "the MCP server {name} did not answer earlier; `/mcp connect {name}` tries again"
        );
        let (limit, last_words) = (self.config.limits.mcp_start_seconds, Rc::new(RefCell::new(String::new())));
        let (folder, temporary_folder) = self.folder_for(name, wanted)?;
        let starting = start(name, wanted, &folder, &self.config, last_words.clone());
        let started = crate::time_limit::within(seconds(limit), starting).await;
        self.silent.borrow_mut().extend(started.is_err().then(|| name.clone()));
        let started = started.unwrap_or_else(|_| Err(anyhow!("it did not answer within {limit} s")));
        let server = started.map_err(|error| {
            let advice = folder_advice(wanted, &self.config.folder);
            anyhow!("the MCP server {name} cannot be reached: {error:#}{}{advice}", last_words.borrow())
        })?;
        let tools: Vec<&str> = server.tools.iter().map(|(spec, _)| spec.name.as_str()).collect();
        self.rules.check_server(name, &tools)?;
        let server = Rc::new(Server { _temporary_folder: temporary_folder, ..server });
        self.running.borrow_mut().insert(name.clone(), server.clone());
        Ok(server)
    }

    /// A server that is given `.` must find neither a project's files nor digress's own there.
    fn folder_for(&self, name: &str, wanted: &McpConfig) -> Result<(PathBuf, Option<TempDir>)> {
        if wanted.cwd.is_some() || wanted.command.is_none() {
            return Ok((paths::resolve(Path::new(""), wanted.cwd.as_deref().unwrap_or(".")), None));
        }
        let Some(folders) = &self.folders else {
            let folder = tempfile::tempdir().context("cannot make a folder for the MCP server")?;
            return Ok((folder.path().into(), Some(folder)));
        };
        let folder = folders.join(tool_name(name));
        files::private_folder(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        Ok((folder, None))
    }

    /// Ends the servers that are not `wanted`.
    pub fn keep(&self, wanted: impl Fn(&str) -> bool) {
        self.running.borrow_mut().retain(|name, _| wanted(name));
    }
}

/// Names the setting, if the server seems to have looked for a file beside config.toml.
fn folder_advice(wanted: &McpConfig, config_folder: &Path) -> String {
    let is_beside_config = |word: &String| {
        let path = Path::new(word);
        path.is_relative()
            && (config_folder.join(path).is_file() || config_folder.join(path).with_extension("py").is_file())
    };
    if wanted.cwd.is_some() || !wanted.command.iter().chain(&wanted.args).any(is_beside_config) {
        return String::new();
    }
    format!(
        ". It starts in a folder of its own; `cwd = {:?}` starts it beside config.toml",
        config_folder.display().to_string()
    )
}

async fn start(
    name: &str,
    wanted: &McpConfig,
    folder: &Path,
    config: &Config,
    last_words: Rc<RefCell<String>>,
) -> Result<Server> {
    let lifecycle = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    };
    let (service, group) = if let Some(program) = &wanted.command {
        let mut command = process::command(program, PROXIES);
        command
            .current_dir(folder)
            .args(&wanted.args)
            .envs(&wanted.env)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().with_context(|| format!("cannot run {program}"))?;
        let (group, pipes) =
            (Group::of(&child), child.stdout.take().zip(child.stdin.take()).context("it has no pipes")?);
        let errors = child.stderr.take().context("it has no pipes")?;
        tokio::task::spawn_local(async move { tokio::join!(remember_last_line(errors, last_words), child.wait()) });
        (().serve_with_lifecycle(pipes, lifecycle).await?, Some(group))
    } else {
        let url = reqwest::Url::parse(wanted.url.as_deref().unwrap_or_default()).context("its url")?;
        let mut settings = StreamableHttpClientTransportConfig::with_uri(url.as_str());
        if let Some(variable) = &wanted.auth_env {
            settings =
                settings.auth_header(paths::variable(variable).with_context(|| format!("{variable} is not set"))?);
        }
        let transport =
            StreamableHttpClientTransport::with_client(crate::provider::http_client(&url, config).build()?, settings);
        (().serve_with_lifecycle(transport, lifecycle).await?, None)
    };
    let offers = json(&service.peer_info())["capabilities"].take();
    let tools = if offers["tools"].is_null() { Value::Null } else { json(&service.list_all_tools().await?) };
    let prompts = if offers["prompts"].is_null() { Value::Null } else { json(&service.list_all_prompts().await?) };
    let mut named = BTreeMap::new();
    for tool in items(&tools) {
        let own = text(&tool["name"]);
        let mut spec = ToolSpec {
            name: tool_name(&format!("{name}__{own}")),
            description: text(&tool["description"]),
            parameters: tool["inputSchema"].clone(),
        };
        if named.contains_key(&spec.name) {
            spec.name = format!("{:.55}_{:.8}", spec.name, files::digest([&own]));
        }
        named.insert(spec.name.clone(), (spec, own));
    }
    let prompt = |prompt: &Value| Prompt {
        name: text(&prompt["name"]),
        description: text(&prompt["description"]),
        arguments: items(&prompt["arguments"])
            .map(|argument| (text(&argument["name"]), argument["required"] == true))
            .collect(),
    };
    let (tools, prompts) = (named.into_values().collect(), items(&prompts).map(prompt).collect());
    Ok(Server {
        name: name.into(),
        tools,
        prompts,
        service,
        limit: seconds(config.limits.tool_seconds),
        _group: group,
        _temporary_folder: None,
    })
}

/// A server's complaints would tear the screen, but its last one explains a failure to start.
async fn remember_last_line(errors: ChildStderr, last_words: Rc<RefCell<String>>) {
    let (mut errors, mut line) = (BufReader::new(errors), Vec::new());
    while let Ok(1..) = (&mut errors).take(4096).read_until(b'\n', &mut line).await {
        if !line.trim_ascii().is_empty() {
            last_words.replace(format!(". It said: {}", one_line(&String::from_utf8_lossy(&line), 200)));
        }
        line.clear();
    }
}

impl Server {
    async fn in_time<T, E: Into<anyhow::Error>>(&self, request: impl Future<Output = Result<T, E>>) -> Result<T> {
        let answer = crate::time_limit::within(self.limit, request)
            .await
            .map_err(|_| anyhow!("no answer within {} s", self.limit.as_secs()));
        answer.and_then(|answer| answer.map_err(Into::into)).with_context(|| format!("the MCP server {}", self.name))
    }

    pub async fn call(&self, tool: &str, arguments: Map<String, Value>) -> Result<(Outcome, String)> {
        let result = json(
            &self
                .in_time(self.service.call_tool(CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments)))
                .await?,
        );
        let mut blocks: Vec<_> = items(&result["content"]).map(content).collect();
        if blocks.is_empty() {
            blocks.extend(result.get("structuredContent").map(Value::to_string));
        }
        Ok((if result["isError"] == true { Outcome::Error } else { Outcome::Ok }, blocks.join("\n")))
    }

    pub async fn prompt(&self, name: &str, arguments: Map<String, Value>) -> Result<String> {
        let result = json(
            &self.in_time(self.service.get_prompt(GetPromptRequestParams::new(name).with_arguments(arguments))).await?,
        );
        let line = |message: &Value| {
            format!(
                "{}{}",
                if message["role"] == "assistant" { "Assistant: " } else { "" },
                content(&message["content"])
            )
        };
        Ok(items(&result["messages"]).map(line).collect::<Vec<_>>().join("\n\n"))
    }
}

fn content(block: &Value) -> String {
    match block["text"].as_str().or(block["resource"]["text"].as_str()).or(block["uri"].as_str()) {
        Some(text) => text.into(),
        None => format!("[{} content is left out]", text(&block["type"])),
    }
}

/// The protocol's wire shapes change less often than the library's types.
fn json(value: &impl Serialize) -> Value {
    serde_json::to_value(value).unwrap_or_default()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}
