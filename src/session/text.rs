//! Text that stays in its JSON form.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use memchr::memmem::Finder;
use regex::{Captures, Regex};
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
        match mend_surrogates(raw.get()) {
            _ if !raw.get().starts_with('"') => Err(D::Error::custom("expected a string")),
            Cow::Owned(mended) => Ok(Self(RawValue::from_string(mended).map_err(D::Error::custom)?.into())),
            Cow::Borrowed(_) => Ok(Self(raw.into())),
        }
    }
}

/// JavaScript tools write half an emoji when they clip a string. It becomes U+FFFD.
pub fn mend_surrogates(json: &str) -> Cow<'_, str> {
    static START: LazyLock<Finder> = LazyLock::new(|| Finder::new("\\u"));
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        let pair = r"\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}";
        Regex::new(&[r"\\\\", pair, r"\\u[dD][89a-fA-F][[:xdigit:]]{2}"].join("|")).expect("a valid pattern")
    });
    if !START.find_iter(json.as_bytes()).any(|start| json[start + 2..].starts_with(['d', 'D'])) {
        return json.into();
    }
    ESCAPE.replace_all(json, |found: &Captures| if found[0].len() == 6 { "\\ufffd" } else { &found[0] }.to_owned())
}
