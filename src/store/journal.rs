//! One session's append-only file, with one writer.

use std::fs::{File, TryLockError};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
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

#[derive(Debug)]
pub struct Journal {
    /// `None` under `--no-save`.
    path: Option<PathBuf>,
    /// Made at the first flush, so that an unused session leaves no file.
    file: Option<File>,
    length: u64,
    /// Lines that are not on disk yet. After a failure they wait here for the next flush.
    unwritten: Vec<u8>,
    is_name_synced: bool,
}

pub struct Opened {
    pub session: Session,
    pub journal: Journal,
    /// Where a half-written last record was put.
    pub torn: Option<PathBuf>,
}

impl Journal {
    pub fn create(path: Option<PathBuf>, header: &Header) -> Self {
        let mut journal = Self { path, file: None, length: 0, unwritten: Vec::new(), is_name_synced: false };
        journal.push(header);
        journal
    }

    /// Locks a journal and replays it. `fallback` stands in if even the header was torn.
    pub fn open(path: &Path, fallback: Header) -> Result<Opened> {
        let file = File::options()
            .read(true)
            .write(true)
            .open(path)
            .with_context(|| format!("cannot open {}", path.display()))?;
        lock(&file)?;
        let Replayed { session, length, torn, lacks_newline } = replay(&file, path)?;
        let aside = (!torn.is_empty()).then(|| path.with_extension("torn"));
        if let Some(aside) = &aside {
            let set_aside = || {
                let mut kept = files::private().append(true).create(true).open(aside)?;
                kept.write_all(&[&torn[..], b"\n"].concat())?;
                kept.sync_data()?;
                file.set_len(length)
            };
            set_aside().with_context(|| format!("cannot set the torn end of {} aside", path.display()))?;
        }
        let unwritten = if lacks_newline { b"\n".to_vec() } else { Vec::new() };
        let mut journal = Self { path: Some(path.into()), file: Some(file), length, unwritten, is_name_synced: true };
        let session = session.unwrap_or_else(|| {
            journal.push(&fallback);
            Session::new(fallback)
        });
        Ok(Opened { session, journal, torn: aside })
    }

    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    pub fn exists(&self) -> bool {
        self.file.is_some()
    }

    pub fn push(&mut self, line: &impl Serialize) {
        if self.path.is_some() {
            write_line(&mut self.unwritten, line).expect("records have a JSON form");
        }
    }

    pub fn flush(&mut self, sync: bool) -> io::Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let file = match &mut self.file {
            Some(file) => file,
            missing => {
                files::private_folder(files::folder_of(path))?;
                let file = files::private().write(true).create_new(true).open(path)?;
                file.lock()?;
                missing.insert(file)
            }
        };
        // Writing at a known offset makes a retry overwrite whatever a failed attempt left.
        file.write_all_at(&self.unwritten, self.length)?;
        if sync {
            file.sync_data()?;
            if !self.is_name_synced {
                files::sync_folder_of(path)?;
                self.is_name_synced = true;
            }
        }
        self.length += std::mem::take(&mut self.unwritten).len() as u64;
        Ok(())
    }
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
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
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
struct Replayed {
    session: Option<Session>,
    /// Bytes up to the end of the last whole record.
    length: u64,
    torn: Vec<u8>,
    lacks_newline: bool,
}

fn replay(file: &File, path: &Path) -> Result<Replayed> {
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
            return Ok(Replayed { torn: line, lacks_newline: false, ..state });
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
    // The file's name is the id, also for a copy that someone put into the folder.
    if let (Some(session), Some(stem)) = (&mut state.session, path.file_stem()) {
        session.header.id = stem.to_string_lossy().into_owned();
    }
    Ok(state)
}
