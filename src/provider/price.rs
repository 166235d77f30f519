//! What a model's tokens cost.

use super::model::Model;
use crate::config::Price;
use crate::session::{CacheTime, Cost, Usage};

/// Anthropic's prices for writing its cache, as multiples of the input price.
const WRITE_FOR_FIVE_MINUTES: f64 = 1.25;
const WRITE_FOR_AN_HOUR: f64 = 2.0;
/// What reading a cache is taken to cost where no price says. Most providers charge this, and a local server's time is like it.
const USUAL_READ: f64 = 0.1;

/// As multiples of the input price.
#[derive(Clone, Copy, Debug)]
pub struct CacheRates {
    pub read: f64,
    pub write: f64,
}

/// Tokens times a price for a million of them are millionths of a dollar.
fn billionths(millionths: f64) -> i64 {
    (millionths * 1000.0).round() as i64
}

impl Model {
    fn price_for(&self, usage: Usage) -> Option<Price> {
        let long_price = self.long_price.filter(|(threshold, _)| usage.input > *threshold);
        self.price.map(|price| long_price.map_or(price, |(_, long_price)| long_price))
    }

    fn write_price(&self, price: Price, time: Option<CacheTime>) -> f64 {
        match time {
            Some(CacheTime::AnHour) => price.cache_write_1h.unwrap_or(price.input * WRITE_FOR_AN_HOUR),
            _ if self.needs_cache_marks() => price.cache_write.unwrap_or(price.input * WRITE_FOR_FIVE_MINUTES),
            // Some catalogue entries give what storage costs on top of the input price.
            _ => price.cache_write.unwrap_or(0.0).max(price.input),
        }
    }

    fn read_price(&self, price: Price) -> f64 {
        price.cache_read.unwrap_or(if self.needs_cache_marks() { price.input * USUAL_READ } else { price.input })
    }

    pub fn cache_rates(&self, time: Option<CacheTime>) -> CacheRates {
        let usual = Price { input: 1.0, cache_read: Some(USUAL_READ), ..Price::default() };
        let price = self.price.filter(|price| price.input > 0.0).unwrap_or(usual);
        CacheRates { read: self.read_price(price) / price.input, write: self.write_price(price, time) / price.input }
    }

    pub fn cost(&self, usage: Usage) -> Option<Cost> {
        let price = self.price_for(usage)?;
        let fresh = usage.input.saturating_sub(usage.cached).saturating_sub(usage.written);
        let written_for_an_hour = usage.written_for_an_hour.min(usage.written);
        let input = fresh as f64 * price.input
            + usage.cached as f64 * self.read_price(price)
            + (usage.written - written_for_an_hour) as f64 * self.write_price(price, None)
            + written_for_an_hour as f64 * self.write_price(price, Some(CacheTime::AnHour));
        let output = usage.output as f64 * price.output;
        let input_without_cache = usage.input as f64 * price.input;
        Some(Cost { paid: billionths(input + output), saved: billionths(input_without_cache - input) })
    }

    /// What writing them to the cache costs beyond reading them from it.
    pub fn extra_cost_of_writing(&self, tokens: u64, time: Option<CacheTime>) -> Option<i64> {
        let price = self.price_for(Usage { input: tokens, ..Usage::default() })?;
        Some(billionths(tokens as f64 * (self.write_price(price, time) - self.read_price(price))))
    }

    /// The least that a request of this usage saved by lacking `tokens` of old history, since those might have been cached.
    /// `rewritten` is what it had to send anew for that.
    pub fn worth(&self, usage: Usage, tokens: u64, rewritten: u64) -> i64 {
        let Some(price) = self.price_for(usage) else { return 0 };
        let read = self.read_price(price);
        let write = self.write_price(price, (usage.written_for_an_hour > 0).then_some(CacheTime::AnHour));
        billionths(tokens as f64 * read - rewritten as f64 * (write - read))
    }
}
