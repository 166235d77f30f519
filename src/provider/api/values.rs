//! Reading events. Servers leave fields out or set them to null, so a missing value counts as an empty one.

use serde::Deserialize;
use serde_json::Value;

use crate::provider::failure::Failure;
use crate::provider::failure::quote;
use crate::provider::json::{Json, object};
use crate::provider::repair::RepairedTurn;
use crate::session::{CacheTime, Call, Quirk, Setup};

/// Google's stand-in for the signature of a call that another model made.
pub const FOREIGN_SIGNATURE: &str = "skip_thought_signature_validator";
/// Enough of an unreadable event to tell what sent it.
const LONGEST_QUOTE: usize = 80;

pub fn parse<'a, T: Deserialize<'a>>(data: &'a str) -> Result<T, Failure> {
    serde_json::from_str(data).map_err(|error| {
        Failure::fatal(format!(
            "the server sent an event that cannot be read ({error}): {}",
            quote(data, LONGEST_QUOTE)
        ))
    })
}

/// An event that is not an error.
pub fn parse_event(data: &str) -> Result<Value, Failure> {
    let event = parse(data)?;
    Failure::found_in(&event).map_or(Ok(event), Err)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

/// Repair has made the arguments an object.
pub fn arguments<'a>(call: &Call) -> Json<'a> {
    serde_json::from_str::<Value>(&call.arguments).unwrap_or_default().into()
}

/// Appends to a string field, creating it if need be.
pub fn append(object: &mut Value, key: &str, more: &str) {
    match object.as_object_mut().map(|fields| fields.entry(key).or_insert(Value::Null)) {
        Some(Value::String(text)) => text.push_str(more),
        Some(other) => *other = more.into(),
        None => {}
    }
}

/// Adds Claude's cache mark to the block of a turn's part, if the request has one there.
pub fn with_cache_mark<'a>(block: Json<'a>, setup: &Setup, turn: &RepairedTurn, part: usize) -> Json<'a> {
    if !turn.marks.contains(&part) {
        return block;
    }
    let time = (setup.cache_time() == Some(CacheTime::AnHour)).then_some("1h");
    block.with("cache_control", object! {"type": "ephemeral", "ttl": time})
}

pub fn asks_for_summary(setup: &Setup) -> bool {
    setup.has(Quirk::AsksForSummary) && !setup.has(Quirk::NoSummary)
}
