//! Reads JSON as leniently as the tools write it.

use serde_json::Value;

/// A field that is present and not null, whatever the case of its key.
pub fn field<'a>(object: &'a Value, key: &str) -> Option<&'a Value> {
    let loosely =
        || object.as_object()?.iter().find(|(name, _)| name.trim().eq_ignore_ascii_case(key)).map(|(_, value)| value);
    object.get(key).or_else(loosely).filter(|value| !value.is_null())
}

pub fn string<'a>(object: &'a Value, keys: &[&str]) -> &'a str {
    keys.iter().find_map(|key| field(object, key)?.as_str()).unwrap_or_default()
}

/// A list's items, or a lone value as the only one.
pub fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        other => std::slice::from_ref(other),
    }
}

/// The first of `keys` that is present and not null.
pub fn any_field<'a>(object: &'a Value, keys: &[&str]) -> Option<&'a Value> {
    keys.iter().find_map(|key| field(object, key))
}

/// The text of a string or of a text block, in any of its spellings.
pub fn block_text(block: &Value) -> Option<&str> {
    let given = match string(block, &["type"]) {
        _ if block.is_string() => block,
        "" => any_field(block, &["text", "refusal"])?,
        kind if kind.to_ascii_lowercase().ends_with("text") => any_field(block, &["text", "value", "content"])?,
        _ => any_field(block, &["text", "refusal"])?,
    };
    // OpenAI's Assistants API wraps the text once more.
    given.as_str().or(given["value"].as_str())
}

pub fn is_image(block: &Value) -> bool {
    matches!(string(block, &["type"]), "image" | "image_url" | "input_image")
}

pub fn image_source(image: &Value) -> &Value {
    any_field(image, &["source", "image_url"]).unwrap_or(image)
}

pub fn is_result(block: &Value) -> bool {
    block["type"] == "tool_result"
}

/// In milliseconds since 1970, from a date, or from a number of seconds or milliseconds.
pub fn past_time(time: &Value) -> Option<u64> {
    /// As seconds, this would be thousands of years away.
    const LEAST_MILLISECONDS: f64 = 1e11;
    let milliseconds = match time.as_f64() {
        Some(seconds) if seconds < LEAST_MILLISECONDS => (seconds * 1000.0) as i64,
        Some(milliseconds) => milliseconds as i64,
        None => time.as_str()?.parse::<jiff::Timestamp>().ok()?.as_millisecond(),
    };
    u64::try_from(milliseconds).ok().filter(|time| (1..=crate::os::files::now()).contains(time))
}
