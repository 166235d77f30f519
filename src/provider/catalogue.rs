//! Limits and prices of well-known models. The table is searched in place, so it costs nothing at start-up.
//!
//! scripts/catalogue.py writes catalogue.tsv, whose first lines hold its credit and its columns.

use crate::config::Price;

const TABLE: &str = include_str!("catalogue.tsv");

// The table's columns. A price takes four.
const CONTEXT: usize = 1;
const MAX_OUTPUT: usize = 2;
const FLAGS: usize = 3;
const PRICE: usize = 4;
const LONG_PRICE_THRESHOLD: usize = 8;
const LONG_PRICE: usize = 9;

#[derive(Clone, Copy, Debug, Default)]
pub struct CatalogueEntry {
    pub context: Option<u64>,
    pub max_output: Option<u64>,
    pub vision: bool,
    pub reasons: bool,
    pub adaptive: bool,
    pub price: Option<Price>,
    /// A dearer price, for prompts over this many tokens.
    pub long_price: Option<(u64, Price)>,
}

pub fn ids() -> impl Iterator<Item = &'static str> {
    TABLE.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split('\t').next())
}

pub fn find(id: &str) -> Option<CatalogueEntry> {
    let start = memchr::memmem::find(TABLE.as_bytes(), format!("\n{id}\t").as_bytes())?;
    let cells: Vec<&str> = TABLE[start + 1..].lines().next()?.split('\t').collect();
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
        price: price(PRICE),
        long_price: count(LONG_PRICE_THRESHOLD).zip(price(LONG_PRICE)),
    })
}
