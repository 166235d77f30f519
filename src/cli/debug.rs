//! `digress debug …`

use std::io::{self, Write};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::arguments::Debug;
use super::print;
use crate::engine::{self, DeskUse, Options, Services, agents};
use crate::format::words;
use crate::os::paths::Paths;
use crate::project::load_config;
use crate::render;
use crate::session::FORMAT;
use crate::store::{Library, Purpose, journal};

pub fn run(command: Debug, paths: &Paths, options: &Options, named: Option<String>) -> Result<()> {
    let options_to_read = Options { no_save: true, ..options.clone() };
    let services = || Services::new(paths.clone(), options_to_read, DeskUse::Ignore, Default::default());
    match command {
        Debug::Prompt { session, step, show_sensitive } => {
            let library = Library::new(paths, !options.no_save);
            let id = match session.or(named) {
                Some(wanted) => library.find(&wanted, Purpose::Read)?,
                None => library.last_used().context("this project has no stored session")?,
            };
            prompt(paths, &id, step, show_sensitive)
        }
        Debug::Permissions => print(&render::reports::permissions(&engine::permissions_at_start(&*services()?, None)?)),
        Debug::Agent { name } => {
            let services = services()?;
            let settings = agents::settings_of_new_session(&services, Some(&name))?;
            let permissions = engine::permissions_at_start(&services, settings.agent.as_deref())?;
            print(&format!("{}\n\n{}", render::reports::agent(&settings), render::reports::permissions(&permissions)))
        }
        Debug::Config => {
            let settings = engine::settings_report(&load_config(paths)?, paths, options, true)?;
            print(&words::columns(settings.into_iter().map(|setting| [setting.name, setting.source, setting.value])))
        }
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
    let body = engine::body_of(&session, setup, request).payload;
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
    let systems = (0..=setup.earlier.len()).filter_map(|index| setup.preamble(index).system);
    for system in systems.filter(|_| !show_sensitive) {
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
        // A later system message has a sentence of ours before it.
        Value::String(text) if text == secret || text.ends_with(&format!("instead:\n\n{secret}")) => {
            *text = stand_in.into()
        }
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
