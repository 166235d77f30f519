//! Where each provider is, and how it is authorised.

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::Url;

use super::api::{self, ends_in_version, extend_path};
use super::presets::{BEARER_TOKEN_VARIABLE, PRESETS, Preset, preset};
use crate::config::{CommandLine, Config, ProviderConfig};
use crate::paths::variable;
use crate::session::Api;
use crate::words;

const AZURE_VERSION: &str = "2024-10-21";
/// A longer value of `api_key_env` is surely a key.
const LONGEST_VARIABLE_NAME: usize = 63;

pub fn provider_names(config: &Config) -> Vec<&str> {
    let configured = config.providers.keys().map(String::as_str).filter(|name| preset(name).is_none());
    PRESETS.iter().map(|preset| preset.name).chain(configured).collect()
}

/// An error comes with the setting that it is about, or with none if it is about the whole table.
pub fn check_provider(name: &str, provider: &ProviderConfig) -> Result<(), (&'static str, anyhow::Error)> {
    let key_variable = provider.api_key_env.as_deref();
    let is_local = name == "local" || provider.api == Some(Api::Local);
    let checks = [
        (!is_local, "", "`local` is the in-process model, and cannot be configured as a provider"),
        (!name.is_empty() && !name.contains([':', ' ']), "", "a provider's name cannot hold a colon or a space"),
        (provider.base_url.is_some() || preset(name).is_some(), "", "base_url is missing"),
        (
            key_variable.is_none() || provider.api_key_command.is_none(),
            "api_key_command",
            "give api_key_env or api_key_command, not both",
        ),
        (
            key_variable.is_none_or(is_variable_name),
            "api_key_env",
            "api_key_env is the name of a variable, not the key itself",
        ),
    ];
    if let Some((_, key, cause)) = checks.into_iter().find(|(holds, ..)| !holds) {
        return Err((key, anyhow!(cause)));
    }
    if let Some(base) = &provider.base_url {
        address(base).map_err(|error| ("base_url", error.context("base_url")))?;
    }
    Ok(())
}

fn is_variable_name(text: &str) -> bool {
    (1..=LONGEST_VARIABLE_NAME).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn address(text: &str) -> Result<Url> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.context("it must be an address that starts with http:// or https://")
}

/// An address without the parts that can hold a key.
pub fn public_address(text: &str) -> String {
    address(text)
        .map_or("no address".into(), |url| url.origin().ascii_serialization() + url.path().trim_end_matches('/'))
}

/// `OLLAMA_HOST` may lack its scheme or its port.
fn ollama_base(host: &str) -> String {
    let host = host.trim().trim_end_matches('/').trim_end_matches("/v1");
    let has_port = host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    if host.contains("://") {
        return format!("{host}/v1");
    }
    let default_host = if host.starts_with(':') { "127.0.0.1" } else { "" };
    let default_port = if has_port { "" } else { ":11434" };
    format!("http://{default_host}{host}{default_port}/v1")
}

fn base_from_variable(preset: &Preset) -> Option<String> {
    let base = variable(preset.base_url_variable?)?;
    Some(if preset.name == "ollama" { ollama_base(&base) } else { base })
}

#[derive(Clone, Debug, Default)]
pub struct Endpoint {
    pub name: String,
    pub api: Api,
    base: String,
    pub(super) key_variables: Vec<String>,
    pub(super) key_command: Option<CommandLine>,
    needs_key: bool,
    /// Another server stands in a built-in provider's place.
    pub(super) is_gateway: bool,
}

impl Endpoint {
    pub fn new(name: &str, config: &Config) -> Result<Self> {
        let configured = config.providers.get(name);
        let mut endpoint = match (preset(name), configured) {
            (Some(preset), _) => Self::of_preset(preset, configured.and_then(|provider| provider.base_url.clone())),
            (None, Some(provider)) => {
                Self { name: name.into(), base: provider.base_url.clone().unwrap_or_default(), ..Self::default() }
            }
            (None, None) => bail!(words::unknown("provider", name, provider_names(config))),
        };
        if let Some(provider) = configured {
            endpoint.api = provider.api.unwrap_or(endpoint.api);
            endpoint.key_command = provider.api_key_command.clone();
            if let Some(variable) = &provider.api_key_env {
                endpoint.key_variables = vec![variable.clone()];
                endpoint.needs_key = true;
            }
        }
        Ok(endpoint)
    }

    fn of_preset(preset: &Preset, configured_base: Option<String>) -> Self {
        let base = configured_base.or_else(|| base_from_variable(preset)).unwrap_or_else(|| preset.base_url.into());
        // A gateway in the provider's place may need no key, and few have the Responses API.
        let is_gateway = !preset.base_url.is_empty() && base.trim_end_matches('/') != preset.base_url;
        Self {
            name: preset.name.into(),
            api: if is_gateway && preset.api == Api::OpenaiResponses { Api::OpenaiChat } else { preset.api },
            base,
            key_variables: preset.key_variables.iter().map(|name| name.to_string()).collect(),
            key_command: None,
            needs_key: preset.needs_key && !is_gateway,
            is_gateway,
        }
    }

    /// The variable that holds the key, and its value.
    pub(super) fn key_variable(&self) -> Option<(&str, String)> {
        self.key_variables.iter().find_map(|name| Some((name.as_str(), variable(name)?)))
    }

    pub fn has_key(&self) -> bool {
        self.key_command.is_some() || self.key_variable().is_some()
    }

    pub fn describe(&self) -> String {
        let key = match self.key_variable() {
            _ if self.key_command.is_some() => "key from api_key_command".into(),
            Some((name, _)) => format!("key from {name}"),
            None if self.needs_key => format!("{} is not set", self.key_variables.join(" or ")),
            None => "no key".into(),
        };
        if self.api == Api::Local { "in process".into() } else { format!("{}; {key}", public_address(&self.base)) }
    }

    /// Says what is missing before this provider can be used.
    pub fn check(&self) -> Result<()> {
        if self.api == Api::Local {
            ensure!(
                cfg!(feature = "local"),
                "this build has no in-process model; set a provider's key, or choose a model with -m"
            );
            return Ok(());
        }
        ensure!(
            !self.needs_key || self.has_key(),
            "{} needs a key: set {}, or choose another model with /model",
            self.name,
            self.key_variables.join(" or ")
        );
        self.base().map(drop)
    }

    pub(super) fn base(&self) -> Result<Url> {
        let source = preset(&self.name).and_then(|preset| preset.base_url_variable).unwrap_or("base_url");
        ensure!(!self.base.is_empty(), "{} needs an address: set {source}", self.name);
        address(&self.base).with_context(|| source.to_owned())
    }

    pub(super) fn url(&self, model: &str) -> Result<Url> {
        let mut url = self.base()?;
        let is_azure_deployment = self.name == "azure" && self.api == Api::OpenaiChat && !ends_in_version(&url);
        if is_azure_deployment {
            extend_path(&mut url, &["openai", "deployments", model]);
            let version = variable("OPENAI_API_VERSION").unwrap_or(AZURE_VERSION.into());
            url.query_pairs_mut().append_pair("api-version", &version);
        }
        (api::wire(self.api).complete_url)(&mut url, model);
        Ok(url)
    }

    /// Azure lists the models that could be deployed, and not the deployments.
    pub fn has_list(&self) -> bool {
        self.api != Api::Local && self.name != "azure" && self.check().is_ok()
    }

    pub(super) fn list_url(&self) -> Result<Url> {
        let mut url = self.base()?;
        (api::wire(self.api).list_url)(&mut url);
        Ok(url)
    }

    /// The header's name and value.
    pub(super) fn key_header(&self, key: &str) -> (&'static str, String) {
        if self.name == "azure" {
            return ("api-key", key.into());
        }
        let is_bearer_token =
            self.api == Api::Anthropic && self.key_variable().is_some_and(|(name, _)| name == BEARER_TOKEN_VARIABLE);
        match api::wire(self.api).key_header {
            Some(name) if !is_bearer_token => (name, key.into()),
            _ => ("authorization", format!("Bearer {key}")),
        }
    }
}
