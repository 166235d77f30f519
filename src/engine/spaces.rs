//! The spaces of the picker that a program fills.

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::services::Services;
use crate::config::SpaceConfig;
use crate::format::json_line;
use crate::os::files;
use crate::protocol::{Error, SpaceRow};

pub async fn rows_of_space(services: &Services, name: &str) -> Result<Vec<SpaceRow>> {
    let config = services.config();
    let Some(SpaceConfig::Program { command }) = config.spaces.get(name) else {
        return Err(Error::unknown("space with a command", name, config.spaces.keys()).into());
    };
    let input = json!({"event": "space", "space": name, "project": services.project.paths.project_name()});
    let rows = async { parse_rows(&services.run_configured(command, format!("{input}\n").as_bytes()).await?) };
    rows.await.with_context(|| format!("the command of [spaces.{name}]"))
}

fn parse_rows(output: &[u8]) -> Result<Vec<SpaceRow>> {
    let rows: Vec<SpaceRow> = json_line::parse(files::decode(output)?.as_bytes())
        .context("it must print a JSON array of {title, badge, session} or {title, badge, prompt}")?;
    for (index, row) in rows.iter().enumerate() {
        ensure!(row.session.is_some() || row.prompt.is_some(), "row {} has neither a session nor a prompt", index + 1);
    }
    Ok(rows)
}
