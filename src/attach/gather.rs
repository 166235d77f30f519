//! Reading sources, for as long as there is room.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use ignore::DirEntry;

use super::content::{LARGEST_FILE, is_pdf, part_of};
use super::folder::Selection;
use super::source::{Source, Wanted};
use super::web::WebPage;
use crate::format::picture;
use crate::format::words;
use crate::os::files::{self, MIB};
use crate::os::paths::Paths;
use crate::protocol::{Error, LeftOutBecause};
use crate::render;
use crate::session::Part;
use crate::tool::{Mask, Rules, Workspace};

/// They also bound a model whose window is unknown. No API takes a much larger request.
const MOST_BYTES: usize = 64 * MIB as usize;
const MOST_FILES: usize = 10_000;
/// As much as git looks at, to tell a binary file.
const SAMPLE_BYTES: u64 = 8000;

/// What a message may still hold.
pub struct Room {
    pub model: String,
    pub window: Option<u64>,
    /// By the system prompt, the tools and what is attached already.
    pub taken: u64,
    /// What waits for the next message. A newer version of a file takes its place.
    pub waiting: Vec<Arc<Part>>,
    pub takes_documents: bool,
}

impl Room {
    pub fn take(&mut self, part: &Part, asked_for: &str) -> Result<()> {
        let model = &self.model;
        if let Part::Document(document) = part
            && !self.takes_documents
            && document.text.is_blank()
        {
            let message = format!("{} holds no text, and {model} takes no documents", document.name);
            bail!(Error::invalid(message).with_hint("Choose a model that does first"));
        }
        let replaced = self.waiting.iter().find(|waiting| waiting.attachment() == part.attachment());
        self.taken = (self.taken + part.estimate()).saturating_sub(replaced.map_or(0, |part| part.estimate()));
        let Some(window) = self.window.filter(|window| self.taken > *window) else { return Ok(()) };
        let (size, window) = (render::attachments::size(self.taken), words::compact(window));
        let message = format!(
            "{asked_for} is too much, so it was left out: the message would pass {size}, and the context window of \
             {model} holds {window}"
        );
        bail!(Error::invalid(message).with_hint("Send less, or choose a larger model first"))
    }
}

#[derive(Default)]
pub struct Gathered {
    pub parts: Vec<Part>,
    pub left_out: Vec<(String, LeftOutBecause)>,
    /// The mentions that name nothing.
    pub not_found: Vec<String>,
    names: HashSet<String>,
    bytes: usize,
}

enum Found {
    Part(Part),
    LeftOut(LeftOutBecause),
}

/// All that reading needs, on a thread of its own.
pub struct Reader {
    pub paths: Paths,
    pub workspace: Workspace,
    pub rules: Arc<Rules>,
    pub mask: Mask,
    pub room: Room,
}

impl Reader {
    /// Each single file has been approved, and each address is among the `pages`.
    pub fn read(mut self, sources: Vec<Source>, pages: Vec<WebPage>, wanted: Wanted) -> Result<Gathered> {
        let mut gathered = Gathered::default();
        let mut pages = pages.into_iter();
        for source in sources {
            match source {
                Source::File(name) => self.add(self.part_of_file(&name)?, &name, &mut gathered)?,
                Source::Lines(name, lines) => {
                    self.add(lines_of(&self.part_of_file(&name)?, lines)?, &name, &mut gathered)?
                }
                Source::Address(_) => {
                    let page = pages.next().context("an address was not fetched")?;
                    self.add(page.as_part(&self.mask)?, &page.name, &mut gathered)?;
                }
                Source::Files(selection) => self.add_selection(&selection, wanted, &mut gathered)?,
                Source::Nothing(name) => gathered.not_found.push(name),
            }
        }
        // A folder may have left out a file that was also named by itself, or that another has left out.
        gathered.left_out.retain(|(name, _)| gathered.names.insert(name.clone()));
        Ok(gathered)
    }

    fn part_of_file(&self, name: &str) -> Result<Part> {
        let path = self.paths.resolve(name);
        let is_secret = self.workspace.follow(&path).is_ok_and(|place| place.is_secret);
        part_of(name, &files::read(&path, LARGEST_FILE)?, &self.mask.for_file(is_secret))
    }

    fn add(&mut self, part: Part, asked_for: &str, gathered: &mut Gathered) -> Result<()> {
        let is_new = gathered.names.insert(part.attachment().unwrap_or_default().into());
        if !is_new {
            return Ok(());
        }
        self.room.take(&part, asked_for)?;
        gathered.bytes += part.body().map_or(0, |body| body.escaped().len());
        gathered.parts.push(part);
        if gathered.bytes > MOST_BYTES || gathered.parts.len() > MOST_FILES {
            let limit = format!("{MOST_FILES} files and {} MiB", MOST_BYTES / MIB as usize);
            let message = format!("{asked_for} is too much, so it was not attached: the limit is {limit} at a time");
            bail!(Error::invalid(message).with_hint("Name less"));
        }
        Ok(())
    }

    fn add_selection(&mut self, selection: &Selection, wanted: Wanted, gathered: &mut Gathered) -> Result<()> {
        let paths = self.paths.clone();
        let mut has_any = false;
        let mut left_out = Vec::new();
        for entry in selection.entries(&paths) {
            let (name, entry) = entry.with_context(|| format!("cannot read all of {}", selection.typed))?;
            match self.part_of_entry(&name, &entry, selection.is_glob())? {
                Found::Part(part) => {
                    has_any = true;
                    self.add(part, &selection.typed, gathered)?;
                }
                Found::LeftOut(reason) => left_out.push((name, reason)),
            }
        }
        if !has_any && left_out.is_empty() && selection.is_glob() && wanted == Wanted::Mentioned {
            gathered.not_found.push(selection.typed.clone());
            return Ok(());
        }
        let name = &selection.typed;
        ensure!(has_any || !left_out.is_empty(), Error::invalid(format!("{name} holds or matches no file to attach")));
        ensure!(has_any, Error::invalid(format!("{name} has only {}", render::attachments::left_out(&left_out))));
        gathered.left_out.extend(left_out);
        Ok(())
    }

    /// A glob may be meant for images and PDFs. In a folder they count as binary.
    fn part_of_entry(&self, name: &str, entry: &DirEntry, is_of_glob: bool) -> Result<Found> {
        if !entry.file_type().is_some_and(|kind| kind.is_file()) {
            return Ok(Found::LeftOut(LeftOutBecause::NoPlainFile));
        }
        let place = self.workspace.follow(entry.path())?;
        if self.workspace.is_private(&place.absolute) || self.workspace.may_read(&place, &self.rules).is_confidential {
            return Ok(Found::LeftOut(LeftOutBecause::Secret));
        }
        let Ok(sample) = start_of(entry.path()) else { return Ok(Found::LeftOut(LeftOutBecause::Unreadable)) };
        let is_media = picture::media_type(&sample).is_some() || is_pdf(&sample);
        let is_binary = sample.contains(&0) && encoding_rs::Encoding::for_bom(&sample).is_none();
        let is_unwanted = if is_media { !is_of_glob } else { is_binary };
        if is_unwanted {
            return Ok(Found::LeftOut(LeftOutBecause::Binary));
        }
        let is_whole = (sample.len() as u64) < SAMPLE_BYTES;
        let bytes = if is_whole { sample } else { files::read(entry.path(), LARGEST_FILE)? };
        match part_of(name, &bytes, &self.mask) {
            Err(_) if !is_media => Ok(Found::LeftOut(LeftOutBecause::Binary)),
            part => part.map(Found::Part),
        }
    }
}

fn lines_of(whole: &Part, range: RangeInclusive<usize>) -> Result<Part> {
    let name = whole.attachment().unwrap_or_default();
    let (first, last) = range.into_inner();
    let Part::File(file) = whole else { bail!("{name} is no text file, so it has no lines {first}-{last}") };
    let text = file.text.get();
    let lines: Vec<&str> = text.split_inclusive('\n').collect();
    let last_held = last.min(lines.len());
    let count = words::count(lines.len(), "line");
    ensure!((1..=last_held).contains(&first), "{name} has {count}, so there are no lines {first}-{last}");
    Ok(Part::file(&format!("{name}:{first}-{last_held}"), &lines[first - 1..last_held].concat()))
}

fn start_of(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut sample = Vec::with_capacity(SAMPLE_BYTES as usize);
    File::open(path)?.take(SAMPLE_BYTES).read_to_end(&mut sample)?;
    Ok(sample)
}
