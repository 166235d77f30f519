//! `/session load`: our own files, and the transcripts of other tools, recognised from their content.

mod aichat;
mod archive;
mod branch;
mod builder;
mod chatgpt;
mod choice;
mod claude_code;
mod codex;
mod format;
mod gemini_cli;
mod json;
mod lines;
mod llm;
mod notes;
mod openai;
mod opencode;
mod own;
mod pi;
mod transcripts;
pub mod whole_file;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::format::words;
use crate::os::files;
use crate::session::Snapshot;
use builder::Builder;
use lines::Lines;
use transcripts::Transcripts;

pub const LARGEST_FILE: u64 = 1024 * files::MIB;
const SALVAGE_ADVICE: &str = "Add salvage=yes to load the rest";
const KNOWN: &str = "It reads its own saves, one {\"role\", \"content\"} a line, ChatGPT exports, Claude Code, Codex, \
                     Gemini CLI, opencode exports, aichat sessions, `llm logs --json`, pi, e, Enkaidu, \
                     OpenAI fine-tuning and ShareGPT";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    /// For a file of several: a number from 1, or words of a title.
    pub conversation: Option<String>,
    /// Skip lines and messages that are broken.
    pub salvage: bool,
}

#[derive(Debug)]
pub struct Imported {
    pub format: &'static str,
    pub is_own: bool,
    pub snapshot: Snapshot,
    /// The other tool's, if the file has several.
    id: String,
    pub title: Option<String>,
    /// When it was last used, if the file says.
    pub updated: Option<u64>,
    /// From 1.
    pub number: usize,
    pub conversations: usize,
    /// What was not loaded, and how many of each.
    pub left_out: BTreeMap<String, usize>,
}

impl Imported {
    fn is_empty(&self) -> bool {
        self.snapshot.messages().len() == 0 && self.snapshot.frames[0].settings.system.is_none()
    }
}

pub fn read(path: &Path, options: Options) -> Result<Imported> {
    parse(&bytes_of(path)?, options).with_context(|| path.display().to_string())
}

fn bytes_of(path: &Path) -> Result<Vec<u8>> {
    let in_unpacked_export = path.join("conversations.json");
    if in_unpacked_export.is_file() {
        return files::read(&in_unpacked_export, LARGEST_FILE);
    }
    if archive::is_one(path) {
        return archive::conversations_in(path).with_context(|| format!("cannot read {}", path.display()));
    }
    files::read(path, LARGEST_FILE)
}

fn text_of(bytes: &[u8], salvage: bool) -> Result<std::borrow::Cow<'_, str>> {
    let text = if salvage { encoding_rs::UTF_8.decode(bytes).0 } else { files::decode(bytes)? };
    Ok(if aichat::recognises(&text) { aichat::as_json(&text)?.into() } else { text })
}

pub fn parse(bytes: &[u8], options: Options) -> Result<Imported> {
    let text = text_of(bytes, options.salvage)?;
    let mut builder = Builder::default();
    let transcripts = Transcripts::in_text(&text, options.salvage, &mut builder)?;
    let index = choice::index_of(options.conversation.as_deref(), &transcripts)?;
    let file = transcripts.load(index, builder)?;
    if !file.is_own && file.is_empty() {
        let holder = if file.conversations > 1 { "conversation" } else { "file" };
        let cause = format!("this {} {holder} holds no messages", file.format);
        ensure!(file.left_out.is_empty(), "{cause} that can be loaded. Left out: {}", words::counts(&file.left_out));
        anyhow::bail!(cause);
    }
    Ok(file)
}
