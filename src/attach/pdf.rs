//! The text of a PDF. A small file can unpack to any size, so every step has a limit.

use std::cell::Cell;
use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use lopdf::content::Content;
use lopdf::{Dictionary, Document, Encoding, LoadOptions, Object, ObjectId};

use crate::os::files::MIB;

/// What lopdf parses in one go. The result can be 250 times as large.
const LARGEST_PARSED: usize = 2 * MIB as usize;
/// Each takes over a hundred bytes.
const MOST_OBJECTS: usize = 3_000_000;
const LARGEST_PAGE: usize = 64 * MIB as usize;
const LONGEST_TEXT: usize = 20 * MIB as usize;
/// A font's table can take megabytes.
const MOST_CACHED_FONTS: usize = 16;
/// A font may give one code hundreds of characters, so a string is decoded this many bytes at a time.
const STRING_PIECE: usize = 4096;
/// Any number of pages can share one large stream.
const TIME_LIMIT: Duration = Duration::from_secs(5);
/// In thousandths of the font's size. A smaller gap is kerning.
const WORD_GAP: i64 = 100;

thread_local! {
    /// lopdf's filter is a plain function, so it has nowhere else to count.
    static OBJECTS_LOADED: Cell<usize> = const { Cell::new(0) };
}

pub struct Pdf {
    pub pages: usize,
    pub text: String,
    pub was_encrypted: bool,
}

pub fn read(bytes: &[u8]) -> Result<Pdf> {
    OBJECTS_LOADED.set(0);
    let options =
        LoadOptions { filter: Some(count_objects), ..LoadOptions::with_max_decompressed_size(LARGEST_PARSED) };
    let document = Document::load_mem_with_options(bytes, options);
    ensure!(OBJECTS_LOADED.get() <= MOST_OBJECTS, "it unpacks to more than {MOST_OBJECTS} objects");
    let document = document?;
    ensure!(!document.is_encrypted(), "it needs a password");
    let pages = document.get_pages();
    ensure!(!pages.is_empty(), "it has no pages");
    let mut extractor = Extractor {
        document: &document,
        encodings: HashMap::new(),
        text: String::new(),
        is_complete: true,
        deadline: Instant::now() + TIME_LIMIT,
    };
    for page in pages.values() {
        extractor.is_complete &= extractor.read_page(*page).is_ok();
    }
    let Extractor { mut text, is_complete, .. } = extractor;
    if !is_complete && !text.trim().is_empty() {
        text += "\n[Some of this PDF's text could not be read.]";
    }
    Ok(Pdf { pages: pages.len(), text, was_encrypted: document.was_encrypted() })
}

/// Past the limit it drops everything, also the streams that more would be unpacked from.
fn count_objects(id: ObjectId, object: &mut Object) -> Option<(ObjectId, Object)> {
    OBJECTS_LOADED.set(OBJECTS_LOADED.get() + objects_in(object));
    (OBJECTS_LOADED.get() <= MOST_OBJECTS).then(|| (id, object.clone()))
}

/// The memory that it takes, counted in objects.
fn objects_in(object: &Object) -> usize {
    1 + match object {
        Object::Array(items) => items.capacity() - items.len() + items.iter().map(objects_in).sum::<usize>(),
        Object::Dictionary(entries) => entries.iter().map(|(_, value)| objects_in(value)).sum(),
        Object::String(bytes, _) | Object::Name(bytes) => bytes.len() / size_of::<Object>(),
        _ => 0,
    }
}

/// lopdf's own extractor holds all of a page's drawing operations at once.
struct Extractor<'a> {
    document: &'a Document,
    /// By the address of their font.
    encodings: HashMap<*const Dictionary, Encoding<'a>>,
    text: String,
    is_complete: bool,
    deadline: Instant,
}

impl<'a> Extractor<'a> {
    fn check_limits(&self) -> Result<()> {
        ensure!(self.text.len() <= LONGEST_TEXT && Instant::now() < self.deadline, "it is too large");
        Ok(())
    }

    fn read_page(&mut self, page: ObjectId) -> Result<()> {
        self.check_limits()?;
        let fonts = self.document.get_page_fonts(page)?;
        let content = self.document.get_page_content_with_limit(page, LARGEST_PAGE)?;
        // One operation may have millions of operands, so a larger page is cut, and an operation may be lost there.
        self.is_complete &= content.len() <= LARGEST_PARSED;
        let mut font = None;
        for operation in pieces(&content).flat_map(Content::decode_iter) {
            self.check_limits()?;
            let operation = operation?;
            let operator = operation.operator.as_str();
            if operator == "Tf" {
                font = operation.operands.first().and_then(|name| fonts.get(name.as_name().ok()?).copied());
            }
            if matches!(operator, "ET" | "T*" | "'" | "\"") && !self.text.ends_with('\n') {
                self.text.push('\n');
            }
            if let ("Tj" | "TJ" | "'" | "\"", Some(font), Some(shown)) = (operator, font, operation.operands.last()) {
                self.is_complete &= self.show(shown, font).is_ok();
            }
        }
        Ok(())
    }

    fn show(&mut self, shown: &Object, font: &'a Dictionary) -> Result<()> {
        match shown {
            Object::String(bytes, _) => {
                for piece in bytes.chunks(STRING_PIECE) {
                    self.check_limits()?;
                    let decoded = self.encoding(font)?.bytes_to_string(piece)?;
                    self.text += &decoded;
                }
            }
            Object::Array(items) => {
                items.iter().try_for_each(|item| self.show(item, font))?;
                self.text.push(' ');
            }
            Object::Integer(shift) if *shift < -WORD_GAP => self.text.push(' '),
            _ => {}
        }
        Ok(())
    }

    fn encoding(&mut self, font: &'a Dictionary) -> Result<&Encoding<'a>> {
        let address = std::ptr::from_ref(font);
        if !self.encodings.contains_key(&address) {
            if self.encodings.len() >= MOST_CACHED_FONTS {
                self.encodings.clear();
            }
            self.encodings.insert(address, font.get_font_encoding_with_limit(self.document, LARGEST_PARSED)?);
        }
        Ok(&self.encodings[&address])
    }
}

/// Each ends with a line, where it can.
fn pieces(mut content: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = match content.get(..LARGEST_PARSED) {
            Some(most) => memchr::memrchr2(b'\n', b'\r', most).map_or(most.len(), |end| end + 1),
            None => content.len(),
        };
        content.split_off(..length).filter(|piece| !piece.is_empty())
    })
}
