//! Sends a request, and tries again while that can help.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};

use super::draft::{Delta, Draft};
use super::endpoint::Endpoint;
use super::exchange::Exchange;
use super::failure::{Failure, FailureKind};
use super::keys::Redactor;
use super::listing::{self, ListedModel};
use super::model::Model;
use super::model_name::{LOCAL, LOCAL_SMALL};
use super::ollama;
use super::quirks::Workaround;
use super::retry::{self, LONGEST_WAIT, Waits};
use super::transport::Transport;
use super::windows::Windows;
use crate::config::CurrentConfig;
use crate::os::files;
use crate::os::paths::Paths;
use crate::os::time_limit::within;
use crate::session::{ModelName, Setup, Think};

pub struct ModelClient {
    config: CurrentConfig,
    transport: Transport,
    windows: Windows,
    /// By the model's id. They hold until digress ends, or the config is reloaded.
    workarounds: RefCell<HashMap<String, Vec<Workaround>>>,
    /// Notes that the user has had.
    said: RefCell<HashSet<String>>,
    waits: Waits,
    #[cfg(feature = "local")]
    pub local: super::local::Local,
}

impl ModelClient {
    pub fn new(config: CurrentConfig, paths: &Paths, may_write: bool) -> Self {
        Self {
            transport: Transport::new(config.clone()),
            windows: Windows::default(),
            workarounds: RefCell::default(),
            said: RefCell::default(),
            waits: Waits::new(paths.data.join("waits"), may_write),
            #[cfg(feature = "local")]
            local: super::local::Local::new(config.clone(), paths, may_write),
            config,
        }
    }

    /// Call it before a reload, after which a provider's name may mean another server.
    pub fn forget_servers(&self) {
        self.transport.start_afresh();
        self.windows.clear();
        self.workarounds.take();
    }

    /// Call it before redacting a file or a program's output, which may hold the key of an `api_key_command`.
    pub async fn fetch_keys(&self, in_use: &ModelName) {
        self.transport.keys.fetch_all(in_use.id.split(':').next().unwrap_or_default()).await;
    }

    /// The text without any key that digress knows.
    pub fn redact(&self, text: String) -> String {
        self.redactor().redact(text)
    }

    pub fn redactor(&self) -> Redactor {
        self.transport.keys.redactor()
    }

    /// Whether an in-process model can start without a large download that nobody agreed to.
    pub fn has_local(&self, id: &str) -> bool {
        #[cfg(feature = "local")]
        if self.local.is_downloaded(id) {
            return true;
        }
        [LOCAL, LOCAL_SMALL].contains(&id)
    }

    /// Only an in-process model needs it.
    #[cfg_attr(not(feature = "local"), allow(unused_variables))]
    pub fn load_ahead(&self, id: &str) {
        #[cfg(feature = "local")]
        if id.split(':').next() == Some(LOCAL) {
            self.local.load_ahead(id);
        }
    }

    /// Gets the handshakes with the model's server done, if it could be sent a request. It sends none, and needs no key.
    pub async fn connect_ahead(&self, name: &ModelName) {
        if let Ok(Model { endpoint, .. }) = Model::new(name, &self.config.get())
            && let Ok(url) = endpoint.check().and_then(|()| endpoint.base())
        {
            self.transport.connect_ahead(&url).await;
        }
    }

    /// The model's context window, as far as it is known without asking.
    pub fn window(&self, model: &Model) -> Option<u64> {
        self.windows.stated(model).or(model.likely_context)
    }

    /// The same, without any guess.
    pub fn stated_window(&self, model: &Model) -> Option<u64> {
        self.windows.stated(model)
    }

    pub fn can_learn_window(&self, model: &Model) -> bool {
        Windows::can_learn(model)
    }

    /// Asks Ollama or llama.cpp for the window, which may take as long as loading the model.
    pub async fn learn_window(&self, model: &Model) {
        if self.can_learn_window(model) {
            self.windows.learn(model, &self.transport).await;
        }
    }

    /// How the user's settings are adapted to the model, as far as they have not been told.
    pub fn new_notes(&self, model: &Model, think: Option<Think>) -> Vec<String> {
        let mut notes = model.fitting_notes(think);
        if let Some((configured, real)) = model.configured.context.zip(self.windows.named_by_server(model))
            && real < configured
        {
            let id = &model.name.id;
            notes.push(format!(
                "The server runs {id} with a window of {real} tokens. `context` in config.toml cannot raise that."
            ));
        }
        notes.retain(|note| self.is_new_note(note));
        notes
    }

    /// True only the first time.
    pub fn is_new_note(&self, note: &str) -> bool {
        self.said.borrow_mut().insert(note.into())
    }

    /// The setup as this model's server takes it.
    pub fn accepted_setup(&self, model: &Model, setup: &Arc<Setup>) -> Arc<Setup> {
        let mut setup = setup.clone();
        if model.must_fit_to_tools(&setup) {
            model.fit_to_tools(Arc::make_mut(&mut setup));
        }
        for workaround in self.workarounds.borrow().get(&model.name.id).into_iter().flatten() {
            workaround.apply(Arc::make_mut(&mut setup));
        }
        setup
    }

    pub fn keep_workarounds(&self, model: &Model, workarounds: Vec<Workaround>) {
        self.workarounds.borrow_mut().entry(model.name.id.clone()).or_default().extend(workarounds);
    }

    /// Whether a request would need no `api_key_command` to run first.
    pub fn has_key_at_hand(&self, endpoint: &Endpoint) -> bool {
        self.transport.keys.is_at_hand(endpoint)
    }

    pub async fn list(&self, endpoint: &Endpoint, limit: Duration) -> anyhow::Result<Vec<ListedModel>> {
        let asking = async {
            let endpoint = self.transport.locate(endpoint).await;
            self.transport.ask_for_json(endpoint.list_url()?, &endpoint, None).await
        };
        let body =
            within(limit, asking).await.map_err(|_| anyhow!("it did not answer within {} s", limit.as_secs()))??;
        let listed = listing::chat_models(&body).context("its answer is no list of models")?;
        // Ollama runs a model with less than it could hold.
        for model in listed.iter().filter(|_| !endpoint.is_ollama()) {
            if let Some(size) = model.window {
                self.windows.set(&format!("{}:{}", endpoint.name, model.name), size);
            }
        }
        Ok(listed)
    }

    /// Streams the reply into `draft`. Dropping the future cancels the request.
    pub async fn send(&self, exchange: &Exchange<'_>, draft: &mut Draft<'_>) -> Result<(), Failure> {
        exchange.model.endpoint.check()?;
        let model = &exchange.model.name.id;
        // The id of an in-process model can be the path of a user's file.
        let provider = exchange.setup.provider();
        tracing::info!(provider, api = ?exchange.setup.api, bytes = exchange.body.size(), "request started");
        let result = match exchange.setup.api {
            #[cfg(feature = "local")]
            crate::session::Api::Local => self.local.send(exchange, draft).await,
            _ => self.send_with_retries(exchange, draft).await,
        };
        let Err(failure) = result else {
            tracing::info!(provider, stop = ?draft.stop, usage = ?draft.usage, "request ended");
            return Ok(());
        };
        // The message stays out of the log, since a server may quote the prompt in it.
        tracing::warn!(provider, kind = ?failure.kind, "request failed");
        if let FailureKind::Overflow(Some(size)) = failure.kind {
            self.windows.set(model, size);
        }
        Err(Failure {
            message: self.transport.keys.redactor_of_errors().redact(format!("{model}: {failure}")),
            ..failure
        })
    }

    async fn send_with_retries(&self, exchange: &Exchange<'_>, draft: &mut Draft<'_>) -> Result<(), Failure> {
        let model = &exchange.setup.model;
        let endpoint = self.transport.locate(&exchange.model.endpoint).await;
        let url = endpoint.url(exchange.setup.api, exchange.setup.name())?;
        if endpoint.is_ollama()
            && let Some(window) = self.windows.named_by_server(exchange.model).or(exchange.model.context)
        {
            ollama::refuse_overflow(&self.transport, exchange, window).await?;
        }
        let wait_key = files::digest([format!("{url} {model}")]);
        let mut retries = 0;
        let mut backoff = Duration::ZERO;
        let mut cause = String::from("an earlier request was refused");
        loop {
            let wait = self.waits.remaining(&wait_key).max(backoff);
            self.wait_out(wait, model, &cause, draft).await?;
            let Err(failure) = self.transport.send(&url, exchange, draft).await else { return Ok(()) };
            let FailureKind::Transient(asked_wait) = failure.kind else { return Err(failure) };
            if let Some(wait) = asked_wait {
                self.waits.hold(&wait_key, wait).await;
            }
            if draft.is_shown() || retries >= self.config.get().limits.retries {
                return Err(failure);
            }
            draft.clear();
            backoff = if asked_wait.is_some() { Duration::ZERO } else { retry::backoff(retries) };
            cause = failure.message;
            retries += 1;
            tracing::info!(model, retries, wait = ?asked_wait.unwrap_or(backoff), "request will be retried");
        }
    }

    /// Fails if the wait is too long to sit through.
    async fn wait_out(&self, wait: Duration, model: &str, cause: &str, draft: &mut Draft<'_>) -> Result<(), Failure> {
        if wait.is_zero() {
            return Ok(());
        }
        let seconds = retry::whole_seconds(wait);
        if wait > LONGEST_WAIT {
            return Err(Failure::fatal(format!(
                "{cause}; the server asked for a wait, of which {seconds} s are left. \
                 /retry then, or choose another model"
            )));
        }
        let notice =
            self.transport.keys.redactor_of_errors().redact(format!("{model}: {cause}; retrying in {seconds} s"));
        (draft.show)(Delta::Notice(&notice));
        retry::count_down(wait, draft).await;
        Ok(())
    }
}
