//! `digress debug …`

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::arguments::Debug;
use super::print;
use crate::config::Config;
use crate::engine::{self, Options};
use crate::environment::Environment;
use crate::paths::{Paths, variable};
use crate::project::{Project, load_config};
use crate::provider::{self, Endpoint};
use crate::session::{FORMAT, one_line};
use crate::store::{Library, Purpose, journal};
use crate::{render, words};

/// In characters, so that a long prompt stays on one row.
const LONGEST_VALUE: usize = 100;

/// A setting's name, where its value comes from, and the value.
type SettingRow = [String; 3];

pub fn run(command: Debug, paths: &Paths, options: &Options, named: Option<String>) -> Result<()> {
    match command {
        Debug::Prompt { session, step, show_sensitive } => {
            let library = Library::new(paths, !options.no_save);
            let id = match session.or(named) {
                Some(wanted) => library.find(&wanted, Purpose::Read)?,
                None => library.last_used().context("this project has no stored session")?,
            };
            prompt(paths, &id, step, show_sensitive)
        }
        Debug::Permissions => {
            let config = load_config(paths)?.into();
            let project = Project::new(paths.clone(), config, Environment::of_process(), &options.allow, false)?;
            print(&render::reports::permissions(&engine::permissions(&project, &project.workspace(None))))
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
    let body = engine::model_request::body_of(&session, setup, request).payload;
    let cause = if session.header.digress < FORMAT {
        "an earlier version of digress began this session, and built its requests differently"
    } else {
        "another version of digress may have sent it"
    };
    ensure!(
        body.digest() == request.digest,
        "step {step} cannot be shown exactly: rebuilt, it does not match the digest stored at the time; {cause}"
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
        Value::Array(items) => {
            for item in items {
                hide(item, secret, stand_in);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                hide(field, secret, stand_in);
            }
        }
        _ => {}
    }
}

fn settings(config: &Config, paths: &Paths, options: &Options) -> Result<String> {
    let mut rows = path_rows(paths);
    rows.push(model_row(config, options)?);
    let values = serde_json::to_value(Config { model: None, ..config.clone() })?;
    add_value_rows("", &values, &serde_json::to_value(Config::default())?, &mut rows);
    for name in provider::provider_names(config) {
        let endpoint = Endpoint::new(name, config)?;
        let source = if config.providers.contains_key(name) { "config.toml" } else { "built in" };
        rows.push([format!("provider {name}"), source.into(), endpoint.describe()]);
    }
    Ok(words::columns(rows))
}

fn path_rows(paths: &Paths) -> Vec<SettingRow> {
    let row = |name: &str, source: &str, path: &Path| [name.into(), source.into(), path.display().to_string()];
    let home_source = if variable("DIGRESS_HOME").is_some() { "DIGRESS_HOME" } else { "default" };
    vec![
        row("config", home_source, &paths.config_file()),
        row("sessions", home_source, &paths.sessions()),
        row("cache", home_source, &paths.cache),
        row("project", "the current folder", &paths.project),
    ]
}

fn model_row(config: &Config, options: &Options) -> Result<SettingRow> {
    let (model, key_source) = provider::default_model(options.model.as_deref(), config)?;
    let source = if options.model.is_some() {
        "-m"
    } else if variable("DIGRESS_MODEL").is_some() {
        "DIGRESS_MODEL"
    } else if config.model.is_some() {
        "config.toml"
    } else {
        key_source.as_deref().unwrap_or("default")
    };
    Ok(["model".into(), source.into(), model.to_string()])
}

/// One row for each value that is set, under its dotted name.
fn add_value_rows(name: &str, value: &Value, default: &Value, rows: &mut Vec<SettingRow>) {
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
    let source = if value == default { "default" } else { "config.toml" };
    rows.push([name.into(), source.into(), shown]);
}

fn may_hold_key(name: &str) -> bool {
    let is_given_to_server = name.starts_with("mcp.") && (name.contains(".env.") || name.ends_with(".args"));
    is_given_to_server || name.ends_with(".api_key_command")
}
