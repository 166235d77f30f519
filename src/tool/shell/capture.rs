//! A command's output: its start and its end in memory, and more of it in a file.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::rc::Rc;

use crate::os::files::MIB;
use crate::tool::clip::{LARGEST_OUTPUT, join_clipped};
use crate::tool::mask::Mask;
use crate::tool::process;
use crate::tool::sandbox::SessionFolder;
use crate::tool::workspace::LARGEST_READ;

/// Bytes of the start that are shown, and as many of the end.
const SHOWN_AT_EACH_END: usize = LARGEST_OUTPUT / 2;
/// With what lies beyond each cut, so that a secret which it splits is still found.
const KEPT_AT_EACH_END: usize = LARGEST_OUTPUT;
/// About two screens.
const LATEST_BYTES: usize = 4096;

pub struct Captured {
    session_folder: Rc<SessionFolder>,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: usize,
    saved: Option<Saved>,
    latest: VecDeque<u8>,
}

struct Saved {
    path: PathBuf,
    file: File,
    length: usize,
}

impl Captured {
    pub fn new(session_folder: Rc<SessionFolder>) -> Self {
        Self { session_folder, head: Vec::new(), tail: VecDeque::new(), total: 0, saved: None, latest: VecDeque::new() }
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
        keep_end(&mut self.tail, rest, KEPT_AT_EACH_END);
        keep_end(&mut self.latest, bytes, LATEST_BYTES);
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
        process::as_seen(&Vec::from(self.latest.clone()))
    }

    /// All that has come since the last call, or its start and its end.
    pub fn take(&mut self, mask: &Mask) -> String {
        let next = Self { latest: std::mem::take(&mut self.latest), ..Self::new(self.session_folder.clone()) };
        let Self { head, tail, total, saved, .. } = std::mem::replace(self, next);
        let kept = [head, tail.into()].concat();
        if total <= LARGEST_OUTPUT {
            return mask.apply(without_styles(&kept));
        }
        let place = saved.map(|Saved { path, length, .. }| match length < total {
            true => format!("the first {} MiB are in {}", length as u64 / MIB, path.display()),
            false => format!("all of it is in {}", path.display()),
        });
        let (head, rest) = kept.split_at(SHOWN_AT_EACH_END);
        let (middle, tail) = rest.split_at(rest.len() - SHOWN_AT_EACH_END);
        let [head, middle, tail] = [head, middle, tail].map(without_styles);
        let whole = [&*head, &middle, &tail].concat();
        let head = mask.apply_within(&whole, 0..head.len());
        let tail = mask.apply_within(&whole, whole.len() - tail.len()..whole.len());
        // Either cut may have split a character.
        let left_out = total - LARGEST_OUTPUT;
        join_clipped(head.trim_end_matches(['\u{fffd}', '\n']), left_out, tail.trim_start_matches('\u{fffd}'), place)
    }
}

fn keep_end(kept: &mut VecDeque<u8>, more: &[u8], length: usize) {
    kept.extend(&more[more.len().saturating_sub(length)..]);
    kept.drain(..kept.len().saturating_sub(length));
}

/// Colours and progress bars mean nothing to a model. Other text stays exact.
fn without_styles(bytes: &[u8]) -> String {
    let rewrites_line = bytes.windows(2).any(|pair| pair[0] == b'\r' && pair[1] != b'\n');
    if !bytes.contains(&0x1b) && !rewrites_line {
        return String::from_utf8_lossy(bytes).into();
    }
    let mut seen = process::as_seen(bytes);
    // It may be cut in the middle of a line.
    seen.truncate(seen.len().saturating_sub(usize::from(!bytes.ends_with(b"\n"))));
    seen
}
