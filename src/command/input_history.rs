//! history.jsonl: what was typed, for the arrow keys and Ctrl-R.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::format::json_line;
use crate::os::files;
use crate::os::paths::Paths;
use crate::session::{Sigils, is_default};

/// Only this much of the file's end is read, so that start-up does not slow with age.
const TAIL_BYTES: u64 = 192 << 10;
/// A longer input is in its journal, and would crowd out everything else here.
const LONGEST_ENTRY: usize = 32 << 10;

#[derive(Clone, Serialize, Deserialize)]
pub struct Typed {
    session: String,
    pub text: String,
    #[serde(rename = "signs", default, skip_serializing_if = "is_default")]
    pub sigils: Sigils,
}

fn path(paths: &Paths) -> PathBuf {
    paths.data.join("history.jsonl")
}

pub fn load(paths: &Paths) -> Vec<Typed> {
    let tail = || -> io::Result<Vec<u8>> {
        let mut file = File::open(path(paths))?;
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    let entry = |line| serde_json::from_slice::<Typed>(line).ok();
    tail().unwrap_or_default().split(|byte| *byte == b'\n').filter_map(entry).collect()
}

pub fn append(paths: &Paths, session: &str, text: &str, sigils: &Sigils) -> io::Result<()> {
    if text.len() > LONGEST_ENTRY {
        return Ok(());
    }
    let mut line = Vec::new();
    json_line::write(&mut line, &Typed { session: session.into(), text: text.into(), sigils: sigils.clone() })?;
    files::private_folder(&paths.data)?;
    let mut file = files::private().append(true).create(true).open(path(paths))?;
    file.lock()?;
    file.write_all(&line)
}

/// Removes what was typed for a session.
pub fn forget(paths: &Paths, session: &str) -> io::Result<()> {
    let mut file = match File::options().read(true).write(true).open(path(paths)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        opened => opened?,
    };
    // In place, because appenders wait on this very file's lock.
    file.lock()?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let stays = |line: &&[u8]| serde_json::from_slice::<Typed>(line).is_ok_and(|typed| typed.session != session);
    let kept = bytes.split_inclusive(|byte| *byte == b'\n').filter(stays).collect::<Vec<_>>().concat();
    file.rewind()?;
    file.write_all(&kept)?;
    file.set_len(kept.len() as u64)
}
