//! Why a request failed, and whether trying again can help.

use std::time::Duration;

use serde_json::Value;

use crate::session::one_line;

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub kind: Kind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Fatal,
    /// With the wait that the server asked for, if any.
    Transient(Option<Duration>),
    /// The prompt does not fit; with the window's size, if the server named it.
    Overflow(Option<u64>),
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Failure::fatal(format!("{error:#}")))
    }
}

const OVERFLOW: [&str; 9] = [
    "context_length_exceeded",
    "exceeds the context window",
    "prompt is too long",
    "request_too_large",
    "input token count",
    "exceed_context_size_error",
    "exceeds the available context size",
    "reduce the length",
    "maximum context length",
];
const PASSING: [&str; 7] =
    ["overloaded", "rate_limit", "server_error", "api_error", "unavailable", "resource_exhausted", "timeout"];

impl Failure {
    pub fn fatal(message: impl Into<String>) -> Self {
        Self { kind: Kind::Fatal, message: message.into() }
    }

    pub fn transient(message: impl Into<String>) -> Self {
        Self { kind: Kind::Transient(None), message: message.into() }
    }

    /// Reads an error object, from a response's body or from inside a stream.
    pub fn reported(body: &Value, status: Option<u16>) -> Self {
        let body = body.get(0).unwrap_or(body);
        let error = body.get("error").filter(|error| !error.is_null()).unwrap_or(body);
        let text = error.as_str().or(error["message"].as_str()).or(error["detail"].as_str());
        let whole = error.to_string().to_lowercase();
        let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| whole.contains(phrase));
        let status = status.map(u64::from).or(error["code"].as_u64());
        let is_passing = status.map_or_else(|| mentions(&PASSING), |code| matches!(code, 408 | 409 | 429 | 500..));
        let kind = if status != Some(429) && (status == Some(413) || mentions(&OVERFLOW)) {
            Kind::Overflow(error["n_ctx"].as_u64().or_else(|| named_window(&whole)).filter(|size| *size > 0))
        } else if is_passing && !mentions(&["insufficient_quota"]) {
            let mut details = error["details"].as_array().into_iter().flatten();
            Kind::Transient(details.find_map(|detail| seconds(detail["retryDelay"].as_str()?.strip_suffix('s')?)))
        } else {
            Kind::Fatal
        };
        Self { kind, message: one_line(&text.map_or_else(|| error.to_string(), str::to_owned), 600) }
    }
}

pub(super) fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()
}

fn named_window(message: &str) -> Option<u64> {
    let leads = ["maximum context length is ", "tokens > ", "tokens allowed ("];
    let rest = leads.iter().find_map(|lead| message.split_once(lead))?.1;
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
