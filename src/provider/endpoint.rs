//! Where each provider is, and how it is authorised.

use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;

use crate::config::{CommandLine, Config, ProviderConfig};
use crate::paths::variable;
use crate::session::Api;
use crate::words;

struct BuiltIn {
    name: &'static str,
    api: Api,
    base: &'static str,
    base_variable: &'static str,
    /// The first that is set wins.
    keys: &'static [&'static str],
    needs_key: bool,
}

const fn hosted(
    name: &'static str,
    api: Api,
    base: &'static str,
    base_variable: &'static str,
    keys: &'static [&'static str],
) -> BuiltIn {
    BuiltIn { name, api, base, base_variable, keys, needs_key: true }
}

const BUILT_IN: [BuiltIn; 10] = [
    hosted(
        "anthropic",
        Api::Anthropic,
        "https://api.anthropic.com",
        "ANTHROPIC_BASE_URL",
        &["ANTHROPIC_API_KEY", BEARER_TOKEN],
    ),
    hosted("openai", Api::OpenaiResponses, "https://api.openai.com/v1", "OPENAI_BASE_URL", &["OPENAI_API_KEY"]),
    hosted(
        "gemini",
        Api::Gemini,
        "https://generativelanguage.googleapis.com",
        "GOOGLE_GEMINI_BASE_URL",
        &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
    ),
    hosted("openrouter", Api::OpenaiChat, "https://openrouter.ai/api/v1", "", &["OPENROUTER_API_KEY"]),
    hosted("groq", Api::OpenaiChat, "https://api.groq.com/openai/v1", "", &["GROQ_API_KEY"]),
    hosted("deepseek", Api::OpenaiChat, "https://api.deepseek.com", "", &["DEEPSEEK_API_KEY"]),
    hosted("azure", Api::OpenaiChat, "", "AZURE_OPENAI_ENDPOINT", &["AZURE_OPENAI_API_KEY"]),
    BuiltIn { needs_key: false, ..hosted("ollama", Api::OpenaiChat, "http://127.0.0.1:11434/v1", "OLLAMA_HOST", &[]) },
    BuiltIn {
        needs_key: false,
        ..hosted("llamacpp", Api::OpenaiChat, "http://127.0.0.1:9931/v1", "", &["LLAMA_API_KEY"])
    },
    BuiltIn { needs_key: false, ..hosted("local", Api::Local, "", "", &[]) },
];
const BEARER_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";
const AZURE_VERSION: &str = "2024-10-21";

fn built_in(name: &str) -> Option<&'static BuiltIn> {
    BUILT_IN.iter().find(|known| known.name == name)
}

pub fn provider_names(config: &Config) -> Vec<&str> {
    let configured = config.providers.keys().map(String::as_str).filter(|name| built_in(name).is_none());
    BUILT_IN.iter().map(|known| known.name).chain(configured).collect()
}

/// Every variable that may hold a provider's key.
pub(super) fn key_variables(config: &Config) -> impl Iterator<Item = &str> {
    let configured = config.providers.values().filter_map(|provider| provider.api_key_env.as_deref());
    BUILT_IN.iter().flat_map(|known| known.keys.iter().copied()).chain(configured)
}

pub fn check_provider(name: &str, provider: &ProviderConfig) -> Result<()> {
    ensure!(
        name != "local" && provider.api != Some(Api::Local),
        "`local` is the in-process model, and cannot be configured as a provider"
    );
    ensure!(!name.is_empty() && !name.contains([':', ' ']), "a provider's name cannot hold a colon or a space");
    ensure!(provider.base_url.is_some() || built_in(name).is_some(), "base_url is missing");
    ensure!(
        provider.api_key_env.is_none() || provider.api_key_command.is_none(),
        "give api_key_env or api_key_command, not both"
    );
    let is_variable = |name: &String| {
        !name.is_empty() && name.len() < 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    ensure!(
        provider.api_key_env.as_ref().is_none_or(is_variable),
        "api_key_env is the name of a variable, not the key itself"
    );
    provider.base_url.iter().try_for_each(|base| address(base).map(drop).context("base_url"))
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
    match host.contains("://") {
        true => format!("{host}/v1"),
        false => format!(
            "http://{}{host}{}/v1",
            if host.starts_with(':') { "127.0.0.1" } else { "" },
            if has_port { "" } else { ":11434" }
        ),
    }
}

#[derive(Clone, Debug)]
pub struct Endpoint {
    pub name: String,
    pub api: Api,
    base: String,
    pub(super) key_variables: Vec<String>,
    pub(super) key_command: Option<CommandLine>,
    needs_key: bool,
}

impl Endpoint {
    pub fn new(name: &str, config: &Config) -> Result<Self> {
        let (known, own) = (built_in(name), config.providers.get(name));
        if known.is_none() && own.is_none() {
            bail!(words::unknown("provider", name, provider_names(config)));
        }
        let own = own.cloned().unwrap_or_default();
        let from_variable =
            known.filter(|known| !known.base_variable.is_empty()).and_then(|known| variable(known.base_variable));
        let moved = own.base_url.or(from_variable.map(|base| if name == "ollama" { ollama_base(&base) } else { base }));
        let is_gateway = moved
            .as_ref()
            .is_some_and(|base| name != "azure" && known.is_none_or(|known| base.trim_end_matches('/') != known.base));
        let usual_api = known.map(|known| known.api).filter(|api| !(is_gateway && *api == Api::OpenaiResponses));
        Ok(Self {
            name: name.into(),
            api: own.api.or(usual_api).unwrap_or_default(),
            base: moved.unwrap_or_else(|| known.map_or("", |known| known.base).into()),
            needs_key: own.api_key_env.is_some() || known.is_some_and(|known| known.needs_key && !is_gateway),
            key_variables: match own.api_key_env {
                Some(name) => vec![name],
                None => known.into_iter().flat_map(|known| known.keys).map(|name| (*name).into()).collect(),
            },
            key_command: own.api_key_command,
        })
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
        let source = built_in(&self.name).map_or("base_url", |known| known.base_variable);
        ensure!(!self.base.is_empty(), "{} needs an address: set {source}", self.name);
        address(&self.base).with_context(|| source.to_owned())
    }

    pub(super) fn url(&self, model: &str) -> Result<Url> {
        let mut url = self.base()?;
        let last = url.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        let version = |name| (!last.starts_with("v1")).then_some(name);
        let is_deployment = self.name == "azure" && self.api == Api::OpenaiChat && version("").is_some();
        let method = format!("{}:streamGenerateContent", model.trim_start_matches("models/"));
        let path: Vec<&str> = match self.api {
            _ if is_deployment => vec!["openai", "deployments", model, "chat", "completions"],
            Api::OpenaiChat | Api::Local => vec!["chat", "completions"],
            Api::OpenaiResponses => vec!["responses"],
            Api::Anthropic => version("v1").into_iter().chain(["messages"]).collect(),
            Api::Gemini => version("v1beta").into_iter().chain(["models", &method]).collect(),
        };
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        if is_deployment {
            url.query_pairs_mut()
                .append_pair("api-version", &variable("OPENAI_API_VERSION").unwrap_or(AZURE_VERSION.into()));
        } else if self.api == Api::Gemini {
            url.query_pairs_mut().append_pair("alt", "sse");
        }
        Ok(url)
    }

    pub(super) fn key_header(&self, key: &str) -> (&'static str, String) {
        match self.api {
            _ if self.name == "azure" => ("api-key", key.into()),
            Api::Anthropic if self.key_variable().is_none_or(|(name, _)| name != BEARER_TOKEN) => {
                ("x-api-key", key.into())
            }
            Api::Gemini => ("x-goog-api-key", key.into()),
            _ => ("authorization", format!("Bearer {key}")),
        }
    }
}
