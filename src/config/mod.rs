//! The user's config.toml. Nothing in a project is ever read as configuration.

mod lines;
mod programs;
mod saving;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::header::{HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::programs::{CommandLine, Hooks, HostConfig, SpaceConfig};
pub use self::saving::save_allowed;
use crate::format::words;
use crate::os::files;
use crate::preferences::permission_mode::PermissionMode;
use crate::preferences::{DisplayPreferences, KeyBindings};
use crate::session::{Api, Think};

/// Far more than anyone writes by hand.
const LARGEST_FILE: u64 = 4 * files::MIB;
/// With any of these in `body`, a request would no longer carry the conversation.
const OWN_FIELDS: [&str; 3] = ["messages", "input", "contents"];
/// What `/agent` takes for none.
pub const NO_AGENT: &str = "none";

/// The config in force. A reload reaches every clone.
#[derive(Clone)]
pub struct CurrentConfig(Rc<RefCell<Rc<Config>>>);

impl CurrentConfig {
    pub fn new(config: Config) -> Self {
        Self(Rc::new(RefCell::new(config.into())))
    }

    pub fn get(&self) -> Rc<Config> {
        self.0.borrow().clone()
    }

    /// Returns the one that was in force.
    pub fn replace(&self, config: Config) -> Rc<Config> {
        self.0.replace(config.into())
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub model: Option<String>,
    pub system_prompt: Option<String>,
    pub toolsets: Vec<String>,
    pub auto_title: bool,
    /// Leave out AGENTS.md files and skills.
    pub no_instructions: bool,
    pub limits: Limits,
    pub context: ContextConfig,
    pub providers: BTreeMap<String, ProviderConfig>,
    pub models: BTreeMap<String, ModelConfig>,
    pub agents: BTreeMap<String, AgentConfig>,
    pub system_prompts: BTreeMap<String, String>,
    pub prompts: BTreeMap<String, String>,
    pub macros: BTreeMap<String, Vec<String>>,
    pub spaces: BTreeMap<String, SpaceConfig>,
    pub hooks: Hooks,
    pub hosts: BTreeMap<String, HostConfig>,
    pub mcp: BTreeMap<String, McpConfig>,
    pub permissions: Permissions,
    pub sandbox: SandboxConfig,
    pub display: DisplayPreferences,
    keys: BTreeMap<String, String>,
    /// Where the commands in it start. In a project they would pick up its files, as `python -m` does.
    #[serde(skip)]
    pub folder: PathBuf,
    /// The file's text, to name the line of a mistake.
    #[serde(skip)]
    text: String,
}

/// Each setting is optional. It has no `allow`, since an agent may only narrow the user's rules.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentConfig {
    /// For the list, and for a model that may delegate to it.
    pub description: Option<String>,
    pub model: Option<String>,
    pub system_prompt: Option<String>,
    pub think: Option<Think>,
    /// Toolsets and MCP servers.
    pub tools: Option<Vec<String>>,
    /// It works in the permission mode `read-only`, whatever the session's is.
    pub read_only: bool,
    pub ask: Vec<String>,
    pub deny: Vec<String>,
    #[serde(skip)]
    pub is_built_in: bool,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub connect_seconds: u32,
    pub silence_seconds: u32,
    /// Read through [`Limits::progress_seconds`].
    progress_seconds: Option<u32>,
    pub retries: u32,
    pub steps: u32,
    pub turn_dollars: Option<f64>,
    pub day_dollars: Option<f64>,
    pub confirm_tokens: u32,
    pub tool_seconds: u32,
    pub mcp_start_seconds: u32,
    pub hook_seconds: u32,
    /// How long a named desk waits for a client that can answer a question.
    pub question_seconds: u32,
    /// How long its process stays without a client or work.
    pub idle_seconds: u32,
    pub local_cache_mb: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connect_seconds: 15,
            silence_seconds: 180,
            progress_seconds: None,
            retries: 3,
            steps: 200,
            turn_dollars: None,
            day_dollars: None,
            confirm_tokens: 100_000,
            tool_seconds: 120,
            mcp_start_seconds: 20,
            hook_seconds: 10,
            question_seconds: 1800,
            idle_seconds: 60,
            local_cache_mb: 2048,
        }
    }
}

impl Limits {
    /// How long a stream may send only keep-alive messages. A model can think for many minutes behind them, so by
    /// default this is far longer than silence is borne, and grows with that setting.
    pub fn progress_seconds(&self) -> u32 {
        const SILENCES: u32 = 10;
        self.progress_seconds.unwrap_or(self.silence_seconds.saturating_mul(SILENCES))
    }

    /// The name of a time or a count that is 0, and must not be.
    fn first_zero(&self) -> Option<&'static str> {
        let must_be_positive = [
            ("connect_seconds", self.connect_seconds),
            ("silence_seconds", self.silence_seconds),
            ("progress_seconds", self.progress_seconds()),
            ("steps", self.steps),
            ("confirm_tokens", self.confirm_tokens),
            ("tool_seconds", self.tool_seconds),
            ("mcp_start_seconds", self.mcp_start_seconds),
            ("hook_seconds", self.hook_seconds),
            ("idle_seconds", self.idle_seconds),
        ];
        must_be_positive.into_iter().find(|(_, value)| *value == 0).map(|(name, _)| name)
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct ContextConfig {
    pub trim: bool,
    /// In tokens. Below this, or half the window if that is less, a warm cache is never rewritten.
    pub trim_above: u64,
    /// How many of the newest tool results are never trimmed.
    pub keep: usize,
    pub cache: CacheChoice,
}

impl Default for ContextConfig {
    fn default() -> Self {
        Self { trim: true, trim_above: 100_000, keep: 10, cache: CacheChoice::Auto }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub enum CacheChoice {
    #[serde(rename = "auto")]
    Auto,
    #[serde(rename = "5m")]
    FiveMinutes,
    #[serde(rename = "1h")]
    AnHour,
}

pub fn seconds(count: u32) -> std::time::Duration {
    std::time::Duration::from_secs(count.into())
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct ProviderConfig {
    pub api: Option<Api>,
    pub base_url: Option<String>,
    pub api_key_env: Option<String>,
    pub api_key_command: Option<CommandLine>,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// Merged into each request.
    #[serde(default)]
    pub body: Map<String, Value>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct ModelConfig {
    /// Absent when the table's own name is the id.
    pub id: Option<String>,
    pub context: Option<u64>,
    pub max_output: Option<u64>,
    pub reasoning: Option<Reasoning>,
    pub temperature: Option<f64>,
    pub vision: Option<bool>,
    /// Whether it takes a PDF as a document, and not as its text.
    pub pdf: Option<bool>,
    pub price: Option<Price>,
    /// These two add to the provider's.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    #[serde(default)]
    pub body: Map<String, Value>,
}

impl ModelConfig {
    /// The first setting that is wrong, and why. `name` is that of its table.
    fn first_mistake(&self, name: &str) -> Option<(&'static str, &'static str)> {
        let has_id = self.id.as_deref().unwrap_or(name).contains(':') || self.id.as_deref() == Some("local");
        let is_in_range = self.temperature.is_none_or(|value| (0.0..=2.0).contains(&value));
        let checks = [
            (has_id, "id", "needs id = \"PROVIDER:NAME\""),
            (self.context != Some(0), "context", "context must be above 0"),
            (self.max_output != Some(0), "max_output", "max_output must be above 0"),
            (is_in_range, "temperature", "temperature must be from 0 to 2"),
        ];
        checks.into_iter().find(|(holds, ..)| !holds).map(|(_, key, cause)| (key, cause))
    }
}

/// A default effort, or only whether the model reasons.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(untagged, expecting = "true, false, or one of off, minimal, low, medium, high, xhigh, max")]
pub enum Reasoning {
    Able(bool),
    Level(Think),
}

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
    pub cache_write_1h: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct McpConfig {
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Where it starts, if not in a folder of its own; `.` is the current folder.
    pub cwd: Option<String>,
    pub url: Option<String>,
    pub auth_env: Option<String>,
    /// Give the server's tools and prompts to every new session.
    pub autoconnect: bool,
    /// An editor has named it, and has filled in every `~` and variable that it means.
    #[serde(skip)]
    pub is_literal: bool,
    /// Only an editor gives these.
    #[serde(skip)]
    pub headers: BTreeMap<String, String>,
}

/// What an editor adds to the user's config. The config wins.
#[derive(Clone, Default)]
pub struct Additions {
    pub toolsets: Vec<String>,
    pub servers: BTreeMap<String, McpConfig>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Permissions {
    pub mode: PermissionMode,
    pub allow: Vec<String>,
    pub ask: Vec<String>,
    pub deny: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxConfig {
    pub enabled: bool,
    pub network: bool,
    /// More variables to hand to shell commands.
    pub pass_env: Vec<String>,
    /// More files and folders to show, besides the system, toolchains and the project.
    pub readable: Vec<String>,
    /// The same, and commands may change them.
    pub writable: Vec<String>,
}

impl Default for SandboxConfig {
    fn default() -> Self {
        Self { enabled: true, network: false, pass_env: Vec::new(), readable: Vec::new(), writable: Vec::new() }
    }
}

impl SandboxConfig {
    /// Each as typed, after the name of its setting.
    pub fn paths(&self) -> impl Iterator<Item = (&'static str, &String)> {
        let readable = self.readable.iter().map(|typed| ("readable", typed));
        readable.chain(self.writable.iter().map(|typed| ("writable", typed)))
    }
}

/// Text in place of a table, as in `headers = "Authorization: …"`, may be a key.
fn without_mistyped_text(message: &str) -> String {
    let expected = message.strip_prefix("invalid type: string \"").and_then(|rest| rest.rsplit_once("\", expected "));
    expected.map_or(message.into(), |(_, expected)| format!("invalid type: string, expected {expected}"))
}

impl Config {
    /// Checks what the file can be checked for by itself. `project::load_config` also checks the names in it.
    pub fn read(path: &Path) -> Result<Self> {
        if !path.exists() {
            return Ok(Self::default());
        }
        let text = files::with_line_feeds(files::read_text(path, LARGEST_FILE)?);
        let config = Self::parse(&text).with_context(|| path.display().to_string())?;
        Ok(Self { folder: files::folder_of(path).into(), ..config })
    }

    pub fn parse(text: &str) -> Result<Self> {
        // The parser's own message quotes the line, which might hold a key.
        let mut config: Self = toml::from_str(text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            anyhow!("line {}: {}", files::line_at(text, offset), without_mistyped_text(error.message()))
        })?;
        config.text = text.into();
        let built_in: BTreeMap<String, AgentConfig> = toml::from_str(include_str!("built_in_agents.toml"))?;
        for (name, agent) in built_in {
            if find(&config.agents, &name).is_none() {
                config.agents.insert(name, AgentConfig { is_built_in: true, ..agent });
            }
        }
        config.check()?;
        Ok(config)
    }

    pub fn with(mut self, additions: &Additions) -> Self {
        if !additions.toolsets.is_empty() && lines::line_of(&self.text, &["toolsets"]).is_none() {
            self.toolsets.clone_from(&additions.toolsets);
        }
        for (name, server) in &additions.servers {
            self.mcp.entry(name.clone()).or_insert_with(|| server.clone());
        }
        self
    }

    fn check(&self) -> Result<()> {
        for (name, model) in &self.models {
            if let Some((key, cause)) = model.first_mistake(name) {
                bail!("{}: [models.{name}] {cause}", self.line(&["models", name, key]));
            }
        }
        for (name, model) in &self.models {
            self.check_extras(["models", name], &model.headers, &model.body)?;
        }
        for (name, provider) in &self.providers {
            self.check_extras(["providers", name], &provider.headers, &provider.body)?;
        }
        for (name, server) in &self.mcp {
            let has_one = server.command.is_some() != server.url.is_some();
            ensure!(has_one, "{}: [mcp.{name}] needs either command or url", self.line(&["mcp", name]));
        }
        for (name, host) in &self.hosts {
            let has_program = host.ssh.as_ref().is_none_or(|words| !words.is_empty());
            ensure!(has_program, "{}: [hosts.{name}] ssh names no program", self.line(&["hosts", name, "ssh"]));
        }
        if let Some(name) = self.limits.first_zero() {
            bail!("{}: [limits] {name} must be above 0", self.line(&["limits", name]));
        }
        for (name, dollars) in [("turn_dollars", self.limits.turn_dollars), ("day_dollars", self.limits.day_dollars)] {
            let is_amount = dollars.is_none_or(|dollars| dollars >= 0.0);
            ensure!(is_amount, "{}: [limits] {name} must be 0 or more", self.line(&["limits", name]));
        }
        for (setting, typed) in self.sandbox.paths() {
            let is_path = !typed.trim().is_empty() && !typed.contains('*');
            let line = || self.line(&["sandbox", setting, typed]);
            ensure!(is_path, "{}: [sandbox] {setting}: `{typed}` is no file or folder", line());
        }
        if let Some((name, _)) = find(&self.agents, NO_AGENT) {
            bail!("{}: `/agent {NO_AGENT}` leaves an agent; choose another name", self.line(&["agents", name]));
        }
        self.key_bindings().map(drop)
    }

    /// No error quotes a value, which may be a secret.
    fn check_extras(
        &self,
        table: [&str; 2],
        headers: &BTreeMap<String, String>,
        body: &Map<String, Value>,
    ) -> Result<()> {
        let place = |setting, name| {
            format!("{}: [{}] {setting}: `{name}`", self.line(&[table[0], table[1], setting, name]), table.join("."))
        };
        for (name, value) in headers {
            let is_valid = HeaderName::try_from(name).is_ok() && HeaderValue::try_from(value).is_ok();
            ensure!(is_valid, "{} or its value holds a character that cannot go into a header", place("headers", name));
        }
        for name in OWN_FIELDS {
            ensure!(!body.contains_key(name), "{} is digress's own to set", place("body", name));
        }
        Ok(())
    }

    /// Names the place of a setting, for an error. The last key may be an item of a list.
    pub fn line(&self, keys: &[&str]) -> String {
        lines::line_of(&self.text, keys).map_or_else(|| keys.join("."), |line| format!("line {line}"))
    }

    pub fn key_bindings(&self) -> Result<KeyBindings> {
        let mut bindings = KeyBindings::default();
        for (name, value) in &self.keys {
            bindings.add(name, value).with_context(|| format!("{}: [keys] {name}", self.line(&["keys", name])))?;
        }
        ensure!(
            bindings.can_send(),
            "{}: [keys] no key is left to send a line; bind one to `send`",
            self.line(&["keys"])
        );
        Ok(bindings)
    }

    pub fn system_prompt(&self, name: &str) -> Result<String> {
        Ok(lookup(&self.system_prompts, "system prompt", name)?.1.clone())
    }
}

/// Finds a named entry, preferring the exact spelling.
pub fn find<'a, T>(table: &'a BTreeMap<String, T>, name: &str) -> Option<(&'a String, &'a T)> {
    table.get_key_value(name).or_else(|| table.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)))
}

pub fn lookup<'a, T>(table: &'a BTreeMap<String, T>, kind: &str, name: &str) -> Result<(&'a String, &'a T)> {
    match find(table, name) {
        Some(entry) => Ok(entry),
        None if table.is_empty() => bail!("unknown {kind} `{name}`: config.toml defines none"),
        None => bail!(words::unknown(kind, name, table.keys())),
    }
}
