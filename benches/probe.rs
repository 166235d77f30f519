//! Talks to a running program, and measures it.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

use memchr::memmem;
use rustix::event::{PollFd, PollFlags, poll};

use crate::support::{PATIENCE, spawn_in_pty};

/// All that a pipe can hold is read at once.
const PIPE_BYTES: usize = 64 * 1024;
/// What a terminal answers when asked for its cursor and its kind.
const TERMINAL_ANSWERS: [(&str, &str); 2] = [("\x1b[6n", "\x1b[1;1R"), ("\x1b[c", "\x1b[?62c")];

pub fn milliseconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64() * 1000.0
}

fn percentile(mut samples: Vec<f64>, share: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[((samples.len() - 1) as f64 * share).round() as usize]
}

pub fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    percentile(samples.into_iter().collect(), 0.5)
}

pub fn worst(samples: Vec<f64>) -> f64 {
    percentile(samples, 1.0)
}

/// Each key is new, so that a repainted line cannot pass for its echo.
pub fn unique_keys() -> impl Iterator<Item = String> {
    ('一'..).map(String::from)
}

/// Runs a command to its end, and returns the milliseconds.
pub fn time(command: &mut Command) -> f64 {
    milliseconds(|| assert!(command.stdin(Stdio::null()).output().unwrap().status.success(), "{command:?}"))
}

pub struct Probe {
    child: Child,
    /// Written on a thread, so that a long line cannot block reading.
    input: Sender<String>,
    output: File,
    buffer: Vec<u8>,
    unmatched: Vec<u8>,
}

impl Probe {
    fn new(child: Child, mut input: File, output: File) -> Self {
        let (sender, texts) = channel::<String>();
        std::thread::spawn(move || {
            for text in texts {
                if input.write_all(text.as_bytes()).is_err() {
                    break;
                }
            }
        });
        Self { child, input: sender, output, buffer: vec![0; PIPE_BYTES], unmatched: Vec::new() }
    }

    pub fn terminal(command: Command) -> Self {
        let (child, terminal) = spawn_in_pty(command, 100, 40);
        Self::new(child, terminal.try_clone().unwrap(), terminal)
    }

    pub fn piped(mut command: Command) -> Self {
        let (reader, writer) = std::io::pipe().unwrap();
        let mut child =
            command.stdin(Stdio::piped()).stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
        let input = OwnedFd::from(child.stdin.take().unwrap());
        Self::new(child, input.into(), OwnedFd::from(reader).into())
    }

    pub fn send(&mut self, text: &str) -> &mut Self {
        self.input.send(text.into()).unwrap();
        self
    }

    /// Reads up to and including `wanted`, and returns all that.
    pub fn until(&mut self, wanted: &str) -> String {
        let mut searched = 0;
        loop {
            if let Some(start) = memmem::find(&self.unmatched[searched..], wanted.as_bytes()) {
                let rest = self.unmatched.split_off(searched + start + wanted.len());
                let matched = std::mem::replace(&mut self.unmatched, rest);
                return String::from_utf8_lossy(&matched).into();
            }
            searched = self.unmatched.len().saturating_sub(wanted.len());
            let has_more = self.read_more(PATIENCE);
            assert!(has_more, "no `{wanted}` in: {}", String::from_utf8_lossy(&self.unmatched));
        }
    }

    /// Reads for this long, and returns all that has not been returned before.
    pub fn read_for(&mut self, duration: Duration) -> String {
        let started = Instant::now();
        while let Some(left) = duration.checked_sub(started.elapsed()) {
            self.read_more(left);
        }
        String::from_utf8_lossy(&std::mem::take(&mut self.unmatched)).into()
    }

    /// Returns whether anything came in time.
    fn read_more(&mut self, timeout: Duration) -> bool {
        if poll(&mut [PollFd::new(&self.output, PollFlags::IN)], Some(&timeout.try_into().unwrap())) != Ok(1) {
            return false;
        }
        let length = self.output.read(&mut self.buffer).unwrap_or(0);
        let bytes = &self.buffer[..length];
        for (question, answer) in TERMINAL_ANSWERS {
            for _ in memmem::find_iter(bytes, question) {
                self.input.send(answer.into()).unwrap();
            }
        }
        self.unmatched.extend(bytes);
        length > 0
    }

    /// The milliseconds from sending `text` to seeing `wanted`.
    pub fn round_trip(&mut self, text: &str, wanted: &str) -> f64 {
        milliseconds(|| drop(self.send(text).until(wanted)))
    }

    pub fn peak_megabytes(&self) -> f64 {
        peak_megabytes_of(self.child.id())
    }

    pub fn cpu(&self) -> f64 {
        cpu_of(self.child.id())
    }
}

pub fn peak_megabytes_of(process: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let kilobytes = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
    kilobytes.parse::<f64>().unwrap() / 1024.0
}

/// Milliseconds of CPU so far, in all threads that are alive.
pub fn cpu_of(process: u32) -> f64 {
    let mut nanoseconds = 0.0;
    for thread in std::fs::read_dir(format!("/proc/{process}/task")).unwrap().flatten() {
        if let Ok(figures) = std::fs::read_to_string(thread.path().join("schedstat")) {
            nanoseconds += figures.split(' ').next().unwrap().parse::<f64>().unwrap();
        }
    }
    nanoseconds / 1e6
}

/// This is `kill -9`.
impl Drop for Probe {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
