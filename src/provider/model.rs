//! From a typed name to a model with its limits and price.

use anyhow::{Result, bail, ensure};

use super::{Endpoint, catalogue, provider_names};
use crate::config::{Config, ModelConfig, Price, Reasoning};
use crate::paths::variable;
use crate::session::{Abilities, Api, Cost, ModelName, Setup, Spend, Think, Usage};
use crate::words;

/// Stands for whichever in-process model the first turn settles on.
pub const LOCAL: &str = "local";
pub const LOCAL_LARGE: &str = "local:smollm2-1.7b";
pub const LOCAL_SMALL: &str = "local:smollm2-135m";
/// candle's quantised llama fails past this.
pub const LOCAL_CONTEXT: u64 = 4096;
const DEFAULTS: [(&str, &str); 3] =
    [("anthropic", "claude-sonnet-5-5"), ("openai", "gpt-6.2-sol"), ("gemini", "gemini-3.8-flash")];
/// Anthropic needs a cap, and counts a high one against the window.
const ANTHROPIC_OUTPUT: u64 = 32_000;

#[derive(Clone, Debug)]
pub struct Model {
    pub name: ModelName,
    pub endpoint: Endpoint,
    pub context: Option<u64>,
    pub max_output: Option<u64>,
    pub price: Option<Price>,
    pub abilities: Abilities,
    /// False only for a model that is known not to reason.
    pub may_think: bool,
    long_price: Option<(u64, Price)>,
    own: ModelConfig,
}

/// Resolves an alias or checks a `PROVIDER:NAME`.
pub fn model_name(typed: &str, config: &Config) -> Result<ModelName> {
    let alias =
        crate::config::find(&config.models, typed).and_then(|(alias, model)| Some((alias, model.id.as_deref()?)));
    let id = alias.map_or(typed, |(_, id)| id);
    let id = match id.split_once(':') {
        None if id.eq_ignore_ascii_case(LOCAL) => LOCAL.into(),
        None => {
            if let Some(listed) =
                catalogue::ids().find(|listed| listed.split_once(':').is_some_and(|(_, name)| name == id))
            {
                bail!("`{id}` needs its provider: did you mean `{listed}`?");
            }
            let unknown = words::unknown("model", id, config.models.keys().map(String::as_str).chain([LOCAL]));
            bail!("{unknown}, or PROVIDER:NAME with one of {}", provider_names(config).join(", "));
        }
        Some((provider, name)) => {
            let provider = provider_names(config)
                .into_iter()
                .find(|known| known.eq_ignore_ascii_case(provider))
                .unwrap_or(provider);
            Endpoint::new(provider, config)?;
            ensure!(!name.trim().is_empty(), "`{id}` lacks a model's name after the colon");
            let id = format!("{provider}:{name}");
            match provider {
                LOCAL if name.ends_with(".gguf") => {
                    format!("{LOCAL}:{}", crate::paths::resolve(&std::env::current_dir()?, name).display())
                }
                LOCAL if ![LOCAL_LARGE, LOCAL_SMALL].contains(&id.as_str()) => {
                    bail!(words::unknown("model", &id, [LOCAL_LARGE, LOCAL_SMALL, "local:PATH.gguf"]))
                }
                _ => id,
            }
        }
    };
    Ok(ModelName { id, alias: alias.map(|(alias, _)| alias.clone()) })
}

/// The model for new sessions, and the variable that chose it if the user did not.
pub fn default_model(chosen: Option<&str>, config: &Config) -> Result<(ModelName, Option<String>)> {
    if let Some(typed) =
        chosen.map(str::to_owned).or_else(|| variable("DIGRESS_MODEL")).or_else(|| config.model.clone())
    {
        return Ok((model_name(&typed, config)?, None));
    }
    for (provider, name) in DEFAULTS {
        let endpoint = Endpoint::new(provider, config)?;
        if endpoint.has_key() {
            let source = endpoint.key_variable().map_or("api_key_command", |(name, _)| name);
            return Ok((ModelName { id: format!("{provider}:{name}"), alias: None }, Some(source.into())));
        }
    }
    Ok((ModelName { id: LOCAL.into(), alias: None }, None))
}

/// Aliases, the in-process models, and the catalogue's models of each provider that is ready.
pub fn usable_models(config: &Config, everything: bool) -> Vec<String> {
    let is_ready =
        |name: &&str| everything || Endpoint::new(name, config).is_ok_and(|endpoint| endpoint.check().is_ok());
    let ready: Vec<&str> = provider_names(config).into_iter().filter(is_ready).collect();
    let listed = [LOCAL_LARGE, LOCAL_SMALL].into_iter().chain(catalogue::ids());
    let listed = listed.filter(|id| {
        id.split_once(':').is_some_and(|(provider, _)| ready.contains(&provider)) && !config.models.contains_key(*id)
    });
    config.models.keys().cloned().chain(listed.map(Into::into)).collect()
}

impl Model {
    pub fn new(name: &ModelName, config: &Config) -> Result<Self> {
        let (provider, bare) = name.id.split_once(':').unwrap_or((&name.id, ""));
        let endpoint = Endpoint::new(provider, config)?;
        let is_this = |(key, model): &(&String, &ModelConfig)| *model.id.as_ref().unwrap_or(key) == name.id;
        let by_alias = name.alias.as_ref().and_then(|alias| config.models.get_key_value(alias)).filter(is_this);
        let by_id = || config.models.get_key_value(&name.id).filter(is_this);
        let own = by_alias.or_else(by_id).map(|(_, model)| model.clone());
        // Another alias of this model knows its limits and price, but its tuning is its own.
        let own = own.or_else(|| {
            config.models.iter().find(is_this).map(|(_, model)| ModelConfig {
                reasoning: None,
                temperature: None,
                ..model.clone()
            })
        });
        let own = own.unwrap_or_default();

        let is_local = endpoint.api == Api::Local;
        let maker = match endpoint.api {
            Api::Anthropic => "anthropic",
            Api::Gemini => "gemini",
            _ => "openai",
        };
        let exact = catalogue::find(&name.id);
        // A gateway's model has its maker's limits, but not its price.
        let listed = exact.or_else(|| catalogue::find(&format!("{maker}:{bare}")));
        let reasons = match own.reasoning {
            Some(Reasoning::Able(able)) => Some(able),
            Some(Reasoning::Level(_)) => Some(true),
            None => is_local.then_some(false).or(listed.map(|listed| listed.reasons)),
        };
        let context = own.context.or(listed.and_then(|listed| listed.context));
        Ok(Self {
            name: name.clone(),
            context: if is_local { Some(context.unwrap_or(LOCAL_CONTEXT).min(LOCAL_CONTEXT)) } else { context },
            max_output: own.max_output.or(listed.and_then(|listed| listed.max_output)),
            price: own.price.or(exact.and_then(|listed| listed.price)).or(is_local.then(Price::default)),
            long_price: exact.and_then(|listed| listed.long_price).filter(|_| own.price.is_none()),
            abilities: Abilities {
                vision: !is_local && own.vision.unwrap_or(listed.is_none_or(|listed| listed.vision)),
                reasons: reasons.unwrap_or(endpoint.api == Api::OpenaiResponses),
                // A model that the catalogue lacks is taken to be newer than it.
                adaptive: listed.map_or(!is_before_effort_levels(bare), |listed| listed.adaptive),
            },
            may_think: reasons != Some(false),
            endpoint,
            own,
        })
    }

    /// The effort in force, given a frame's own.
    pub fn think(&self, chosen: Option<Think>) -> Option<Think> {
        let configured = if let Some(Reasoning::Level(level)) = self.own.reasoning { Some(level) } else { None };
        chosen.or(configured).filter(|_| self.may_think)
    }

    /// A setup with no system prompt or tools yet.
    pub fn setup(&self, think: Option<Think>, cache_key: &str) -> Setup {
        let api = self.endpoint.api;
        let required = self.max_output.filter(|_| api == Api::Anthropic).map(|most| most.min(ANTHROPIC_OUTPUT));
        Setup {
            api,
            model: self.name.id.clone(),
            max_output: self.own.max_output.or(required),
            temperature: self.own.temperature,
            think: self.think(think),
            cache_key: (self.endpoint.name == "openai" || api == Api::OpenaiResponses).then(|| cache_key.into()),
            abilities: self.abilities,
            ..Setup::default()
        }
    }

    pub fn spend(&self, usage: Option<Usage>) -> Spend {
        let cost = usage.zip(self.price).map(|(usage, price)| {
            let price = self.long_price.filter(|(from, _)| usage.input > *from).map_or(price, |(_, price)| price);
            let write_premium = if self.endpoint.api == Api::Anthropic { 1.25 } else { 1.0 };
            let fresh = usage.input.saturating_sub(usage.cached).saturating_sub(usage.written);
            let input = fresh as f64 * price.input
                + usage.cached as f64 * price.cache_read.unwrap_or(price.input)
                + usage.written as f64 * price.cache_write.unwrap_or(price.input * write_premium);
            let billionths = |millionths: f64| (millionths * 1000.0).round() as i64;
            Cost {
                paid: billionths(input + usage.output as f64 * price.output),
                saved: billionths(usage.input as f64 * price.input - input),
            }
        });
        Spend { model: self.name.id.clone(), usage, cost }
    }
}

fn is_before_effort_levels(name: &str) -> bool {
    ["claude-3", "-4-0", "-4-1", "-4-2025", "-4-5", "gemini-1", "gemini-2", "gemma"]
        .iter()
        .any(|mark| name.contains(mark))
}
