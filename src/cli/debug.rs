//! `digress debug …`

use std::io::{self, Write};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::arguments::Debug;
use super::print;
use crate::config::Config;
use crate::engine::{self, Options};
use crate::environment::Environment;
use crate::paths::{Paths, variable};
use crate::project::{Project, load_config};
use crate::provider::{self, Endpoint, api};
use crate::session::one_line;
use crate::store::{Library, Purpose, journal};
use crate::{render, words};

pub fn run(command: Debug, paths: &Paths, options: &Options, named: Option<String>) -> Result<()> {
    match command {
        Debug::Prompt { session, step, show_sensitive } => {
            let library = Library::new(paths, !options.no_save);
            let id = session.or(named).map_or_else(
                || library.last_used().context("this project has no stored session"),
                |wanted| library.find(&wanted, Purpose::Read),
            )?;
            prompt(paths, &id, step, show_sensitive)
        }
        Debug::Permissions => {
            let config = load_config(paths)?.into();
            let project = Project::new(paths.clone(), config, Environment::of_process(), &options.allow, false)?;
            print(&engine::permissions(&project.rules, &project.config, &project.workspace(None)))
        }
        Debug::Config => print(&settings(&load_config(paths)?, paths, options)?),
    }
}

fn prompt(paths: &Paths, id: &str, step: Option<usize>, show_sensitive: bool) -> Result<()> {
    let session = journal::read(&paths.journal(id))?;
    let steps = session.requests.len();
    let step = step.unwrap_or(steps);
    let (setup, request) = session
        .requests
        .get(step.wrapping_sub(1))
        .with_context(|| format!("there is no step {step}: session {id} has {}", words::count(steps, "step")))?;
    let body = engine::said(&session, request, |history| api::body(setup, history).payload);
    ensure!(
        body.digest() == request.digest,
        "step {step} cannot be shown exactly: rebuilt, it does not match the digest stored at the time"
    );
    let mut text = String::from_utf8(body.to_vec())?;
    if let Some(system) = setup.system.as_ref().filter(|_| !show_sensitive) {
        let hidden = format!(
            "[{} of instructions hidden; --show-sensitive shows them]",
            words::count(system.chars().count(), "character")
        );
        let mut value = serde_json::from_str(&text)?;
        hide(&mut value, system, &hidden);
        text = value.to_string();
    }
    writeln!(io::stderr(), "Step {step} of {steps}, to {}; the digest matches.", render::inert(&setup.model))?;
    print(&render::escape_active(&text))
}

fn hide(value: &mut Value, secret: &str, stand_in: &str) {
    match value {
        Value::String(text) if text == secret => *text = stand_in.into(),
        Value::Array(items) => items.iter_mut().for_each(|item| hide(item, secret, stand_in)),
        Value::Object(fields) => fields.values_mut().for_each(|field| hide(field, secret, stand_in)),
        _ => {}
    }
}

fn settings(config: &Config, paths: &Paths, options: &Options) -> Result<String> {
    let (model, key) = provider::default_model(options.model.as_deref(), config)?;
    let choosers = [
        (options.model.is_some(), "-m"),
        (variable("DIGRESS_MODEL").is_some(), "DIGRESS_MODEL"),
        (config.model.is_some(), "config.toml"),
    ];
    let chooser = choosers
        .iter()
        .find(|(is_set, _)| *is_set)
        .map(|(_, name)| (*name).into())
        .or(key)
        .unwrap_or_else(|| "default".into());
    let home = if variable("DIGRESS_HOME").is_some() { "DIGRESS_HOME" } else { "default" };
    let places = [
        ("config", paths.config_file(), home),
        ("sessions", paths.sessions(), home),
        ("cache", paths.cache.clone(), home),
        ("project", paths.project.clone(), "the current folder"),
    ];
    let mut rows: Vec<_> = places
        .into_iter()
        .map(|(name, path, source)| [name.into(), source.into(), path.display().to_string()])
        .collect();
    rows.push(["model".into(), chooser, model.to_string()]);
    flatten(
        "",
        &serde_json::to_value(Config { model: None, ..config.clone() })?,
        &serde_json::to_value(Config::default())?,
        &mut rows,
    );
    for name in provider::provider_names(config) {
        let endpoint = Endpoint::new(name, config)?;
        let source = if config.providers.contains_key(name) { "config.toml" } else { "built in" };
        rows.push([format!("provider {name}"), source.into(), endpoint.describe()]);
    }
    Ok(words::columns(rows))
}

/// One row for each value. Whatever could hold a key is hidden.
fn flatten(name: &str, value: &Value, default: &Value, rows: &mut Vec<[String; 3]>) {
    let shown = match value {
        Value::Object(fields) => {
            return fields.iter().for_each(|(key, field)| {
                flatten(format!("{name}.{key}").trim_start_matches('.'), field, &default[key], rows)
            });
        }
        Value::Null => return,
        Value::Array(items) if items.is_empty() => return,
        _ if name.ends_with(".api_key_command")
            || name.starts_with("mcp.") && (name.contains(".env.") || name.ends_with(".args")) =>
        {
            "(hidden)".into()
        }
        Value::String(address) if name.ends_with("url") => provider::public_address(address),
        _ => one_line(&value.to_string(), 100),
    };
    rows.push([name.into(), if value == default { "default" } else { "config.toml" }.into(), shown]);
}
