//! Claude Code: lines chained by uuid, where one reply may span several.

mod path;
mod record;

use std::collections::{HashMap, VecDeque};

use anyhow::Result;
use serde_json::Value;

use super::builder::INJECTED;
use super::json::{is_result, string};
use super::{Builder, Lines};
use crate::session::Part;
use record::{ClaudeRecord, RecordKind};

/// The format has no header, and a file that shows no message within this many lines is another.
const LINES_TO_RECOGNISE: usize = 10_000;
const OFF_BRANCH: &str = "message on another branch or behind a summary";

pub fn recognises(lines: &Lines) -> bool {
    let is_message = |line: &Value| record::role(line).is_some() && line["message"].is_object();
    lines.values().flatten().take(LINES_TO_RECOGNISE).any(|(_, line)| is_message(&line))
}

pub fn read(lines: &Lines, builder: &mut Builder) -> Result<&'static str> {
    let mut records: Vec<_> = lines.all()?.into_iter().map(|(line, value)| ClaudeRecord::new(line, value)).collect();
    drop_side_chains(&mut records, builder);
    drop_repeats(&mut records, builder);
    promote_answered_commands(&mut records);
    let path = path::active(&records, builder)?;

    let mut loader = Loader::new(&records, builder);
    for index in path {
        loader.load(index);
    }
    loader.count_the_rest();
    Ok("claude-code")
}

fn drop_side_chains(records: &mut Vec<ClaudeRecord>, builder: &mut Builder) {
    let is_side_chain = |record: &ClaudeRecord| record.value["isSidechain"] == true;
    // A sub-agent's own file holds nothing but its side chain.
    if records.iter().any(|record| record.is_conversation() && !is_side_chain(record)) {
        let dropped = records.extract_if(.., |record| is_side_chain(record));
        builder.skip_many("sub-agent message", dropped.filter(|record| record.kind != RecordKind::Bookkeeping).count());
    }
}

/// Resuming a session may write its lines again.
fn drop_repeats(records: &mut Vec<ClaudeRecord>, builder: &mut Builder) {
    let mut latest: HashMap<&str, &Value> = HashMap::new();
    let mut is_repeat = Vec::new();
    for ClaudeRecord { value, .. } in records.iter() {
        let earlier = match value["uuid"].as_str() {
            Some(id) => latest.insert(id, value),
            None => None,
        };
        let is_same = |earlier: &Value| ["parentUuid", "message"].iter().all(|key| earlier[key] == value[key]);
        is_repeat.push(value["message"].is_object() && earlier.is_some_and(is_same));
    }
    let mut verdicts = is_repeat.into_iter();
    let count_before = records.len();
    records.retain(|_| verdicts.next() == Some(false));
    builder.skip_many("repeated message", count_before - records.len());
}

/// A command such as `/clear` never reaches the model. One that the model answered is a prompt, and so is
/// one with arguments that the file ends on.
fn promote_answered_commands(records: &mut [ClaudeRecord]) {
    let mut is_answered = false;
    let mut is_last = true;
    for record in records.iter_mut().rev() {
        match record.kind {
            RecordKind::Command { has_arguments, .. } if is_answered || is_last && has_arguments => {
                record.kind = RecordKind::Prompt
            }
            RecordKind::Note | RecordKind::Bookkeeping | RecordKind::Unknown => continue,
            _ => {}
        }
        is_last = false;
        if record.kind != RecordKind::CommandOutput {
            is_answered = record.kind == RecordKind::Reply;
        }
    }
}

struct Loader<'a> {
    records: &'a [ClaudeRecord],
    builder: &'a mut Builder,
    is_loaded: Vec<bool>,
    /// For each line of a reply, the index of its first line.
    first_lines: HashMap<usize, usize>,
    /// The lines of each reply that is not yet loaded, by its first.
    replies: HashMap<usize, Vec<usize>>,
    /// By their call's id, wherever they stand: parallel calls look like forks.
    results: HashMap<&'a str, VecDeque<&'a Value>>,
}

impl<'a> Loader<'a> {
    fn new(records: &'a [ClaudeRecord], builder: &'a mut Builder) -> Self {
        let mut first_lines = HashMap::new();
        let mut replies: HashMap<_, Vec<_>> = HashMap::new();
        let mut results: HashMap<_, VecDeque<_>> = HashMap::new();
        // Some gateways give every reply the same id, so an id holds only until the next prompt.
        let mut first_line_by_id = HashMap::new();
        for (index, record) in records.iter().enumerate() {
            if record.is_prompt() {
                first_line_by_id.clear();
            }
            if record.kind == RecordKind::Reply {
                let first = match record.value["message"]["id"].as_str() {
                    Some(id) => *first_line_by_id.entry(id).or_insert(index),
                    None => index,
                };
                first_lines.insert(index, first);
                replies.entry(first).or_default().push(index);
                continue;
            }
            for block in record.blocks().iter().filter(|block| is_result(block)) {
                results.entry(string(block, &["tool_use_id"])).or_default().push_back(block);
            }
        }
        Self { records, builder, is_loaded: vec![false; records.len()], first_lines, replies, results }
    }

    fn load(&mut self, index: usize) {
        let record = &self.records[index];
        match record.kind {
            RecordKind::Reply => self.load_reply(index),
            RecordKind::Prompt | RecordKind::QueuedPrompt => {
                self.builder.prompt(record.blocks().iter().filter(|block| !is_result(block)), record::remove_notes);
                self.is_loaded[index] = true;
            }
            _ => {}
        }
    }

    /// Takes every line of the reply, on the path or not, and then the results of its calls.
    fn load_reply(&mut self, index: usize) {
        let Some(lines) = self.replies.remove(&self.first_lines[&index]) else { return };
        let mut parts = Vec::new();
        for line in lines {
            parts.extend(self.records[line].blocks().iter().filter_map(|block| self.builder.part(block)));
            self.is_loaded[line] = true;
        }
        let mut results = Vec::new();
        for part in &parts {
            if let Part::Call(call) = part {
                results.extend(self.results.get_mut(call.id.as_str()).and_then(VecDeque::pop_front));
            }
        }
        self.builder.reply(parts);
        for block in results {
            self.builder.result_block(block);
        }
    }

    fn count_the_rest(self) {
        let builder = self.builder;
        builder.skip_many("result of no loaded call", self.results.values().map(VecDeque::len).sum());
        for (record, _) in self.records.iter().zip(self.is_loaded).filter(|(_, is_loaded)| !is_loaded) {
            match &record.kind {
                RecordKind::Prompt | RecordKind::QueuedPrompt | RecordKind::Reply => builder.skip(OFF_BRANCH),
                RecordKind::Command { name, .. } => builder.skip_named(name, "command without a reply"),
                RecordKind::Note | RecordKind::CommandOutput => builder.skip(INJECTED),
                RecordKind::Results => {
                    builder.skip_many(INJECTED, record.blocks().iter().filter(|block| !is_result(block)).count())
                }
                RecordKind::Unknown => builder.skip_named(string(&record.value, &["type"]), "record"),
                RecordKind::Bookkeeping => {}
            }
        }
    }
}
