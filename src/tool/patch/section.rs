//! Builds one file's section from its headers and lines.

use anyhow::{Result, bail, ensure};

use super::names::unquote;
use super::{Hunk, Line, Mark, Numbers, Operation, Section};

/// The start of git's id for a file with nothing in it.
const EMPTY_BLOB: &str = "e69de29";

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
        let mark = if self.operation == Operation::Add { Mark::Added } else { Mark::Kept };
        for _ in 0..count {
            self.last_hunk().lines.push(Line { mark, text: String::new(), has_carriage_return: false });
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
        let changes_text = self.hunks.iter().flat_map(|hunk| &hunk.lines).any(|line| line.mark != Mark::Kept);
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

impl Hunk {
    /// Counts are often a little off, but a hunk that is cut short here would delete what it meant to replace.
    pub(super) fn lacks_added_lines(&self) -> bool {
        let missing_new = |numbers: Numbers| numbers.new_count.saturating_sub(self.new_lines().count());
        let missing_old = |numbers: Numbers| numbers.old_count.saturating_sub(self.old_lines().count());
        self.lines.last().is_some_and(|line| line.mark == Mark::Removed)
            && self.numbers.is_some_and(|numbers| missing_new(numbers) > missing_old(numbers))
    }

    /// Whether its counts call for another old line and another new one.
    pub(super) fn expects_both_sides(&self) -> bool {
        self.numbers.is_some_and(|numbers| {
            self.old_lines().count() < numbers.old_count && self.new_lines().count() < numbers.new_count
        })
    }
}

impl Numbers {
    fn read(ranges: &str) -> Option<Self> {
        let mut ranges = ranges.split_whitespace();
        let (old_start, old_count) = start_and_count(ranges.next()?.strip_prefix('-')?)?;
        let new = ranges.next().and_then(|range| start_and_count(range.strip_prefix('+')?));
        Some(Self { old_start, old_count, new_count: new.map_or(0, |(_, count)| count) })
    }
}

fn start_and_count(range: &str) -> Option<(usize, usize)> {
    let (start, count) = range.split_once(',').unwrap_or((range, "1"));
    Some((start.parse().ok()?, count.parse().ok()?))
}
