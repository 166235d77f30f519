//! Tokens and their cost.

use serde::{Deserialize, Serialize};

use super::is_default;

/// Token counts as a provider reported them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// The whole prompt, cached tokens included.
    pub input: u64,
    pub cached: u64,
    /// The part of `input` that was written to the cache.
    #[serde(default, skip_serializing_if = "is_default")]
    pub written: u64,
    /// The part of `written` that is held for an hour.
    #[serde(default, skip_serializing_if = "is_default")]
    pub written_for_an_hour: u64,
    /// Reasoning included.
    pub output: u64,
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.cached = self.cached.saturating_add(other.cached);
        self.written = self.written.saturating_add(other.written);
        self.written_for_an_hour = self.written_for_an_hour.saturating_add(other.written_for_an_hour);
        self.output = self.output.saturating_add(other.output);
    }
}

/// Billionths of a US dollar: whole numbers add up the same way in a replay.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub paid: i64,
    /// Negative while cache writes have cost more than reads have saved.
    pub saved: i64,
}

/// What one request cost. `usage` is absent if the server gave none, `cost` if the price is unknown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spend {
    pub model: String,
    pub usage: Option<Usage>,
    pub cost: Option<Cost>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub avoided: Avoided,
    /// The reply broke off before the provider had counted it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_estimate: bool,
}

/// An estimate of what requests did not have to send.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Avoided {
    #[serde(default, skip_serializing_if = "is_default")]
    pub by_pops: Saving,
    #[serde(default, skip_serializing_if = "is_default")]
    pub by_trimming: Saving,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Saving {
    pub tokens: u64,
    /// Billionths of a US dollar. Negative for a request that had to send more anew than it left out.
    pub money: i64,
}

impl std::ops::AddAssign for Saving {
    fn add_assign(&mut self, other: Self) {
        self.tokens = self.tokens.saturating_add(other.tokens);
        self.money = self.money.saturating_add(other.money);
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub usage: Usage,
    pub cost: Cost,
    pub avoided: Avoided,
    pub requests: u64,
    pub unreported: u64,
    pub unpriced: u64,
    pub estimated: u64,
}

impl Totals {
    pub fn add(&mut self, spend: &Spend) {
        self.merge(&Self::of(spend));
    }

    /// `None` if the price of any request is unknown.
    pub fn dollars(&self) -> Option<f64> {
        (self.unpriced == 0).then_some(self.cost.paid as f64 / 1e9)
    }

    pub fn of(spend: &Spend) -> Self {
        Self {
            usage: spend.usage.unwrap_or_default(),
            cost: spend.cost.unwrap_or_default(),
            avoided: spend.avoided,
            requests: 1,
            unreported: spend.usage.is_none().into(),
            unpriced: spend.cost.is_none().into(),
            estimated: spend.is_estimate.into(),
        }
    }

    pub fn merge(&mut self, other: &Totals) {
        self.usage += other.usage;
        self.cost.paid = self.cost.paid.saturating_add(other.cost.paid);
        self.cost.saved = self.cost.saved.saturating_add(other.cost.saved);
        self.avoided.by_pops += other.avoided.by_pops;
        self.avoided.by_trimming += other.avoided.by_trimming;
        self.requests += other.requests;
        self.unreported += other.unreported;
        self.unpriced += other.unpriced;
        self.estimated += other.estimated;
    }
}

/// Tokens in `bytes` of text, at 3.5 bytes each: between English prose and code.
pub fn estimate_tokens(bytes: usize) -> u64 {
    (bytes as u64 * 2).div_ceil(7)
}

/// The inverse of [`estimate_tokens`].
pub fn estimate_bytes(tokens: u64) -> usize {
    (tokens.saturating_mul(7) / 2) as usize
}
