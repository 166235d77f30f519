//! A command's output: its start and its end in memory, and more of it in a file.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::rc::Rc;

use crate::files::MIB;
use crate::tool::clip::{LARGEST_OUTPUT, join_clipped};
use crate::tool::process;
use crate::tool::sandbox::SessionFolder;
use crate::tool::workspace::LARGEST_READ;

/// Bytes of the start that are kept, and as many of the end.
const KEPT_AT_EACH_END: usize = LARGEST_OUTPUT / 2;
/// Far more than the few lines that are shown of it.
const LATEST_BYTES: usize = 4096;

pub struct Captured {
    session_folder: Rc<SessionFolder>,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: usize,
    saved: Option<Saved>,
}

struct Saved {
    path: PathBuf,
    file: File,
    length: usize,
}

impl Captured {
    pub fn new(session_folder: Rc<SessionFolder>) -> Self {
        Self { session_folder, head: Vec::new(), tail: VecDeque::new(), total: 0, saved: None }
    }

    pub fn total(&self) -> usize {
        self.total
    }

    pub fn add(&mut self, bytes: &[u8]) {
        if self.total <= LARGEST_OUTPUT && self.total + bytes.len() > LARGEST_OUTPUT {
            self.saved = self.session_folder.new_output_file().ok().map(|(path, file)| Saved { path, file, length: 0 });
            let so_far = [&self.head[..], self.tail.make_contiguous()].concat();
            self.save(0, &so_far);
        }
        self.save(self.total, bytes);
        self.total += bytes.len();
        let (start, rest) = bytes.split_at(bytes.len().min(KEPT_AT_EACH_END - self.head.len()));
        self.head.extend(start);
        self.tail.extend(&rest[rest.len().saturating_sub(KEPT_AT_EACH_END)..]);
        self.tail.drain(..self.tail.len().saturating_sub(KEPT_AT_EACH_END));
    }

    /// After a failed write, as on a full disk, the file keeps what it has.
    fn save(&mut self, offset: usize, bytes: &[u8]) {
        let Some(saved) = self.saved.as_mut().filter(|saved| saved.length == offset) else { return };
        let fitting = &bytes[..bytes.len().min(LARGEST_READ as usize - offset)];
        if saved.file.write_all(fitting).is_ok() {
            saved.length += fitting.len();
        }
    }

    /// The end of it, as a terminal would show it.
    pub fn latest(&self) -> String {
        let mut bytes: Vec<u8> = self.head.iter().chain(&self.tail).rev().take(LATEST_BYTES).copied().collect();
        bytes.reverse();
        process::as_seen(&bytes)
    }

    /// All that has come since the last call, or its start and its end.
    pub fn take(&mut self) -> String {
        let Self { mut head, mut tail, total, saved, .. } =
            std::mem::replace(self, Self::new(self.session_folder.clone()));
        let left_out = total - head.len() - tail.len();
        if left_out == 0 {
            head.extend(tail);
            return without_styles(&head);
        }
        let place = saved.map(|Saved { path, length, .. }| match length < total {
            true => format!("the first {} MiB are in {}", length as u64 / MIB, path.display()),
            false => format!("all of it is in {}", path.display()),
        });
        let head = without_styles(&head);
        let tail = without_styles(tail.make_contiguous());
        // Either cut may have split a character.
        join_clipped(head.trim_end_matches(['\u{fffd}', '\n']), left_out, tail.trim_start_matches('\u{fffd}'), place)
    }
}

/// Colours and progress bars mean nothing to a model. Other text stays exact.
fn without_styles(bytes: &[u8]) -> String {
    let rewrites_line = bytes.windows(2).any(|pair| pair[0] == b'\r' && pair[1] != b'\n');
    if bytes.contains(&0x1b) || rewrites_line { process::as_seen(bytes) } else { String::from_utf8_lossy(bytes).into() }
}
