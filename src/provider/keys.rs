//! Providers' keys: getting one for a request, and keeping all of them out of text.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use super::endpoint::Endpoint;
use super::extras;
use super::presets::PRESETS;
use crate::config::{CommandLine, Config, CurrentConfig, seconds};
use crate::os::files;
use crate::os::paths::variable;
use crate::os::time_limit::within;

pub const KEY_REMOVED: &str = "[key removed]";
/// Shorter values are placeholders such as `none`, and would match ordinary words.
const SHORTEST_SECRET: usize = 8;
const SHORTEST_CODE: usize = 4;
/// Longer ones, which local servers' manuals tell people to set.
const PLACEHOLDERS: [&str; 5] = ["lm-studio", "not-needed", "sk-no-key-required", "placeholder", "anything"];
/// One of these in the name of an MCP server's variable, a header or a field marks its value as a key.
const SECRET_WORDS: [&str; 6] = ["KEY", "TOKEN", "SECRET", "PASSWORD", "AUTHORIZATION", "COOKIE"];
/// The last group of a UUID has this many characters, and a date in a name has fewer.
const SHORTEST_RANDOM_RUN: usize = 12;
const AUTH_SCHEMES: [&str; 2] = ["Bearer ", "Basic "];

/// Every key that digress knew when it was made.
#[derive(Clone, Default, Hash)]
pub struct Redactor(Vec<String>);

impl Redactor {
    fn new(keys: Vec<String>, is_real: impl Fn(&str) -> bool) -> Self {
        let mut keys: Vec<String> =
            keys.iter().map(|key| key.trim()).filter(|key| is_real(key)).map(Into::into).collect();
        // One may hold another.
        keys.sort_by_key(|key| std::cmp::Reverse(key.len()));
        Self(keys)
    }

    pub fn keys(&self) -> &[String] {
        &self.0
    }

    pub fn redact(&self, mut text: String) -> String {
        for key in &self.0 {
            if text.contains(key) {
                text = text.replace(key, KEY_REMOVED);
            }
        }
        text
    }
}

pub struct ApiKeys {
    config: CurrentConfig,
    /// What each provider's `api_key_command` has printed.
    fetched: RefCell<HashMap<String, String>>,
    /// The providers whose command `fetch_all` has tried, with or without success.
    tried: RefCell<HashSet<String>>,
    /// Those that were refused, or are from before a reload. They stay secret.
    earlier: RefCell<Vec<String>>,
}

impl ApiKeys {
    pub fn new(config: CurrentConfig) -> Self {
        Self { config, fetched: RefCell::default(), tried: RefCell::default(), earlier: RefCell::default() }
    }

    pub async fn get(&self, endpoint: &Endpoint) -> Result<Option<String>> {
        let Some(command) = &endpoint.key_command else { return Ok(endpoint.key_variable().map(|(_, key)| key)) };
        if let Some(key) = self.fetched.borrow().get(&source_of(endpoint)) {
            return Ok(Some(key.clone()));
        }
        let key = run_key_command(command, &self.config.get().folder)
            .await
            .with_context(|| format!("the api_key_command of {}", endpoint.name))?;
        self.fetched.borrow_mut().insert(source_of(endpoint), key.clone());
        Ok(Some(key))
    }

    /// Tries each provider's command once, since only a known key can be masked. A request would wait for that of
    /// the provider `in_use` anyway, so only the others have a time limit.
    pub async fn fetch_all(&self, in_use: &str) {
        let config = self.config.get();
        for (name, provider) in &config.providers {
            if provider.api_key_command.is_none() || self.tried.borrow().contains(name) {
                continue;
            }
            let fetching = async { self.get(&Endpoint::new(name, &config)?).await };
            // A failure is reported by the first request that needs the key.
            if name == in_use {
                fetching.await.ok();
            } else {
                within(seconds(config.limits.hook_seconds), fetching).await.ok();
            }
            self.tried.borrow_mut().insert(name.clone());
        }
    }

    /// Makes the next request run the key's command again. Returns whether the key came from one.
    pub fn forget_fetched(&self, endpoint: &Endpoint) -> bool {
        let Some(key) = self.fetched.borrow_mut().remove(&source_of(endpoint)) else { return false };
        self.earlier.borrow_mut().push(key);
        self.tried.borrow_mut().remove(&endpoint.name);
        true
    }

    /// Call it before a reload. Every command then runs again.
    pub fn retire_all(&self) {
        let mut keys = self.all();
        keys.sort_unstable();
        keys.dedup();
        self.earlier.replace(keys);
        self.fetched.take();
        self.tried.take();
    }

    /// Whether `get` would return without running a command.
    pub fn is_at_hand(&self, endpoint: &Endpoint) -> bool {
        endpoint.key_command.is_none() || self.fetched.borrow().contains_key(&source_of(endpoint))
    }

    pub fn redactor(&self) -> Redactor {
        Redactor::new(self.all(), is_no_placeholder)
    }

    /// For a server's words, which may quote any part of a request.
    pub fn redactor_of_errors(&self) -> Redactor {
        let mut secrets = self.all();
        secrets.extend(added_values(&self.config.get()).into_iter().map(|(_, value)| value));
        let as_in_json = |secret: &String| serde_json::Value::from(&**secret).to_string().trim_matches('"').to_owned();
        secrets.extend(secrets.iter().map(as_in_json).collect::<Vec<_>>());
        Redactor::new(secrets, |secret| is_no_placeholder(secret) || is_short_code(secret))
    }

    fn all(&self) -> Vec<String> {
        let config = self.config.get();
        let servers = &config.mcp;
        let mut variables = key_variables(&config);
        variables.extend(servers.values().filter_map(|server| server.auth_env.as_deref()));
        let mut keys: Vec<String> = variables.into_iter().filter_map(variable).collect();
        let is_secret_name = |name: &str| SECRET_WORDS.iter().any(|word| name.to_uppercase().contains(word));
        for (name, value) in servers.values().flat_map(|server| &server.env) {
            if is_secret_name(name) {
                keys.push(value.clone());
            }
            for inner in value.split("${").skip(1).filter_map(|rest| rest.split(['}', ':']).next()) {
                keys.extend(
                    variable(inner)
                        .filter(|value| is_secret_name(name) || is_secret_name(inner) || looks_like_key(value)),
                );
            }
        }
        for (name, value) in servers.values().flat_map(|server| &server.headers) {
            let credential = AUTH_SCHEMES.iter().find_map(|scheme| value.strip_prefix(scheme)).unwrap_or(value);
            keys.extend((is_secret_name(name) || looks_like_key(credential)).then(|| credential.to_owned()));
        }
        for (name, value) in added_values(&config) {
            // An ordinary value, such as a model's name, must stay in the files that are read.
            if is_secret_name(name) || looks_like_key(&value) {
                keys.push(value);
            }
        }
        keys.extend(self.fetched.borrow().values().cloned());
        keys.extend(self.earlier.borrow().iter().cloned());
        keys
    }
}

/// The names of the variables that hold providers' keys.
pub fn key_variables(config: &Config) -> Vec<&str> {
    let of_presets = PRESETS.iter().flat_map(|preset| preset.key_variables).copied();
    of_presets.chain(config.providers.values().filter_map(|provider| provider.api_key_env.as_deref())).collect()
}

pub fn is_no_placeholder(key: &str) -> bool {
    key.len() >= SHORTEST_SECRET && !PLACEHOLDERS.contains(&key)
}

/// Such as a PIN. A short word or a small number would turn up in errors by chance.
fn is_short_code(value: &str) -> bool {
    let digits = value.matches(|c: char| c.is_ascii_digit()).count();
    let has_letter = value.contains(|c: char| c.is_ascii_alphabetic());
    digits > 0 && has_letter && value.len() >= SHORTEST_CODE
}

fn looks_like_key(value: &str) -> bool {
    let mut runs = value.split(|c: char| !c.is_ascii_alphanumeric());
    runs.any(|run| run.len() >= SHORTEST_RANDOM_RUN && run.contains(|c: char| c.is_ascii_digit()))
}

/// The texts in `headers` and `body` settings, each with its name.
fn added_values(config: &Config) -> Vec<(&str, String)> {
    let of_providers = config.providers.values().map(|provider| (&provider.headers, &provider.body));
    let mut values = Vec::new();
    for (headers, body) in of_providers.chain(config.models.values().map(|model| (&model.headers, &model.body))) {
        for (name, value) in headers {
            let credential = AUTH_SCHEMES.iter().find_map(|scheme| value.strip_prefix(scheme));
            values.push((name.as_str(), credential.unwrap_or(value).into()));
        }
        for (name, value) in body {
            values.extend(extras::strings(name, value));
        }
    }
    values
}

/// A turn that began before a reload must not send the new command's key to the earlier server.
fn source_of(endpoint: &Endpoint) -> String {
    format!("{} {:?}", endpoint.name, endpoint.key_command)
}

async fn run_key_command(command: &CommandLine, folder: &Path) -> Result<String> {
    let output = command.to_command(folder)?.stdin(Stdio::null()).output().await?;
    ensure!(output.status.success(), "it failed with {}", output.status);
    let printed = files::decode(&output.stdout)?;
    let key = printed.lines().map(str::trim).find(|line| !line.is_empty()).context("it printed no key")?;
    Ok(key.into())
}
