//! Talks to a running program, and measures it.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Sender, channel};
use std::time::Instant;

use memchr::memmem;
use rustix::event::{PollFd, PollFlags, poll};

use crate::support::{PATIENCE, spawn_in_pty};

/// What a terminal answers when asked for its cursor and its kind.
const ANSWERS: [(&str, &str); 2] = [("\x1b[6n", "\x1b[1;1R"), ("\x1b[c", "\x1b[?62c")];

pub fn milliseconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64() * 1000.0
}

pub fn percentile(mut samples: Vec<f64>, share: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[((samples.len() - 1) as f64 * share).round() as usize]
}

pub fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    percentile(samples.into_iter().collect(), 0.5)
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
    unmatched: Vec<u8>,
}

impl Probe {
    fn new(child: Child, mut input: File, output: File) -> Self {
        let (sender, texts) = channel::<String>();
        std::thread::spawn(move || texts.iter().try_for_each(|text| input.write_all(text.as_bytes())));
        Self { child, input: sender, output, unmatched: Vec::new() }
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
        let (mut buffer, mut searched) = ([0; 1 << 16], 0);
        loop {
            if let Some(start) = memmem::find(&self.unmatched[searched..], wanted.as_bytes()) {
                let rest = self.unmatched.split_off(searched + start + wanted.len());
                return String::from_utf8_lossy(&std::mem::replace(&mut self.unmatched, rest)).into();
            }
            searched = self.unmatched.len().saturating_sub(wanted.len());
            let is_ready =
                poll(&mut [PollFd::new(&self.output, PollFlags::IN)], Some(&PATIENCE.try_into().unwrap())) == Ok(1);
            let length = if is_ready { self.output.read(&mut buffer).unwrap_or(0) } else { 0 };
            assert!(length > 0, "no `{wanted}` in: {}", String::from_utf8_lossy(&self.unmatched));
            for (question, answer) in ANSWERS {
                memmem::find_iter(&buffer[..length], question).for_each(|_| self.input.send(answer.into()).unwrap());
            }
            self.unmatched.extend(&buffer[..length]);
        }
    }

    /// Throws away all that has been written so far.
    pub fn skip_waiting(&mut self) {
        self.unmatched.clear();
        while rustix::io::ioctl_fionread(&self.output).unwrap() > 0 && self.output.read(&mut [0; 4096]).unwrap() > 0 {}
    }

    /// The milliseconds from sending `text` to seeing `wanted`.
    pub fn round_trip(&mut self, text: &str, wanted: &str) -> f64 {
        milliseconds(|| drop(self.send(text).until(wanted)))
    }

    pub fn peak_megabytes(&self) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse::<f64>().unwrap() / 1024.0
    }

    /// Milliseconds of CPU so far, in all threads that are alive.
    pub fn cpu(&self) -> f64 {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.child.id())).unwrap().flatten();
        threads
            .filter_map(|thread| {
                std::fs::read_to_string(thread.path().join("schedstat")).ok()?.split(' ').next()?.parse::<f64>().ok()
            })
            .sum::<f64>()
            / 1e6
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}
