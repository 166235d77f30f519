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
const MOST_MARKS: usize = 4;
const SYSTEM_WITHDRAWN: &str = "All earlier system and developer instructions no longer apply.";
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

/// Adds a cache mark to the block of a turn's part, if the request has one there.
pub fn with_cache_mark<'a>(block: Json<'a>, setup: &Setup, turn: &RepairedTurn, part: usize) -> Json<'a> {
    if turn.marks.contains(&part) { marked(block, setup) } else { block }
}

pub fn marked<'a>(block: Json<'a>, setup: &Setup) -> Json<'a> {
    if setup.has(Quirk::Breakpoints) {
        return block.with("prompt_cache_breakpoint", object! {"mode": "explicit"});
    }
    let time = (setup.cache_time() == Some(CacheTime::AnHour)).then_some("1h");
    block.with("cache_control", object! {"type": "ephemeral", "ttl": time})
}

/// How many marks the history leaves for the system prompt and the tools.
pub fn spare_marks(setup: &Setup, turns: &[RepairedTurn]) -> usize {
    if !setup.takes_marks() || !setup.has(Quirk::CachedPreamble) {
        return 0;
    }
    // OpenAI sets the one at the end itself.
    let most = MOST_MARKS - usize::from(setup.has(Quirk::Breakpoints));
    most.saturating_sub(turns.iter().map(|turn| turn.marks.len()).sum())
}

/// The opening system prompt. It is always a block where marks are taken, so that it keeps its shape when it has none.
pub fn system_content<'a>(setup: &'a Setup, turns: &[RepairedTurn], kind: &'static str) -> Option<Json<'a>> {
    let system = setup.preamble(0).system?;
    if !setup.takes_marks() || !setup.has(Quirk::CachedPreamble) {
        return Some(system.into());
    }
    let block = object! {"type": kind, "text": system};
    Some(vec![if spare_marks(setup, turns) > 0 { marked(block, setup) } else { block }].into())
}

/// The text of the message that replaces the system prompt at this turn.
pub fn later_system(setup: &Setup, turn: &RepairedTurn) -> Option<String> {
    let (from, to) = turn.update?;
    match (setup.preamble(from).system, setup.preamble(to).system) {
        (old, new) if old == new => None,
        (None, new) => new.map(Into::into),
        (Some(_), None) => Some(SYSTEM_WITHDRAWN.into()),
        (Some(_), Some(new)) => Some(format!("{SYSTEM_WITHDRAWN} These apply instead:\n\n{new}")),
    }
}

pub fn asks_for_summary(setup: &Setup) -> bool {
    setup.has(Quirk::AsksForSummary) && !setup.has(Quirk::NoSummary)
}
