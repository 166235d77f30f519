//! One try at a request over HTTP.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::TryStreamExt;
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Response, Url};
use serde_json::Value;

use super::draft::Draft;
use super::endpoint::Endpoint;
use super::exchange::Exchange;
use super::failure::{Failure, FailureKind};
use super::keys::Keys;
use super::network::{self, MOST_REDIRECTS, NetworkError, http_client};
use super::{api, retry, stream};
use crate::config::{CurrentConfig, seconds};
use crate::files::MIB;

/// A connection returns to the pool only once its body has been read to the end, which follows the end marker at once.
const TIME_TO_FINISH_BODY: Duration = Duration::from_millis(50);
/// Room for tens of thousands of models.
const LARGEST_LIST: u64 = 16 * MIB;

pub struct Transport {
    config: CurrentConfig,
    pub keys: Keys,
    /// Apart from the other, because loading root certificates takes longer than a local turn.
    http_pool: RefCell<Option<reqwest::Client>>,
    https_pool: RefCell<Option<reqwest::Client>>,
}

impl Transport {
    pub fn new(config: CurrentConfig) -> Self {
        Self { keys: Keys::new(config.clone()), config, http_pool: None.into(), https_pool: None.into() }
    }

    pub fn start_afresh(&self) {
        self.keys.retire_all();
        self.http_pool.take();
        self.https_pool.take();
    }

    pub fn pool(&self, url: &Url) -> Result<reqwest::Client> {
        let pool = if url.scheme() == "https" { &self.https_pool } else { &self.http_pool };
        if let Some(client) = &*pool.borrow() {
            return Ok(client.clone());
        }
        let client = http_client(url.scheme() == "https", &self.config.get()).build()?;
        Ok(pool.borrow_mut().insert(client).clone())
    }

    pub async fn send(&self, url: &Url, exchange: &Exchange<'_>, draft: &mut Draft<'_>) -> Result<(), Failure> {
        let endpoint = &exchange.model.endpoint;
        let mut response = self.post(url, exchange).await?;
        // reqwest cannot send a streamed body a second time, so it does not follow these itself.
        for _ in 0..MOST_REDIRECTS {
            let Some(moved) = redirect_target(&response).filter(|moved| moved.origin() == url.origin()) else { break };
            response = self.post(&moved, exchange).await?;
        }
        tracing::debug!(model = exchange.setup.model, status = response.status().as_u16(), "response began");
        if !response.status().is_success() {
            return Err(self.read_error(response, endpoint).await);
        }
        let has_grown = Cell::new(false);
        let config = self.config.get();
        let chunks = network::reply_chunks(&mut response, &config.limits, &has_grown);
        let chunks = chunks.map_err(|error| network_failure(&error, url));
        stream::decode(endpoint.api, chunks, draft, || has_grown.set(true)).await?;
        let finish_body = async { while let Ok(Some(_)) = response.chunk().await {} };
        tokio::time::timeout(TIME_TO_FINISH_BODY, finish_body).await.ok();
        Ok(())
    }

    async fn post(&self, url: &Url, exchange: &Exchange<'_>) -> Result<Response, Failure> {
        let mut headers = self.headers(&exchange.model.endpoint).await?;
        headers.insert("content-type", HeaderValue::from_static("application/json"));
        headers.insert("content-length", exchange.body.size().into());
        headers.insert("accept", HeaderValue::from_static("text/event-stream"));
        let pool = self.pool(url)?;
        let request = || {
            let chunks = exchange.body.clone().chunks().map(Ok::<_, Infallible>);
            let body = reqwest::Body::wrap_stream(futures_util::stream::iter(chunks));
            pool.post(url.clone()).headers(headers.clone()).body(body)
        };
        network::send(request, &self.config.get().limits).await.map_err(|error| network_failure(&error, url))
    }

    pub async fn get_json(&self, url: Url, endpoint: &Endpoint) -> Result<Value> {
        let request = self.pool(&url)?.get(url).headers(self.headers(endpoint).await?);
        let response = request.send().await.map_err(NetworkError::from)?;
        ensure!(response.status().is_success(), "the server answered {}", response.status());
        serde_json::from_slice(&network::whole_body(response, LARGEST_LIST).await?).context("its answer is not JSON")
    }

    async fn headers(&self, endpoint: &Endpoint) -> Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        if let Some(key) = self.keys.get(endpoint).await? {
            let (name, value) = endpoint.key_header(key.trim());
            let mut value =
                HeaderValue::from_str(&value).ok().context("the key holds a character that cannot go into a header")?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        for (name, value) in api::wire(endpoint.api).headers {
            headers.insert(*name, HeaderValue::from_static(value));
        }
        Ok(headers)
    }

    async fn read_error(&self, response: Response, endpoint: &Endpoint) -> Failure {
        let status = response.status().as_u16();
        let asked_wait = retry::asked_wait(response.headers());
        let should_retry = response.headers().get("x-should-retry").map(|value| value == "true");
        let bytes = network::start_of(response, seconds(self.config.get().limits.silence_seconds)).await;
        // Before the text is clipped, which could cut a key in half.
        let body = self.keys.redactor().redact(String::from_utf8_lossy(&bytes).into_owned());
        let failure = Failure::reported(&serde_json::from_str(&body).unwrap_or(Value::String(body)), Some(status));
        let kind = match (failure.kind, should_retry) {
            (FailureKind::Transient(_), Some(false)) => FailureKind::Fatal,
            (FailureKind::Transient(wait_in_body), _) => FailureKind::Transient(asked_wait.or(wait_in_body)),
            (FailureKind::Fatal, Some(true)) => FailureKind::Transient(asked_wait),
            (FailureKind::Fatal, _) if matches!(status, 400 | 422) => FailureKind::BadRequest,
            (kind, _) => kind,
        };
        let advice = match status {
            300..=399 => "a redirect to another host is not followed; correct the provider's address".into(),
            401 | 403 => self.on_key_refused(endpoint),
            404 => "check the model's name and the provider's address; /model chooses another".into(),
            _ => return Failure { kind, message: format!("HTTP {status}: {failure}") },
        };
        Failure { kind, message: format!("HTTP {status}: {failure} ({advice})") }
    }

    /// Returns what the user should look at.
    fn on_key_refused(&self, endpoint: &Endpoint) -> String {
        let was_fetched = self.keys.forget_fetched(endpoint);
        if was_fetched {
            return "check api_key_command".into();
        }
        let used_variable = endpoint.key_variable().map(|(name, _)| name);
        match used_variable.or(endpoint.key_variables.first().map(String::as_str)) {
            Some(name) => format!("check the key in {name}"),
            None => format!("set api_key_env under [providers.{}]", endpoint.name),
        }
    }
}

fn redirect_target(response: &Response) -> Option<Url> {
    if !response.status().is_redirection() {
        return None;
    }
    let location = response.headers().get("location")?.to_str().ok()?;
    response.url().join(location).ok()
}

fn network_failure(error: &NetworkError, url: &Url) -> Failure {
    let origin = url.origin().ascii_serialization();
    match error {
        NetworkError::Http(cause) if cause.is_connect() => {
            let message = format!(
                "cannot connect to {origin} ({error}); check that the server is running and that its address is right"
            );
            let is_lasting = error.to_string().contains("certificate");
            if is_lasting { Failure::fatal(message) } else { Failure::transient(message) }
        }
        NetworkError::Http(_) => {
            Failure::transient(format!("the reply was cut off: the connection to {origin} broke ({error})"))
        }
        NetworkError::Silence(_) | NetworkError::NoProgress(_) => Failure::fatal(format!("{origin} stalled: {error}")),
    }
}
