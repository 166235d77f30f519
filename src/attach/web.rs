//! Fetching an address, and reading a page as text.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::{Url, redirect};

use super::content::{LARGEST_FILE, is_pdf, part_of, text_part};
use crate::config::Config;
use crate::format::html::text_of_response;
use crate::format::picture;
use crate::os::time_limit::within;
use crate::protocol::Problem;
use crate::provider::{NetworkError, http_client, whole_body};
use crate::session::Part;
use crate::tool::Mask;

const TIME_LIMIT: Duration = Duration::from_secs(60);

/// One of these in the name of an address's parameter marks its value as a secret.
const SECRET_WORDS: [&str; 7] = ["token", "key", "secret", "password", "sig", "auth", "credential"];

pub struct WebPage {
    pub name: String,
    bytes: Vec<u8>,
    /// As its server named it.
    media_type: String,
}

/// It carries no key of ours, so a redirect may lead anywhere.
pub async fn fetch(url: Url, config: &Config) -> Result<WebPage> {
    let name = without_secrets(&url);
    let fetched = within(TIME_LIMIT, download(url, config)).await;
    let fetched = fetched.unwrap_or_else(|_| Err(anyhow!("it took over {} s", TIME_LIMIT.as_secs())));
    let (bytes, media_type) = fetched.with_context(|| format!("cannot fetch {name}"))?;
    Ok(WebPage { name, bytes, media_type })
}

fn without_secrets(url: &Url) -> String {
    let mut shown = url.clone();
    // These fail only for an address without a host.
    shown.set_username("").and(shown.set_password(None)).ok();
    let is_secret = |pair: &&str| {
        let name = pair.split('=').next().unwrap_or_default().to_lowercase();
        SECRET_WORDS.iter().any(|word| name.contains(word))
    };
    let public: Vec<&str> =
        url.query().into_iter().flat_map(|query| query.split('&')).filter(|pair| !is_secret(pair)).collect();
    shown.set_query(Some(public.join("&")).filter(|query| !query.is_empty()).as_deref());
    shown.into()
}

async fn download(url: Url, config: &Config) -> Result<(Vec<u8>, String)> {
    let client = http_client(&url, true, config).redirect(redirect::Policy::default()).build()?;
    let response = client.get(url).send().await.map_err(NetworkError::from)?;
    ensure!(response.status().is_success(), "the server answered {}", response.status());
    let media_type = response.headers().get("content-type").and_then(|value| value.to_str().ok());
    let media_type = media_type.unwrap_or_default().to_owned();
    Ok((whole_body(response, LARGEST_FILE).await?, media_type))
}

impl WebPage {
    pub fn as_part(&self, mask: &Mask) -> Result<Part> {
        let Self { bytes, media_type, .. } = self;
        let name = &mask.only_keys().apply(self.name.clone());
        if picture::media_type(bytes).is_some() || is_pdf(bytes) {
            return part_of(name, bytes, mask);
        }
        let text = text_of_response(bytes, media_type, false).ok_or_else(|| Problem::NotAttachable(name.into()))?;
        ensure!(!text.trim().is_empty(), "{name} holds no text; it may need a browser to show any");
        Ok(text_part(name, text, mask))
    }
}
