use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::value::{RawValue, to_raw_value};

/// A string held in its JSON form, so that it passes from a journal to a request without being
/// decoded and encoded again.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Text(Arc<RawValue>);

impl Text {
    pub fn new(text: &str) -> Self {
        Self(to_raw_value(text).expect("every string has a JSON form").into())
    }

    pub fn get(&self) -> Cow<'_, str> {
        let escaped = self.escaped();
        if !escaped.contains('\\') {
            return escaped.into();
        }
        // Only half a surrogate pair, typed into a journal, fails to decode.
        serde_json::from_str(self.0.get()).map_or(escaped.into(), Cow::Owned)
    }

    /// The JSON form, without its quotes.
    pub fn escaped(&self) -> &str {
        let json = self.0.get();
        &json[1..json.len() - 1]
    }

    pub fn is_blank(&self) -> bool {
        let start = self.escaped().trim_start();
        start.is_empty() || start.starts_with('\\') && self.get().trim().is_empty()
    }
}

impl PartialEq for Text {
    fn eq(&self, other: &Self) -> bool {
        self.escaped() == other.escaped()
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        if raw.get().starts_with('"') { Ok(Self(raw.into())) } else { Err(D::Error::custom("expected a string")) }
    }
}
