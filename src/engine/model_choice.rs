//! The rows of the model picker.

use std::time::Duration;

use anyhow::Result;

use super::services::Services;
use crate::config::{Config, Price};
use crate::protocol::{ModelChoice, ModelChoices};
use crate::provider;
use crate::provider::{Endpoint, LOCAL, LOCAL_SERVERS, Model};
use crate::session::ModelName;

const TIME_TO_LIST: Duration = Duration::from_secs(10);

fn choice(typed: &str, config: &Config, window: Option<u64>, price: Option<Price>) -> Option<ModelChoice> {
    let model = Model::new(&provider::model_name(typed, config).ok()?, config).ok()?;
    let price = model.price.or(price);
    Some(ModelChoice {
        window: model.context.or(window),
        price: price.map(|price| (price.input, price.output)),
        name: model.name,
    })
}

/// Without asking any server.
pub fn model_choices(services: &Services, current: ModelName) -> ModelChoices {
    let config = services.config();
    let mut typed = provider::usable_models(&config, false);
    typed.sort_by_key(|name| name.starts_with(&format!("{LOCAL}:")));
    let mut known: Vec<_> = typed.iter().filter_map(|name| choice(name, &config, None, None)).collect();
    if known.iter().all(|choice| choice.name != current) {
        known.splice(..0, choice(&current.id, &config, None, None));
    }
    let mut servers = provider::provider_names(&config);
    // Another provider's key command might ask for a password.
    servers.retain(|name| {
        let is_current = current.id.starts_with(&format!("{name}:"));
        let endpoint = Endpoint::new(name, &config);
        endpoint.is_ok_and(|endpoint| endpoint.has_list() && (is_current || services.models.has_key_at_hand(&endpoint)))
    });
    ModelChoices { current, known, servers: servers.into_iter().map(Into::into).collect() }
}

/// A local server that the user has not configured is simply not there if it does not answer.
pub async fn models_of_server(services: &Services, provider: &str) -> Result<Vec<ModelChoice>> {
    let is_optional = LOCAL_SERVERS.contains(&provider) && !services.config().providers.contains_key(provider);
    let listed = ask_for_list(services, provider, TIME_TO_LIST).await;
    if is_optional { Ok(listed.unwrap_or_default()) } else { listed }
}

pub async fn ask_for_list(services: &Services, provider: &str, limit: Duration) -> Result<Vec<ModelChoice>> {
    let config = services.config();
    let listed = services.models.list(&Endpoint::new(provider, &config)?, limit).await?;
    let choices =
        listed.into_iter().map(|one| choice(&format!("{provider}:{}", one.name), &config, one.window, one.price));
    Ok(choices.flatten().collect())
}
