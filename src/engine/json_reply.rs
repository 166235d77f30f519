//! A turn whose reply must be JSON of a schema.

use std::cell::Cell;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use jsonschema::Validator;
use serde_json::Value;

use super::job::Job;
use super::open_session::Update;
use crate::protocol::{Finished, Notice, Problem};
use crate::render::first_code_or_all;
use crate::session::{Part, Setup, Stop, one_line};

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

    /// The JSON as the model wrote it, which may be in a code block, or else what is wrong.
    fn check(&self, reply: &Finished) -> Result<String, String> {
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

impl Job {
    /// It asks once more after a mismatch. The result's text is the JSON alone.
    pub async fn answer_in_json(&self, schema: &ReplySchema) -> Result<Finished> {
        let mut has_asked_again = false;
        loop {
            let finished = self.converse().await?;
            let mismatch = match schema.check(&finished) {
                _ if finished.stop == Stop::Interrupted => return Ok(finished),
                Ok(text) => return Ok(Finished { text, ..finished }),
                Err(mismatch) if has_asked_again => return Err(Problem::ReplyBreaksSchema(mismatch).into()),
                Err(mismatch) => mismatch,
            };
            has_asked_again = true;
            let correction =
                format!("That reply does not conform to the schema: {mismatch}. Reply with the JSON alone.");
            self.keep(Update::of(self.session.read(|session| session.prompt(self.frame, &correction))))?;
            self.emit(Notice::AskingForJsonAgain(mismatch));
        }
    }

    pub fn with_reply_schema(&self, setup: &Arc<Setup>) -> Arc<Setup> {
        match self.reply_schema.as_ref().filter(|schema| !schema.is_refused.get()) {
            Some(schema) => Setup { reply_schema: Some(schema.schema.clone()), ..(**setup).clone() }.into(),
            None => setup.clone(),
        }
    }

    /// After a request that the server has called bad. Returns whether there was a schema to leave out of the next.
    pub fn stop_sending_schema(&self) -> bool {
        self.reply_schema.as_ref().is_some_and(|schema| !schema.is_refused.replace(true))
    }
}
