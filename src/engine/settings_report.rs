//! The settings in force, without keys, and where each comes from.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::services::Options;
use crate::config::Config;
use crate::os::files;
use crate::os::paths::{Paths, variable};
use crate::protocol::Setting;
use crate::provider;
use crate::provider::Endpoint;
use crate::session::one_line;

/// In characters, so that a long prompt stays on one row.
const LONGEST_VALUE: usize = 100;
const IN_FILE: &str = "config.toml";

/// With `is_whole`, also the folders, the defaults and the providers that are not in use.
pub fn settings_report(config: &Config, paths: &Paths, options: &Options, is_whole: bool) -> Result<Vec<Setting>> {
    let mut rows = if is_whole { path_rows(paths) } else { Vec::new() };
    rows.push(model_row(config, options)?);
    let mut own = config.clone();
    own.agents.retain(|_, agent| !agent.is_built_in);
    let mut values = serde_json::to_value(own)?;
    values["model"] = Value::Null;
    let mut of_file = Vec::new();
    add_value_rows("", &values, &serde_json::to_value(Config::default())?, &mut of_file);
    rows.extend(of_file.into_iter().filter(|setting| is_whole || setting.source == IN_FILE));
    for name in provider::provider_names(config) {
        let endpoint = Endpoint::new(name, config)?;
        let source = if config.providers.contains_key(name) { IN_FILE } else { "built in" };
        if is_whole || source != IN_FILE && endpoint.has_key() {
            rows.push(setting(&format!("provider {name}"), source, endpoint.describe()));
        }
    }
    Ok(rows)
}

fn setting(name: &str, source: &str, value: String) -> Setting {
    Setting { name: name.into(), source: source.into(), value }
}

fn path_rows(paths: &Paths) -> Vec<Setting> {
    let row = |name: &str, source: &str, path: &Path| setting(name, source, path.display().to_string());
    let home_source = if variable("DIGRESS_HOME").is_some() { "DIGRESS_HOME" } else { "default" };
    vec![
        row("config", home_source, &paths.config_file()),
        row("sessions", home_source, &paths.sessions()),
        row("cache", home_source, &paths.cache),
        row("project", "the current folder", &paths.project),
        setting("sandbox home", home_source, sandbox_home(paths)),
    ]
}

fn sandbox_home(paths: &Paths) -> String {
    let home = crate::tool::sandbox::home_folder(paths);
    let store = files::folder_of(&home);
    let sizes = files::all_under(store, Path::new("")).into_iter().filter_map(|file| store.join(file).metadata().ok());
    let megabytes = sizes.map(|file| file.len()).sum::<u64>() as f64 / 1e6;
    format!("{} ({megabytes:.1} MB; to clear it, delete {})", home.display(), store.display())
}

fn model_row(config: &Config, options: &Options) -> Result<Setting> {
    let (model, key_source) = provider::default_model(options.model.as_deref(), config)?;
    let source = if options.model.is_some() {
        "-m"
    } else if variable("DIGRESS_MODEL").is_some() {
        "DIGRESS_MODEL"
    } else if config.model.is_some() {
        IN_FILE
    } else {
        key_source.as_deref().unwrap_or("default")
    };
    Ok(setting("model", source, model.to_string()))
}

/// One row for each value that is set, under its dotted name.
fn add_value_rows(name: &str, value: &Value, default: &Value, rows: &mut Vec<Setting>) {
    let shown = match value {
        Value::Object(fields) => {
            for (key, field) in fields {
                add_value_rows(format!("{name}.{key}").trim_start_matches('.'), field, &default[key], rows);
            }
            return;
        }
        Value::Null => return,
        Value::Array(items) if items.is_empty() => return,
        _ if may_hold_key(name) => "(hidden)".into(),
        Value::String(address) if name.ends_with("url") => provider::public_address(address),
        _ => one_line(&value.to_string(), LONGEST_VALUE),
    };
    let source = if value == default { "default" } else { IN_FILE };
    rows.push(setting(name, source, shown));
}

fn may_hold_key(name: &str) -> bool {
    let is_given_to_server = name.starts_with("mcp.") && (name.contains(".env.") || name.ends_with(".args"));
    let is_added_to_requests = name.contains(".headers.") || name.contains(".body.");
    // A hook often posts to an address that is its own password.
    let is_command = name.ends_with(".api_key_command") || name.starts_with("hooks.");
    let is_of_space = name.starts_with("spaces.") && name.ends_with(".command");
    is_given_to_server || is_added_to_requests || is_command || is_of_space
}
