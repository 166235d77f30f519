//! Limits and prices of well-known models. The table is searched in place, so it costs nothing at start-up.
//!
//! scripts/catalogue.py writes catalogue.tsv, whose first lines hold its credit and its columns.

use crate::config::Price;

const TABLE: &str = include_str!("catalogue.tsv");

#[derive(Clone, Copy, Debug, Default)]
pub struct Listed {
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

pub fn find(id: &str) -> Option<Listed> {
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
        })
    };
    let flags = cells.get(3)?;
    Some(Listed {
        context: count(1),
        max_output: count(2),
        vision: flags.contains('v'),
        reasons: flags.contains('r'),
        adaptive: flags.contains('a'),
        price: price(4),
        long_price: count(8).zip(price(9)),
    })
}
