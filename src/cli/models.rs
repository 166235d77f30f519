//! `digress models`

use anyhow::Result;

use super::print;
use crate::engine::Options;
use crate::paths::Paths;
use crate::project::load_config;
use crate::provider::{self, Model};
use crate::words;

pub fn list(paths: &Paths, options: &Options, everything: bool) -> Result<()> {
    let config = load_config(paths)?;
    let (default, _) = provider::default_model(options.model.as_deref(), &config)?;
    let known = |value: Option<String>| value.unwrap_or_else(|| "unknown".into());
    let mut rows = vec![["model", "context", "max output", "input $/M", "cached $/M", "output $/M"].map(String::from)];
    for typed in provider::usable_models(&config, everything) {
        let Model { name, context, max_output, price, .. } =
            Model::new(&provider::model_name(&typed, &config)?, &config)?;
        let [context, output] = [context, max_output].map(|limit| known(limit.map(|limit| limit.to_string())));
        let prices = [
            price.map(|price| price.input),
            price.map(|price| price.cache_read.unwrap_or(price.input)),
            price.map(|price| price.output),
        ];
        let [input_price, cached_price, output_price] = prices.map(|price| known(price.map(|price| price.to_string())));
        rows.push([name.to_string(), context, output, input_price, cached_price, output_price]);
    }
    print(&format!("{}\nDefault: {default}", words::columns(rows)))
}
