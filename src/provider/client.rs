//! Sends a request, and tries again while that can help.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::TryStreamExt;
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{ClientBuilder, Response, Url, redirect};
use serde_json::Value;

use super::network::{self, NetworkError};
use super::retry::{self, LONGEST_WAIT, Waits};
use super::{Delta, Draft, Endpoint, Failure, Kind, Model, Payload, endpoint, stream};
use crate::config::{CommandLine, Config, seconds};
use crate::files;
use crate::paths::{Paths, variable};
use crate::session::{Api, Setup};
use crate::time_limit::within;

/// Ollama's window on a machine with little video memory.
const OLLAMA_CONTEXT: u64 = 4096;
/// For asking Ollama, which answers at once if it runs.
const OLLAMA_PATIENCE: Duration = Duration::from_secs(2);
const MOST_REDIRECTS: usize = 5;
/// Shorter values are placeholders such as `none`, and would match ordinary words.
const SHORTEST_SECRET: usize = 8;
/// Longer ones, which local servers' manuals tell people to set.
const PLACEHOLDERS: [&str; 5] = ["lm-studio", "not-needed", "sk-no-key-required", "placeholder", "anything"];

pub const KEY_REMOVED: &str = "[key removed]";

/// One request, ready to send.
pub struct Exchange<'a> {
    pub model: &'a Model,
    pub setup: &'a Setup,
    pub body: Arc<Payload>,
    /// Whose cache the in-process model keeps the result in: one per session and frame.
    pub slot: String,
}

pub struct Client {
    config: Rc<Config>,
    /// One for http and one for https: loading root certificates takes longer than a local turn.
    pools: [OnceCell<reqwest::Client>; 2],
    fetched_keys: RefCell<HashMap<String, String>>,
    /// Windows that servers have named, by model.
    windows: RefCell<HashMap<String, u64>>,
    waits: Waits,
    #[cfg(feature = "local")]
    pub local: super::local::Local,
}

/// A client that follows redirects only within one origin, so that a key cannot be led elsewhere.
pub fn http_client(url: &Url, config: &Config) -> ClientBuilder {
    let same_origin = redirect::Policy::custom(|attempt| match attempt.previous() {
        [first, rest @ ..] if rest.len() < MOST_REDIRECTS && first.origin() == attempt.url().origin() => {
            attempt.follow()
        }
        _ => attempt.stop(),
    });
    let builder = reqwest::Client::builder()
        .user_agent(concat!("digress/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(seconds(config.limits.connect_seconds))
        .redirect(same_origin);
    let is_secure = |name: &&str| variable(name).is_some_and(|proxy| proxy.starts_with("https"));
    let needs_roots =
        url.scheme() == "https" || ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"].iter().any(is_secure);
    if needs_roots { builder } else { builder.tls_certs_only([]) }
}

impl Client {
    pub fn new(config: Rc<Config>, paths: &Paths, may_write: bool) -> Self {
        Self {
            pools: Default::default(),
            fetched_keys: RefCell::default(),
            windows: RefCell::default(),
            waits: Waits::new(paths.data.join("waits"), may_write),
            #[cfg(feature = "local")]
            local: super::local::Local::new(config.clone(), paths, may_write),
            config,
        }
    }

    pub fn redact(&self, mut text: String) -> String {
        let servers = || self.config.mcp.values();
        let variables =
            endpoint::key_variables(&self.config).chain(servers().filter_map(|server| server.auth_env.as_deref()));
        let is_secret =
            |name: &str| ["KEY", "TOKEN", "SECRET", "PASSWORD"].iter().any(|word| name.to_uppercase().contains(word));
        let configured =
            servers().flat_map(|server| &server.env).filter(|(name, _)| is_secret(name)).map(|(_, value)| value);
        for key in variables.filter_map(variable).chain(configured.chain(self.fetched_keys.borrow().values()).cloned())
        {
            if key.trim().len() >= SHORTEST_SECRET && !PLACEHOLDERS.contains(&key.trim()) && text.contains(key.trim()) {
                text = text.replace(key.trim(), KEY_REMOVED);
            }
        }
        text
    }

    /// Whether an in-process model can start without a large download that nobody agreed to.
    pub fn has_local(&self, id: &str) -> bool {
        #[cfg(feature = "local")]
        if self.local.is_downloaded(id) {
            return true;
        }
        [super::LOCAL, super::LOCAL_SMALL].contains(&id)
    }

    /// The model's context window, as far as it is known without asking.
    pub fn window(&self, model: &Model) -> Option<u64> {
        let named = self.windows.borrow().get(&model.name.id).copied();
        let ollama = || {
            variable("OLLAMA_CONTEXT_LENGTH")
                .and_then(|size| size.parse().ok())
                .filter(|size| *size > 0)
                .unwrap_or(OLLAMA_CONTEXT)
        };
        [named, model.context].into_iter().flatten().min().or_else(|| (model.endpoint.name == "ollama").then(ollama))
    }

    /// Ollama drops what does not fit and says nothing, so it is asked what window the model runs with.
    pub async fn learn_window(&self, model: &Model) {
        if model.endpoint.name != "ollama"
            || model.context.is_some()
            || self.windows.borrow().contains_key(&model.name.id)
        {
            return;
        }
        let ask = async || {
            let url = model.endpoint.base().ok()?.join("/api/ps").ok()?;
            let response = within(OLLAMA_PATIENCE, self.pool(&url).ok()?.get(url).send()).await.ok()?.ok()?;
            let running: Value = serde_json::from_slice(&network::start_of(response, OLLAMA_PATIENCE).await).ok()?;
            let bare = |name: &str| name.trim_start_matches("ollama:").trim_end_matches(":latest").to_owned();
            let is_it = |entry: &&Value| entry["name"].as_str().is_some_and(|name| bare(name) == bare(&model.name.id));
            running["models"].as_array()?.iter().find(is_it)?["context_length"].as_u64().filter(|size| *size > 0)
        };
        if let Some(size) = ask().await {
            self.windows.borrow_mut().insert(model.name.id.clone(), size);
        }
    }

    /// Streams the reply into `draft`. Dropping the future cancels the request.
    pub async fn send(&self, exchange: &Exchange<'_>, draft: &mut Draft<'_>) -> Result<(), Failure> {
        exchange.model.endpoint.check()?;
        let id = &exchange.model.name.id;
        let sent = match exchange.setup.api {
            #[cfg(feature = "local")]
            Api::Local => self.local.send(exchange, draft).await,
            _ => self.send_patiently(exchange, draft).await,
        };
        sent.map_err(|failure| {
            if let Kind::Overflow(Some(size)) = failure.kind {
                self.windows.borrow_mut().insert(id.clone(), size);
            }
            Failure { message: self.redact(format!("{id}: {failure}")), ..failure }
        })
    }

    async fn send_patiently(&self, exchange: &Exchange<'_>, draft: &mut Draft<'_>) -> Result<(), Failure> {
        let url = exchange.model.endpoint.url(exchange.setup.name())?;
        let wait_key = files::digest([format!("{url} {}", exchange.setup.model)]);
        let (mut attempt, mut pause, mut cause) = (0, Duration::ZERO, "an earlier request was refused".to_owned());
        loop {
            let wait = self.waits.remaining(&wait_key).max(pause);
            let rounded = wait.as_millis().div_ceil(1000);
            if wait > LONGEST_WAIT {
                return Err(Failure::fatal(format!(
                    "{cause}; the server asked for a wait, of which {rounded} s are left. /retry then, or choose another model"
                )));
            }
            if !wait.is_zero() {
                (draft.show)(Delta::Notice(
                    &self.redact(format!("{}: {cause}; retrying in {rounded} s", exchange.setup.model)),
                ));
                retry::count_down(wait, draft).await;
            }
            let Err(failure) = self.send_once(&url, exchange, draft).await else { return Ok(()) };
            let Kind::Transient(asked) = failure.kind else { return Err(failure) };
            asked.iter().for_each(|wait| self.waits.hold(&wait_key, *wait));
            if draft.is_shown() || attempt >= self.config.limits.retries {
                return Err(failure);
            }
            draft.clear();
            pause = if asked.is_some() { Duration::ZERO } else { retry::backoff(attempt) };
            (attempt, cause) = (attempt + 1, failure.message);
        }
    }

    async fn post(&self, url: &Url, exchange: &Exchange<'_>) -> Result<Response, Failure> {
        let endpoint = &exchange.model.endpoint;
        let mut headers = HeaderMap::new();
        headers.insert("content-type", HeaderValue::from_static("application/json"));
        headers.insert("content-length", exchange.body.size().into());
        headers.insert("accept", HeaderValue::from_static("text/event-stream"));
        if let Some(key) = self.key(endpoint).await? {
            let (name, value) = endpoint.key_header(key.trim());
            let mut value =
                HeaderValue::from_str(&value).ok().context("the key holds a character that cannot go into a header")?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        if endpoint.api == Api::Anthropic {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        let pool = self.pool(url)?;
        let request = || {
            let chunks = exchange.body.clone().chunks().map(Ok::<_, std::convert::Infallible>);
            let body = reqwest::Body::wrap_stream(futures_util::stream::iter(chunks));
            pool.post(url.clone()).headers(headers.clone()).body(body)
        };
        network::send(request, &self.config.limits).await.map_err(|error| broken(&error, url))
    }

    async fn send_once(&self, url: &Url, exchange: &Exchange<'_>, draft: &mut Draft<'_>) -> Result<(), Failure> {
        let (endpoint, mut response) = (&exchange.model.endpoint, self.post(url, exchange).await?);
        // reqwest cannot send a streamed body a second time.
        for _ in 0..MOST_REDIRECTS {
            let location = response.headers().get("location").filter(|_| response.status().is_redirection());
            let moved = location.and_then(|place| response.url().join(place.to_str().ok()?).ok());
            let Some(moved) = moved.filter(|moved| moved.origin() == url.origin()) else { break };
            response = self.post(&moved, exchange).await?;
        }
        if !response.status().is_success() {
            return Err(self.refusal(response, endpoint).await);
        }
        let has_grown = Cell::new(false);
        let chunks = network::reply_chunks(&mut response, &self.config.limits, &has_grown);
        stream::decode(endpoint.api, chunks.map_err(|error| broken(&error, url)), draft, || has_grown.set(true))
            .await?;
        // A connection returns to the pool only once its body has been read to the end.
        let rest = async { while let Ok(Some(_)) = response.chunk().await {} };
        tokio::time::timeout(Duration::from_millis(50), rest).await.ok();
        Ok(())
    }

    fn pool(&self, url: &Url) -> Result<&reqwest::Client> {
        let cell = &self.pools[usize::from(url.scheme() == "https")];
        if let Some(client) = cell.get() {
            return Ok(client);
        }
        let client = http_client(url, &self.config).build()?;
        Ok(cell.get_or_init(|| client))
    }

    async fn key(&self, endpoint: &Endpoint) -> Result<Option<String>> {
        let Some(command) = &endpoint.key_command else { return Ok(endpoint.key_variable().map(|(_, key)| key)) };
        if let Some(key) = self.fetched_keys.borrow().get(&endpoint.name) {
            return Ok(Some(key.clone()));
        }
        let key = fetch_key(command, &self.config.folder)
            .await
            .with_context(|| format!("the api_key_command of {}", endpoint.name))?;
        self.fetched_keys.borrow_mut().insert(endpoint.name.clone(), key.clone());
        Ok(Some(key))
    }

    async fn refusal(&self, response: Response, endpoint: &Endpoint) -> Failure {
        let (status, asked) = (response.status(), retry::asked_wait(response.headers()));
        let should_retry = response.headers().get("x-should-retry").map(|value| value == "true");
        let bytes = network::start_of(response, seconds(self.config.limits.silence_seconds)).await;
        // Before the text is clipped, which could cut a key in half.
        let body = self.redact(String::from_utf8_lossy(&bytes).into_owned());
        let failure =
            Failure::reported(&serde_json::from_str(&body).unwrap_or(Value::String(body)), Some(status.as_u16()));
        let advice = match status.as_u16() {
            300..=399 => " (a redirect to another host is not followed; correct the provider's address)".into(),
            401 | 403 if self.fetched_keys.borrow_mut().remove(&endpoint.name).is_some() => {
                " (check api_key_command)".into()
            }
            401 | 403 if endpoint.key_variables.is_empty() => {
                format!(" (set api_key_env under [providers.{}])", endpoint.name)
            }
            401 | 403 => format!(
                " (check the key in {})",
                endpoint.key_variable().map_or(endpoint.key_variables[0].as_str(), |(name, _)| name)
            ),
            404 => " (check the model's name and the provider's address; /model chooses another)".into(),
            _ => String::new(),
        };
        let kind = match (failure.kind, should_retry) {
            (Kind::Transient(_), Some(false)) => Kind::Fatal,
            (Kind::Transient(in_body), _) => Kind::Transient(asked.or(in_body)),
            (Kind::Fatal, Some(true)) => Kind::Transient(asked),
            (kind, _) => kind,
        };
        Failure { kind, message: format!("HTTP {}: {failure}{advice}", status.as_u16()) }
    }
}

fn broken(error: &NetworkError, url: &Url) -> Failure {
    let origin = url.origin().ascii_serialization();
    match error {
        NetworkError::Http(cause) if cause.is_connect() => {
            let message = format!(
                "cannot connect to {origin} ({error}); check that the server is running and that its address is right"
            );
            if error.to_string().contains("certificate") {
                Failure::fatal(message)
            } else {
                Failure::transient(message)
            }
        }
        NetworkError::Http(_) => {
            Failure::transient(format!("the reply was cut off: the connection to {origin} broke ({error})"))
        }
        NetworkError::Silence(_) | NetworkError::NoProgress(_) => Failure::fatal(format!("{origin} stalled: {error}")),
    }
}

async fn fetch_key(command: &CommandLine, folder: &Path) -> Result<String> {
    let words = match command {
        CommandLine::Shell(line) => &vec!["/bin/sh".into(), "-c".into(), line.clone()],
        CommandLine::Words(words) => words,
    };
    let (program, arguments) = words.split_first().context("it is empty")?;
    let output = tokio::process::Command::new(program)
        .args(arguments)
        .current_dir(folder)
        .stdin(std::process::Stdio::null())
        .kill_on_drop(true)
        .output()
        .await?;
    ensure!(output.status.success(), "it failed with {}", output.status);
    Ok(files::decode(&output.stdout)?
        .lines()
        .map(str::trim)
        .find(|line| !line.is_empty())
        .context("it printed no key")?
        .into())
}
