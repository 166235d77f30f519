//! Time limits that do not count time in which the process was stopped, as by Ctrl-Z.
//!
//! The clock runs on during a stop, so waiting is done in short steps, and no step counts for more than its length.

use std::pin::pin;
use std::time::{Duration, Instant};

/// The most that one stop can take from a limit.
const STEP: Duration = Duration::from_millis(100);
/// A step that takes this long was held up by more than a busy machine.
const SHORTEST_STOP: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Expired;

/// In place of `tokio::time::timeout`.
pub async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Result<T, Expired> {
    TimeLimit::new(limit).run(work).await
}

/// A limit that several waits can share.
pub struct TimeLimit {
    left: Duration,
    counted_until: Instant,
    has_seen_stop: bool,
}

impl TimeLimit {
    pub fn new(limit: Duration) -> Self {
        Self { left: limit, counted_until: Instant::now(), has_seen_stop: false }
    }

    pub async fn run<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Expired> {
        let mut work = pin!(work);
        while !self.left.is_zero() {
            let outcome = tokio::time::timeout(self.left.min(STEP), &mut work).await;
            self.count_step();
            if let Ok(value) = outcome {
                return Ok(value);
            }
        }
        Err(Expired)
    }

    pub fn left(&self) -> Duration {
        self.left
    }

    /// For work with a timer of its own, which a stop may have run down.
    pub fn has_seen_stop(&self) -> bool {
        self.has_seen_stop
    }

    fn count_step(&mut self) {
        let now = Instant::now();
        let passed = now - self.counted_until;
        self.counted_until = now;
        self.has_seen_stop |= passed >= SHORTEST_STOP;
        self.left = self.left.saturating_sub(passed.min(STEP));
    }
}
