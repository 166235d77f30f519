//! What each session has spent, by model and quarter of an hour. No time zone's midnight cuts through one of those.

use anyhow::Result;
use rusqlite::{Connection, params};

use crate::session::{Change, Cost, Record, Spend, Totals, Usage};

const QUARTER_MILLIS: u64 = 15 * 60 * 1000;
/// A server may report any number, and SQLite's sums must stay whole.
const LARGEST: i64 = 1 << 48;

pub struct Spent {
    /// The session's.
    pub key: i64,
    /// The start of the quarter.
    pub at: i64,
    pub model: String,
    pub totals: Totals,
}

pub fn spends_in(record: &Record) -> impl Iterator<Item = &Spend> {
    record.changes.iter().filter_map(|change| if let Change::Spend(spend) = change { Some(spend) } else { None })
}

pub fn add(db: &Connection, key: i64, at: u64, spend: &Spend) -> Result<()> {
    let Totals { usage, cost, unpriced, estimated, .. } = Totals::of(spend);
    let [input, cached, output] = [usage.input, usage.cached, usage.output].map(|n| n.min(LARGEST as u64) as i64);
    let quarter = (at - at % QUARTER_MILLIS) as i64;
    db.prepare_cached(
        "INSERT INTO spending VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, 1, ?8, ?9) ON CONFLICT DO UPDATE SET
            input = input + ?4, cached = cached + ?5, output = output + ?6, paid = paid + ?7,
            requests = requests + 1, unpriced = unpriced + ?8, estimated = estimated + ?9",
    )?
    .execute(params![
        key,
        quarter,
        spend.model,
        input,
        cached,
        output,
        cost.paid.clamp(0, LARGEST),
        unpriced as i64,
        estimated as i64
    ])?;
    Ok(())
}

pub fn since(db: &Connection, start: i64) -> Result<Vec<Spent>> {
    let mut query = db.prepare("SELECT * FROM spending WHERE quarter >= ?")?;
    let rows = query.query_map([start], |row| {
        let count = |column| row.get::<_, i64>(column).map(|count| count as u64);
        let totals = Totals {
            usage: Usage { input: count(3)?, cached: count(4)?, output: count(5)?, ..Usage::default() },
            cost: Cost { paid: row.get(6)?, ..Cost::default() },
            requests: count(7)?,
            unpriced: count(8)?,
            estimated: count(9)?,
            ..Totals::default()
        };
        Ok(Spent { key: row.get(0)?, at: row.get(1)?, model: row.get(2)?, totals })
    })?;
    Ok(rows.collect::<Result<_, _>>()?)
}
