//! Cuts a file into JSON records: one a line, pretty-printed, or in one array.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, anyhow, bail};
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Builder;
use crate::store::journal::{self, cause};

/// Each record with the number of the line that it starts on.
pub struct Lines<'a>(pub Vec<(usize, &'a str)>);

impl<'a> Lines<'a> {
    pub fn split(text: &'a str, salvage: bool, builder: &mut Builder) -> Result<Self> {
        let opening = text.trim_start().lines().next().unwrap_or_default().trim_end();
        if opening.starts_with('[') || opening.ends_with(['{', '[']) {
            return Self::document(text);
        }
        let mut records = Vec::new();
        for (number, line) in (1..).zip(text.split_inclusive('\n')) {
            // Files joined with `cat` have a byte-order mark in the middle.
            let record = line.trim().trim_start_matches('\u{feff}');
            match serde_json::from_str::<IgnoredAny>(record) {
                _ if record.is_empty() => {}
                Ok(_) => records.push((number, record)),
                Err(error) if error.is_eof() && !line.ends_with('\n') && !records.is_empty() => {
                    builder.skip(&format!("torn last line (line {number})"))
                }
                Err(_) if salvage => builder.skip("broken line"),
                Err(error) => {
                    bail!("line {number} is not valid JSON: {}. Add salvage=yes to load the rest", cause(&error))
                }
            }
        }
        Ok(Self(records))
    }

    fn document(text: &'a str) -> Result<Self> {
        let broken = |error: serde_json::Error| anyhow!("line {} is not valid JSON: {}", error.line(), cause(&error));
        let mut records = Vec::new();
        for value in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
            let value = value.map_err(broken)?;
            if value.get().starts_with('[') {
                records.extend(serde_json::from_str::<Vec<&RawValue>>(value.get()).map_err(broken)?);
            } else {
                records.push(value);
            }
        }
        let (mut number, mut counted) = (1, 0);
        let numbered = |record: &'a RawValue| {
            let offset = record.get().as_ptr().addr() - text.as_ptr().addr();
            number += text[std::mem::replace(&mut counted, offset)..offset].matches('\n').count();
            (number, record.get())
        };
        Ok(Self(records.into_iter().map(numbered).collect()))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn first_number(&self) -> usize {
        self.0.first().map_or(1, |(number, _)| *number)
    }

    pub fn values(&self) -> impl Iterator<Item = Result<(usize, Value)>> {
        self.0.iter().map(|&(number, record)| match journal::parse::<Value>(record.as_bytes()) {
            Ok(value) if value.is_object() => Ok((number, value)),
            Ok(_) => bail!("line {number}: expected a JSON object"),
            Err(error) => bail!("line {number}: {error}"),
        })
    }

    pub fn all(&self) -> Result<Vec<(usize, Value)>> {
        self.values().collect()
    }
}

/// The indices from a root down to `leaf`, given each record's id and its parent's.
pub fn branch(
    links: &[(Option<&str>, Option<&str>)],
    leaf: usize,
    line_of: impl Fn(usize) -> usize,
) -> Result<Vec<usize>> {
    let places: HashMap<&str, usize> =
        links.iter().enumerate().filter_map(|(index, (id, _))| Some(((*id)?, index))).collect();
    let (mut path, mut seen) = (Vec::new(), HashSet::new());
    for index in std::iter::successors(Some(leaf), |&index| places.get(links[index].1?).copied()) {
        if !seen.insert(index) {
            bail!("line {}: the records' parents form a cycle", line_of(index));
        }
        path.push(index);
    }
    path.reverse();
    Ok(path)
}
