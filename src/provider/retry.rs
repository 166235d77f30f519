//! How long to wait before asking again. A wait that a server asked for outlives the process.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use reqwest::header::HeaderMap;

use super::failure::seconds;
use super::{Delta, Draft};
use crate::files;

/// A longer wait ends the turn, rather than leaving it hanging.
pub const LONGEST_WAIT: Duration = Duration::from_secs(120);
/// So that one absurd header cannot lock a model out for good.
const LONGEST_HELD: Duration = Duration::from_secs(24 * 3600);

pub fn asked_wait(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let date = |text| {
        let time = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
        Some(Duration::from_millis((time.as_millisecond().max(0) as u64).saturating_sub(files::now())))
    };
    let precise = header("retry-after-ms").and_then(seconds).map(|wait| wait / 1000);
    precise.or_else(|| header("retry-after").and_then(|text| seconds(text).or_else(|| date(text))))
}

pub fn backoff(attempt: u32) -> Duration {
    Duration::from_millis(500 << attempt.min(4)).mul_f64(1.0 - fastrand::f64() / 4.0)
}

pub async fn count_down(wait: Duration, draft: &mut Draft<'_>) {
    let end = tokio::time::Instant::now() + wait;
    for left in (0..wait.as_millis().div_ceil(1000) as u64).rev() {
        (draft.show)(Delta::Progress(&format!("retrying in {} s", left + 1)));
        tokio::time::sleep_until(end - Duration::from_secs(left)).await;
    }
    (draft.show)(Delta::Progress(""));
}

pub struct Waits {
    folder: PathBuf,
    may_write: bool,
    until: RefCell<HashMap<String, u64>>,
}

impl Waits {
    pub fn new(folder: PathBuf, may_write: bool) -> Self {
        Self { folder, may_write, until: RefCell::default() }
    }

    pub fn remaining(&self, key: &str) -> Duration {
        let stored = std::fs::read_to_string(self.folder.join(key)).ok().and_then(|text| text.parse().ok());
        let until = stored.max(self.until.borrow().get(key).copied());
        Duration::from_millis(until.unwrap_or(0).saturating_sub(files::now()))
    }

    pub fn hold(&self, key: &str, wait: Duration) {
        let until = files::now() + wait.min(LONGEST_HELD).as_millis() as u64;
        self.until.borrow_mut().insert(key.into(), until);
        // If the disk refuses, the wait still holds for this process.
        if self.may_write && files::private_folder(&self.folder).is_ok() {
            files::write_atomically(&self.folder.join(key), |out| write!(out, "{until}")).ok();
        }
    }
}
