//! Reaching a server and waiting for it, under limits that a stop of this process does not use up.

use std::cell::Cell;
use std::net::IpAddr;
use std::time::Duration;

use bytes::Bytes;
use futures_util::Stream;
use reqwest::{ClientBuilder, Method, RequestBuilder, Response, Url, Version, redirect};

use crate::config::{Config, Limits, seconds};
use crate::os::files::MIB;
use crate::os::paths::variable;
use crate::os::time_limit::{Expired, TimeLimit, within};

/// More than any real server needs, and few enough to end a circle.
pub const MOST_REDIRECTS: usize = 5;
/// These name the proxy for a plain `http` address.
const PROXY_VARIABLES: [&str; 4] = ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"];

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    // Ollama's manual has people set the unspecified address, which means this machine too.
    host.parse().map_or(host == "localhost" || host.ends_with(".localhost"), |ip: IpAddr| {
        ip.is_loopback() || ip.is_unspecified()
    })
}

/// A client for `url`, which follows redirects only within one origin, so that a key cannot be led elsewhere.
/// `may_leave` is for a caller that follows others too.
pub fn http_client(url: &Url, may_leave: bool, config: &Config) -> ClientBuilder {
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
    // A proxy would reach its own machine.
    let builder = if is_loopback(url) { builder.no_proxy() } else { builder };
    let has_secure_proxy = PROXY_VARIABLES.into_iter().filter_map(variable).any(|proxy| proxy.starts_with("https"));
    let needs_root_certificates = may_leave || url.scheme() == "https" || has_secure_proxy;
    if needs_root_certificates { builder } else { builder.tls_certs_only([]) }
}

/// Leaves a connection to `url`'s origin in the client's pool, unless a live one is there. Returns whether that worked.
///
/// reqwest connects only for a request, so this is one that hyper refuses after connecting and before writing: over
/// HTTP/1 for its version, and over HTTP/2 for being a CONNECT with a body. `tests/integration/connecting.rs` holds it to that.
pub async fn connect(client: &reqwest::Client, url: &Url) -> bool {
    let request = client.request(Method::CONNECT, url.origin().ascii_serialization());
    let refusal = request.version(Version::HTTP_2).header("content-length", 1).send().await;
    refusal.is_err_and(|error| !error.is_connect())
}

#[derive(Debug)]
pub enum NetworkError {
    Http(reqwest::Error),
    /// Nothing came for this many seconds.
    Silence(u32),
    /// Bytes came for this many seconds, but none of them added to the reply.
    NoProgress(u32),
}

impl std::fmt::Display for NetworkError {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            NetworkError::Http(error) => {
                let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
                write!(f, "{}", causes.last().unwrap_or(error))
            }
            NetworkError::Silence(limit) => {
                write!(f, "it sent nothing for {limit} s (silence_seconds under [limits] sets this time limit)")
            }
            NetworkError::NoProgress(limit) => write!(
                f,
                "it kept the connection open but added nothing to the reply for {limit} s \
                 (progress_seconds under [limits] sets this time limit)"
            ),
        }
    }
}

impl std::error::Error for NetworkError {}

impl From<reqwest::Error> for NetworkError {
    fn from(error: reqwest::Error) -> Self {
        // An address may be signed.
        NetworkError::Http(error.without_url())
    }
}

/// Sends a request, and waits for the response's headers.
pub async fn send(request: impl Fn() -> RequestBuilder, limits: &Limits) -> Result<Response, NetworkError> {
    let mut is_first_try = true;
    loop {
        let mut silence = TimeLimit::new(seconds(limits.silence_seconds));
        match silence.run(request().send()).await {
            Err(Expired) => return Err(NetworkError::Silence(limits.silence_seconds)),
            // reqwest's connect limit runs on during a stop. Nothing has been sent, so starting again is safe.
            Ok(Err(error)) if error.is_connect() && silence.has_seen_stop() => {}
            // A server may close an idle connection just as it is used again, as llama.cpp does after a reply.
            Ok(Err(error)) if error.is_request() && !error.is_connect() && is_first_try => is_first_try = false,
            Ok(result) => return Ok(result?),
        }
    }
}

pub async fn next_chunk(response: &mut Response, limits: &Limits) -> Result<Option<Bytes>, NetworkError> {
    match within(seconds(limits.silence_seconds), response.chunk()).await {
        Ok(chunk) => Ok(chunk?),
        Err(Expired) => Err(NetworkError::Silence(limits.silence_seconds)),
    }
}

/// A reply's bytes. The reader sets `has_grown` when they add to the reply, which keep-alive messages do not.
pub fn reply_chunks(
    response: &mut Response,
    limits: &Limits,
    has_grown: &Cell<bool>,
) -> impl Stream<Item = Result<Bytes, NetworkError>> {
    let limit = limits.progress_seconds();
    let fresh = move || TimeLimit::new(seconds(limit));
    futures_util::stream::try_unfold((response, fresh()), move |(response, mut progress)| async move {
        if has_grown.take() {
            progress = fresh();
        }
        let chunk =
            progress.run(next_chunk(response, limits)).await.map_err(|Expired| NetworkError::NoProgress(limit))??;
        Ok(chunk.map(|chunk| (chunk, (response, progress))))
    })
}

pub async fn whole_body(mut response: Response, limit: u64) -> anyhow::Result<Vec<u8>> {
    let announced = response.content_length().unwrap_or(0);
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(NetworkError::from)? {
        bytes.extend_from_slice(&chunk);
        anyhow::ensure!(announced.max(bytes.len() as u64) <= limit, "it is over the limit of {} MiB", limit / MIB);
    }
    Ok(bytes)
}

/// As much of a short body as comes within `limit`.
pub async fn start_of(mut response: Response, limit: Duration) -> Vec<u8> {
    const MOST_BYTES: usize = 1 << 16;
    let mut bytes = Vec::new();
    let read = async {
        while bytes.len() < MOST_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            bytes.extend(chunk);
        }
    };
    within(limit, read).await.ok();
    bytes
}
