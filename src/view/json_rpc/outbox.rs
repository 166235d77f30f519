//! The lines that standard output has yet to take. A slow reader loses none and stalls nothing, so what does
//! not fit in memory waits in a file without a name.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

const MOST_IN_MEMORY: usize = 1 << 20;

#[derive(Default)]
pub struct Outbox {
    unsent: Mutex<Unsent>,
    changed: Condvar,
}

#[derive(Default)]
struct Unsent {
    /// Older than what is in memory.
    spilled: Option<Spilled>,
    in_memory: Vec<u8>,
    is_closed: bool,
}

struct Spilled {
    file: File,
    start: u64,
    end: u64,
}

impl Outbox {
    fn lock(&self) -> MutexGuard<'_, Unsent> {
        self.unsent.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn push(&self, line: &serde_json::Value) {
        let mut unsent = self.lock();
        crate::format::json_line::write(&mut unsent.in_memory, line).expect("a value has a JSON form");
        if unsent.in_memory.len() > MOST_IN_MEMORY {
            // On a full disk, memory is better than loss.
            unsent.spill().ok();
        }
        self.changed.notify_one();
    }

    pub fn close(&self) {
        self.lock().is_closed = true;
        self.changed.notify_one();
    }

    /// Blocks until it is closed and empty.
    pub fn write_to(&self, mut out: impl Write) -> io::Result<()> {
        loop {
            let is_idle =
                |unsent: &mut Unsent| unsent.spilled.is_none() && unsent.in_memory.is_empty() && !unsent.is_closed;
            let bytes = self.changed.wait_while(self.lock(), is_idle).unwrap_or_else(PoisonError::into_inner).take()?;
            if bytes.is_empty() {
                return Ok(());
            }
            out.write_all(&bytes)?;
            out.flush()?;
        }
    }
}

impl Unsent {
    fn spill(&mut self) -> io::Result<()> {
        if let Some(spilled) = &mut self.spilled {
            spilled.file.write_all_at(&self.in_memory, spilled.end)?;
            spilled.end += self.in_memory.len() as u64;
        } else {
            let mut file = tempfile::tempfile()?;
            file.write_all(&self.in_memory)?;
            self.spilled = Some(Spilled { file, start: 0, end: self.in_memory.len() as u64 });
        }
        self.in_memory = Vec::new();
        Ok(())
    }

    /// The oldest bytes.
    fn take(&mut self) -> io::Result<Vec<u8>> {
        let Some(spilled) = &mut self.spilled else { return Ok(std::mem::take(&mut self.in_memory)) };
        let mut bytes = vec![0; MOST_IN_MEMORY.min((spilled.end - spilled.start) as usize)];
        spilled.file.read_exact_at(&mut bytes, spilled.start)?;
        spilled.start += bytes.len() as u64;
        if spilled.start == spilled.end {
            self.spilled = None;
        }
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_comes_out_in_order_and_little_waits_in_memory() {
        let outbox = Outbox::default();
        let lines: Vec<String> = (0..50).map(|number| format!("{number}{}", "x".repeat(100_000))).collect();
        for line in &lines {
            outbox.push(&line.as_str().into());
            assert!(outbox.lock().in_memory.len() <= MOST_IN_MEMORY);
        }
        outbox.close();
        let mut out = Vec::new();
        outbox.write_to(&mut out).unwrap();
        assert!(out == lines.iter().map(|line| format!("\"{line}\"\n")).collect::<String>().into_bytes());
    }
}
