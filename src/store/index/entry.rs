//! One session's row in the index, and how it follows from the session's journal.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use rusqlite::{Connection, Row, params};

use super::digressed::Digressed;
use super::progress::Progress;
use super::{prose, spending};
use crate::os::files::Stamp;
use crate::protocol::StoredSession;
use crate::session::{Change, Header, Listing, Message, NodeId, Record, Role, one_line};
use crate::store::line::parse_header;

/// More than a row of the picker shows.
const PREVIEW_CHARACTERS: usize = 160;
/// Most journals are read in one call.
const READ_BUFFER_BYTES: usize = 64 * 1024;

/// A stored session, as lists show it.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub id: String,
    pub name: String,
    pub model: String,
    pub project: String,
    pub updated: u64,
    pub favorite: bool,
    pub space: Option<String>,
    pub is_child: bool,
    pub messages: u32,
    /// The start of the latest message.
    pub preview: String,
    title: Option<String>,
    first_prompt: Option<String>,
    /// A [`Digressed`] as JSON, which only a search that hits this session has to parse.
    digressed: String,
    /// A helper's spending is in its parent's journal too, until a user takes a step in the helper's session.
    is_paid_by_parent: bool,
    /// Of its row in `sessions`, and part of the rowid of each of its messages in `prose`.
    pub(in crate::store) key: i64,
    pub(super) stamp: Stamp,
    /// The bytes of the journal that the fields above come from.
    listed_to: i64,
    /// The bytes of the journal whose messages are in `prose`.
    searchable_to: i64,
}

impl Entry {
    pub fn title(&self) -> &str {
        self.title.as_deref().or(self.first_prompt.as_deref()).unwrap_or_default()
    }

    pub fn has_in_digression(&self, node: NodeId) -> bool {
        Digressed::parse(&self.digressed).holds(node)
    }

    pub fn into_listed(self) -> StoredSession {
        StoredSession {
            id: self.id,
            name: self.name,
            title: self.title.or(self.first_prompt).unwrap_or_default(),
            model: self.model,
            project: self.project,
            updated: self.updated,
            favorite: self.favorite,
            space: self.space,
            is_child: self.is_child,
            messages: self.messages,
            preview: self.preview,
            ..StoredSession::default()
        }
    }

    /// For a journal of which nothing has been read.
    pub(super) fn empty(key: i64, id: String) -> Self {
        Self { key, id, ..Self::default() }
    }

    pub(super) fn from_row(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self {
            key: row.get(0)?,
            id: row.get(1)?,
            stamp: Stamp { inode: row.get(2)?, size: row.get(3)?, modified: row.get(4)? },
            listed_to: row.get(5)?,
            searchable_to: row.get(6)?,
            name: row.get(7)?,
            title: row.get(8)?,
            first_prompt: row.get(9)?,
            model: row.get(10)?,
            project: row.get(11)?,
            updated: row.get::<_, i64>(12)? as u64,
            favorite: row.get(13)?,
            space: row.get(14)?,
            is_child: row.get(15)?,
            messages: row.get(16)?,
            preview: row.get(17)?,
            digressed: row.get(18)?,
            is_paid_by_parent: row.get(19)?,
        })
    }

    pub(super) fn store(&self, db: &Connection) -> Result<()> {
        let Stamp { inode, size, modified } = self.stamp;
        db.prepare_cached("INSERT OR REPLACE INTO sessions VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)")?
            .execute(params![
                self.key,
                self.id,
                inode,
                size,
                modified,
                self.listed_to,
                self.searchable_to,
                self.name,
                self.title,
                self.first_prompt,
                self.model,
                self.project,
                self.updated as i64,
                self.favorite,
                self.space,
                self.is_child,
                self.messages,
                self.preview,
                self.digressed,
                self.is_paid_by_parent
            ])?;
        Ok(())
    }

    pub(super) fn is_current(&self, stamp: Stamp, with_text: bool) -> bool {
        self.stamp == stamp && (!with_text || self.searchable_to == self.listed_to)
    }

    /// Whether a journal with this stamp still starts with what has been read of it.
    pub(super) fn is_continued_by(&self, stamp: Stamp) -> bool {
        stamp == self.stamp || stamp.inode == self.stamp.inode && stamp.size > self.stamp.size
    }

    pub(super) fn unread_bytes(&self, stamp: Stamp, with_text: bool) -> i64 {
        if self.is_continued_by(stamp) { (stamp.size - self.bytes_read(with_text)).max(0) } else { stamp.size }
    }

    fn bytes_read(&self, with_text: bool) -> i64 {
        if with_text { self.searchable_to } else { self.listed_to }
    }

    /// Reads the whole lines that are new to this entry. A damaged line is passed over here; opening
    /// the session reports it.
    pub(super) fn read_new_lines(
        &mut self,
        path: &Path,
        db: &Connection,
        with_text: bool,
        progress: &mut Progress,
    ) -> Result<()> {
        let Ok(mut file) = File::open(path) else { return Ok(()) };
        let mut offset = self.bytes_read(with_text);
        file.seek(SeekFrom::Start(offset as u64))?;
        let mut reader = BufReader::with_capacity(READ_BUFFER_BYTES, file);
        let mut line = Vec::new();
        let mut latest_message = None;
        let mut digressed = Digressed::parse(&self.digressed);
        while reader.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
            let is_unlisted = offset >= self.listed_to;
            if offset == 0
                && is_unlisted
                && let Ok(header) = parse_header(&line)
            {
                self.list_header(header);
            }
            if let Ok(record) = serde_json::from_slice::<Record>(&line) {
                if with_text {
                    self.store_text(&record, db)?;
                }
                if is_unlisted {
                    digressed.follow(&record);
                    self.store_spending(&record, db)?;
                    latest_message = self.list_record(record).or(latest_message);
                }
            }
            offset += line.len() as i64;
            progress.advance(line.len());
            line.clear();
        }
        if let Some(message) = latest_message {
            self.preview = one_line(&message.text(), PREVIEW_CHARACTERS);
        }
        self.digressed = serde_json::to_string(&digressed)?;
        self.listed_to = offset;
        if with_text {
            self.searchable_to = offset;
        }
        Ok(())
    }

    fn store_text(&self, record: &Record, db: &Connection) -> Result<()> {
        for change in &record.changes {
            if let Change::Say { id, message, .. } = change
                && is_prose(message)
            {
                prose::insert(db, self.key, *id, &message.text())?;
            }
        }
        Ok(())
    }

    fn store_spending(&mut self, record: &Record, db: &Connection) -> Result<()> {
        self.is_paid_by_parent &= record.label.is_none();
        if self.is_paid_by_parent {
            return Ok(());
        }
        spending::spends_in(record).try_for_each(|spend| spending::add(db, self.key, record.at, spend))
    }

    fn list_header(&mut self, header: Header) {
        self.name = header.name;
        self.model = header.model.id;
        self.project = header.project;
        self.updated = header.created;
        self.is_child = header.parent.is_some();
        self.is_paid_by_parent = self.is_child;
    }

    /// Returns the record's last message that a preview could show.
    fn list_record(&mut self, record: Record) -> Option<Arc<Message>> {
        self.updated = self.updated.max(record.at);
        let mut latest_message = None;
        for change in record.changes {
            match change {
                Change::Say { message, .. } if is_prose(&message) => {
                    self.messages += 1;
                    if self.first_prompt.is_none() {
                        self.first_prompt = message.as_title();
                    }
                    latest_message = Some(message);
                }
                Change::Listing(listing) => self.set_listing(listing),
                _ => {}
            }
        }
        latest_message
    }

    fn set_listing(&mut self, listing: Listing) {
        self.name = listing.labels.name;
        self.title = listing.labels.title;
        self.favorite = listing.labels.favorite;
        self.space = listing.labels.space;
        self.model = listing.model;
    }
}

/// Whether a message is counted and searched.
fn is_prose(message: &Message) -> bool {
    matches!(message.role, Role::User | Role::Assistant) && message.has_text()
}
