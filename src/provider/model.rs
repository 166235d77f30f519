//! A model with its limits, abilities and price.

use anyhow::Result;

use super::endpoint::Endpoint;
use super::{api, catalogue};
use crate::config::{Config, ModelConfig, Price, Reasoning};
use crate::session::{Abilities, Api, CacheTime, ModelName, Setup, Think};

/// candle's quantised llama fails past this.
pub const LOCAL_CONTEXT: u64 = 4096;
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
    pub(super) long_price: Option<(u64, Price)>,
    configured: ModelConfig,
}

impl Model {
    pub fn new(name: &ModelName, config: &Config) -> Result<Self> {
        let (provider, bare) = name.id.split_once(':').unwrap_or((&name.id, ""));
        let endpoint = Endpoint::new(provider, config)?;
        let configured = configuration_of(name, config);
        let is_local = endpoint.api == Api::Local;
        let maker = api::wire(endpoint.api).maker;
        let exact = catalogue::find(&name.id);
        // A gateway's model has its maker's limits, but not its price.
        let listed = exact.or_else(|| catalogue::find(&format!("{maker}:{bare}")));
        let reasons = match configured.reasoning {
            Some(Reasoning::Able(able)) => Some(able),
            Some(Reasoning::Level(_)) => Some(true),
            None => is_local.then_some(false).or(listed.map(|listed| listed.reasons)),
        };
        let context = configured.context.or(listed.and_then(|listed| listed.context));
        let vision = !is_local && configured.vision.unwrap_or(listed.is_none_or(|listed| listed.vision));
        // Few of the servers that imitate Chat Completions take files.
        let has_documents =
            endpoint.api != Api::OpenaiChat || ["openai", "openrouter"].contains(&provider) && !endpoint.is_gateway;
        Ok(Self {
            name: name.clone(),
            context: if is_local { Some(context.unwrap_or(LOCAL_CONTEXT).min(LOCAL_CONTEXT)) } else { context },
            max_output: configured.max_output.or(listed.and_then(|listed| listed.max_output)),
            price: configured.price.or(exact.and_then(|listed| listed.price)).or(is_local.then(Price::default)),
            long_price: exact.and_then(|listed| listed.long_price).filter(|_| configured.price.is_none()),
            abilities: Abilities {
                vision,
                documents: !is_local && configured.pdf.unwrap_or(vision && has_documents),
                reasons: reasons.unwrap_or(endpoint.api == Api::OpenaiResponses),
                // A model that the catalogue lacks is taken to be newer than it.
                adaptive: listed.map_or(!is_before_effort_levels(bare), |listed| listed.adaptive),
            },
            may_think: reasons != Some(false),
            endpoint,
            configured,
        })
    }

    /// The effort in force, given a frame's own.
    pub fn think(&self, chosen: Option<Think>) -> Option<Think> {
        let default = match self.configured.reasoning {
            Some(Reasoning::Level(level)) => Some(level),
            _ => None,
        };
        chosen.or(default).filter(|_| self.may_think)
    }

    /// A setup with no system prompt or tools yet.
    pub fn setup(&self, think: Option<Think>, cache_key: &str) -> Setup {
        let api = self.endpoint.api;
        let required = self.max_output.filter(|_| api == Api::Anthropic).map(|most| most.min(ANTHROPIC_OUTPUT));
        Setup {
            api,
            model: self.name.id.clone(),
            max_output: self.configured.max_output.or(required),
            temperature: self.configured.temperature,
            think: self.think(think),
            cache_key: (self.endpoint.name == "openai" || api == Api::OpenaiResponses).then(|| cache_key.into()),
            cache: (self.needs_cache_marks() && api != Api::Anthropic).then_some(CacheTime::FiveMinutes),
            abilities: self.abilities,
            ..Setup::default()
        }
    }

    /// Claude caches only what a request marks, also through OpenRouter.
    pub fn needs_cache_marks(&self) -> bool {
        let name = self.name.id.split_once(':').map_or("", |(_, name)| name);
        self.endpoint.api == Api::Anthropic
            || self.endpoint.name == "openrouter" && name.trim_start_matches('~').starts_with("anthropic/")
    }
}

/// The table under `[models]` that describes this model: its alias's, or else its id's.
fn configuration_of(name: &ModelName, config: &Config) -> ModelConfig {
    let describes_it = |key: &String, model: &ModelConfig| *model.id.as_ref().unwrap_or(key) == name.id;
    for key in name.alias.iter().chain([&name.id]) {
        if let Some(model) = config.models.get(key).filter(|model| describes_it(key, model)) {
            return model.clone();
        }
    }
    // Another alias of this model knows its limits and price, but its tuning is its own.
    match config.models.iter().find(|(key, model)| describes_it(key, model)) {
        Some((_, model)) => ModelConfig { reasoning: None, temperature: None, ..model.clone() },
        None => ModelConfig::default(),
    }
}

fn is_before_effort_levels(name: &str) -> bool {
    ["claude-3", "-4-0", "-4-1", "-4-2025", "-4-5", "gemini-1", "gemini-2", "gemma"]
        .iter()
        .any(|mark| name.contains(mark))
}
