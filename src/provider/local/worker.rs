//! The thread that runs the model, and keeps a KV cache for each session and frame.

use std::collections::VecDeque;
use std::fs::File;
use std::io::BufReader;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Sender, channel};

use anyhow::{Context, Result, anyhow, ensure};
use candle_core::quantized::gguf_file::Content;
use candle_core::{Device, Tensor};
use candle_transformers::generation::{LogitsProcessor, Sampling};
use candle_transformers::models::quantized_llama::ModelWeights;
use candle_transformers::utils::apply_repeat_penalty;
use serde::Deserialize;
use tokio::sync::mpsc::UnboundedSender;

use super::template::{ChatMessage, Template};
use crate::provider::failure::{Failure, FailureKind};
use crate::provider::model::LOCAL_CONTEXT;
use crate::provider::think_tags;
use crate::session::{Stop, Usage};

/// Prompt tokens per pass: few enough that an interruption is noticed soon.
const BATCH: usize = 64;
/// With fewer tokens left for the reply, the prompt counts as too long.
const LEAST_ROOM: usize = 64;
/// In tokens. A small model may never end by itself.
const LONGEST_REPLY: usize = 768;
/// Small models loop without a penalty on their recent words.
const REPEAT_PENALTY: f32 = 1.1;
const REPEAT_SPAN: usize = 64;
/// Sampling stays narrow, since a small model's unlikely words are mostly wrong.
const DEFAULT_TEMPERATURE: f64 = 0.3;
const TOP_K: usize = 40;
const TOP_P: f64 = 0.9;

pub struct Generation {
    pub file: PathBuf,
    /// A Chat Completions request.
    pub body: Vec<u8>,
    pub slot: String,
    /// Dropping the receiver cancels the generation.
    pub sender: UnboundedSender<Update>,
}

pub enum Update {
    Progress(String),
    Usage(Usage),
    Text(String),
    End(Result<Stop, Failure>),
}

impl Generation {
    fn report(&self, output: Update) -> Result<()> {
        self.sender.send(output).ok().context("cancelled")
    }
}

#[derive(Deserialize)]
struct ChatRequest {
    messages: Vec<ChatMessage>,
    temperature: Option<f64>,
    max_tokens: Option<usize>,
}

/// The model after reading `text`. Clones share the weights and the cache.
#[derive(Clone)]
struct Checkpoint {
    slot: String,
    text: String,
    tokens: usize,
    weights: ModelWeights,
}

impl Checkpoint {
    fn feed(&mut self, tokens: &[u32]) -> Result<Tensor> {
        let logits = self.weights.forward(&Tensor::new(tokens, &Device::Cpu)?.unsqueeze(0)?, self.tokens)?;
        self.tokens += tokens.len();
        Ok(logits.squeeze(0)?)
    }
}

struct LoadedModel {
    file: PathBuf,
    template: Template,
    blank: Checkpoint,
    bytes_per_token: u64,
    /// Least recently used first.
    kept: VecDeque<Checkpoint>,
}

pub fn spawn(cache_bytes: u64) -> Sender<Generation> {
    let (sender, generations) = channel::<Generation>();
    std::thread::spawn(move || {
        let mut loaded: Option<LoadedModel> = None;
        for generation in generations {
            let run = || {
                let model = match loaded.take().filter(|model| model.file == generation.file) {
                    Some(model) => model,
                    None => {
                        generation.report(Update::Progress("loading the model".into()))?;
                        LoadedModel::new(&generation.file)
                            .with_context(|| format!("cannot load {}", generation.file.display()))?
                    }
                };
                loaded.insert(model).answer(&generation, cache_bytes)
            };
            let result = catch_unwind(AssertUnwindSafe(run))
                .unwrap_or_else(|_| Err(anyhow!("{} is damaged", generation.file.display())));
            generation.report(Update::End(result.map_err(Failure::from))).ok();
        }
    });
    sender
}

impl LoadedModel {
    fn new(file: &Path) -> Result<Self> {
        let mut reader = BufReader::new(File::open(file)?);
        let content = Content::read(&mut reader).context("it is not a GGUF file")?;
        let architecture = content.metadata.get("general.architecture").and_then(|value| value.to_string().ok());
        let architecture = architecture.map_or("unknown", String::as_str);
        ensure!(
            architecture == "llama",
            "its architecture is {architecture}, and only llama runs in process; serve it with Ollama or llama.cpp"
        );
        let size = |key: &str| {
            let size = content.metadata.get(&format!("llama.{key}")).and_then(|value| value.to_u32().ok());
            u64::from(size.unwrap_or(1).max(1))
        };
        let per_layer = size("embedding_length") / size("attention.head_count") * size("attention.head_count_kv");
        // A key and a value in each layer.
        let bytes_per_token = 2 * size_of::<f32>() as u64 * size("block_count") * per_layer;
        let template = Template::new(&content, file)?;
        let weights = ModelWeights::from_gguf(content, &mut reader, &Device::Cpu)?;
        let blank = Checkpoint { slot: String::new(), text: String::new(), tokens: 0, weights };
        Ok(Self { file: file.into(), template, blank, bytes_per_token, kept: VecDeque::new() })
    }

    /// Keeps a checkpoint in place of the slot's earlier one, and drops the oldest past the bound.
    fn keep(&mut self, checkpoint: Checkpoint, cache_bytes: u64) {
        self.kept.retain(|kept| kept.slot != checkpoint.slot);
        self.kept.push_back(checkpoint);
        while self.kept.iter().map(|kept| kept.tokens as u64 * self.bytes_per_token).sum::<u64>() > cache_bytes {
            self.kept.pop_front();
        }
    }

    fn answer(&mut self, generation: &Generation, cache_bytes: u64) -> Result<Stop> {
        let request: ChatRequest = serde_json::from_slice(&generation.body)?;
        let prompt = self.template.render(request.messages)?;
        // Matched as text, because a reply's text need not encode to the tokens that made it.
        let usable = self.kept.iter().filter(|kept| kept.text.len() < prompt.len() && prompt.starts_with(&kept.text));
        let mut checkpoint = usable.max_by_key(|kept| kept.tokens).unwrap_or(&self.blank).clone();
        let cached = checkpoint.tokens;
        let fresh = self.template.encode(&prompt[checkpoint.text.len()..])?;
        let input = cached + fresh.len();
        let Some(room) = (LOCAL_CONTEXT as usize).checked_sub(input).filter(|room| *room >= LEAST_ROOM) else {
            let message = format!("the prompt has {input} tokens, and the window holds {LOCAL_CONTEXT}");
            return Err(Failure { kind: FailureKind::Overflow(Some(LOCAL_CONTEXT)), message }.into());
        };
        let (last, bulk) = fresh.split_last().context("the prompt is empty")?;
        for batch in bulk.chunks(BATCH) {
            generation.report(Update::Progress(format!("reading {}/{input} tokens", checkpoint.tokens)))?;
            checkpoint.feed(batch)?;
        }
        // A second checkpoint, from before the reply, serves /retry and an interrupted turn.
        let unread = self.template.tokenizer.decode(&[*last], false).map_err(|error| anyhow!(error))?;
        if let Some(text) = prompt.strip_suffix(&unread).filter(|_| !unread.is_empty()) {
            self.keep(
                Checkpoint { slot: format!("{} before", generation.slot), text: text.into(), ..checkpoint.clone() },
                cache_bytes,
            );
        }
        if let Some(tag) = think_tags::left_open(&prompt) {
            generation.report(Update::Text(tag.into()))?;
        }
        checkpoint.slot = generation.slot.clone();
        checkpoint.text = prompt;
        generation.report(Update::Progress(String::new()))?;
        let usage = Usage { input: input as u64, cached: cached as u64, ..Usage::default() };
        let most = request.max_tokens.unwrap_or(LONGEST_REPLY).min(room);
        let temperature = request.temperature.unwrap_or(DEFAULT_TEMPERATURE);
        let stop = self.generate(generation, &mut checkpoint, *last, most, temperature, usage)?;
        self.keep(checkpoint, cache_bytes);
        Ok(stop)
    }

    fn generate(
        &self,
        generation: &Generation,
        checkpoint: &mut Checkpoint,
        first: u32,
        most: usize,
        temperature: f64,
        mut usage: Usage,
    ) -> Result<Stop> {
        let sampling = if temperature > 0.0 {
            Sampling::TopKThenTopP { k: TOP_K, p: TOP_P, temperature }
        } else {
            Sampling::ArgMax
        };
        let mut sampler = LogitsProcessor::from_sampling(fastrand::u64(..), sampling);
        let mut decoder = self.template.tokenizer.decode_stream(true);
        let mut tokens = Vec::new();
        let mut logits = checkpoint.feed(&[first])?;
        while tokens.len() < most {
            let recent = &tokens[tokens.len().saturating_sub(REPEAT_SPAN)..];
            let token = sampler.sample(&apply_repeat_penalty(&logits, REPEAT_PENALTY, recent)?)?;
            usage.output += 1;
            generation.report(Update::Usage(usage))?;
            if self.template.ends.contains(&token) {
                return Ok(Stop::End);
            }
            tokens.push(token);
            // The decoder leaves out control tokens, and a reasoning tag may be one.
            let text = match self.template.tokenizer.id_to_token(token) {
                Some(tag) if think_tags::is_tag(&tag) => Some(tag),
                _ => decoder.step(token).map_err(|error| anyhow!(error))?,
            };
            if let Some(text) = text {
                checkpoint.text.push_str(&text);
                generation.report(Update::Text(text))?;
            }
            logits = checkpoint.feed(&[token])?;
        }
        Ok(Stop::Length)
    }
}
