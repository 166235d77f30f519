//! Cuts a file into JSON records: one a line, pretty-printed, or in one array.

use anyhow::{Result, bail, ensure};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Builder, KNOWN, SALVAGE_ADVICE};
use crate::format::json_line::cause;
use crate::session::mend_surrogates;

/// Each record with the number of the line that it starts on.
pub struct Lines<'a>(pub Vec<(usize, &'a str)>);

impl<'a> Lines<'a> {
    pub fn split(text: &'a str, salvage: bool, builder: &mut Builder) -> Result<Self> {
        let opening = text.trim_start().lines().next().unwrap_or_default().trim_end();
        if opening.starts_with('[') || opening.ends_with(['{', '[']) {
            return Self::split_document(text, salvage, builder);
        }
        let has_object = text.lines().any(|line| line.trim_start_matches('\u{feff}').trim_start().starts_with('{'));
        ensure!(opening.is_empty() || has_object, "this is no transcript that digress knows. {KNOWN}");
        let mut records = Vec::new();
        for (number, line) in (1..).zip(text.split_inclusive('\n')) {
            // Files joined with `cat` have a byte-order mark in the middle.
            let content = line.trim().trim_start_matches('\u{feff}');
            // Two writers at once may leave two records on a line.
            for record in serde_json::Deserializer::from_str(content).into_iter::<&RawValue>() {
                match record {
                    Ok(record) if record.get().starts_with('{') => records.push((number, record.get())),
                    Err(error) if error.is_eof() && !line.ends_with('\n') && !records.is_empty() => {
                        builder.skip(&format!("torn last line (line {number})"))
                    }
                    _ if salvage => builder.skip("broken line"),
                    Ok(_) => bail!("line {number}: expected a JSON object. {SALVAGE_ADVICE}"),
                    Err(error) => bail!("line {number} is not valid JSON: {}. {SALVAGE_ADVICE}", cause(&error)),
                }
            }
        }
        Ok(Self(records))
    }

    fn split_document(text: &'a str, salvage: bool, builder: &mut Builder) -> Result<Self> {
        let records = match values_in(text) {
            Ok(records) => records,
            Err(error) => {
                let whole = whole_items_at_start(text);
                let advice = if whole.is_empty() { String::new() } else { format!(". {SALVAGE_ADVICE}") };
                ensure!(
                    salvage && !whole.is_empty(),
                    "line {} is not valid JSON: {}{advice}",
                    error.line(),
                    cause(&error)
                );
                builder.skip(&format!("broken end of the file (from line {})", error.line()));
                whole
            }
        };
        let mut numbered = Vec::new();
        let mut number = 1;
        let mut counted_to = 0;
        for record in records {
            // A raw value is a slice of `text`.
            let offset = record.get().as_ptr().addr() - text.as_ptr().addr();
            number += text[counted_to..offset].matches('\n').count();
            counted_to = offset;
            numbered.push((number, record.get()));
        }
        Ok(Self(numbered))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn first_number(&self) -> usize {
        self.0.first().map_or(1, |(number, _)| *number)
    }

    pub fn values(&self) -> impl Iterator<Item = Result<(usize, Value)>> {
        self.0.iter().map(|&(number, record)| {
            match crate::format::json_line::parse::<Value>(mend_surrogates(record).as_bytes()) {
                Ok(value) if value.is_object() => Ok((number, value)),
                Ok(_) => bail!("line {number}: expected a JSON object"),
                Err(error) => bail!("line {number}: {error}"),
            }
        })
    }

    pub fn all(&self) -> Result<Vec<(usize, Value)>> {
        self.values().collect()
    }
}

/// With the items of each list in its place.
fn values_in(text: &str) -> serde_json::Result<Vec<&RawValue>> {
    let mut records = Vec::new();
    for value in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let value = value?;
        if value.get().starts_with('[') {
            records.extend(serde_json::from_str::<Vec<&RawValue>>(value.get())?);
        } else {
            records.push(value);
        }
    }
    Ok(records)
}

/// Of a list that breaks off.
fn whole_items_at_start(text: &str) -> Vec<&RawValue> {
    let mut items = Vec::new();
    let mut rest = text.trim_start().strip_prefix('[');
    while let Some(text) = rest {
        let mut values = serde_json::Deserializer::from_str(text).into_iter();
        let Some(Ok(item)) = values.next() else { break };
        items.push(item);
        rest = text[values.byte_offset()..].trim_start().strip_prefix(',');
    }
    items
}
