//! A model with its limits, abilities and price.

use anyhow::Result;

use super::catalogue::{self, CatalogueEntry};
use super::endpoint::Endpoint;
use super::family::{self, Relative};
use super::{api, extras};
use crate::config::{Config, ModelConfig, Price, Reasoning};
use crate::session::{Abilities, Api, CacheTime, ModelName, Setup, Think};

/// The KV cache of the 1.7B model takes 1.6 GB at this length.
pub const LOCAL_CONTEXT: u64 = 4096;
/// Anthropic needs a cap, and counts a high one against the window.
const ANTHROPIC_OUTPUT: u64 = 32_000;

#[derive(Clone)]
pub struct Model {
    pub name: ModelName,
    pub endpoint: Endpoint,
    pub context: Option<u64>,
    /// That of its family, for a model that nothing describes. It is good enough to compact by, but not to refuse by.
    pub(super) likely_context: Option<u64>,
    pub max_output: Option<u64>,
    pub price: Option<Price>,
    pub abilities: Abilities,
    /// False only for a model that is known not to reason.
    pub may_think: bool,
    pub(super) long_price: Option<(u64, Price)>,
    /// Its own entry, or else its nearest relative's.
    pub(super) listed: Option<CatalogueEntry>,
    /// By its own entry.
    pub(super) most_output: Option<u64>,
    pub(super) configured: ModelConfig,
}

impl Model {
    pub fn new(name: &ModelName, config: &Config) -> Result<Self> {
        let (provider, bare) = name.id.split_once(':').unwrap_or((&name.id, ""));
        let mut endpoint = Endpoint::new(provider, config)?;
        let configured = configuration_of(name, config);
        endpoint.headers.extend(configured.headers.clone());
        extras::merge_fields(&mut endpoint.body, &configured.body);
        let is_local = endpoint.api == Api::Local;
        let maker = api::wire(endpoint.api).maker;
        let exact = catalogue::find(&name.id);
        // A gateway's model has its maker's limits, but not its price.
        let own = exact.or_else(|| catalogue::find(&id_at_maker(maker, bare)));
        let relative = if own.is_some() { Relative::Unknown } else { family::relative(maker, bare) };
        let listed = if let Relative::Listed(id) = relative { catalogue::find(id) } else { own };
        let reasons = match configured.reasoning {
            Some(Reasoning::Able(able)) => Some(able),
            Some(Reasoning::Level(_)) => Some(true),
            None => is_local.then_some(false).or(listed.map(|listed| listed.reasons)),
        };
        let context = configured.context.or(own.and_then(|own| own.context));
        let vision = !is_local && configured.vision.unwrap_or(listed.is_none_or(|listed| listed.vision));
        // Few of the servers that imitate Chat Completions take files.
        let has_documents =
            endpoint.api != Api::OpenaiChat || ["openai", "openrouter"].contains(&provider) && !endpoint.is_gateway;
        Ok(Self {
            name: name.clone(),
            context: if is_local { Some(context.unwrap_or(LOCAL_CONTEXT).min(LOCAL_CONTEXT)) } else { context },
            likely_context: listed.and_then(|listed| listed.context),
            most_output: own.and_then(|own| own.max_output),
            listed,
            max_output: configured.max_output.or(listed.and_then(|listed| listed.max_output)),
            price: configured.price.or(exact.and_then(|listed| listed.price)).or(is_local.then(Price::default)),
            long_price: exact.and_then(|listed| listed.long_price).filter(|_| configured.price.is_none()),
            abilities: Abilities {
                vision,
                documents: !is_local && configured.pdf.unwrap_or(vision && has_documents),
                reasons: reasons.unwrap_or(endpoint.api == Api::OpenaiResponses),
                adaptive: listed.map_or(!matches!(relative, Relative::OnlyNewer), |listed| listed.adaptive),
            },
            may_think: reasons != Some(false),
            endpoint,
            configured,
        })
    }

    /// A setup with no system prompt or tools yet.
    pub fn setup(&self, think: Option<Think>, cache_key: &str) -> Setup {
        let api = self.endpoint.api;
        let think = self.think(think);
        let required = self.max_output.filter(|_| api == Api::Anthropic).map(|most| most.min(ANTHROPIC_OUTPUT));
        Setup {
            api,
            model: self.name.id.clone(),
            max_output: self.output_limit().or(required),
            temperature: self.temperature(think),
            think,
            quirks: self.quirks(),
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

/// OpenRouter writes Anthropic's `claude-opus-5-6` as `anthropic/claude-opus-5.6`.
fn id_at_maker(maker_of_api: &str, name: &str) -> String {
    match name.strip_prefix("anthropic/") {
        Some(claude) => format!("anthropic:{}", claude.replace('.', "-")),
        None => format!("{maker_of_api}:{name}"),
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
        Some((_, model)) => ModelConfig {
            reasoning: None,
            temperature: None,
            headers: Default::default(),
            body: Default::default(),
            ..model.clone()
        },
        None => ModelConfig::default(),
    }
}
