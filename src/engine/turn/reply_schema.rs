//! The JSON Schema that a reply must conform to.

use std::cell::Cell;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use jsonschema::Validator;
use serde_json::Value;

use crate::protocol::Finished;
use crate::render::first_code_or_all;
use crate::session::{Part, Setup, one_line};

/// Enough for the model to see what is wrong.
const MOST_MISMATCHES: usize = 5;
const LONGEST_MISMATCH: usize = 200;

pub struct ReplySchema {
    schema: Value,
    validator: Validator,
    /// The server has refused it as its own structured output.
    is_refused: Cell<bool>,
}

impl ReplySchema {
    pub fn new(schema: Value) -> Result<Self> {
        let validator = jsonschema::validator_for(&schema)
            .map_err(|error| anyhow!("the schema is not valid{}: {error}", place(error.instance_path().as_str())))?;
        Ok(Self { schema, validator, is_refused: false.into() })
    }

    /// Not every server has structured output, and not every one that has it shows the schema to its model.
    pub fn as_attachment(&self) -> Part {
        let text =
            format!("Reply with one JSON value that conforms to this schema, and nothing else.\n{}", self.schema);
        Part::file("JSON Schema of the reply", &text)
    }

    pub fn added_to(&self, setup: &Arc<Setup>) -> Arc<Setup> {
        let reply_schema = (!self.is_refused.get()).then(|| self.schema.clone());
        Setup { reply_schema, ..(**setup).clone() }.into()
    }

    /// After a request that the server has called bad. Returns whether that had the schema.
    pub fn stop_sending(&self) -> bool {
        !self.is_refused.replace(true)
    }

    /// The JSON as the model wrote it, which may be in a code block, or else what is wrong.
    pub fn check(&self, reply: &Finished) -> Result<String, String> {
        if let Some(reason) = reply.stop.incomplete_reason() {
            return Err(format!("it was {reason}"));
        }
        let json = first_code_or_all(&reply.text);
        let value = serde_json::from_str(&json).map_err(|error| format!("it is not JSON: {error}"))?;
        let mut mismatches = Vec::new();
        for error in self.validator.iter_errors(&value).take(MOST_MISMATCHES) {
            mismatches.push(one_line(&error.to_string(), LONGEST_MISMATCH) + &place(error.instance_path().as_str()));
        }
        if mismatches.is_empty() { Ok(json.trim().into()) } else { Err(mismatches.join("; ")) }
    }
}

fn place(pointer: &str) -> String {
    if pointer.is_empty() { String::new() } else { format!(" at {pointer}") }
}
