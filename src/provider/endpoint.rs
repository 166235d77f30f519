//! Where each provider is, and how it is authorised.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::Url;
use serde_json::{Map, Value};

use super::api::{self, ends_in_version, extend_path};
use super::presets::{BEARER_TOKEN_VARIABLES, PRESETS, Preset, preset};
use crate::config::{CommandLine, Config, ProviderConfig};
use crate::format::words;
use crate::os::paths::variable;
use crate::session::Api;

/// For the address of a deployment that names no version. Earlier ones refuse reasoning models.
const AZURE_VERSION: &str = "2025-04-01-preview";
const OLLAMA_PORT: u16 = 11434;
/// People paste the whole address of a request as a base URL.
const ENDS_OF_REQUESTS: [(&str, Api); 3] =
    [("/chat/completions", Api::OpenaiChat), ("/responses", Api::OpenaiResponses), ("/v1/messages", Api::Anthropic)];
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
    let default_port = if has_port { String::new() } else { format!(":{OLLAMA_PORT}") };
    format!("http://{default_host}{host}{default_port}/v1")
}

fn without_end_of_request(base: &str) -> Option<(String, Api)> {
    let (path, query) = base.trim().split_at(base.trim().find('?').unwrap_or(base.trim().len()));
    let strip = |(end, api): (&str, Api)| Some((path.trim_end_matches('/').strip_suffix(end)?.to_owned() + query, api));
    ENDS_OF_REQUESTS.into_iter().find_map(strip)
}

/// Azure has OpenAI's paths under `/openai/v1`. Its own are for a user who names a deployment or a version.
fn add_azure_path(url: &mut Url, api: Api, model: &str) {
    if ends_in_version(url) {
        return;
    }
    let is_deployment = url.path().contains("/deployments/");
    if api == Api::OpenaiResponses || !is_deployment {
        let resource = url.path().split("/openai").next().unwrap_or_default().to_owned();
        url.set_path(&resource);
    }
    let has_version = url.query_pairs().any(|(name, _)| name == "api-version");
    if api == Api::OpenaiResponses || !(is_deployment || has_version || variable("OPENAI_API_VERSION").is_some()) {
        url.set_query(None);
        return extend_path(url, &["openai", "v1"]);
    }
    if !is_deployment {
        extend_path(url, &["openai", "deployments", model]);
    }
    if !has_version {
        url.query_pairs_mut()
            .append_pair("api-version", &variable("OPENAI_API_VERSION").unwrap_or(AZURE_VERSION.into()));
    }
}

fn base_from_variable(preset: &Preset) -> Option<String> {
    let base = variable(preset.base_url_variable?)?;
    Some(if preset.name == "ollama" { ollama_base(&base) } else { base })
}

#[derive(Clone, Default)]
pub struct Endpoint {
    pub name: String,
    pub api: Api,
    pub(super) base: String,
    /// Where to look if nothing answers there.
    pub(super) former_base: Option<String>,
    /// The user's own, which may hold secrets.
    pub(super) headers: BTreeMap<String, String>,
    pub(super) body: Map<String, Value>,
    /// The user has chosen the API.
    pub(super) is_api_set: bool,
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
        if let Some((base, api)) = without_end_of_request(&endpoint.base) {
            endpoint.base = base;
            endpoint.api = api;
        }
        if let Some(provider) = configured {
            endpoint.is_api_set = provider.api.is_some();
            endpoint.headers = provider.headers.clone();
            endpoint.body = provider.body.clone();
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
            needs_key: preset.needs_key && !is_gateway,
            former_base: preset.former_base_url.filter(|_| !is_gateway).map(Into::into),
            is_gateway,
            ..Self::default()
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

    pub(super) fn url(&self, api: Api, model: &str) -> Result<Url> {
        let mut url = self.base()?;
        if self.name == "azure" && matches!(api, Api::OpenaiChat | Api::OpenaiResponses) {
            add_azure_path(&mut url, api, model);
        }
        (api::wire(api).complete_url)(&mut url, model);
        Ok(url)
    }

    /// An address in the server's own API.
    pub(super) fn beside_api(&self, segments: &[&str]) -> Result<Url> {
        let mut url = self.base()?;
        let root = url.path().trim_end_matches('/').trim_end_matches("/v1").to_owned();
        url.set_path(&root);
        extend_path(&mut url, segments);
        Ok(url)
    }

    pub(super) fn at_former_address(&self) -> Option<Self> {
        Some(Self { base: self.former_base.clone()?, former_base: None, ..self.clone() })
    }

    pub(super) fn is_ollama(&self) -> bool {
        let has_its_port = || self.base.contains(&format!(":{OLLAMA_PORT}"));
        self.api == Api::OpenaiChat && (self.name == "ollama" || has_its_port())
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
        let is_bearer_variable = self.key_variable().is_some_and(|(name, _)| BEARER_TOKEN_VARIABLES.contains(&name));
        // An Entra token is a JWT, whichever way it came.
        let is_entra_token = self.name == "azure" && key.starts_with("eyJ") && key.contains('.');
        let own_header = if self.name == "azure" { Some("api-key") } else { api::wire(self.api).key_header };
        match own_header {
            Some(name) if !is_bearer_variable && !is_entra_token => (name, key.into()),
            _ => ("authorization", format!("Bearer {key}")),
        }
    }
}
