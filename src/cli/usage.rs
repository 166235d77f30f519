//! `digress usage`

use anyhow::Result;
use clap::ValueEnum;
use serde::Serialize;

use super::print;
use crate::format::words;
use crate::render::{self, inert_row};
use crate::session::{Totals, Usage, is_default};
use crate::store::{Grouping, Library, SpendingGroup};

#[derive(Serialize)]
struct Row<'a> {
    key: &'a str,
    input: u64,
    cached: u64,
    output: u64,
    cost: Option<f64>,
    /// So that one request without a price does not hide what the others cost.
    #[serde(skip_serializing_if = "Option::is_none")]
    known_cost: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    is_estimate: bool,
}

pub fn show(library: &Library, days: Option<u32>, by: Grouping, as_json: bool) -> Result<()> {
    let groups = library.spending(days, by)?;
    if as_json {
        return print(&render::json(&Vec::from_iter(groups.iter().map(json_row))));
    }
    print(&if groups.is_empty() { "No requests were made.".into() } else { table(&groups, by) })
}

fn json_row(SpendingGroup { key, totals, .. }: &SpendingGroup) -> Row<'_> {
    let Usage { input, cached, output, .. } = totals.usage;
    let known_cost = (1..totals.requests).contains(&totals.unpriced).then_some(totals.cost.paid as f64 / 1e9);
    Row { key, input, cached, output, cost: totals.dollars(), known_cost, is_estimate: totals.estimated > 0 }
}

fn table(groups: &[SpendingGroup], by: Grouping) -> String {
    let row = |key: &str, name: &str, totals: &Totals| {
        let [requests, input, cached, output] =
            [totals.requests, totals.usage.input, totals.usage.cached, totals.usage.output].map(words::compact);
        [inert_row(key), inert_row(name), requests, input, cached, output, words::cost(totals)]
    };
    let heading = by.to_possible_value().expect("no grouping is hidden");
    let mut rows = vec![[heading.get_name(), "", "requests", "input", "cached", "output", "cost"].map(String::from)];
    let mut total = Totals::default();
    for group in groups {
        total.merge(&group.totals);
        rows.push(row(&group.key, &group.name, &group.totals));
    }
    rows.push(row("total", "", &total));
    let mut text = words::columns(rows);
    if total.unpriced > 0 {
        let requests = words::count(total.unpriced as usize, "request");
        text += &format!("\nThe cost of {requests} is unknown: the model had no price, or its server gave no counts.");
    }
    text
}
