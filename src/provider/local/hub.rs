//! Downloads from the Hugging Face hub. A broken download goes on where it stopped.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use reqwest::{StatusCode, Url, redirect};
use sha2::{Digest, Sha256};

use crate::config::{Config, Limits};
use crate::os::paths::variable;
use crate::provider::draft::Delta;
use crate::provider::network::{self, http_client};

const BAR_WIDTH: u64 = 20;
const MEGABYTE: u64 = 1_000_000;
/// A smaller file is there before a bar could be read.
const SMALLEST_WITH_BAR: u64 = 10 * MEGABYTE;
/// The hub hands a download on to its storage, which may do so again.
const MOST_REDIRECTS: usize = 10;
/// The hub's tag is a checksum only if it is this long. That of a small file is git's id.
const SHA256_DIGITS: usize = 64;
/// Another process's download takes minutes, so this adds nothing that shows.
const LOCK_POLL: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub struct Refused(StatusCode);

impl std::fmt::Display for Refused {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "the hub refused it ({})", self.0)
    }
}

pub struct Hub {
    client: reqwest::Client,
    limits: Limits,
    base: Url,
    folder: PathBuf,
    /// Keeps other processes out of the folder.
    _lock: File,
}

impl Hub {
    pub async fn new(config: &Config, folder: &Path, show: &mut dyn FnMut(Delta)) -> Result<Self> {
        let base = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
        let base = Url::parse(&format!("{}/", base.trim_end_matches('/'))).context("HF_ENDPOINT")?;
        let client = http_client(&base, false, config).redirect(redirect::Policy::none()).build()?;
        crate::os::files::private_folder(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        let lock = File::open(folder)?;
        while matches!(lock.try_lock(), Err(std::fs::TryLockError::WouldBlock)) {
            show(Delta::Progress("another digress is downloading this model"));
            tokio::time::sleep(LOCK_POLL).await;
        }
        Ok(Self { client, limits: config.limits.clone(), base, folder: folder.into(), _lock: lock })
    }

    pub async fn fetch(&self, repository: &str, name: &str, show: &mut dyn FnMut(Delta)) -> Result<()> {
        if self.folder.join(name).is_file() {
            return Ok(());
        }
        let fetched = self.resume(self.base.join(&format!("{repository}/resolve/main/{name}"))?, name, show).await;
        show(Delta::Progress(""));
        fetched.with_context(|| format!("cannot download {name} from {repository}"))
    }

    async fn resume(&self, url: Url, name: &str, show: &mut dyn FnMut(Delta)) -> Result<()> {
        let partial = self.folder.join(format!("{name}.part"));
        let mut file = File::options().read(true).append(true).create(true).open(&partial)?;
        // One byte is asked for again, so that the range is valid even when the file is whole.
        let mut have = file.metadata()?.len().saturating_sub(1);
        let (mut response, checksum) = self.get(url, have).await?;
        match response.status() {
            StatusCode::PARTIAL_CONTENT => {}
            StatusCode::OK => have = 0,
            status => {
                if status == StatusCode::RANGE_NOT_SATISFIABLE || have == 0 {
                    std::fs::remove_file(&partial)?;
                }
                bail!(Refused(status));
            }
        }
        file.set_len(have)?;
        let total = response.content_length().map(|rest| rest + have);
        let mut shown_percent = None;
        while let Some(chunk) = network::next_chunk(&mut response, &self.limits)
            .await
            .context("the download broke off; the next try goes on from here")?
        {
            file.write_all(&chunk)?;
            have += chunk.len() as u64;
            let total = total.unwrap_or(have).max(1);
            let percent = Some(have * 100 / total);
            if total > SMALLEST_WITH_BAR && percent != shown_percent {
                shown_percent = percent;
                show(Delta::Progress(&progress_bar(have, total)));
            }
        }
        let found = tokio::task::spawn_blocking(move || file.sync_all().and_then(|()| sha256(file))).await??;
        if checksum.is_some_and(|expected| expected != found) {
            std::fs::remove_file(&partial)?;
            bail!("its checksum is wrong; the next try starts afresh");
        }
        Ok(std::fs::rename(partial, self.folder.join(name))?)
    }

    /// Follows redirects itself, because the checksum is on the hub's answer and not on the storage's.
    async fn get(&self, mut url: Url, from: u64) -> Result<(reqwest::Response, Option<String>)> {
        let mut checksum = None;
        for _ in 0..MOST_REDIRECTS {
            let is_hub = url.origin() == self.base.origin();
            let request = || {
                let mut request = self.client.get(url.clone());
                if from > 0 {
                    request = request.header("range", format!("bytes={from}-"));
                }
                if let Some(token) = variable("HF_TOKEN").filter(|_| is_hub) {
                    request = request.bearer_auth(token);
                }
                request
            };
            let response = network::send(request, &self.limits).await.context("the hub cannot be reached")?;
            let header = |name| response.headers().get(name)?.to_str().ok();
            let tag = header("x-linked-etag").or(header("etag")).map(|tag| tag.trim_matches('"'));
            checksum = checksum.or(tag.filter(|tag| is_hub && tag.len() == SHA256_DIGITS).map(str::to_owned));
            match header("location").filter(|_| response.status().is_redirection()) {
                Some(location) => url = url.join(location)?,
                None => return Ok((response, checksum)),
            }
        }
        bail!("the hub redirects in a circle")
    }
}

fn progress_bar(have: u64, total: u64) -> String {
    let filled = have * BAR_WIDTH / total;
    let bar: String = (0..BAR_WIDTH).map(|cell| if cell < filled { '█' } else { '░' }).collect();
    format!("{bar} {}/{} MB", have / MEGABYTE, total / MEGABYTE)
}

fn sha256(mut file: File) -> std::io::Result<String> {
    let mut hash = Sha256::new();
    let mut buffer = vec![0; 1 << 20];
    file.rewind()?;
    while let length @ 1.. = file.read(&mut buffer)? {
        hash.update(&buffer[..length]);
    }
    Ok(hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
}
