//! A ChatGPT export as it is downloaded: a ZIP file, with the conversations in one JSON file or in several.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use zip::ZipArchive;

use crate::os::files::MIB;

/// The parsed conversations need memory too.
const LARGEST_UNPACKED: u64 = 512 * MIB;
/// Conversations shrink about tenfold. What shrinks this much is mostly structure, which parsing multiplies again.
const MOST_GROWTH: u64 = 200;
const ALWAYS_UNPACKED: u64 = 8 * MIB;

pub fn is_one(path: &Path) -> bool {
    let mut start = [0; 4];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *b"PK\x03\x04"
}

fn holds_conversations(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.starts_with("conversations") && name.ends_with(".json")
}

/// Those files, one after another.
pub fn conversations_in(path: &Path) -> Result<Vec<u8>> {
    let mut archive =
        ZipArchive::new(BufReader::new(File::open(path)?)).context("it is a damaged or incomplete ZIP file")?;
    let mut wanted = Vec::new();
    let mut size: u64 = 0;
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index)?;
        let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
        if holds_conversations(&name) {
            size = size.saturating_add(entry.size());
            wanted.push((name, index, entry.size()));
        }
    }
    ensure!(!wanted.is_empty(), "it is a ZIP file without the conversations.json of a ChatGPT export");
    let most = (path.metadata()?.len() * MOST_GROWTH).clamp(ALWAYS_UNPACKED, LARGEST_UNPACKED);
    ensure!(
        size <= most,
        "unpacked, it is over the limit of {} MiB. If you trust it, unpack it and load the folder",
        most / MIB
    );
    wanted.sort();
    let mut bytes = Vec::with_capacity(size as usize);
    for (name, index, size) in wanted {
        // One byte more makes the reader reach the end, where it checks the sum.
        let length = archive.by_index(index)?.take(size + 1).read_to_end(&mut bytes)?;
        ensure!(length as u64 == size, "{name} in it is damaged");
    }
    Ok(bytes)
}
