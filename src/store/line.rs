//! A record as one line of a file. A line states its format, and holds no large body that an earlier one does.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::format::json_line;
use crate::os::files;
use crate::session::{Change, FORMAT, FrameId, Header, Part, Queued, Record, Text};

/// A smaller body is not worth a digest.
const LARGE_BODY: usize = 4 << 10;

/// A later version of digress wrote this. It is no damage, and must not be salvaged as such.
#[derive(Debug)]
pub struct NewerFormat(u64);

impl std::fmt::Display for NewerFormat {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            f,
            "it is in format {}, and this digress reads up to format {FORMAT}; upgrade digress to open it",
            self.0
        )
    }
}

impl std::error::Error for NewerFormat {}

fn check_format(format: u64) -> Result<(), NewerFormat> {
    if format > FORMAT { Err(NewerFormat(format)) } else { Ok(()) }
}

pub fn parse_header(line: &[u8]) -> Result<Header> {
    #[derive(Deserialize)]
    struct Version {
        digress: u64,
    }
    let line = line.strip_prefix(files::BYTE_ORDER_MARK.as_bytes()).unwrap_or(line);
    check_format(json_line::parse::<Version>(line)?.digress)?;
    json_line::parse(line)
}

#[derive(Serialize, Deserialize)]
struct Line<'a> {
    /// A journal goes on in a newer format than its header's. Older lines may lack it.
    #[serde(default)]
    format: u64,
    at: u64,
    #[serde(rename = "do", default, skip_serializing_if = "Option::is_none")]
    label: Option<Cow<'a, str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    frame: Option<FrameId>,
    changes: Cow<'a, [Change]>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    repeats: Vec<Repeat>,
}

/// A part whose body is left empty.
#[derive(Serialize, Deserialize)]
struct Repeat {
    change: usize,
    part: usize,
    digest: String,
}

/// Writes or reads the lines of one file, in order.
#[derive(Clone, Debug, Default)]
pub struct LineCodec {
    /// The large bodies so far, by digest. They share their text with the session.
    bodies: HashMap<String, Text>,
    /// For salvage: how many repeats have been left empty. If `None`, such a repeat is an error.
    pub lost_bodies: Option<usize>,
}

impl LineCodec {
    pub fn write(&mut self, record: &Record, out: &mut Vec<u8>) {
        Self::write_line(record, self.take_note_of_bodies(&record.changes), out);
    }

    /// Writes a line that needs no other.
    pub fn write_alone(record: &Record, out: &mut Vec<u8>) {
        Self::write_line(record, Vec::new(), out);
    }

    fn write_line(record: &Record, repeats: Vec<Repeat>, out: &mut Vec<u8>) {
        let mut changes = Cow::Borrowed(&record.changes[..]);
        for repeat in &repeats {
            if let Some(part) = repeat.part_in(changes.to_mut()) {
                part.set_body(Text::new(""));
            }
        }
        let line = Line {
            format: FORMAT,
            at: record.at,
            label: record.label.as_deref().map(Cow::Borrowed),
            frame: record.frame,
            changes,
            repeats,
        };
        json_line::write(out, &line).expect("a record has a JSON form");
    }

    pub fn read(&mut self, bytes: &[u8]) -> Result<Record> {
        let line: Line = json_line::parse(bytes).map_err(|error| newer_format_of(bytes).map_or(error, Into::into))?;
        check_format(line.format)?;
        let mut changes = line.changes.into_owned();
        self.take_note_of_bodies(&changes);
        for repeat in line.repeats {
            let Some(body) = self.bodies.get(&repeat.digest) else {
                *self.lost_bodies.as_mut().context("it repeats an attachment that no earlier line holds")? += 1;
                continue;
            };
            repeat.part_in(&mut changes).context("it repeats an attachment in no place")?.set_body(body.clone());
        }
        Ok(Record { at: line.at, label: line.label.map(Cow::into_owned), frame: line.frame, changes })
    }

    /// Returns the places of those that were known already.
    fn take_note_of_bodies(&mut self, changes: &[Change]) -> Vec<Repeat> {
        let mut repeats = Vec::new();
        for (change_index, change) in changes.iter().enumerate() {
            for (part_index, part) in parts_of(change).iter().enumerate() {
                let Some(body) = part.body().filter(|body| body.escaped().len() >= LARGE_BODY) else { continue };
                let digest = files::digest([body.escaped()]);
                if self.bodies.get(&digest) == Some(body) {
                    repeats.push(Repeat { change: change_index, part: part_index, digest });
                } else {
                    self.bodies.insert(digest, body.clone());
                }
            }
        }
        repeats
    }
}

fn newer_format_of(line: &[u8]) -> Option<NewerFormat> {
    #[derive(Deserialize)]
    struct Version {
        format: u64,
    }
    check_format(json_line::parse::<Version>(line).ok()?.format).err()
}

fn parts_of(change: &Change) -> &[Part] {
    match change {
        Change::Say { message, .. } => &message.parts,
        Change::Attach(parts) | Change::Enqueue(Queued { attachments: parts, .. }) => parts,
        _ => &[],
    }
}

impl Repeat {
    fn part_in<'a>(&self, changes: &'a mut [Change]) -> Option<&'a mut Part> {
        match changes.get_mut(self.change)? {
            Change::Say { message, .. } => Arc::make_mut(message).parts.get_mut(self.part),
            Change::Attach(parts) | Change::Enqueue(Queued { attachments: parts, .. }) => parts.get_mut(self.part),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_body_is_written_once_and_read_everywhere() {
        let part = Part::file("a", &"x".repeat(LARGE_BODY));
        let records = [vec![part.clone(), part.clone()], vec![Part::text("b"), part]]
            .map(|parts| Record::new(1, vec![Change::Head(None), Change::Attach(parts)]));
        let (mut writer, mut reader, mut file) = (LineCodec::default(), LineCodec::default(), Vec::new());
        records.iter().for_each(|record| writer.write(record, &mut file));
        assert!(file.len() < 2 * LARGE_BODY);
        let read: Vec<_> = file.split_inclusive(|byte| *byte == b'\n').map(|line| reader.read(line).unwrap()).collect();
        assert_eq!(read, records);
    }

    #[test]
    fn a_newer_line_is_told_from_a_broken_one() {
        let cases = [
            (r#"{"format":4,"at":1,"changes":[]}"#, true),
            (r#"{"format":4,"at":1,"changes":[{"novel":1}]}"#, true),
            (r#"{"format":2,"at":1,"changes":[{"novel":1}]}"#, false),
            (r#"{"format":4,"at"#, false),
        ];
        for (line, is_newer) in cases {
            assert_eq!(LineCodec::default().read(line.as_bytes()).unwrap_err().is::<NewerFormat>(), is_newer, "{line}");
        }
    }
}
