//! One JSON value a line.

use std::io::{self, Write};

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// serde quotes what it did not expect, which can be a whole message.
const LONGEST_CAUSE: usize = 200;

pub fn write(mut out: impl Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut out, value)?;
    out.write_all(b"\n")
}

pub fn parse<'a, T: Deserialize<'a>>(line: &'a [u8]) -> Result<T> {
    serde_json::from_slice(line).map_err(|error| anyhow!(cause(&error)))
}

/// A JSON error without its line number, which counts from the start of the value.
pub fn cause(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let cause = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
    match cause {
        "recursion limit exceeded" => "the JSON is nested deeper than the limit of 128 levels".into(),
        _ => format!("{} (column {})", crate::session::one_line(cause, LONGEST_CAUSE), error.column()),
    }
}

/// Adds the fields of one object to another.
pub fn merge(mut base: Value, more: Value) -> Value {
    if let (Value::Object(base), Value::Object(more)) = (&mut base, more) {
        base.extend(more);
    }
    base
}
