//! A server that cuts text by UTF-16 units can send an emoji in two events. Neither half is valid JSON text alone.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::session::mend_surrogates;

/// An escaped backslash, a first half that ends a string, or a second half that starts one.
static HALF_AT_EDGE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"\\\\|(?<first>\\u[dD][89abAB][[:xdigit:]]{2})"|"(?<second>\\u[dD][c-fC-F][[:xdigit:]]{2})"#)
        .expect("a valid pattern")
});

#[derive(Default)]
pub struct SplitPairs {
    /// As it was escaped.
    first_half: String,
}

impl SplitPairs {
    /// Moves a first half on to the event that has its second. Any other lone half becomes U+FFFD.
    pub fn join<'a>(&mut self, json: &'a str) -> Cow<'a, str> {
        if !json.contains("\\ud") && !json.contains("\\uD") {
            return json.into();
        }
        let earlier_half = std::mem::take(&mut self.first_half);
        let moved =
            HALF_AT_EDGE.replace_all(json, |found: &Captures| match (found.name("first"), found.name("second")) {
                (Some(first), _) => {
                    self.first_half = first.as_str().into();
                    "\"".into()
                }
                (_, Some(second)) => format!("\"{earlier_half}{}", second.as_str()),
                _ => found[0].to_owned(),
            });
        mend_surrogates(&moved).into_owned().into()
    }
}
