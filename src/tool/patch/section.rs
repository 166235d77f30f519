//! One file's part of a patch, built from its headers and lines.

use anyhow::{Result, bail, ensure};

use super::hunk::{Hunk, HunkLine, LineKind, Numbers};
use super::names::unquote;

/// The start of git's id for a file with nothing in it.
const EMPTY_BLOB: &str = "e69de29";

/// What a patch does to one file.
#[derive(Default)]
pub struct Section {
    pub path: String,
    pub(super) operation: Operation,
    pub(super) move_to: Option<String>,
    /// Whether the file is to be executable, if the patch says.
    pub(super) is_executable: Option<bool>,
    /// The patch says that the file was empty.
    pub(super) was_empty: bool,
    /// It has the `index` line that git writes.
    pub(super) has_blob_ids: bool,
    pub(super) hunks: Vec<Hunk>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Operation {
    #[default]
    Update,
    Add,
    Delete,
}

impl Section {
    /// Under `git diff --no-prefix`, an added or deleted file's `a/` or `b/` is a real folder.
    pub(super) fn is_named_by(&self, path: &str) -> bool {
        self.path.is_empty() || matches!(self.path.strip_suffix(path), Some("" | "a/" | "b/"))
    }

    /// Returns whether `line` is one of git's extended headers.
    pub(super) fn take_git_header(&mut self, line: &str) -> Result<bool> {
        if let Some(mode) = line.strip_prefix("new file mode ") {
            self.operation = Operation::Add;
            self.is_executable = Some(is_executable(mode)?);
        } else if let Some(mode) = line.strip_prefix("deleted file mode ") {
            self.operation = Operation::Delete;
            is_executable(mode)?;
        } else if let Some(mode) = line.strip_prefix("old mode ") {
            is_executable(mode)?;
        } else if let Some(mode) = line.strip_prefix("new mode ") {
            self.is_executable = Some(is_executable(mode)?);
        } else if let Some(name) = line.strip_prefix("rename from ") {
            self.path = unquote(name)?;
        } else if let Some(name) = line.strip_prefix("rename to ") {
            self.move_to = Some(unquote(name)?);
        } else if let Some(ids) = line.strip_prefix("index ") {
            self.has_blob_ids = true;
            self.was_empty = ids.starts_with(EMPTY_BLOB);
            if let Some((_, mode)) = ids.split_once(' ') {
                is_executable(mode)?;
            }
        } else {
            return Ok(line.starts_with("similarity index ") || line.starts_with("dissimilarity index "));
        }
        Ok(true)
    }

    /// Several `@@` lines in a row are one hunk's.
    pub(super) fn take_hunk_header(&mut self, header: &str) {
        if self.hunks.last().is_none_or(|hunk| !hunk.lines.is_empty()) {
            self.hunks.push(Hunk::default());
        }
        let hunk = self.last_hunk();
        let (ranges, after_ranges) = header.split_once("@@").unwrap_or((header, ""));
        let numbers = Numbers::read(ranges);
        let has_ranges = numbers.is_some() || matches!(ranges.trim(), "" | "...");
        let heading = if has_ranges { after_ranges.trim() } else { header.trim().trim_end_matches("@@").trim_end() };
        hunk.numbers = numbers.or(hunk.numbers);
        if !heading.is_empty() {
            hunk.headings.push(heading.into());
        }
    }

    /// The first hunk needs no `@@`.
    pub(super) fn last_hunk(&mut self) -> &mut Hunk {
        if self.hunks.is_empty() {
            self.hunks.push(Hunk::default());
        }
        self.hunks.last_mut().expect("one was just added")
    }

    pub(super) fn push_blanks(&mut self, count: usize) {
        let mark = if self.operation == Operation::Add { LineKind::Added } else { LineKind::Kept };
        for _ in 0..count {
            self.last_hunk().lines.push(HunkLine { mark, text: String::new(), has_carriage_return: false });
        }
    }

    pub(super) fn finish(&mut self) -> Result<()> {
        let path = &self.path;
        ensure!(!path.is_empty(), "a section names no file");
        if let Some(empty) = self.hunks.pop_if(|hunk| hunk.lines.is_empty()) {
            let is_cut_short =
                self.operation == Operation::Update && (empty.numbers.is_some() || !empty.headings.is_empty());
            ensure!(!is_cut_short, "the last hunk of {path} has no lines");
        }
        let changes_text = self.hunks.iter().flat_map(|hunk| &hunk.lines).any(|line| line.mark != LineKind::Kept);
        let changes_file =
            self.operation != Operation::Update || self.move_to.is_some() || self.is_executable.is_some();
        ensure!(changes_text || changes_file, "the section for {path} adds and removes no line");
        Ok(())
    }
}

/// Refuses a mode that is not a regular file's.
fn is_executable(mode: &str) -> Result<bool> {
    match mode.trim() {
        "100644" | "100664" => Ok(false),
        "100755" => Ok(true),
        "120000" => bail!("mode 120000 is a symbolic link, and a patch can only change text files"),
        "160000" => bail!("mode 160000 is a submodule, and a patch can only change text files"),
        other => bail!("mode {other} is not known; a file's is 100644 or 100755"),
    }
}
