//! From what a user types to a model's id.

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::catalogue;
use super::endpoint::{Endpoint, provider_names};
use super::presets::PRESETS;
use crate::config::{self, Config};
use crate::format::words;
use crate::os::paths::{self, variable};
use crate::session::ModelName;

/// Stands for whichever in-process model the first turn settles on.
pub const LOCAL: &str = "local";
pub const LOCAL_LARGE: &str = "local:smollm2-1.7b";
pub const LOCAL_SMALL: &str = "local:smollm2-135m";

/// Resolves an alias or checks a `PROVIDER:NAME`.
pub fn model_name(typed: &str, config: &Config) -> Result<ModelName> {
    if let Some((alias, model)) = config::find(&config.models, typed)
        && let Some(id) = &model.id
    {
        return Ok(ModelName { id: checked_id(id, config)?, alias: Some(alias.clone()) });
    }
    Ok(ModelName { id: checked_id(typed, config)?, alias: None })
}

fn checked_id(typed: &str, config: &Config) -> Result<String> {
    if typed.eq_ignore_ascii_case(LOCAL) {
        return Ok(LOCAL.into());
    }
    let Some((provider, name)) = typed.split_once(':') else { return Err(lacks_provider(typed, config)) };
    let provider =
        provider_names(config).into_iter().find(|known| known.eq_ignore_ascii_case(provider)).unwrap_or(provider);
    Endpoint::new(provider, config)?;
    ensure!(!name.trim().is_empty(), "`{typed}` lacks a model's name after the colon");
    if provider == LOCAL && name.ends_with(".gguf") {
        let file = paths::resolve(&std::env::current_dir()?, name);
        return Ok(format!("{LOCAL}:{}", file.display()));
    }
    let id = format!("{provider}:{name}");
    if provider == LOCAL && id != LOCAL_LARGE && id != LOCAL_SMALL {
        bail!(words::unknown("model", &id, [LOCAL_LARGE, LOCAL_SMALL, "local:PATH.gguf"]));
    }
    Ok(id)
}

fn lacks_provider(typed: &str, config: &Config) -> anyhow::Error {
    if let Some(listed) = catalogue::ids().find(|id| id.split_once(':').is_some_and(|(_, name)| name == typed)) {
        return anyhow!("`{typed}` needs its provider: did you mean `{listed}`?");
    }
    let unknown = words::unknown("model", typed, config.models.keys().map(String::as_str).chain([LOCAL]));
    anyhow!("{unknown}, or PROVIDER:NAME with one of {}", provider_names(config).join(", "))
}

pub fn is_model_named(chosen: Option<&str>, config: &Config) -> bool {
    chosen.is_some() || config.model.is_some() || variable("DIGRESS_MODEL").is_some()
}

/// The model for new sessions, and the variable that chose it if the user did not.
pub fn default_model(chosen: Option<&str>, config: &Config) -> Result<(ModelName, Option<String>)> {
    if let Some(typed) = chosen.map(str::to_owned).or_else(|| variable("DIGRESS_MODEL")) {
        return Ok((model_name(&typed, config)?, None));
    }
    if let Some(typed) = &config.model {
        let name = model_name(typed, config).with_context(|| format!("config.toml: {}", config.line(&["model"])))?;
        return Ok((name, None));
    }
    for preset in PRESETS {
        let Some(name) = preset.default_model else { continue };
        let endpoint = Endpoint::new(preset.name, config)?;
        if endpoint.has_key() && endpoint.check().is_ok() {
            let source = endpoint.key_variable().map_or("api_key_command", |(variable, _)| variable);
            return Ok((ModelName { id: format!("{}:{name}", preset.name), alias: None }, Some(source.into())));
        }
    }
    Ok((ModelName { id: LOCAL.into(), alias: None }, None))
}

/// Aliases, the in-process models, and the catalogue's models of each provider that is ready.
pub fn usable_models(config: &Config, everything: bool) -> Vec<String> {
    let mut providers = provider_names(config);
    if !everything {
        providers.retain(|name| Endpoint::new(name, config).is_ok_and(|endpoint| endpoint.check().is_ok()));
    }
    let mut models: Vec<String> = config.models.keys().cloned().collect();
    for id in [LOCAL_LARGE, LOCAL_SMALL].into_iter().chain(catalogue::ids()) {
        let is_ready = id.split_once(':').is_some_and(|(provider, _)| providers.contains(&provider));
        if is_ready && !config.models.contains_key(id) {
            models.push(id.into());
        }
    }
    models
}
