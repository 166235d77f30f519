//! `/session load`: our own files, and the transcripts of other tools, recognised from their content.

mod branch;
mod builder;
mod claude_code;
mod codex;
mod json;
mod lines;
mod notes;
mod openai;
mod own;
mod pi;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::session::{Settings, Snapshot, mend_surrogates};
use crate::{files, words};
use builder::Builder;
use lines::Lines;

pub const LARGEST_FILE: u64 = 1024 * files::MIB;
const SALVAGE_ADVICE: &str = "Add salvage=yes to load the rest";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Options {
    /// From 1, for a file of several conversations.
    pub conversation: Option<usize>,
    /// Skip lines and messages that are broken.
    pub salvage: bool,
}

#[derive(Debug)]
pub struct Imported {
    pub format: &'static str,
    pub is_own: bool,
    pub snapshot: Snapshot,
    pub conversations: usize,
    /// What was not loaded, and how many of each.
    pub left_out: BTreeMap<String, usize>,
}

pub fn read(path: &Path, options: Options) -> Result<Imported> {
    let bytes = files::read(path, LARGEST_FILE)?;
    parse(&bytes, options).with_context(|| path.display().to_string())
}

pub fn parse(bytes: &[u8], options: Options) -> Result<Imported> {
    let text = if options.salvage { String::from_utf8_lossy(bytes) } else { files::decode(bytes)? };
    let text = mend_surrogates(&text);
    let mut builder = Builder::default();
    let lines = Lines::split(&text, options.salvage, &mut builder)?;
    ensure!(lines.len() > 0 || builder.left_out.is_empty(), "every line of the file is broken");
    let first = lines.values().next().context("the file is empty")??.1;
    let has = |key: &str| json::field(&first, key).is_some();
    let chosen = options.conversation.unwrap_or(1);
    let is_collection = !has("role") && (has("messages") || has("conversations"));
    let conversations = if is_collection { lines.len() } else { 1 };
    ensure!((1..=conversations).contains(&chosen), "there is no conversation {chosen}: the file holds {conversations}");

    if has("digress") || options.salvage && has("changes") {
        let snapshot = own::read(&lines, options.salvage, &mut builder)?;
        return Ok(Imported { format: "digress", is_own: true, snapshot, conversations, left_out: builder.left_out });
    }
    let format = match first["type"].as_str() {
        _ if first["app"] == "Enkaidu" => openai::enkaidu(&lines, &mut builder)?,
        Some("session") if first.get("created").is_some() => pi::e(&lines, &mut builder)?,
        Some("session") => pi::pi(&lines, &mut builder)?,
        Some("session_meta" | "response_item" | "turn_context" | "event_msg") => codex::read(&lines, &mut builder)?,
        None if has("id") && has("timestamp") && first.get("instructions").is_some() => {
            codex::read(&lines, &mut builder)?
        }
        _ if is_collection => openai::collection(&lines, chosen, options.salvage, &mut builder)?,
        _ if has("role") || has("from") => openai::plain(&lines, options.salvage, &mut builder)?,
        _ if claude_code::recognises(&lines) => claude_code::read(&lines, &mut builder)?,
        _ => bail!(
            "line {}: this is no transcript that digress knows. It reads its own saves, one {{\"role\", \"content\"}} a line, \
             OpenAI fine-tuning, ShareGPT, Enkaidu, pi, e, Claude Code and Codex",
            lines.first_number()
        ),
    };
    let system = (!builder.system.is_empty()).then(|| builder.system.join("\n\n").into());
    let messages = builder.take_messages();
    if messages.is_empty() && system.is_none() {
        ensure!(!builder.left_out.is_empty(), "this {format} file holds no messages");
        bail!(
            "this {format} file holds no messages that can be loaded. Left out: {}",
            words::counts(&builder.left_out)
        );
    }
    let snapshot = Snapshot::linear(Settings { system, ..Settings::default() }, messages);
    Ok(Imported { format, is_own: false, snapshot, conversations, left_out: builder.left_out })
}
