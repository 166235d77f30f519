//! One try at a request over HTTP.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures_util::TryStreamExt;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Response, Url};
use serde_json::Value;

use super::draft::Draft;
use super::endpoint::{Endpoint, public_address};
use super::exchange::Exchange;
use super::failure::{Failure, FailureKind};
use super::keys::ApiKeys;
use super::network::{self, MOST_REDIRECTS, NetworkError, http_client};
use super::payload::Payload;
use super::{api, extras, retry, stream};
use crate::config::{CurrentConfig, seconds};
use crate::os::files::MIB;

/// A connection returns to the pool only once its body has been read to the end, which follows the end marker at once.
const TIME_TO_FINISH_BODY: Duration = Duration::from_millis(50);
/// A server on this machine answers at once if it runs.
const TIME_TO_LOCATE: Duration = Duration::from_secs(1);
/// A server or a proxy that refuses is not asked again at every key.
const PAUSE_AFTER_FAILING_AHEAD: Duration = Duration::from_secs(30);
/// Room for tens of thousands of models.
const LARGEST_LIST: u64 = 16 * MIB;

pub struct Transport {
    config: CurrentConfig,
    pub keys: ApiKeys,
    /// By whether they use TLS, since loading root certificates takes longer than a local turn, and by whether they
    /// stay on this machine.
    pools: RefCell<HashMap<(bool, bool), reqwest::Client>>,
    /// When a try at connecting ahead began, if it has not succeeded.
    tried_ahead: Cell<Option<Instant>>,
}

impl Transport {
    pub fn new(config: CurrentConfig) -> Self {
        Self { keys: ApiKeys::new(config.clone()), config, pools: RefCell::default(), tried_ahead: Cell::default() }
    }

    pub fn start_afresh(&self) {
        self.keys.retire_all();
        self.pools.take();
        self.tried_ahead.take();
    }

    fn pool(&self, url: &Url) -> Result<reqwest::Client> {
        let kind = (url.scheme() == "https", network::is_loopback(url));
        if let Some(client) = self.pools.borrow().get(&kind) {
            return Ok(client.clone());
        }
        let client = http_client(url, false, &self.config.get()).build()?;
        self.pools.borrow_mut().insert(kind, client.clone());
        Ok(client)
    }

    /// A request never waits for this: it takes whichever is ready first, this connection or one of its own.
    pub async fn connect_ahead(&self, url: &Url) {
        // There is no handshake to save, and an idle connection would hold one of a small server's few threads.
        let is_instant = url.scheme() == "http" && network::is_loopback(url);
        if is_instant || self.tried_ahead.get().is_some_and(|began| began.elapsed() < PAUSE_AFTER_FAILING_AHEAD) {
            return;
        }
        self.tried_ahead.set(Some(Instant::now()));
        if let Ok(pool) = self.pool(url)
            && network::connect(&pool, url).await
        {
            self.tried_ahead.take();
        }
    }

    /// An older llama.cpp listens on a port that many other programs use, so it must say what it is before it gets anything.
    pub async fn locate<'a>(&self, endpoint: &'a Endpoint) -> Cow<'a, Endpoint> {
        let Some(former) = endpoint.at_former_address() else { return Cow::Borrowed(endpoint) };
        let owner_of_models = async |endpoint: &Endpoint| {
            let url = endpoint.list_url()?;
            let response = self.pool(&url)?.get(url).timeout(TIME_TO_LOCATE).send().await?;
            let list: Value =
                serde_json::from_slice(&network::start_of(response, TIME_TO_LOCATE).await).unwrap_or_default();
            anyhow::Ok(list["data"][0]["owned_by"].clone())
        };
        let has_moved = owner_of_models(endpoint).await.is_err()
            && owner_of_models(&former).await.is_ok_and(|owner| owner == "llamacpp");
        if has_moved { Cow::Owned(former) } else { Cow::Borrowed(endpoint) }
    }

    /// Gemini sends a long reply in pages, each of which is asked for with a token from the one before.
    pub async fn send(&self, url: &Url, exchange: &Exchange<'_>, draft: &mut Draft<'_>) -> Result<(), Failure> {
        let mut added = exchange.model.endpoint.body.clone();
        loop {
            let body = if added.is_empty() {
                exchange.body.clone()
            } else {
                extras::with_fields(&exchange.body, &added)?.into()
            };
            let size_before = draft.size;
            self.send_page(url, exchange, &body, draft).await?;
            let Some(token) = draft.turn_page() else { return Ok(()) };
            if draft.size == size_before {
                return Err(Failure::fatal("the reply was cut off: the server asks to go on, but adds nothing"));
            }
            added.insert("continuationToken".into(), token.into());
        }
    }

    async fn send_page(
        &self,
        url: &Url,
        exchange: &Exchange<'_>,
        body: &Arc<Payload>,
        draft: &mut Draft<'_>,
    ) -> Result<(), Failure> {
        let endpoint = &exchange.model.endpoint;
        let mut response = self.post(url, endpoint, body).await?;
        // reqwest cannot send a streamed body a second time, so it does not follow these itself.
        for _ in 0..MOST_REDIRECTS {
            let Some(moved) = redirect_target(&response).filter(|moved| moved.origin() == url.origin()) else { break };
            response = self.post(&moved, endpoint, body).await?;
        }
        tracing::debug!(model = exchange.setup.model, status = response.status().as_u16(), "response began");
        if !response.status().is_success() {
            return Err(self.read_error(response, endpoint).await);
        }
        let has_grown = Cell::new(false);
        let config = self.config.get();
        let chunks = network::reply_chunks(&mut response, &config.limits, &has_grown);
        let chunks = chunks.map_err(|error| network_failure(&error, url));
        stream::decode(exchange.setup.api, chunks, draft, || has_grown.set(true)).await?;
        let finish_body = async { while let Ok(Some(_)) = response.chunk().await {} };
        tokio::time::timeout(TIME_TO_FINISH_BODY, finish_body).await.ok();
        Ok(())
    }

    async fn post(&self, url: &Url, endpoint: &Endpoint, body: &Arc<Payload>) -> Result<Response, Failure> {
        let mut headers = self.headers(endpoint).await?;
        headers.entry("content-type").or_insert(HeaderValue::from_static("application/json"));
        headers.insert("content-length", body.size().into());
        headers.entry("accept").or_insert(HeaderValue::from_static("text/event-stream"));
        let pool = self.pool(url)?;
        let request = || {
            let chunks = body.clone().chunks().map(Ok::<_, Infallible>);
            let body = reqwest::Body::wrap_stream(futures_util::stream::iter(chunks));
            pool.post(url.clone()).headers(headers.clone()).body(body)
        };
        network::send(request, &self.config.get().limits).await.map_err(|error| network_failure(&error, url))
    }

    /// With a `body`, it is a POST.
    pub async fn ask_for_json(&self, url: Url, endpoint: &Endpoint, body: Option<&Value>) -> Result<Value> {
        let pool = self.pool(&url)?;
        let headers = self.headers(endpoint).await?;
        let request = || match body {
            Some(body) => pool.post(url.clone()).headers(headers.clone()).body(body.to_string()),
            None => pool.get(url.clone()).headers(headers.clone()),
        };
        let response = network::send(request, &self.config.get().limits).await?;
        if !response.status().is_success() {
            bail!(self.read_error(response, endpoint).await);
        }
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
        for (name, value) in &endpoint.headers {
            let mut value = HeaderValue::try_from(value)?;
            value.set_sensitive(true);
            headers.insert(HeaderName::try_from(name)?, value);
        }
        Ok(headers)
    }

    async fn read_error(&self, response: Response, endpoint: &Endpoint) -> Failure {
        let status = response.status().as_u16();
        let address = public_address(response.url().as_str());
        let asked_wait = retry::asked_wait(response.headers());
        let should_retry = response.headers().get("x-should-retry").map(|value| value == "true");
        let bytes = network::start_of(response, seconds(self.config.get().limits.silence_seconds)).await;
        // Before the text is clipped, which could cut a key in half.
        let body = self.keys.redactor_of_errors().redact(String::from_utf8_lossy(&bytes).into_owned());
        let failure = Failure::reported(&serde_json::from_str(&body).unwrap_or(Value::String(body)), Some(status));
        let kind = match (failure.kind, should_retry) {
            (FailureKind::Transient(_), Some(false)) => FailureKind::Fatal,
            (FailureKind::Transient(wait_in_body), _) => FailureKind::Transient(asked_wait.or(wait_in_body)),
            (FailureKind::Fatal | FailureKind::BadRequest, Some(true)) => FailureKind::Transient(asked_wait),
            (kind, _) => kind,
        };
        let advice = match status {
            300..=399 => "a redirect to another host is not followed; correct the provider's address".into(),
            401 | 403 => self.on_key_refused(endpoint),
            404 => format!("check the model's name and the address, {address}; /model chooses another"),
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

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;
    use crate::config::Config;

    /// The base URL of a server that lists one model. Without an owner, it hangs up.
    fn serve(owner: Option<&'static str>) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let base = format!("http://{}/v1", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            if let Some(owner) = owner {
                write!(stream, "HTTP/1.0 200 OK\r\n\r\n{{\"data\": [{{\"owned_by\": \"{owner}\"}}]}}").unwrap();
            }
        });
        base
    }

    #[tokio::test]
    async fn the_former_address_is_used_only_if_the_usual_one_is_silent_and_llama_server_is_there() {
        let transport = Transport::new(CurrentConfig::new(Config::default()));
        for (usual, former, has_moved) in
            [(None, "llamacpp", true), (None, "a web shop", false), (Some("llamacpp"), "llamacpp", false)]
        {
            let mut endpoint = Endpoint::default();
            endpoint.base = serve(usual);
            endpoint.former_base = Some(serve(Some(former)));
            assert_eq!(transport.locate(&endpoint).await.base != endpoint.base, has_moved);
        }
    }
}
