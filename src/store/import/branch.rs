//! Follows records to their parents, in files whose ids may be missing or repeated.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, bail};
use serde_json::Value;

use super::Builder;

#[derive(Clone, Copy, PartialEq)]
pub enum Parent {
    Root,
    At(usize),
    /// The record names none, and so follows the message before it.
    Unnamed,
    /// It is named, but was never written.
    Missing,
}

pub struct RecordLink {
    pub line: usize,
    pub parent: Parent,
    pub is_message: bool,
}

/// The indices of the records that have each id.
#[derive(Default)]
pub struct RecordIds(HashMap<String, Vec<usize>>);

impl RecordIds {
    /// Records must be added in the file's order.
    pub fn add(&mut self, id: &Value, index: usize) {
        if !id.is_null() {
            self.0.entry(id.to_string()).or_default().push(index);
        }
    }

    /// What the record at `index` means by `id`: the last earlier record that has it, or else the next.
    pub fn parent(&self, id: Option<&Value>, index: usize) -> Parent {
        let Some(id) = id else { return Parent::Unnamed };
        if id.is_null() {
            return Parent::Root;
        }
        let Some(places) = self.0.get(&id.to_string()) else { return Parent::Missing };
        let (earlier, others) = places.split_at(places.partition_point(|place| *place < index));
        let later = others.first().filter(|place| **place != index);
        earlier.last().or(later).map_or(Parent::Missing, |place| Parent::At(*place))
    }
}

/// The indices from a root down to `leaf`. Where the chain is broken, the file's order stands in.
pub fn path_to(leaf: usize, links: &[RecordLink], builder: &mut Builder) -> Result<Vec<usize>> {
    let mut path = Vec::new();
    let mut seen = HashSet::new();
    let mut has_used_file_order = false;
    let mut next = Some(leaf);
    while let Some(index) = next {
        path.push(index);
        seen.insert(index);
        next = match links[index].parent {
            Parent::Root => None,
            Parent::At(parent) if !seen.contains(&parent) => Some(parent),
            Parent::At(parent) if !has_used_file_order => {
                bail!("line {}: the records' parents form a cycle", links[parent].line)
            }
            broken => {
                has_used_file_order = true;
                let previous = (0..index).rfind(|earlier| links[*earlier].is_message && !seen.contains(earlier));
                if broken == Parent::Missing && previous.is_some() {
                    builder.skip("parent that was never written (the history before it is kept)");
                }
                previous
            }
        };
    }
    path.reverse();
    Ok(path)
}
