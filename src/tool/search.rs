//! Searches files on every core, and gives the matches in order of name.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkContextKind, SinkMatch};
use ignore::{DirEntry, WalkState};

use super::clip::{LARGEST_OUTPUT, excerpt};
use super::mask::Mask;
use super::output::ToolOutput;
use super::permission::{Judgement, Rules, Verdict};
use super::seen::Seen;
use super::walk::{self, WalkScope};
use super::workspace::{LARGEST_EDIT, LARGEST_READ, OpenFolders, Place, Workspace};
use crate::format::words;
use crate::os::files;
use crate::provider::KEY_REMOVED;

/// In bytes. One line of minified code could otherwise fill the result.
const LONGEST_SHOWN_LINE: usize = 300;
const MOST_NAMED_AS_SKIPPED: usize = 10;

pub struct TextSearch {
    pattern: RegexMatcher,
    pub scope: WalkScope,
    options: SearchOptions,
    mask: Mask,
}

pub struct SearchOptions {
    /// Lines on each side of a match.
    pub context: usize,
    pub files_only: bool,
    /// Of matches, or of files.
    pub limit: usize,
    pub ignores_case: bool,
}

/// One file's matches as they are shown, each with the lines around it.
struct FileMatches<'a> {
    search: &'a TextSearch,
    name: String,
    text: String,
    /// Where in the text each match ends.
    ends: Vec<usize>,
    /// Of the whole file, since a line of a private key is known only by the lines around it.
    secrets: &'a dyn Fn() -> &'a [String],
}

impl FileMatches<'_> {
    /// As grep marks them: a colon for a match, and a dash for its context.
    fn add_line(&mut self, number: Option<u64>, bytes: &[u8], sign: char) {
        // Before it is cut, since half a secret would not be found.
        let mut line = self.search.mask.apply(String::from_utf8_lossy(bytes).trim_end_matches(['\r', '\n']).into());
        for secret in (self.secrets)() {
            line = line.replace(secret, KEY_REMOVED);
        }
        let position = self.search.pattern.find(line.as_bytes()).ok().flatten().map_or(0, |found| found.start());
        let shown = excerpt(&line, position, LONGEST_SHOWN_LINE);
        writeln!(self.text, "{}{sign}{}{sign}{shown}", self.name, number.unwrap_or(0)).ok();
    }

    /// With one match more than the limit, so that the result can say there are more.
    fn has_room(&self) -> bool {
        self.text.len() <= LARGEST_OUTPUT && self.ends.len() <= self.search.options.limit
    }
}

impl Sink for FileMatches<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        let files_only = self.search.options.files_only;
        if files_only {
            self.text = format!("{}\n", self.name);
        } else {
            self.add_line(found.line_number(), found.bytes(), ':');
        }
        self.ends.push(self.text.len());
        Ok(!files_only && self.has_room())
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext) -> io::Result<bool> {
        self.add_line(line.line_number(), line.bytes(), '-');
        if let Some(end) = self.ends.last_mut().filter(|_| *line.kind() == SinkContextKind::After) {
            *end = self.text.len();
        }
        Ok(self.has_room())
    }

    fn context_break(&mut self, _: &Searcher) -> io::Result<bool> {
        self.text += "--\n";
        Ok(true)
    }
}

/// The first files in order of name, until their lines are more than a result may hold.
#[derive(Default)]
struct FirstMatches {
    /// Each with where its matches end.
    lines: BTreeMap<PathBuf, (String, Vec<usize>)>,
    bytes: usize,
    /// What could not be searched to its end, and why.
    skipped: BTreeMap<PathBuf, String>,
}

impl FirstMatches {
    fn add(&mut self, file: PathBuf, lines: String, ends: Vec<usize>) {
        self.bytes += lines.len();
        self.lines.insert(file, (lines, ends));
        while let Some(last) = self.lines.last_entry().filter(|last| self.bytes - last.get().0.len() > LARGEST_OUTPUT) {
            self.bytes -= last.remove().0.len();
        }
    }

    fn text(&self, limit: usize) -> String {
        let mut text = String::new();
        let mut left = limit;
        for (lines, ends) in self.lines.values() {
            text += &lines[..ends[..ends.len().min(left)].last().copied().unwrap_or(0)];
            let Some(rest) = left.checked_sub(ends.len()) else {
                return text + &format!("[more follow after the limit of {limit}]\n");
            };
            left = rest;
        }
        text
    }

    fn is_full_before(&self, path: &Path) -> bool {
        self.bytes > LARGEST_OUTPUT && self.lines.last_key_value().is_some_and(|(last, _)| last.as_path() < path)
    }
}

/// What the threads share.
struct Searching<'a> {
    search: &'a TextSearch,
    workspace: &'a Workspace,
    rules: &'a Rules,
    folders: OpenFolders,
    /// That of the start.
    approved: Judgement,
    found: Mutex<FirstMatches>,
    withheld: AtomicUsize,
}

impl TextSearch {
    pub fn new(pattern: &str, scope: WalkScope, options: SearchOptions, mask: Mask) -> Result<Self> {
        let mut builder = RegexMatcherBuilder::new();
        builder.multi_line(true).crlf(true).line_terminator(Some(b'\n')).case_insensitive(options.ignores_case);
        Ok(Self { pattern: builder.build(pattern)?, scope, options, mask })
    }

    /// `tracked` are searched along with the files that the walk finds.
    pub fn find(&self, tracked: &BTreeSet<PathBuf>, workspace: &Workspace, rules: &Rules) -> Result<ToolOutput> {
        let searching = &Searching {
            search: self,
            folders: workspace.open_for_reading()?,
            approved: workspace.may_read(&self.scope.start, rules).judgement,
            found: Mutex::default(),
            withheld: AtomicUsize::new(0),
            workspace,
            rules,
        };
        self.scope.walk(workspace)?.build_parallel().run(|| {
            let mut searcher = self.searcher();
            Box::new(move |entry| match entry {
                Err(ignore::Error::WithPath { path, err }) if err.is_io() => {
                    searching.skip(&path, "it cannot be read");
                    WalkState::Continue
                }
                Ok(entry) if !tracked.contains(entry.path()) => searching.visit(entry, &mut searcher),
                _ => WalkState::Continue,
            })
        });
        let mut searcher = self.searcher();
        for file in tracked.iter().take_while(|file| !searching.found().is_full_before(file)) {
            searching.search_through_links(file, &mut searcher);
        }
        Ok(searching.output().allowed_whole(self.scope.start.is_secret))
    }

    /// A file that is asked for by name is searched even if it seems binary, as a damaged log does.
    fn searcher(&self) -> Searcher {
        let binary = if self.scope.start.is_folder { BinaryDetection::quit(0) } else { BinaryDetection::none() };
        let context = if self.options.files_only { 0 } else { self.options.context };
        let mut builder = SearcherBuilder::new();
        builder.binary_detection(binary).heap_limit(Some(LARGEST_READ as usize));
        builder.before_context(context).after_context(context).build()
    }
}

impl Searching<'_> {
    fn found(&self) -> MutexGuard<'_, FirstMatches> {
        self.found.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn visit(&self, entry: DirEntry, searcher: &mut Searcher) -> WalkState {
        if self.found().is_full_before(entry.path()) {
            return WalkState::Skip;
        }
        if !self.search.scope.has(&entry) {
            return WalkState::Continue;
        }
        if entry.path_is_symlink() {
            self.search_through_links(entry.path(), searcher);
            return WalkState::Continue;
        }
        let is_the_approved_file = entry.depth() == 0;
        let place = self.workspace.place(entry.into_path(), false);
        if is_the_approved_file || self.may_search(&place) {
            self.search_file(&place.absolute, &place, searcher);
        } else {
            self.withheld.fetch_add(1, Ordering::Relaxed);
        }
        WalkState::Continue
    }

    /// The approval for a folder does not reach as far as its links do.
    fn search_through_links(&self, path: &Path, searcher: &mut Searcher) {
        let may_read = |place: &Place| self.workspace.may_read(place, self.rules).judgement.verdict == Verdict::Allow;
        match self.workspace.locate(&path.to_string_lossy()) {
            Err(_) => self.skip(path, "a link that is broken or leaves the project"),
            Ok(place) if !place.absolute.is_file() => self.skip(path, "a link to a folder or a special file"),
            Ok(place) if may_read(&place) => self.search_file(path, &place, searcher),
            Ok(_) => self.skip(path, "it may not be read unasked"),
        }
    }

    fn skip(&self, path: &Path, reason: &str) {
        self.found().skipped.insert(path.into(), reason.into());
    }

    /// The approval for a folder covers the files in it that would ask for the same reason, and no others.
    fn may_search(&self, place: &Place) -> bool {
        let is_like_start = place.is_secret == self.search.scope.start.is_secret;
        if is_like_start && !place.is_secret && !self.rules.guard_any_file() {
            return true;
        }
        let judgement = self.workspace.may_read(place, self.rules).judgement;
        judgement.verdict == Verdict::Allow || is_like_start && judgement.has_same_reason_as(&self.approved)
    }

    fn secrets_in(&self, place: &Place) -> Result<Vec<String>> {
        let bytes = files::read_limited(self.folders.open(place)?, LARGEST_EDIT)?;
        let text = String::from_utf8_lossy(&bytes);
        Ok(self.search.mask.find(&text).into_iter().map(|secret| text[secret].into()).collect())
    }

    /// `path` leads to `place`.
    fn search_file(&self, path: &Path, place: &Place, searcher: &mut Searcher) {
        let name = walk::shown_path(path, self.workspace).display().to_string();
        let secrets = LazyCell::new(|| self.secrets_in(place).unwrap_or_default());
        let secrets = &|| secrets.as_slice();
        let mut matches = FileMatches { search: self.search, name, text: String::new(), ends: Vec::new(), secrets };
        match self.folders.open(place).and_then(|file| searcher.search_reader(&self.search.pattern, file, &mut matches))
        {
            Ok(()) => {}
            // The searcher's own complaint about its heap limit.
            Err(error) if error.kind() == ErrorKind::Other => self.skip(path, "from a line that is too long onwards"),
            Err(error) => self.skip(path, &error.kind().to_string()),
        }
        if !matches.ends.is_empty() {
            self.found().add(path.into(), matches.text, matches.ends);
        }
    }

    fn output(&self) -> ToolOutput {
        let found = self.found();
        let mut seen = Seen::default();
        for file in found.lines.keys().take(if self.search.options.files_only { 0 } else { Seen::MOST_PARTLY }) {
            if let Ok(place) = self.workspace.follow(file)
                && let Some(inside) = &place.inside
                && let Ok(bytes) = self.workspace.read(&place, LARGEST_EDIT)
            {
                seen.add_partly(&inside.to_string_lossy(), &bytes);
            }
        }
        let mut text = found.text(self.search.options.limit);
        if let Some(clipped) = walk::clipped_if_full(&text) {
            return ToolOutput::ok(clipped).showing(seen);
        }
        if text.is_empty() {
            text.push_str(walk::NOTHING_FOUND);
        }
        for (path, reason) in found.skipped.iter().take(MOST_NAMED_AS_SKIPPED) {
            text += &format!("[skipped {}: {reason}]\n", walk::shown_path(path, self.workspace).display());
        }
        if let more @ 1.. = found.skipped.len().saturating_sub(MOST_NAMED_AS_SKIPPED) {
            text += &format!("[skipped {more} more]\n");
        }
        if let withheld @ 1.. = self.withheld.load(Ordering::Relaxed) {
            text += &format!("[not searched: {} that may not be read unasked]", words::count(withheld, "file"));
        }
        ToolOutput::ok(text).showing(seen)
    }
}
