//! Searches files on every core, and gives the matches in order of name.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, sinks};
use ignore::{DirEntry, WalkState};

use super::clip::{LARGEST_OUTPUT, start_of};
use super::output::ToolOutput;
use super::permission::{Judgement, Rules, Verdict};
use super::seen::Seen;
use super::walk::{self, Wanted};
use super::workspace::{LARGEST_EDIT, LARGEST_READ, OpenFolders, Place, Workspace};
use crate::words;

/// In bytes. One line of minified code could otherwise fill the result.
const LONGEST_SHOWN_LINE: usize = 300;

pub struct Search {
    pattern: RegexMatcher,
    pub start: Place,
    glob: Option<String>,
}

/// The first files in order of name, until their lines are more than a result may hold.
#[derive(Default)]
struct Found {
    lines: BTreeMap<PathBuf, String>,
    bytes: usize,
}

impl Found {
    fn add(&mut self, file: PathBuf, lines: String) {
        self.bytes += lines.len();
        self.lines.insert(file, lines);
        while let Some(last) = self.lines.last_entry().filter(|last| self.bytes - last.get().len() > LARGEST_OUTPUT) {
            self.bytes -= last.remove().len();
        }
    }

    fn is_full_before(&self, path: &Path) -> bool {
        self.bytes > LARGEST_OUTPUT && self.lines.last_key_value().is_some_and(|(last, _)| last.as_path() < path)
    }
}

/// What the threads share.
struct Searching<'a> {
    search: &'a Search,
    workspace: &'a Workspace,
    rules: &'a Rules,
    folders: OpenFolders,
    wanted: Wanted,
    /// That of the start.
    approved: Judgement,
    found: Mutex<Found>,
    withheld: AtomicUsize,
}

impl Search {
    pub fn new(pattern: &str, start: Place, glob: Option<String>) -> Result<Self> {
        let pattern =
            RegexMatcherBuilder::new().multi_line(true).crlf(true).line_terminator(Some(b'\n')).build(pattern)?;
        Ok(Self { pattern, start, glob })
    }

    pub fn find(&self, workspace: &Workspace, rules: &Rules) -> Result<ToolOutput> {
        let searching = &Searching {
            search: self,
            folders: workspace.open_for_reading()?,
            wanted: Wanted::new(&self.start.absolute, self.glob.as_deref())?,
            approved: workspace.may_read(&self.start, rules).judgement,
            found: Mutex::default(),
            withheld: AtomicUsize::new(0),
            workspace,
            rules,
        };
        walk::under(&self.start.absolute, workspace)?.build_parallel().run(|| {
            let mut builder = SearcherBuilder::new();
            let mut searcher =
                builder.binary_detection(BinaryDetection::quit(0)).heap_limit(Some(LARGEST_READ as usize)).build();
            Box::new(move |entry| entry.map_or(WalkState::Continue, |entry| searching.visit(entry, &mut searcher)))
        });
        Ok(searching.output())
    }
}

impl Searching<'_> {
    fn found(&self) -> MutexGuard<'_, Found> {
        self.found.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn visit(&self, entry: DirEntry, searcher: &mut Searcher) -> WalkState {
        if self.found().is_full_before(entry.path()) {
            return WalkState::Skip;
        }
        if !self.wanted.has(&entry) {
            return WalkState::Continue;
        }
        let is_the_approved_file = entry.depth() == 0;
        let place = self.workspace.place(entry.into_path(), false);
        if !is_the_approved_file && !self.may_search(&place) {
            self.withheld.fetch_add(1, Ordering::Relaxed);
        } else if let Some(lines) = self.matching_lines(&place, searcher).ok().filter(|lines| !lines.is_empty()) {
            self.found().add(place.absolute, lines);
        }
        WalkState::Continue
    }

    /// The approval for a folder covers the files in it that would ask for the same reason, and no others.
    fn may_search(&self, place: &Place) -> bool {
        let is_like_start = place.is_secret == self.search.start.is_secret;
        if is_like_start && !place.is_secret && !self.rules.guard_any_file() {
            return true;
        }
        let judgement = self.workspace.may_read(place, self.rules).judgement;
        judgement.verdict == Verdict::Allow || is_like_start && judgement.has_same_reason_as(&self.approved)
    }

    fn matching_lines(&self, place: &Place, searcher: &mut Searcher) -> Result<String> {
        let mut lines = String::new();
        let add_line = |number, line: &str| {
            let line = line.trim_end_matches(['\r', '\n']);
            let shown = start_of(line, LONGEST_SHOWN_LINE);
            let ellipsis = if shown.len() < line.len() { "…" } else { "" };
            writeln!(
                lines,
                "{}:{number}:{shown}{ellipsis}",
                walk::shown_path(&place.absolute, self.workspace).display()
            )
            .ok();
            Ok(lines.len() <= LARGEST_OUTPUT)
        };
        searcher.search_reader(&self.search.pattern, self.folders.open(place)?, sinks::Lossy(add_line))?;
        Ok(lines)
    }

    fn output(&self) -> ToolOutput {
        let found = self.found();
        let mut seen = Seen::default();
        for file in found.lines.keys().take(Seen::MOST_PARTLY) {
            let place = self.workspace.place(file.clone(), false);
            if let Some(inside) = &place.inside
                && let Ok(bytes) = self.workspace.read(&place, LARGEST_EDIT)
            {
                seen.add_partly(&inside.to_string_lossy(), &bytes);
            }
        }
        let mut text: String = found.lines.values().map(String::as_str).collect();
        if let Some(clipped) = walk::clipped_if_full(&text) {
            return ToolOutput::ok(clipped).showing(seen);
        }
        if text.is_empty() {
            text.push_str(walk::NOTHING_FOUND);
        }
        if let withheld @ 1.. = self.withheld.load(Ordering::Relaxed) {
            text += &format!("[not searched: {} that may not be read unasked]", words::count(withheld, "file"));
        }
        ToolOutput::ok(text).showing(seen)
    }
}
