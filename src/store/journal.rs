//! Reading a journal, and the lock that gives it one writer.

use std::fs::{File, TryLockError};
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};

use super::line::{LineCodec, NewerFormat, parse_header};
use super::unfinished;
use crate::os::files;
use crate::session::{Header, Session};

/// `is_held` in another process takes the lock for an instant, so a refusal is tried again.
const LOCK_TRIES: usize = 10;
const LOCK_PAUSE: Duration = Duration::from_millis(3);

/// Another process is writing the session.
#[derive(Debug)]
pub struct HeldElsewhere;

impl std::fmt::Display for HeldElsewhere {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("it is open elsewhere, in another digress process")
    }
}

impl std::error::Error for HeldElsewhere {}

/// In hexadecimal digits.
pub const ID_LENGTH: usize = 12;

pub fn new_id() -> String {
    std::iter::repeat_with(|| fastrand::digit(16)).take(ID_LENGTH).collect()
}

/// The file's name is the id, also for a copy that someone put into the folder.
pub fn id_of(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// Replays a journal without locking or changing it.
pub fn read(path: &Path) -> Result<Session> {
    let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
    let mut session = replay(&file, path)?.session.with_context(|| format!("{} is empty", path.display()))?;
    let replies = unfinished::read(path);
    let was_at_work = !replies.is_empty() || !session.frames_with_waiting().is_empty();
    if was_at_work && !is_held(path) {
        for reply in replies {
            if let Some(record) = reply.as_cut_off(&session) {
                session.apply(record);
            }
        }
        session.join_all_waiting();
    }
    Ok(session)
}

pub fn read_header(path: &Path) -> Result<Header> {
    let mut line = Vec::new();
    BufReader::new(File::open(path)?.take(files::MIB)).read_until(b'\n', &mut line)?;
    parse_header(&line)
}

pub fn is_held(path: &Path) -> bool {
    path.is_file() && File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

pub fn lock(file: &File) -> Result<()> {
    for _ in 0..LOCK_TRIES {
        match file.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_PAUSE),
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
    }
    bail!(HeldElsewhere)
}

#[derive(Default)]
pub(super) struct Replayed {
    pub session: Option<Session>,
    /// Bytes up to the end of the last whole record.
    pub length: u64,
    pub torn: Vec<u8>,
    pub lacks_newline: bool,
    pub codec: LineCodec,
}

pub(super) fn replay(file: &File, path: &Path) -> Result<Replayed> {
    let mut reader = BufReader::with_capacity(1 << 16, file);
    let mut state = Replayed::default();
    let mut line = Vec::new();
    for number in 1.. {
        line.clear();
        if reader.read_until(b'\n', &mut line).with_context(|| format!("cannot read {}", path.display()))? == 0 {
            break;
        }
        state.lacks_newline = !line.ends_with(b"\n");
        if state.lacks_newline && serde_json::from_slice::<serde::de::IgnoredAny>(&line).is_err() {
            state.torn = line;
            state.lacks_newline = false;
            break;
        }
        state.length += line.len() as u64;
        let place = || format!("{}, line {number}", path.display());
        match &mut state.session {
            _ if line.trim_ascii().is_empty() => {}
            None => state.session = Some(Session::new(parse_header(&line).with_context(place)?)),
            Some(session) => {
                let replayed = state.codec.read(&line).and_then(|record| session.replay(record));
                replayed.map_err(|error| with_salvage_advice(error, path)).with_context(place)?;
            }
        }
    }
    if let Some(session) = &mut state.session {
        session.header.id = id_of(path);
    }
    Ok(state)
}

fn with_salvage_advice(error: anyhow::Error, path: &Path) -> anyhow::Error {
    if error.is::<NewerFormat>() {
        return error;
    }
    let file = shlex::try_quote(path.to_str().unwrap_or("FILE")).unwrap_or_default();
    anyhow!("{error}. The file is untouched; `/session load {file} salvage=yes` recovers the rest")
}
