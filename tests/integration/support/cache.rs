//! Anthropic's prompt cache, as its documentation describes it, at four bytes a token.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::{Request, list};

const BYTES_PER_TOKEN: u64 = 4;
/// A shorter prefix is not cached.
const LEAST_TOKENS: u64 = 1024;
const BLOCKS_LOOKED_BACK: usize = 20;
const FIVE_MINUTES: u64 = 300;
const AN_HOUR: u64 = 3600;

/// One request's input tokens, by what they cost.
#[derive(Clone, Copy, Debug, Default)]
pub struct Billed {
    pub fresh: u64,
    pub read: u64,
    pub written_for_five_minutes: u64,
    pub written_for_an_hour: u64,
}

impl Billed {
    pub fn input(&self) -> u64 {
        self.fresh + self.read + self.written_for_five_minutes + self.written_for_an_hour
    }

    /// In tokens at the price of uncached input.
    pub fn cost(&self) -> f64 {
        self.fresh as f64
            + 0.1 * self.read as f64
            + 1.25 * self.written_for_five_minutes as f64
            + 2.0 * self.written_for_an_hour as f64
    }

    pub fn as_usage(&self) -> Value {
        json!({
            "input_tokens": self.fresh,
            "cache_read_input_tokens": self.read,
            "cache_creation_input_tokens": self.written_for_five_minutes + self.written_for_an_hour,
            "cache_creation": {
                "ephemeral_5m_input_tokens": self.written_for_five_minutes,
                "ephemeral_1h_input_tokens": self.written_for_an_hour,
            },
            "output_tokens": 1,
        })
    }
}

/// A prompt up to the end of one block.
struct Prefix {
    digest: u64,
    tokens: u64,
    /// For how many seconds a mark here asks it to be held.
    mark: Option<u64>,
}

fn prefixes(request: &Request) -> Vec<Prefix> {
    let blocks_of = |content: &Value| match content.as_str() {
        Some(text) => vec![json!({"type": "text", "text": text})],
        None => list(content).to_vec(),
    };
    let body = request.json();
    let start = [("tools", &body["tools"]), ("system", &body["system"])];
    let messages = request.messages().iter().map(|message| (message["role"].as_str().unwrap(), &message["content"]));
    let mut hasher = DefaultHasher::new();
    request.model().hash(&mut hasher);
    let mut bytes = 0;
    let mut prefixes = Vec::new();
    for (role, content) in start.into_iter().chain(messages) {
        for mut block in blocks_of(content) {
            let mark = block.as_object_mut().unwrap().shift_remove("cache_control");
            let text = block.to_string();
            (role, &text).hash(&mut hasher);
            bytes += text.len() as u64;
            let mark = mark.map(|mark| if mark["ttl"] == "1h" { AN_HOUR } else { FIVE_MINUTES });
            prefixes.push(Prefix { digest: hasher.finish(), tokens: bytes / BYTES_PER_TOKEN, mark });
        }
    }
    prefixes
}

#[derive(Default)]
pub struct Cache {
    /// By a prefix's digest, when it was last used and for how long it is held.
    entries: HashMap<u64, (u64, u64)>,
    pub bills: Vec<Billed>,
}

impl Cache {
    /// `now` is in seconds. Only the entry that is read, and those at the marks, are renewed.
    pub fn bill(&mut self, request: &Request, now: u64) -> Billed {
        let prefixes = prefixes(request);
        let is_mark = |index: &usize| prefixes[*index].mark.is_some() && prefixes[*index].tokens >= LEAST_TOKENS;
        let marks: Vec<usize> = (0..prefixes.len()).filter(is_mark).collect();
        let is_held =
            |prefix: &&Prefix| self.entries.get(&prefix.digest).is_some_and(|(used, time)| now - used < *time);
        let found_from = |mark: &usize| prefixes[..=*mark].iter().rev().take(BLOCKS_LOOKED_BACK).find(is_held);
        let hit = marks.iter().rev().find_map(found_from);
        let read = hit.map_or(0, |hit| hit.tokens);
        if let Some(hit) = hit {
            self.entries.get_mut(&hit.digest).unwrap().0 = now;
        }

        let mut billed = Billed { read, ..Billed::default() };
        let mut paid_to = read;
        for prefix in marks.iter().map(|mark| &prefixes[*mark]) {
            let time = prefix.mark.unwrap();
            let written = prefix.tokens.saturating_sub(paid_to);
            paid_to += written;
            *(if time == AN_HOUR { &mut billed.written_for_an_hour } else { &mut billed.written_for_five_minutes }) +=
                written;
            self.entries.insert(prefix.digest, (now, time));
        }
        billed.fresh = prefixes.last().unwrap().tokens - paid_to;
        self.bills.push(billed);
        billed
    }

    pub fn cost(&self) -> f64 {
        self.bills.iter().map(Billed::cost).sum()
    }
}
