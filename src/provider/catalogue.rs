//! Limits and prices of well-known models. The table is searched in place, so it costs nothing at start-up.
//!
//! scripts/catalogue.py writes catalogue.tsv, whose first lines hold its credit and its columns.

use jiff::Timestamp;

use crate::config::Price;
use crate::session::Think;

const TABLE: &str = include_str!("catalogue.tsv");

// The table's columns. A price takes four.
const FROM: usize = 1;
const CONTEXT: usize = 2;
const MAX_OUTPUT: usize = 3;
const FLAGS: usize = 4;
const LEVELS: usize = 5;
const PRICE: usize = 6;
const LONG_PRICE_THRESHOLD: usize = 10;
const LONG_PRICE: usize = 11;

#[derive(Clone, Copy, Debug, Default)]
pub struct CatalogueEntry {
    pub context: Option<u64>,
    pub max_output: Option<u64>,
    pub vision: bool,
    pub reasons: bool,
    pub adaptive: bool,
    pub thinks_by_default: bool,
    pub stops_thinking_between_tools: bool,
    pub refuses_temperature: bool,
    pub refuses_temperature_while_thinking: bool,
    pub refuses_chat_tools_while_thinking: bool,
    pub takes_breakpoints: bool,
    pub takes_later_system: bool,
    pub takes_later_settings: bool,
    /// With commas between them; empty for any.
    levels: &'static str,
    pub price: Option<Price>,
    /// A dearer price, for prompts over this many tokens.
    pub long_price: Option<(u64, Price)>,
}

impl CatalogueEntry {
    /// The nearest level that it takes. That is a lower one if there is any, but never none in place of some.
    pub fn nearest_level(&self, wanted: Think) -> Think {
        let is_taken = |level: &Think| self.levels.split(',').any(|name| name == level.name());
        let mut taken =
            Think::ALL.into_iter().filter(|level| *level != Think::Off || wanted == Think::Off).filter(is_taken);
        let at_most_wanted = taken.clone().rfind(|level| *level <= wanted);
        at_most_wanted.or(taken.next()).unwrap_or(wanted)
    }
}

/// Azure's are left out, since only a deployment can be used, and its owner names that.
pub fn ids() -> impl Iterator<Item = &'static str> {
    let rows = TABLE.lines().filter(|line| !line.starts_with('#') && !line.starts_with("azure:"));
    rows.filter_map(|line| line.split_once('\t').filter(|(_, rest)| rest.starts_with('\t'))).map(|(id, _)| id)
}

/// With today's price. A model's rows are in order from the newest price to the oldest.
pub fn find(id: &str) -> Option<CatalogueEntry> {
    let start = memchr::memmem::find(TABLE.as_bytes(), format!("\n{id}\t").as_bytes())?;
    let has_begun =
        |cells: &Vec<&str>| cells[FROM].parse::<Timestamp>().ok().is_none_or(|from| from <= Timestamp::now());
    let cells = TABLE[start + 1..].lines().map(|line| Vec::from_iter(line.split('\t'))).find(has_begun)?;
    let count = |column: usize| cells.get(column)?.parse::<u64>().ok();
    let dollars = |column: usize| cells.get(column)?.parse::<f64>().ok();
    let price = |first| {
        Some(Price {
            input: dollars(first)?,
            output: dollars(first + 1)?,
            cache_read: dollars(first + 2),
            cache_write: dollars(first + 3),
            cache_write_1h: None,
        })
    };
    let flags = cells.get(FLAGS)?;
    Some(CatalogueEntry {
        context: count(CONTEXT),
        max_output: count(MAX_OUTPUT),
        vision: flags.contains('v'),
        reasons: flags.contains('r'),
        adaptive: flags.contains('a'),
        thinks_by_default: flags.contains('d'),
        stops_thinking_between_tools: flags.contains('b'),
        refuses_temperature: flags.contains('t'),
        refuses_temperature_while_thinking: flags.contains('T'),
        refuses_chat_tools_while_thinking: flags.contains('c'),
        takes_breakpoints: flags.contains('k'),
        takes_later_system: flags.contains('s'),
        takes_later_settings: flags.contains('u'),
        levels: cells.get(LEVELS)?,
        price: price(PRICE),
        long_price: count(LONG_PRICE_THRESHOLD).zip(price(LONG_PRICE)),
    })
}
