//! The user's `body` settings. They may hold secrets, so they join a request only as it leaves, and never the journal.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

use super::payload::Payload;

pub fn merge_fields(fields: &mut Map<String, Value>, more: &Map<String, Value>) {
    for (name, value) in more {
        merge(fields.entry(name).or_insert(Value::Null), value);
    }
}

/// Tables are merged; any other value takes the place of the old one.
fn merge(into: &mut Value, more: &Value) {
    match (into, more) {
        (Value::Object(fields), Value::Object(more)) => merge_fields(fields, more),
        (into, more) => *into = more.clone(),
    }
}

/// Only the fields that change are parsed.
pub fn with_fields(payload: &Payload, more: &Map<String, Value>) -> Result<Payload> {
    let mut fields: BTreeMap<String, Box<RawValue>> = serde_json::from_slice(&payload.to_vec())?;
    for (name, value) in more {
        let mut merged = fields.get(name).map(|old| serde_json::from_str(old.get())).transpose()?.unwrap_or_default();
        merge(&mut merged, value);
        fields.insert(name.clone(), to_raw_value(&merged)?);
    }
    let mut whole = Payload::default();
    whole.push_value(&fields);
    Ok(whole)
}

/// Every string and number in a field, however deep, each with the name nearest to it.
pub fn strings<'a>(name: &'a str, value: &'a Value) -> Vec<(&'a str, String)> {
    match value {
        Value::String(text) => vec![(name, text.clone())],
        Value::Number(number) => vec![(name, number.to_string())],
        Value::Array(items) => items.iter().flat_map(|item| strings(name, item)).collect(),
        Value::Object(fields) => fields.iter().flat_map(|(name, field)| strings(name, field)).collect(),
        _ => Vec::new(),
    }
}
