//! The in-process models: where their files are, getting them, and handing requests to the worker.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use anyhow::{Context, Result};

use super::convert;
use super::hub::Hub;
use super::worker::{self, Generation, LOADING, WorkerEvent, WorkerTask};
use crate::config::CurrentConfig;
use crate::os::paths::Paths;
use crate::provider::draft::{Delta, Draft};
use crate::provider::exchange::Exchange;
use crate::provider::failure::Failure;
use crate::provider::model_name::{LOCAL, LOCAL_LARGE, LOCAL_SMALL};

const LARGE_REPOSITORY: &str = "HuggingFaceTB/SmolLM2-1.7B-Instruct-GGUF";
const LARGE_FILE: &str = "smollm2-1.7b-instruct-q4_k_m.gguf";
const SMALL_REPOSITORY: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

pub struct Local {
    config: CurrentConfig,
    folder: PathBuf,
    may_write: bool,
    worker: OnceCell<Sender<WorkerTask>>,
    /// Sessions that want a model at the same time share one download.
    downloading: tokio::sync::Mutex<()>,
    /// The model answers one request at a time.
    answering: tokio::sync::Mutex<()>,
    loading_ahead: Arc<tokio::sync::Mutex<()>>,
}

impl Local {
    pub fn new(config: CurrentConfig, paths: &Paths, may_write: bool) -> Self {
        Self {
            config,
            folder: paths.cache.join("models"),
            may_write,
            worker: OnceCell::new(),
            downloading: tokio::sync::Mutex::default(),
            answering: tokio::sync::Mutex::default(),
            loading_ahead: Arc::default(),
        }
    }

    fn file(&self, id: &str) -> PathBuf {
        match id {
            LOCAL_LARGE => self.folder.join("smollm2-1.7b").join(LARGE_FILE),
            LOCAL_SMALL => self.folder.join("smollm2-135m").join("smollm2-135m-instruct-q8_0.gguf"),
            _ => id.trim_start_matches("local:").into(),
        }
    }

    pub fn is_downloaded(&self, id: &str) -> bool {
        self.file(id).is_file()
    }

    /// The best of those that `local` can stand for.
    pub fn downloaded(&self) -> Option<&'static str> {
        [LOCAL_LARGE, LOCAL_SMALL].into_iter().find(|id| self.is_downloaded(id))
    }

    fn worker(&self) -> &Sender<WorkerTask> {
        self.worker.get_or_init(|| worker::spawn(u64::from(self.config.get().limits.local_cache_mb) << 20))
    }

    /// Starts to load it, if it is on disk and the worker is free.
    pub fn load_ahead(&self, id: &str) {
        let id = if id == LOCAL { self.downloaded() } else { Some(id) };
        if let Some(id) = id.filter(|id| self.is_downloaded(id) && self.answering.try_lock().is_ok())
            && let Ok(busy) = self.loading_ahead.clone().try_lock_owned()
        {
            self.worker().send(WorkerTask::Load { file: self.file(id), _busy: busy }).ok();
        }
    }

    /// Makes sure that the model is on disk.
    pub async fn download(&self, id: &str, show: &mut dyn FnMut(Delta)) -> Result<()> {
        let file = self.file(id);
        if ![LOCAL_LARGE, LOCAL_SMALL].contains(&id) || file.is_file() {
            return Ok(());
        }
        anyhow::ensure!(
            self.may_write,
            "the model is not downloaded yet, and --no-save writes nothing; run once without it"
        );
        let _lock = self.downloading.lock().await;
        let folder = crate::os::files::folder_of(&file).to_owned();
        let hub = Hub::new(&self.config.get(), &folder, show).await?;
        if file.is_file() {
            return Ok(());
        }
        show(Delta::Notice(&format!("Downloading {id}, once, into {}", folder.display())));
        if id == LOCAL_LARGE {
            return hub.fetch(LARGE_REPOSITORY, LARGE_FILE, show).await;
        }
        for name in convert::SOURCES {
            hub.fetch(SMALL_REPOSITORY, name, show).await?;
        }
        show(Delta::Progress("preparing the model"));
        tokio::task::spawn_blocking(move || convert::to_gguf(&folder, &file)).await??;
        show(Delta::Progress(""));
        Ok(())
    }

    pub async fn send(&self, exchange: &Exchange<'_>, draft: &mut Draft<'_>) -> Result<(), Failure> {
        self.download(&exchange.setup.model, &mut *draft.show).await?;
        if self.answering.try_lock().is_err() {
            (draft.show)(Delta::Progress("waiting its turn: the in-process model is answering another request"));
        }
        let _answering = self.answering.lock().await;
        if self.loading_ahead.try_lock().is_err() {
            (draft.show)(Delta::Progress(LOADING));
        }
        let (sender, mut updates) = tokio::sync::mpsc::unbounded_channel();
        let generation = Generation {
            file: self.file(&exchange.setup.model),
            body: exchange.body.to_vec(),
            slot: exchange.slot.clone(),
            sender,
        };
        self.worker().send(WorkerTask::Answer(generation)).ok().context("the in-process model has stopped")?;
        loop {
            match updates.recv().await.context("the in-process model has stopped")? {
                WorkerEvent::Progress(text) => (draft.show)(Delta::Progress(&text)),
                WorkerEvent::Usage(usage) => draft.usage = Some(usage),
                WorkerEvent::Text(text) => draft.text(&text),
                WorkerEvent::End(result) => {
                    draft.stop = Some(result?);
                    return draft.conclude();
                }
            }
        }
    }
}
