//! Appends to one session's journal. A write counts only if it reached the file that the path names afterwards.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::journal::{self, Replayed};
use super::line::LineCodec;
use super::restore::{self, Restored};
use super::storage::JournalSync;
use crate::format::json_line;
use crate::os::files::{self, Stamp};
use crate::session::{Header, Record, Session};

#[derive(Debug)]
struct OpenFile {
    /// Holds the lock.
    file: Arc<File>,
    is_writable: bool,
    /// The file as we left it. Any other stamp at its path is another program's work.
    stamp: Stamp,
    /// Bytes up to the end of the last whole record.
    length: u64,
    /// A half-written last record, which must be set aside before it is written over.
    torn: Vec<u8>,
    /// Whether a sync has been handed out since the last write.
    is_synced: bool,
    is_name_synced: bool,
    /// The kernel may then have dropped what it could not write, and a second sync would not say so.
    has_failed_sync: bool,
}

#[derive(Debug, Default)]
pub struct Journal {
    /// `None` for a session that is never written.
    path: Option<PathBuf>,
    /// Made at the first flush, so that an unused session leaves no file.
    open: Option<OpenFile>,
    /// Lines that the session has applied and the file lacks. After a failure they wait here for the next flush.
    unwritten: Vec<u8>,
    codec: LineCodec,
}

#[derive(Clone, Copy)]
pub struct JournalEnd {
    inode: Option<i64>,
    length: u64,
}

pub struct Opened {
    pub session: Session,
    pub journal: Journal,
    /// Where a half-written last record goes.
    pub torn: Option<PathBuf>,
}

impl Journal {
    pub fn create(path: PathBuf, header: &Header) -> Self {
        let mut journal = Self { path: Some(path), ..Self::default() };
        json_line::write(&mut journal.unwritten, header).expect("a header has a JSON form");
        journal
    }

    /// Locks a journal and replays it, even on a disk that takes no writes.
    /// `fallback` stands in if even the header was torn.
    pub fn open(path: &Path, fallback: Header) -> Result<Opened> {
        let writable = File::options().read(true).write(true).open(path);
        let is_writable = writable.is_ok();
        let file = writable.or_else(|_| File::open(path)).with_context(|| format!("cannot open {}", path.display()))?;
        journal::lock(&file)?;
        let stamp = Stamp::from(file.metadata()?);
        let Replayed { session, length, torn, lacks_newline, codec } = journal::replay(&file, path)?;
        let torn_path = (!torn.is_empty()).then(|| path.with_extension("torn"));
        let mut open = OpenFile { is_writable, stamp, torn, is_name_synced: true, ..OpenFile::new(file, length)? };
        // If the disk refuses now, the first write tries again and reports it.
        open.set_torn_end_aside(path).ok();

        let mut unwritten = Vec::new();
        if lacks_newline {
            unwritten.push(b'\n');
        }
        if session.is_none() {
            json_line::write(&mut unwritten, &fallback)?;
        }
        Ok(Opened {
            session: session.unwrap_or_else(|| Session::new(fallback)),
            journal: Self { path: Some(path.into()), open: Some(open), unwritten, codec },
            torn: torn_path,
        })
    }

    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    pub fn exists(&self) -> bool {
        self.open.is_some()
    }

    /// Whether the file at the path holds all that the session has applied.
    pub fn is_up_to_date(&self) -> bool {
        let Some(path) = &self.path else { return true };
        self.unwritten.is_empty() && self.open.as_ref().is_some_and(|open| open.is_at(path))
    }

    /// Holds a record that the session has applied, for the next flush.
    pub fn stage(&mut self, record: &Record) {
        if self.path.is_some() {
            self.codec.write(record, &mut self.unwritten);
        }
    }

    /// Writes what is staged, and then `proposed`: records that `session` applies only if this succeeds.
    /// If another program has been at the file, the journal is written anew from `session`.
    /// The lines then outlive the process; [`Journal::take_sync`] makes them outlive a loss of power.
    pub fn flush(&mut self, session: &Session, proposed: &[Record]) -> io::Result<Option<Restored>> {
        let Some(path) = self.path.clone() else { return Ok(None) };
        let staged_length = self.unwritten.len();
        let staged_codec = (!proposed.is_empty()).then(|| self.codec.clone());
        for record in proposed {
            self.stage(record);
        }
        let flushed = match self.append(&path) {
            Ok(true) => Ok(None),
            Ok(false) => self.restore(&path, &restore::content(session, proposed)),
            Err(error) => Err(error),
        };
        if flushed.is_ok() {
            self.unwritten = Vec::new();
        } else if let Some(codec) = staged_codec {
            self.unwritten.truncate(staged_length);
            self.codec = codec;
        }
        flushed
    }

    /// `None` if nothing has been written since the last one was taken.
    pub fn take_sync(&mut self) -> Option<JournalSync> {
        let open = self.open.as_mut().filter(|open| !open.is_synced)?;
        let new_path = self.path.clone().filter(|_| !open.is_name_synced);
        open.is_synced = true;
        open.is_name_synced = true;
        Some(JournalSync { file: open.file.clone(), new_path })
    }

    /// Where the lines so far end, staged ones included.
    pub fn end(&self) -> JournalEnd {
        let (inode, length) = self.open.as_ref().map_or((None, 0), |open| (Some(open.stamp.inode), open.length));
        JournalEnd { inode, length: length + self.unwritten.len() as u64 }
    }

    /// The next flush writes the whole journal anew. Until then, a restart must not find what lies past `kept`.
    pub fn note_failed_sync(&mut self, kept: JournalEnd) {
        let (Some(open), Some(path)) = (&mut self.open, &self.path) else { return };
        let is_same_file = open.is_at(path) && kept.inode.is_none_or(|inode| inode == open.stamp.inode);
        if is_same_file && kept.length < open.length {
            open.length = kept.length;
            open.cut_to_length().ok();
        }
        open.has_failed_sync = true;
        self.codec = LineCodec::default();
    }

    /// Returns whether the lines are now in the file that `path` names.
    fn append(&mut self, path: &Path) -> io::Result<bool> {
        if let Some(open) = &mut self.open {
            return open.append(path, &self.unwritten);
        }
        let mut open = OpenFile::new(restore::create_locked(path)?, 0)?;
        let appended = open.append(path, &self.unwritten);
        match appended {
            Ok(_) => self.open = Some(open),
            // The cause that matters is the write's.
            Err(_) => drop(std::fs::remove_file(path)),
        }
        appended
    }

    /// Backup tools and network file systems change a file's date and nothing else.
    fn was_only_touched(&mut self, path: &Path, content: &[u8]) -> bool {
        let Some(open) = &mut self.open else { return false };
        restore::is_start_of(path, content) && open.adopt_stamp(path, open.length)
    }

    fn restore(&mut self, path: &Path, content: &[u8]) -> io::Result<Option<Restored>> {
        if self.was_only_touched(path, content) && self.append(path)? {
            return Ok(None);
        }
        let own = self.open.as_ref().map(|open| open.stamp);
        let is_as_we_left_it = own.is_some() && own == Stamp::of(path);
        let (file, restored) = restore::put_back(path, content, own)?;
        // Its name has yet to be synced.
        self.open = Some(OpenFile { is_synced: false, ..OpenFile::new(file, content.len() as u64)? });
        if is_as_we_left_it {
            return Ok(None);
        }
        if let Restored::MovedTo(path) = &restored {
            self.path = Some(path.clone());
        }
        Ok(Some(restored))
    }
}

impl OpenFile {
    fn new(file: File, length: u64) -> io::Result<Self> {
        let stamp = Stamp::from(file.metadata()?);
        Ok(Self {
            file: file.into(),
            is_writable: true,
            stamp,
            length,
            torn: Vec::new(),
            is_synced: true,
            is_name_synced: false,
            has_failed_sync: false,
        })
    }

    fn is_at(&self, path: &Path) -> bool {
        !self.has_failed_sync && Stamp::of(path) == Some(self.stamp)
    }

    fn append(&mut self, path: &Path, lines: &[u8]) -> io::Result<bool> {
        if !self.is_at(path) {
            return Ok(false);
        }
        if !lines.is_empty() {
            self.make_writable(path)?;
            self.set_torn_end_aside(path)?;
            self.is_synced = false;
        }
        if let Err(error) = self.file.write_all_at(lines, self.length) {
            // Half a record, or a whole one of a command that is about to fail, must not be there after a restart.
            self.cut_to_length().ok();
            return Err(error);
        }
        Ok(lines.is_empty() || self.adopt_stamp(path, self.length + lines.len() as u64))
    }

    /// Takes the file at `path` to be as we left it, if it is still this one and has this `length`.
    fn adopt_stamp(&mut self, path: &Path, length: u64) -> bool {
        let found = Stamp::of(path).filter(|found| found.inode == self.stamp.inode && found.size as u64 == length);
        let Some(found) = found else { return false };
        self.stamp = found;
        self.length = length;
        true
    }

    fn cut_to_length(&mut self) -> io::Result<()> {
        self.file.set_len(self.length)?;
        self.stamp = Stamp::from(self.file.metadata()?);
        Ok(())
    }

    /// The user may have made the file writable since it was opened.
    fn make_writable(&mut self, path: &Path) -> io::Result<()> {
        if !self.is_writable {
            // This drops the lock, which the new handle takes at once.
            self.file = File::options().read(true).write(true).open(path)?.into();
            journal::lock(&self.file).map_err(io::Error::other)?;
            self.is_writable = true;
        }
        Ok(())
    }

    fn set_torn_end_aside(&mut self, path: &Path) -> io::Result<()> {
        if self.torn.is_empty() || !self.is_writable {
            return Ok(());
        }
        let mut aside = files::private().append(true).create(true).open(path.with_extension("torn"))?;
        aside.write_all(&[&self.torn[..], b"\n"].concat())?;
        aside.sync_data()?;
        self.cut_to_length()?;
        self.torn.clear();
        Ok(())
    }
}
