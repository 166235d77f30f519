//! The conversations of one file. Each is read only when it is asked for, so that a large export stays small in memory.

use anyhow::{Result, ensure};

use super::format::Format;
use super::{
    Builder, Imported, Lines, aichat, chatgpt, claude_code, codex, gemini_cli, llm, openai, opencode, own, pi,
};
use crate::session::{Settings, Snapshot};

pub struct Transcripts<'a> {
    pub format: Format,
    /// The records of each.
    conversations: Vec<Lines<'a>>,
    salvage: bool,
}

impl<'a> Transcripts<'a> {
    /// `builder` counts the lines that belong to no conversation.
    pub fn in_text(text: &'a str, salvage: bool, builder: &mut Builder) -> Result<Self> {
        let lines = Lines::split(opencode::without_status_line(text), salvage, builder)?;
        ensure!(lines.len() > 0 || builder.left_out.is_empty(), "every line of the file is broken");
        let format = Format::of(&lines, salvage)?;
        let conversations = match format {
            Format::ChatGpt | Format::Collection | Format::Opencode => {
                lines.0.into_iter().map(|record| Lines(vec![record])).collect()
            }
            Format::Llm => llm::conversations(&lines)?,
            _ => vec![lines],
        };
        Ok(Self { format, conversations, salvage })
    }

    pub fn count(&self) -> usize {
        self.conversations.len()
    }

    pub fn load(&self, index: usize, mut builder: Builder) -> Result<Imported> {
        let (format, snapshot) = self.read(&self.conversations[index], &mut builder)?;
        Ok(Imported {
            format,
            is_own: self.format == Format::Own,
            snapshot,
            id: builder.id,
            title: builder.title,
            updated: builder.updated,
            number: index + 1,
            conversations: self.count(),
            left_out: builder.left_out,
        })
    }

    fn read(&self, lines: &Lines, builder: &mut Builder) -> Result<(&'static str, Snapshot)> {
        let name = match self.format {
            Format::Own => return Ok(("digress", own::read(lines, self.salvage, builder)?)),
            Format::ChatGpt => {
                let branches = chatgpt::read(lines, builder)?;
                return Ok(("chatgpt", Snapshot::branched(settings_in(builder), branches)));
            }
            Format::Aichat => aichat::read(lines, builder)?,
            Format::ClaudeCode => claude_code::read(lines, builder)?,
            Format::Codex => codex::read(lines, builder)?,
            Format::Collection => openai::collection(lines, self.salvage, builder)?,
            Format::E => pi::e(lines, builder)?,
            Format::Enkaidu => openai::enkaidu(lines, builder)?,
            Format::GeminiCli => gemini_cli::read(lines, builder)?,
            Format::Llm => llm::read(lines, builder)?,
            Format::Opencode => opencode::read(lines, builder)?,
            Format::Pi => pi::pi(lines, builder)?,
            Format::Plain => openai::plain(lines, self.salvage, builder)?,
        };
        Ok((name, Snapshot::linear(settings_in(builder), builder.take_messages())))
    }
}

fn settings_in(builder: &Builder) -> Settings {
    let system = (!builder.system.is_empty()).then(|| builder.system.join("\n\n").into());
    Settings { system, ..Settings::default() }
}
