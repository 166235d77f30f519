//! One file per wire format: a repaired history in, a [`Draft`] out.

mod anthropic;
mod chat;
mod gemini;
mod responses;

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::json::Json;
use super::repair::{Said, is_name_character, repair};
use super::{Draft, Failure, Payload};
use crate::session::{Api, Call, Setup, one_line};

pub struct Body {
    pub payload: Arc<Payload>,
    /// What the reply's thinking will be bound to.
    pub bound: Option<String>,
}

/// A request's bytes. They follow from the arguments alone, so a past request can be rebuilt.
pub fn body(setup: &Setup, history: &[Said]) -> Body {
    let repaired = repair(setup, history);
    let json = match setup.api {
        Api::OpenaiChat | Api::Local => chat::request(setup, &repaired.turns),
        Api::OpenaiResponses => responses::request(setup, &repaired.turns),
        Api::Anthropic => anthropic::request(setup, &repaired.turns),
        Api::Gemini => gemini::request(setup, &repaired.turns),
    };
    let mut payload = Payload::default();
    json.write(&mut payload);
    Body { payload: payload.into(), bound: repaired.bound }
}

pub(super) trait Decoder {
    fn event(&mut self, data: &str, draft: &mut Draft) -> Result<(), Failure>;
}

pub(super) fn decoder(api: Api) -> Box<dyn Decoder> {
    match api {
        Api::OpenaiChat | Api::Local => Box::<chat::Stream>::default(),
        Api::OpenaiResponses => Box::<responses::Stream>::default(),
        Api::Anthropic => Box::<anthropic::Stream>::default(),
        Api::Gemini => Box::<gemini::Stream>::default(),
    }
}

/// A name that every API accepts.
pub fn tool_name(name: &str) -> String {
    let name: String = name.chars().map(|c| if is_name_character(c) { c } else { '_' }).take(64).collect();
    if name.is_empty() { "unnamed".into() } else { name }
}

fn parse<'a, T: Deserialize<'a>>(data: &'a str) -> Result<T, Failure> {
    serde_json::from_str(data).map_err(|error| {
        Failure::fatal(format!("the server sent an event that cannot be read ({error}): {}", one_line(data, 80)))
    })
}

/// An event that is not an error.
fn parse_event(data: &str) -> Result<Value, Failure> {
    let event = parse(data)?;
    Failure::found_in(&event).map_or(Ok(event), Err)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

/// Repair has made the arguments an object.
fn arguments<'a>(call: &Call) -> Json<'a> {
    serde_json::from_str::<Value>(&call.arguments).unwrap_or_default().into()
}

/// Appends to a string field, creating it if need be.
fn append(object: &mut Value, key: &str, more: &str) {
    match object.as_object_mut().map(|fields| fields.entry(key).or_insert(Value::Null)) {
        Some(Value::String(text)) => text.push_str(more),
        Some(other) => *other = more.into(),
        None => {}
    }
}
