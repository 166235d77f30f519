//! `digress models`

use anyhow::Result;

use super::print;
use crate::engine::Options;
use crate::format::words;
use crate::os::paths::Paths;
use crate::project::load_config;
use crate::provider::{self, Model};

pub fn list(paths: &Paths, options: &Options, everything: bool) -> Result<()> {
    let config = load_config(paths)?;
    let (default, _) = provider::default_model(options.model.as_deref(), &config)?;
    let mut rows = vec![["model", "context", "max output", "input $/M", "cached $/M", "output $/M"].map(String::from)];
    for typed in provider::usable_models(&config, everything) {
        let name = provider::model_name(&typed, &config)?;
        rows.push(row(&Model::new(&name, &config)?));
    }
    print(&format!("{}\nDefault: {default}", words::columns(rows)))
}

fn row(model: &Model) -> [String; 6] {
    [
        model.name.to_string(),
        or_unknown(model.context),
        or_unknown(model.max_output),
        or_unknown(model.price.map(|price| price.input)),
        or_unknown(model.price.map(|price| price.cache_read.unwrap_or(price.input))),
        or_unknown(model.price.map(|price| price.output)),
    ]
}

fn or_unknown(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "unknown".into(), |value| value.to_string())
}
