//! Why a request failed, and whether trying again can help.

use std::time::Duration;

use serde_json::Value;

use crate::session::one_line;

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FailureKind {
    Fatal,
    /// Fatal, and the server blames what the request holds.
    BadRequest,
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
const TRANSIENT: [&str; 7] =
    ["overloaded", "rate_limit", "server_error", "api_error", "unavailable", "resource_exhausted", "timeout"];

/// In characters. An error can be a whole web page.
const LONGEST_MESSAGE: usize = 600;
/// Where servers put an error's words.
const MESSAGE_FIELDS: [&str; 5] = ["message", "msg", "detail", "error_message", "status_msg"];

impl Failure {
    pub fn fatal(message: impl Into<String>) -> Self {
        Self { kind: FailureKind::Fatal, message: message.into() }
    }

    pub fn transient(message: impl Into<String>) -> Self {
        Self { kind: FailureKind::Transient(None), message: message.into() }
    }

    /// The error that an event holds, in any of the shapes that servers use.
    pub fn found_in(event: &Value) -> Option<Self> {
        let event = event.get(0).unwrap_or(event);
        if is_set(&event["errors"]) {
            return Some(Self::reported(&event["errors"], None));
        }
        if is_set(&event["base_resp"]["status_code"]) {
            return Some(Self::reported(&event["base_resp"], None));
        }
        let is_labelled = event["object"] == "error" || event["type"] == "error";
        let has_words = MESSAGE_FIELDS.iter().any(|field| event[field].is_string());
        let has_bad_code = ["code", "status", "statusCode"].iter().any(|field| event[field].as_u64() >= Some(400));
        // A message may also be a harmless remark, but then the event says what kind it is.
        let is_complaint = has_words && (has_bad_code || event["type"].is_null() && event["object"].is_null());
        (is_set(&event["error"]) || is_labelled || is_complaint).then(|| Self::reported(event, None))
    }

    /// Reads an error that may or may not be JSON.
    pub fn reported_as_text(text: &str) -> Self {
        Self::reported(&serde_json::from_str(text).unwrap_or_else(|_| text.into()), None)
    }

    /// Reads an error object, from a response's body or from inside a stream.
    pub fn reported(body: &Value, status: Option<u16>) -> Self {
        let body = body.get(0).unwrap_or(body);
        let error = body.get("error").filter(|error| !error.is_null()).unwrap_or(body);
        if !is_set(body) {
            return Self::reported(&"the server reported an error, and gave no reason".into(), status);
        }
        let words_in = |object| MESSAGE_FIELDS.iter().find_map(|field| Value::as_str(Value::get(object, field)?));
        let text = error.as_str().or_else(|| words_in(error)).or_else(|| words_in(body));
        let message = text.map_or_else(|| error.to_string(), str::to_owned);
        Self { kind: kind_of(error, status), message: one_line(&message, LONGEST_MESSAGE) }
    }
}

fn kind_of(error: &Value, status: Option<u16>) -> FailureKind {
    let text = error.to_string().to_lowercase();
    let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    let status = status.map(u64::from).or(error["code"].as_u64());
    // A limit on tokens a minute can be worded like an overflow.
    let is_rate_limit = status == Some(429);
    if !is_rate_limit && (status == Some(413) || mentions(&OVERFLOW)) {
        let window = error["n_ctx"].as_u64().or_else(|| named_window(&text));
        return FailureKind::Overflow(window.filter(|size| *size > 0));
    }
    let is_transient = match status {
        Some(status) => matches!(status, 408 | 409 | 429 | 500..),
        None => mentions(&TRANSIENT),
    };
    if !is_transient || mentions(&["insufficient_quota"]) {
        return FailureKind::Fatal;
    }
    let retry_delay = |detail: &Value| parse_seconds(detail["retryDelay"].as_str()?.strip_suffix('s')?);
    FailureKind::Transient(error["details"].as_array().into_iter().flatten().find_map(retry_delay))
}

/// Some servers fill an error field with an empty value when all is well.
pub(super) fn is_set(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_u64() != Some(0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
    }
}

pub(super) fn parse_seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()
}

fn named_window(message: &str) -> Option<u64> {
    let leads = ["maximum context length is ", "tokens > ", "tokens allowed ("];
    let rest = leads.iter().find_map(|lead| message.split_once(lead))?.1;
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_says_whether_another_try_can_help() {
        use FailureKind::{Fatal, Overflow, Transient};
        let cases = [
            (Some(400), r#"{"error": {"message": "bad field"}}"#, Fatal),
            (Some(529), r#""busy""#, Transient(None)),
            (None, r#"{"error": {"type": "overloaded_error"}}"#, Transient(None)),
            (None, r#"[{"error": {"code": 503}}]"#, Transient(None)),
            (Some(429), r#"{"error": {"code": "insufficient_quota"}}"#, Fatal),
            (Some(429), r#"{"details": [{"retryDelay": "7s"}]}"#, Transient(Some(Duration::from_secs(7)))),
            (Some(429), r#""reduce the length""#, Transient(None)),
            (Some(413), "null", Overflow(None)),
            (Some(400), r#""prompt is too long: 900 tokens > 800 maximum""#, Overflow(Some(800))),
            (Some(400), r#"{"type": "exceed_context_size_error", "n_ctx": 0}"#, Overflow(None)),
        ];
        for (status, body, expected) in cases {
            assert_eq!(Failure::reported(&serde_json::from_str(body).unwrap(), status).kind, expected, "{body}");
        }
    }
}
