//! How long to wait before asking again. A wait that a server asked for outlives the process.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use reqwest::header::HeaderMap;
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use super::draft::{Delta, Draft};
use super::failure::parse_seconds;
use crate::os::files;

/// A longer wait ends the turn, rather than leaving it hanging.
pub const LONGEST_WAIT: Duration = Duration::from_secs(120);
/// So that one absurd header cannot lock a model out for good.
const LONGEST_HELD: Duration = Duration::from_secs(24 * 3600);
/// Short enough that a single dropped connection goes almost unnoticed.
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
/// Up to 8 s, since a person is waiting.
const MOST_DOUBLINGS: u32 = 4;
/// Up to this share is taken off, so that sessions which failed together do not try again together.
const JITTER: f64 = 0.25;

pub fn asked_wait(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let date = |text| {
        // Both dates are by the server's clock, which ours may not agree with.
        let now = header("date").and_then(milliseconds_of).unwrap_or_else(files::now);
        Some(Duration::from_millis(milliseconds_of(text)?.saturating_sub(now)))
    };
    let precise = header("retry-after-ms").and_then(parse_seconds).map(|wait| wait / 1000);
    precise.or_else(|| header("retry-after").and_then(|text| parse_seconds(text).or_else(|| date(text))))
}

fn milliseconds_of(date: &str) -> Option<u64> {
    let time = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok()?;
    Some(time.as_millisecond().max(0) as u64)
}

/// The wait after `retries` earlier ones, if the server has asked for none.
pub fn backoff(retries: u32) -> Duration {
    let full = FIRST_BACKOFF * 2u32.pow(retries.min(MOST_DOUBLINGS));
    full.mul_f64(1.0 - JITTER * fastrand::f64())
}

/// Rounded up.
pub fn whole_seconds(wait: Duration) -> u64 {
    u64::try_from(wait.as_millis().div_ceil(1000)).unwrap_or(u64::MAX)
}

pub async fn count_down(wait: Duration, draft: &mut Draft<'_>) {
    let end = tokio::time::Instant::now() + wait;
    for left in (0..whole_seconds(wait)).rev() {
        (draft.show)(Delta::Progress(&format!("retrying in {} s", left + 1)));
        tokio::time::sleep_until(end - Duration::from_secs(left)).await;
    }
    (draft.show)(Delta::Progress(""));
}

/// A length and a start by two clocks, all in milliseconds. A deadline would move when the clock is set.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Wait {
    length: u64,
    /// Since 1970. This clock outlasts a reboot, but can be set.
    started_at: u64,
    started_at_uptime: u64,
}

impl Wait {
    fn remaining(self) -> Duration {
        let by_date = files::now().checked_sub(self.started_at);
        let by_uptime = uptime().checked_sub(self.started_at_uptime);
        // Either clock can fall short, so the one that shows more is believed. With both behind the start, nothing
        // says that the wait goes on.
        let passed = by_date.max(by_uptime).unwrap_or(self.length);
        Duration::from_millis(self.length.saturating_sub(passed))
    }
}

/// Milliseconds since the machine started, with the time that it slept.
fn uptime() -> u64 {
    #[cfg(target_os = "linux")]
    let clock = ClockId::Boottime;
    #[cfg(not(target_os = "linux"))]
    let clock = ClockId::Monotonic;
    Duration::try_from(clock_gettime(clock)).map_or(0, |uptime| uptime.as_millis() as u64)
}

pub struct Waits {
    folder: PathBuf,
    may_write: bool,
    held: RefCell<HashMap<String, Wait>>,
}

impl Waits {
    pub fn new(folder: PathBuf, may_write: bool) -> Self {
        Self { folder, may_write, held: RefCell::default() }
    }

    pub fn remaining(&self, key: &str) -> Duration {
        let own = self.held.borrow().get(key).map_or(Duration::ZERO, |wait| wait.remaining());
        if own.is_zero() {
            self.held.borrow_mut().remove(key);
        }
        own.max(self.stored_remaining(key))
    }

    /// A file that holds anything else, such as a bare deadline, counts as a wait that is over.
    fn stored_remaining(&self, key: &str) -> Duration {
        let path = self.folder.join(key);
        let Ok(bytes) = std::fs::read(&path) else { return Duration::ZERO };
        let remaining = serde_json::from_slice(&bytes).map_or(Duration::ZERO, Wait::remaining);
        // So that no later change of the clock can bring it back.
        if remaining.is_zero() && self.may_write {
            std::fs::remove_file(path).ok();
        }
        remaining
    }

    pub async fn hold(&self, key: &str, length: Duration) {
        let length = length.min(LONGEST_HELD).as_millis() as u64;
        let wait = Wait { length, started_at: files::now(), started_at_uptime: uptime() };
        self.held.borrow_mut().insert(key.into(), wait);
        if !self.may_write {
            return;
        }
        let path = self.folder.join(key);
        let store = move || {
            files::private_folder(files::folder_of(&path))?;
            files::write_atomically(&path, |out| Ok(serde_json::to_writer(out, &wait)?))
        };
        // If the disk refuses, the wait still holds for this process.
        tokio::task::spawn_blocking(store).await.ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_asks_for_a_wait_in_seconds_milliseconds_or_by_date() {
        const NOON: &str = "Sat, 01 Jan 2000 12:00:00 GMT";
        const LATER: &str = "Sat, 01 Jan 2000 12:00:30 GMT";
        let check = |headers: &[(&str, &str)], milliseconds: Option<u64>| {
            let map = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
            assert_eq!(asked_wait(&map), milliseconds.map(Duration::from_millis), "{headers:?}");
        };
        check(&[], None);
        check(&[("retry-after", "2")], Some(2000));
        check(&[("retry-after", "0.5")], Some(500));
        check(&[("retry-after", "2"), ("retry-after-ms", "1250")], Some(1250));
        check(&[("retry-after", LATER), ("date", NOON)], Some(30_000));
        check(&[("retry-after", NOON), ("date", LATER)], Some(0));
        check(&[("retry-after", NOON)], Some(0));
        for unreadable in ["-1", "soon", "NaN", "1e99"] {
            check(&[("retry-after", unreadable)], None);
        }
    }

    #[test]
    fn the_backoff_doubles_up_to_a_bound() {
        fastrand::seed(1);
        for (retries, longest) in [(0, 500), (1, 1000), (4, 8000), (u32::MAX, 8000)] {
            let wait = backoff(retries).as_millis();
            assert!((longest * 3 / 4..=longest).contains(&wait), "{retries}: {wait} ms");
        }
    }
}
