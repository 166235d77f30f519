//! Keeps two processes from changing the same files at once.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

/// The holder may be a process that was suspended.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(1);

/// It is on the folders themselves, so it leaves no file, and holds whichever data folder a process uses.
pub struct ProjectLock {
    folders: Vec<File>,
}

impl ProjectLock {
    /// The folders above are locked too, but shared, since one of them may be another process's project.
    pub fn try_take(root: &Path) -> Option<Self> {
        let mut lock = Self { folders: Vec::new() };
        for path in root.ancestors() {
            let Ok(folder) = File::open(path) else { continue };
            let locked = if path == root { folder.try_lock() } else { folder.try_lock_shared() };
            // Any other error is that of a file system without locks.
            if let Err(TryLockError::WouldBlock) = locked {
                return None;
            }
            lock.folders.push(folder);
        }
        Some(lock)
    }

    pub fn take(root: &Path) -> Result<Self> {
        let deadline = Instant::now() + LONGEST_WAIT;
        loop {
            if let Some(lock) = Self::try_take(root) {
                return Ok(lock);
            }
            ensure!(Instant::now() < deadline, "another process keeps {} locked; nothing changed", root.display());
            std::thread::sleep(PAUSE);
        }
    }
}

impl Drop for ProjectLock {
    /// Closing is not enough: a child that another thread has just forked shares the lock until it executes.
    fn drop(&mut self) {
        for folder in &self.folders {
            folder.unlock().ok();
        }
    }
}
