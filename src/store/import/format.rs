//! Which tool wrote a file, by its first record.

use anyhow::{Context, Result, bail};

use super::json::field;
use super::{KNOWN, Lines, aichat, claude_code};

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Own,
    Aichat,
    ChatGpt,
    ClaudeCode,
    Codex,
    /// Fine-tuning or ShareGPT.
    Collection,
    E,
    Enkaidu,
    GeminiCli,
    Llm,
    Opencode,
    Pi,
    Plain,
}

impl Format {
    pub fn of(lines: &Lines, salvage: bool) -> Result<Self> {
        let first = lines.values().next().context("the file is empty")??.1;
        let has = |key: &str| field(&first, key).is_some();
        Ok(match first["type"].as_str() {
            _ if has("digress") || salvage && has("changes") => Self::Own,
            _ if has(aichat::KEY_OF_SESSION) => Self::Aichat,
            _ if first["app"] == "Enkaidu" => Self::Enkaidu,
            Some("session") if first.get("created").is_some() => Self::E,
            Some("session") => Self::Pi,
            Some("session_meta" | "response_item" | "turn_context" | "event_msg") => Self::Codex,
            None if has("id") && has("timestamp") && first.get("instructions").is_some() => Self::Codex,
            _ if first["mapping"].is_object() => Self::ChatGpt,
            _ if has("sessionId") && has("projectHash") => Self::GeminiCli,
            Some("user" | "gemini" | "info") if has("id") && has("content") && !has("uuid") && !has("role") => {
                Self::GeminiCli
            }
            _ if first["info"].is_object() && first["messages"].is_array() => Self::Opencode,
            _ if has("conversation_id") && first.get("prompt").is_some() && first.get("response").is_some() => {
                Self::Llm
            }
            _ if has("role") => Self::Plain,
            _ if has("messages") || has("conversations") => Self::Collection,
            _ if has("from") => Self::Plain,
            _ if claude_code::recognises(lines) => Self::ClaudeCode,
            _ => bail!("line {}: this is no transcript that digress knows. {KNOWN}", lines.first_number()),
        })
    }
}
