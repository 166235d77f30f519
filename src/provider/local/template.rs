//! A model's tokenizer and chat template: messages in, tokens out.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use candle_core::quantized::gguf_file::Content;
use candle_core::quantized::tokenizer::TokenizerFromGguf;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, Error, ErrorKind};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokenizers::Tokenizer;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::pre_tokenizers::digits::Digits;
use tokenizers::pre_tokenizers::sequence::Sequence;

/// A model file's template is a program; this ends one that would not.
const TEMPLATE_STEPS: u64 = 10_000_000;
const END_MARKS: [&str; 5] = ["<|im_end|>", "<|eot_id|>", "<|end|>", "<|endoftext|>", "</s>"];

#[derive(Deserialize, Serialize)]
pub struct ChatMessage {
    pub role: String,
    pub content: String,
}

pub struct Template {
    pub tokenizer: Tokenizer,
    pub ends: Vec<u32>,
    source: String,
    start: String,
    end: String,
    special: Vec<String>,
}

impl Template {
    pub fn new(content: &Content, file: &Path) -> Result<Self> {
        let text = |key: &str| content.metadata.get(key)?.to_string().ok().map(String::as_str);
        let id = |key: &str| content.metadata.get(key)?.to_u32().ok();
        let tokenizer = if text("tokenizer.ggml.model") == Some("gpt2") {
            let mut tokenizer = Tokenizer::from_gguf(content)?;
            // candle's default would split SmolLM's numbers wrongly.
            if text("tokenizer.ggml.pre") == Some("smollm") {
                tokenizer.with_pre_tokenizer(Some(Sequence::new(vec![
                    Digits::new(true).into(),
                    ByteLevel::new(false, true, true).into(),
                ])));
            }
            tokenizer
        } else {
            let beside = file.with_file_name("tokenizer.json");
            Tokenizer::from_file(&beside)
                .map_err(|error| anyhow!("this model needs its tokenizer at {}: {error}", beside.display()))?
        };
        let token = |key| id(key).and_then(|id| tokenizer.id_to_token(id)).unwrap_or_default();
        let source = text("tokenizer.chat_template")
            .context("the file has no chat template; choose an instruction-tuned model")?;
        let added = tokenizer.get_added_vocabulary().get_vocab();
        let mut ends: Vec<u32> = END_MARKS.iter().filter_map(|mark| added.get(*mark).copied()).collect();
        ends.extend(id("tokenizer.ggml.eos_token_id"));
        let special = tokenizer.get_added_tokens_decoder().into_values().filter(|token| token.special);
        Ok(Self {
            source: source.into(),
            start: token("tokenizer.ggml.bos_token_id"),
            end: token("tokenizer.ggml.eos_token_id"),
            ends,
            special: special.map(|token| token.content).collect(),
            tokenizer,
        })
    }

    pub fn render(&self, mut messages: Vec<ChatMessage>) -> Result<String> {
        // Text that spells a control token stays text.
        for message in &mut messages {
            for token in self.special.iter().filter(|token| token.len() > 1 && token.is_char_boundary(1)) {
                if message.content.contains(token) {
                    let broken_up = format!("{}\u{200b}{}", &token[..1], &token[1..]);
                    message.content = message.content.replace(token, &broken_up);
                }
            }
        }
        let mut environment = Environment::new();
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        environment.set_fuel(Some(TEMPLATE_STEPS));
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_function("raise_exception", |message: String| {
            Err::<String, _>(Error::new(ErrorKind::InvalidOperation, message))
        });
        let values = json!({
            "messages": messages,
            "add_generation_prompt": true,
            "bos_token": self.start,
            "eos_token": self.end,
        });
        environment.render_str(&self.source, Serde(values)).context("the model's chat template failed")
    }

    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.tokenizer.encode_fast(text, false).map_err(|error| anyhow!(error))?.get_ids().to_vec())
    }
}
