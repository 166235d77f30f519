//! The thread that runs the model, and keeps a KV cache for each session and frame.

use std::collections::VecDeque;
use std::fs::File;
use std::io::BufReader;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};

use anyhow::{Context, Result, anyhow, ensure};
use candle_core::quantized::gguf_file::Content;
use candle_transformers::generation::{LogitsProcessor, Sampling};
use candle_transformers::utils::apply_repeat_penalty;
use serde::Deserialize;
use tokio::sync::OwnedMutexGuard;
use tokio::sync::mpsc::UnboundedSender;

use super::llama::{KvCache, Llama};
use super::template::{ChatMessage, Template};
use crate::provider::failure::{Failure, FailureKind};
use crate::provider::model::LOCAL_CONTEXT;
use crate::provider::think_tags;
use crate::session::{Stop, Usage};

pub const LOADING: &str = "loading the model";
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

pub enum WorkerTask {
    /// Ahead of the first request. Whatever fails here fails again for that one, which reports it.
    Load {
        file: PathBuf,
        /// Dropped at the end.
        _busy: OwnedMutexGuard<()>,
    },
    Answer(Generation),
}

pub struct Generation {
    pub file: PathBuf,
    /// A Chat Completions request.
    pub body: Vec<u8>,
    pub slot: String,
    /// Dropping the receiver cancels the generation.
    pub sender: UnboundedSender<WorkerEvent>,
}

pub enum WorkerEvent {
    Progress(String),
    Usage(Usage),
    Text(String),
    End(Result<Stop, Failure>),
}

impl Generation {
    fn report(&self, output: WorkerEvent) -> Result<()> {
        self.sender.send(output).ok().context("cancelled")
    }
}

#[derive(Deserialize)]
struct ChatRequest {
    messages: Vec<ChatMessage>,
    temperature: Option<f64>,
    max_tokens: Option<usize>,
}

/// The model after reading `text`.
#[derive(Clone, Default)]
struct CachedPrefix {
    slot: String,
    /// It ends before the last reply, for /retry and for a turn that was interrupted.
    is_before_reply: bool,
    text: String,
    cache: KvCache,
}

struct LoadedModel {
    file: PathBuf,
    template: Template,
    weights: Llama,
    /// Least recently used first.
    kept: VecDeque<CachedPrefix>,
}

pub fn spawn(cache_bytes: u64) -> Sender<WorkerTask> {
    let (sender, tasks) = channel();
    std::thread::spawn(move || {
        let mut loaded = None;
        for task in tasks {
            match &task {
                WorkerTask::Load { file, .. } => drop(with_model(&mut loaded, file, |_| Ok(()))),
                WorkerTask::Answer(generation) => {
                    if loaded.as_ref().is_none_or(|model| model.file != generation.file) {
                        generation.report(WorkerEvent::Progress(LOADING.into())).ok();
                    }
                    let result =
                        with_model(&mut loaded, &generation.file, |model| model.answer(generation, cache_bytes));
                    generation.report(WorkerEvent::End(result.map_err(Failure::from))).ok();
                }
            }
        }
    });
    sender
}

fn with_model<T>(
    loaded: &mut Option<LoadedModel>,
    file: &Path,
    work: impl FnOnce(&mut LoadedModel) -> Result<T>,
) -> Result<T> {
    let run = || {
        let mut model = match loaded.take().filter(|model| model.file == file) {
            Some(model) => model,
            None => LoadedModel::new(file).with_context(|| format!("cannot load {}", file.display()))?,
        };
        let result = work(&mut model);
        *loaded = Some(model);
        result
    };
    catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| Err(anyhow!("{} is damaged", file.display())))
}

impl LoadedModel {
    fn new(path: &Path) -> Result<Self> {
        tracing::info!("loading the in-process model");
        let file = Arc::new(File::open(path)?);
        let content = Content::read(&mut BufReader::new(&*file)).context("it is not a GGUF file")?;
        let architecture = content.metadata.get("general.architecture").and_then(|value| value.to_string().ok());
        let architecture = architecture.map_or("unknown", String::as_str);
        ensure!(
            architecture == "llama",
            "its architecture is {architecture}, and only llama runs in process; serve it with Ollama or llama.cpp"
        );
        let template = Template::new(&content, path)?;
        let weights = Llama::new(&content, &file)?;
        // The matrices are read and rearranged at their first use.
        weights.read(&[0], &mut KvCache::default())?;
        Ok(Self { file: path.into(), template, weights, kept: VecDeque::new() })
    }

    /// In place of the slot's earlier one of its kind.
    fn keep(&mut self, checkpoint: CachedPrefix) {
        self.kept.retain(|kept| kept.slot != checkpoint.slot || kept.is_before_reply != checkpoint.is_before_reply);
        self.kept.push_back(checkpoint);
    }

    fn drop_checkpoints_past(&mut self, cache_bytes: u64) {
        let most_tokens = cache_bytes as usize / self.weights.cache_bytes_per_token().max(1);
        while self.kept.iter().map(|kept| kept.cache.tokens).sum::<usize>() > most_tokens {
            // A pop needs its parent's checkpoint far more often than /retry needs its own.
            let mut earlier = self.kept.range(..self.kept.len() - 1);
            let least_needed = earlier.position(|kept| kept.is_before_reply).unwrap_or(0);
            self.kept.remove(least_needed);
        }
    }

    fn answer(&mut self, generation: &Generation, cache_bytes: u64) -> Result<Stop> {
        let request: ChatRequest = serde_json::from_slice(&generation.body)?;
        let prompt = self.template.render(request.messages)?;
        // Matched as text, because a reply's text need not encode to the tokens that made it.
        let usable = self.kept.iter().filter(|kept| kept.text.len() < prompt.len() && prompt.starts_with(&kept.text));
        let mut checkpoint = usable.max_by_key(|kept| kept.cache.tokens).cloned().unwrap_or_default();
        let cached = checkpoint.cache.tokens;
        let fresh = self.template.encode(&prompt[checkpoint.text.len()..])?;
        let input = cached + fresh.len();
        let Some(room) = (LOCAL_CONTEXT as usize).checked_sub(input).filter(|room| *room >= LEAST_ROOM) else {
            let message = format!("the prompt has {input} tokens, and the window holds {LOCAL_CONTEXT}");
            return Err(Failure { kind: FailureKind::Overflow(Some(LOCAL_CONTEXT)), message }.into());
        };
        let (last, bulk) = fresh.split_last().context("the prompt is empty")?;
        for batch in bulk.chunks(BATCH) {
            generation.report(WorkerEvent::Progress(format!("reading {}/{input} tokens", checkpoint.cache.tokens)))?;
            self.weights.read(batch, &mut checkpoint.cache)?;
        }
        let unread = self.template.tokenizer.decode(&[*last], false).map_err(|error| anyhow!(error))?;
        let text_before = prompt.strip_suffix(&unread).filter(|_| !unread.is_empty()).map(str::to_owned);
        if let Some(tag) = think_tags::left_open(&prompt) {
            generation.report(WorkerEvent::Text(tag.into()))?;
        }
        checkpoint.slot = generation.slot.clone();
        checkpoint.text = prompt;
        generation.report(WorkerEvent::Progress(String::new()))?;
        let usage = Usage { input: input as u64, cached: cached as u64, ..Usage::default() };
        let most = request.max_tokens.unwrap_or(LONGEST_REPLY).min(room);
        let temperature = request.temperature.unwrap_or(DEFAULT_TEMPERATURE);
        let stop = self.generate(generation, &mut checkpoint, *last, most, temperature, usage);
        let before_reply = text_before.zip(checkpoint.cache.start(input - 1));
        if let Some((text, cache)) = before_reply {
            self.keep(CachedPrefix { slot: generation.slot.clone(), is_before_reply: true, text, cache });
        }
        if stop.is_ok() {
            self.keep(CachedPrefix { is_before_reply: false, ..checkpoint });
        }
        self.drop_checkpoints_past(cache_bytes);
        stop
    }

    fn generate(
        &self,
        generation: &Generation,
        checkpoint: &mut CachedPrefix,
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
        let mut logits = self.weights.read(&[first], &mut checkpoint.cache)?;
        while tokens.len() < most {
            let recent = &tokens[tokens.len().saturating_sub(REPEAT_SPAN)..];
            let token = sampler.sample(&apply_repeat_penalty(&logits, REPEAT_PENALTY, recent)?)?;
            usage.output += 1;
            generation.report(WorkerEvent::Usage(usage))?;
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
                generation.report(WorkerEvent::Text(text))?;
            }
            logits = self.weights.read(&[token], &mut checkpoint.cache)?;
        }
        Ok(Stop::Length)
    }
}
