//! Standard input, a line at a time, without blocking the engine.

use std::io::{self, ErrorKind, Read};

use anyhow::{Context, Result, anyhow};
use encoding_rs::{Decoder, DecoderResult, UTF_8};
use tokio::sync::mpsc::{Receiver, channel};

use crate::os::files::MIB;

pub const LONGEST_INPUT: u64 = 64 * MIB;
const CHUNK_BYTES: usize = 16 << 10;

/// Each line comes without its ending. A bad line is an error, and the lines after it still come.
pub fn read() -> Receiver<Result<String>> {
    let (sender, receiver) = channel(64);
    std::thread::spawn(move || {
        let mut splitter = Splitter::new();
        let mut chunk = vec![0; CHUNK_BYTES];
        loop {
            let length = match io::stdin().read(&mut chunk) {
                Ok(length) => length,
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) => return drop(sender.blocking_send(Err(error).context("cannot read standard input"))),
            };
            for line in splitter.feed(&chunk[..length]) {
                if sender.blocking_send(line).is_err() {
                    return;
                }
            }
            if length == 0 {
                return;
            }
        }
    });
    receiver
}

/// Cuts bytes into lines as they come, so that a program can wait for the answer to each.
struct Splitter {
    decoder: Decoder,
    finished: Vec<Result<String>>,
    line: String,
    /// The line has been reported as bad, and the rest of it is passed over.
    is_line_bad: bool,
    /// Until a line feed is seen, the file may be one whose lines end in a carriage return alone.
    has_line_feeds: bool,
    follows_carriage_return: bool,
}

impl Splitter {
    fn new() -> Self {
        Self {
            decoder: UTF_8.new_decoder(),
            finished: Vec::new(),
            line: String::new(),
            is_line_bad: false,
            has_line_feeds: false,
            follows_carriage_return: false,
        }
    }

    /// Returns the lines that `bytes` complete. No bytes mean the end of the input.
    fn feed(&mut self, mut bytes: &[u8]) -> Vec<Result<String>> {
        let is_last = bytes.is_empty();
        loop {
            let mut text = String::with_capacity(CHUNK_BYTES);
            let (result, used) = self.decoder.decode_to_string_without_replacement(bytes, &mut text, is_last);
            bytes = &bytes[used..];
            self.take_text(&text);
            match result {
                DecoderResult::InputEmpty => break,
                DecoderResult::OutputFull => {}
                DecoderResult::Malformed(..) => self.refuse_line("the line is not UTF-8 text; save the file as UTF-8"),
            }
        }
        if is_last && !self.line.is_empty() {
            self.end_line();
        }
        std::mem::take(&mut self.finished)
    }

    fn take_text(&mut self, mut text: &str) {
        self.has_line_feeds |= text.contains('\n');
        while let Some(index) = memchr::memchr2(b'\n', b'\r', text.as_bytes()) {
            self.extend_line(&text[..index]);
            if text[index..].starts_with('\n') {
                if !std::mem::take(&mut self.follows_carriage_return) {
                    self.end_line();
                }
            } else if self.has_line_feeds {
                self.extend_line("\r");
            } else {
                self.end_line();
                self.follows_carriage_return = true;
            }
            text = &text[index + 1..];
        }
        self.extend_line(text);
    }

    fn extend_line(&mut self, text: &str) {
        if text.is_empty() || self.is_line_bad {
            return;
        }
        self.follows_carriage_return = false;
        self.line.push_str(text);
        if text.contains('\0') {
            self.refuse_line("the line holds a NUL, so it is not UTF-8 text; save the file as UTF-8");
        } else if self.line.len() as u64 > LONGEST_INPUT {
            self.refuse_line(&format!("the line is over the limit of {} MiB", LONGEST_INPUT / MIB));
        }
    }

    fn refuse_line(&mut self, cause: &str) {
        if !self.is_line_bad {
            self.finished.push(Err(anyhow!("{cause}")));
        }
        self.is_line_bad = true;
        self.follows_carriage_return = false;
        self.line = String::new();
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        if !std::mem::take(&mut self.is_line_bad) {
            // Files joined with `cat` have a byte-order mark in the middle.
            let line = line.strip_prefix('\u{feff}').unwrap_or(&line);
            self.finished.push(Ok(line.strip_suffix('\r').unwrap_or(line).into()));
        }
    }
}
