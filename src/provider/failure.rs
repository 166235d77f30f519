//! Why a request failed, and whether trying again can help.

use std::time::Duration;

use regex::Regex;
use serde_json::Value;

use super::quirks::{
    BEFORE_WINDOW, BLAMES_NO_MESSAGE, OUT_OF_CREDIT, OVERFLOW, OVERFLOW_IN_OTHER_WORDS, RATE_LIMIT, REFUSALS, TRANSIENT,
};
use crate::format::html::readable_text;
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

    /// Whether the same request would fail again.
    pub fn is_refusal(&self) -> bool {
        matches!(self.kind, FailureKind::Fatal | FailureKind::BadRequest)
    }

    /// Whether taking a message out of the history might help.
    pub fn may_blame_message(&self) -> bool {
        self.kind == FailureKind::BadRequest && !BLAMES_NO_MESSAGE.is_in(&self.message.to_lowercase())
    }

    /// The place that its words name in one of the request's `lists`, as in `messages.3`, `input[3]` or `"messages", 3`.
    pub fn index_in(&self, lists: &[&str]) -> Option<usize> {
        let pattern = format!(r#"\b(?:{})(?:\.|\[|['"], ?)(\d+)"#, lists.join("|"));
        Regex::new(&pattern).ok()?.captures(&self.message)?[1].parse().ok()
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
        let mut message = words_in(error).or_else(|| words_in(body)).unwrap_or_else(|| error.to_string());
        // OpenRouter's own words say only that the provider has failed.
        if let Some(raw) = error["metadata"].get("raw").filter(|raw| is_set(raw)) {
            let cause = raw.as_str().map_or_else(|| Self::reported(raw, None), Self::reported_as_text);
            message += &format!(": {cause}");
        }
        if let Some(field) = error["param"].as_str().filter(|field| *field != "None" && !message.contains(field)) {
            message += &format!(" ({field})");
        }
        Self { kind: kind_of(error, &message.to_lowercase(), status), message: quote(&message, LONGEST_MESSAGE) }
    }
}

/// A server's words on one line. They are cut between two, since half a key would escape redaction.
pub(super) fn quote(words: &str, limit: usize) -> String {
    let line = one_line(words, limit);
    let last_gap = line.rfind([' ', ',']).filter(|_| line.chars().count() >= limit);
    last_gap.map_or(line.clone(), |gap| format!("{}…", &line[..gap]))
}

fn words_in(error: &Value) -> Option<String> {
    let words = error.as_str().or_else(|| MESSAGE_FIELDS.iter().find_map(|field| error[field].as_str()))?;
    Some(readable(words))
}

/// A proxy answers with a web page.
pub(super) fn readable(words: &str) -> String {
    let is_page = words.trim_start().starts_with('<') && words.contains("</");
    let text = if is_page { readable_text(words) } else { return words.into() };
    let lines: Vec<&str> =
        text.lines().map(|line| line.trim_start_matches(['#', ' '])).filter(|line| !line.is_empty()).collect();
    if lines.is_empty() { "a web page without text".into() } else { lines.join(" · ") }
}

/// `words` are its message, in lower case.
fn kind_of(error: &Value, words: &str, status: Option<u16>) -> FailureKind {
    let whole = error.to_string().to_lowercase();
    let status = status.map(u64::from).or(error["code"].as_u64());
    let is_rate_limit = status == Some(429) || RATE_LIMIT.is_in(words);
    // Other fields may quote the prompt or the reply.
    let labels = ["code", "type", "status", "reason"].map(|field| error[field].to_string().to_lowercase()).concat();
    let says_overflow = OVERFLOW.is_in(&labels) || OVERFLOW.is_in(words) || OVERFLOW_IN_OTHER_WORDS.is_in(words);
    if status == Some(413) || says_overflow && !is_rate_limit {
        let window = error["n_ctx"].as_u64().or_else(|| named_window(words));
        return FailureKind::Overflow(window.filter(|size| *size > 0));
    }
    // llama.cpp answers 500 to what it cannot take.
    let names_remedy = REFUSALS.iter().any(|(wording, _)| wording.is_one_phrase() && wording.is_in(words));
    if matches!(status, Some(400 | 422)) || status == Some(500) && names_remedy {
        return FailureKind::BadRequest;
    }
    let is_transient = match status {
        Some(status) => matches!(status, 408 | 409 | 429 | 500..600),
        None => TRANSIENT.is_in(&whole),
    };
    if !is_transient || OUT_OF_CREDIT.is_in(&whole) {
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
    let rest = BEFORE_WINDOW.iter().find_map(|lead| message.split_once(lead))?.1;
    let (digits, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != ',').unwrap_or(rest.len()));
    digits.replace(',', "").parse().ok().filter(|_| !after.starts_with(['k', 'm']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_says_whether_another_try_can_help() {
        use FailureKind::{BadRequest, Fatal, Overflow, Transient};
        let cases = [
            (Some(400), r#"{"error": {"message": "bad field"}}"#, BadRequest),
            (
                Some(400),
                r#""max_tokens: 9000 > 8192, which is the maximum allowed number of output tokens""#,
                BadRequest,
            ),
            (Some(400), r#""messages.0.content.0.image: image exceeds 5 MB maximum""#, BadRequest),
            (Some(500), r#""context deadline exceeded""#, Transient(None)),
            (Some(500), r#""An unexpected error occurred while running k2-thinking""#, Transient(None)),
            (Some(400), r#"{"message": "bad call", "failed_generation": "maximum context length"}"#, BadRequest),
            (Some(500), r#""image input is not supported""#, BadRequest),
            (Some(503), r#""Too many tokens, please wait before trying again.""#, Transient(None)),
            (Some(400), r#""maximum context length is 128,000 tokens""#, Overflow(Some(128_000))),
            (Some(400), r#""maximum context length is 128K""#, Overflow(None)),
            (None, r#"{"code": 1113, "msg": "Insufficient balance"}"#, Fatal),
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
