//! Reading a journal, and the lock that gives it one writer.

use std::fs::{File, TryLockError};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::files;
use crate::session::{FORMAT, Header, Session};

/// Another process is writing the session.
#[derive(Debug)]
pub struct HeldElsewhere;

impl std::fmt::Display for HeldElsewhere {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("it is open elsewhere, in another digress process")
    }
}

impl std::error::Error for HeldElsewhere {}

pub fn new_id() -> String {
    format!("{:012x}", fastrand::u64(..1 << 48))
}

/// The file's name is the id, also for a copy that someone put into the folder.
pub fn id_of(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn write_line(mut out: impl Write, line: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut out, line)?;
    out.write_all(b"\n")
}

/// Replays a journal without locking or changing it.
pub fn read(path: &Path) -> Result<Session> {
    let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
    replay(&file, path)?.session.with_context(|| format!("{} is empty", path.display()))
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
    // `is_held` in another process takes the lock for an instant.
    for _ in 0..10 {
        match file.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(3)),
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
    }
    bail!(HeldElsewhere)
}

pub fn parse_header(line: &[u8]) -> Result<Header> {
    #[derive(Deserialize)]
    struct Version {
        digress: u64,
    }
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    let Version { digress } = parse(line)?;
    ensure!(
        digress <= FORMAT,
        "it is in format {digress}, and this digress reads up to format {FORMAT}; upgrade digress to open it"
    );
    parse(line)
}

pub fn parse<'a, T: Deserialize<'a>>(line: &'a [u8]) -> Result<T> {
    serde_json::from_slice(line).map_err(|error| anyhow!(cause(&error)))
}

/// A JSON error without its line number, which counts from the start of a record.
pub fn cause(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let cause = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
    match cause {
        "recursion limit exceeded" => "the JSON is nested deeper than the limit of 128 levels".into(),
        _ => format!("{} (column {})", crate::session::one_line(cause, 200), error.column()),
    }
}

#[derive(Default)]
pub(super) struct Replayed {
    pub session: Option<Session>,
    /// Bytes up to the end of the last whole record.
    pub length: u64,
    pub torn: Vec<u8>,
    pub lacks_newline: bool,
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
            Some(session) => parse(&line).and_then(|record| session.replay(record)).map_err(|error| {
                let file = shlex::try_quote(path.to_str().unwrap_or("FILE")).unwrap_or_default();
                anyhow!(
                    "{}: {error}. The file is untouched; `/session load {file} salvage=yes` recovers the rest",
                    place()
                )
            })?,
        }
    }
    if let Some(session) = &mut state.session {
        session.header.id = id_of(path);
    }
    Ok(state)
}
