//! A patch's text into sections. A line that could be part of a change is understood or refused, never skipped.

use anyhow::{Result, anyhow, bail, ensure};

use super::hunk::{Hunk, HunkLine, LineKind};
use super::names::{HeaderPaths, git_name};
use super::section::{Operation, Section};

const BEGIN_PATCH: &str = "*** Begin Patch";
const END_PATCH: &str = "*** End Patch";
const FILE_HEADERS: [(&str, Operation); 3] = [
    ("*** Update File:", Operation::Update),
    ("*** Add File:", Operation::Add),
    ("*** Delete File:", Operation::Delete),
];
/// How git and diff report a change that is not one of text.
const UNSUPPORTED: [&str; 6] =
    ["copy from ", "Binary files ", "GIT binary patch", "Only in ", "diff --cc ", "diff --combined "];

/// What the line before belonged to.
#[derive(Clone, Copy, Default, PartialEq)]
enum Region {
    /// Prose or a commit message, which may hold lists and indented lines.
    #[default]
    Prose,
    /// Past `*** End Patch` or a closing fence.
    Closed,
    /// Between `diff --git` and the file's names or hunks.
    GitHeader,
    GitSection,
    UnifiedSection,
    /// Under one of [`FILE_HEADERS`].
    StarredSection,
}

#[derive(Default)]
struct Parser {
    sections: Vec<Section>,
    region: Region,
    is_in_fence: bool,
    awaits_end: bool,
    /// Empty lines that are context if more of the hunk follows, and otherwise only set it apart.
    waiting_blanks: usize,
}

pub fn parse(patch: &str) -> Result<Vec<Section>> {
    let lines = split_lines(patch);
    let mut parser = Parser::default();
    let mut index = 0;
    while index < lines.len() {
        index += parser.read(&lines[index..]).map_err(|error| anyhow!("line {}: {error:#}", index + 1))?;
    }
    parser.end_hunk();
    ensure!(!parser.sections.is_empty(), "the patch names no file");
    ensure!(!parser.awaits_end, "`{END_PATCH}` is missing, so the patch may be cut short");
    ensure!(
        !parser.open_hunk().is_some_and(Hunk::lacks_added_lines),
        "the last hunk ends before the added lines that it counts"
    );
    for section in &mut parser.sections {
        section.finish()?;
    }
    Ok(parser.sections)
}

/// A carriage return belongs to the file's line, unless the patch's own headers have one too.
fn split_lines(patch: &str) -> Vec<&str> {
    let patch = patch.trim_start_matches('\u{feff}');
    let is_header = |line: &&str| ["*** ", "diff ", "--- "].iter().any(|start| line.starts_with(start));
    let is_crlf = patch.split('\n').find(is_header).is_some_and(|line| line.ends_with('\r'));
    if is_crlf { patch.lines().collect() } else { patch.split_terminator('\n').collect() }
}

impl Parser {
    /// Reads the first of `lines`, and returns how many it used.
    fn read(&mut self, lines: &[&str]) -> Result<usize> {
        if let Some(names) = self.names_at(lines)? {
            self.take_names(names)?;
            return Ok(2);
        }
        // In a hunk, a leading space makes a line the file's own.
        let is_starred_outside_hunk = self.region == Region::Prose && lines[0].trim_start().starts_with("*** ");
        let is_last_bound = lines[0].trim() == END_PATCH && lines[1..].iter().all(|line| line.trim().is_empty());
        let is_directive = is_starred_outside_hunk || is_last_bound && self.region == Region::StarredSection;
        let line = if is_directive { lines[0].trim() } else { lines[0].trim_end() };
        if [BEGIN_PATCH, END_PATCH].contains(&line) {
            self.awaits_end = line == BEGIN_PATCH;
        }
        if UNSUPPORTED.iter().any(|start| line.starts_with(start)) {
            bail!("a patch can only add, change, move and delete text files: {line}");
        }
        if let Some(section) = starred_section(line) {
            self.start(section, Region::StarredSection);
        } else if let Some(both) = line.strip_prefix("diff --git ") {
            self.start(Section { path: git_name(both).unwrap_or_default(), ..Section::default() }, Region::GitHeader);
        } else if line == END_PATCH {
            self.leave(Region::Closed);
        } else if line == BEGIN_PATCH || is_file_preamble(lines) || is_signature(lines) {
            self.leave(Region::Prose);
        } else if matches!(self.region, Region::Prose | Region::Closed) {
            self.skip_prose(line)?;
        } else if self.is_closing_fence(lines) {
            self.is_in_fence = false;
            self.leave(Region::Closed);
        } else if self.region != Region::GitHeader || !self.section().take_git_header(line)? {
            self.take_section_line(lines[0])?;
        }
        Ok(1)
    }

    fn section(&mut self) -> &mut Section {
        self.sections.last_mut().expect("every region but Prose and Closed has a section")
    }

    fn open_hunk(&self) -> Option<&Hunk> {
        if matches!(self.region, Region::Prose | Region::Closed) { None } else { self.sections.last()?.hunks.last() }
    }

    fn leave(&mut self, next: Region) {
        self.end_hunk();
        self.region = next;
    }

    fn start(&mut self, section: Section, region: Region) {
        self.leave(region);
        self.sections.push(section);
    }

    /// `--- x` above `+++ y` names a file, or else it replaces the line `-- x` with `++ y`.
    fn names_at(&self, lines: &[&str]) -> Result<Option<HeaderPaths>> {
        let [first, second, rest @ ..] = lines else { return Ok(None) };
        let (Some(old), Some(new)) = (first.strip_prefix("--- "), second.strip_prefix("+++ ")) else { return Ok(None) };
        let names = HeaderPaths::read(old, new);
        let are_plainly_files = names.as_ref().is_ok_and(|names| names.are_plainly_files);
        let precedes_hunk = rest.first().is_some_and(|line| line.starts_with("@@"));
        let is_header = match self.open_hunk() {
            _ if self.region == Region::StarredSection => are_plainly_files && precedes_hunk,
            None => true,
            Some(hunk) if hunk.expects_both_sides() => {
                self.region != Region::GitSection && are_plainly_files && precedes_hunk
            }
            Some(_) => are_plainly_files || precedes_hunk,
        };
        if is_header { names.map(Some) } else { Ok(None) }
    }

    fn take_names(&mut self, names: HeaderPaths) -> Result<()> {
        let named = match (names.old, names.new) {
            (None, None) => bail!("both names are /dev/null"),
            (None, Some(path)) => Section { path, operation: Operation::Add, ..Section::default() },
            (Some(path), None) => Section { path, operation: Operation::Delete, ..Section::default() },
            (Some(path), Some(new)) => Section { move_to: (new != path).then_some(new), path, ..Section::default() },
        };
        let follows_header =
            matches!(self.region, Region::GitHeader | Region::StarredSection) && self.open_hunk().is_none();
        if !follows_header || !self.section().is_named_by(&named.path) {
            self.start(named, Region::UnifiedSection);
            return Ok(());
        }
        if self.region == Region::GitHeader {
            self.region = Region::GitSection;
        }
        let section = self.section();
        if section.path.is_empty() {
            section.path = named.path;
            section.move_to = named.move_to;
        }
        if named.operation != Operation::Update {
            section.operation = named.operation;
        }
        Ok(())
    }

    fn is_closing_fence(&self, lines: &[&str]) -> bool {
        if !self.is_in_fence || !lines[0].starts_with("```") {
            return false;
        }
        let next_directive = lines.iter().find(|line| line.starts_with("*** "));
        next_directive.is_none_or(|line| line.trim_end() != END_PATCH)
    }

    fn skip_prose(&mut self, line: &str) -> Result<()> {
        if line.starts_with("```") {
            self.is_in_fence = !self.is_in_fence;
        }
        let is_list_or_rule = line.starts_with("- ") || line == "---";
        let is_directive =
            ["@@", "***", "rename from ", "old mode "].iter().any(|start| line.trim_start().starts_with(start));
        let is_change = match self.region {
            Region::Prose => line.starts_with(['+', '-']) && !is_list_or_rule,
            _ => line.starts_with(['+', '-', ' ']),
        };
        ensure!(!is_directive && !is_change, "this line is not under a file's header, and is not one itself: {line}");
        Ok(())
    }

    fn take_section_line(&mut self, line: &str) -> Result<()> {
        let bare = line.strip_suffix('\r').unwrap_or(line);
        if bare.is_empty() {
            self.waiting_blanks += 1;
            return Ok(());
        }
        if self.region == Region::GitHeader {
            self.region = Region::GitSection;
        }
        if let Some(path) = bare.strip_prefix("*** Move to:") {
            let section = self.section();
            ensure!(
                section.operation == Operation::Update && section.move_to.is_none(),
                "only an update can move, once"
            );
            section.move_to = Some(path.trim().into());
        } else if let Some(header) = bare.strip_prefix("@@") {
            self.end_hunk();
            self.section().take_hunk_header(header);
        } else if bare.trim_end() == "*** End of File" {
            self.end_hunk();
            self.section().last_hunk().must_end_file = true;
        } else if bare.starts_with("\\ ") {
            let hunk = self.section().last_hunk();
            hunk.lacks_newline = hunk.lines.last().map(|line| line.mark);
        } else {
            let mark = match bare.as_bytes()[0] {
                b' ' => LineKind::Kept,
                b'-' => LineKind::Removed,
                b'+' => LineKind::Added,
                _ => bail!("in {}, a line starts with none of space, + and -: {bare}", self.section().path),
            };
            let blanks = std::mem::take(&mut self.waiting_blanks);
            let section = self.section();
            section.push_blanks(blanks);
            section.last_hunk().lines.push(HunkLine {
                mark,
                text: bare[1..].into(),
                has_carriage_return: bare != line,
            });
        }
        Ok(())
    }

    /// Empty lines at a hunk's end are part of it only if its count needs them.
    fn end_hunk(&mut self) {
        let blanks = std::mem::take(&mut self.waiting_blanks);
        let Some(hunk) = self.open_hunk() else { return };
        let missing = hunk.numbers.map_or(0, |numbers| numbers.old_count.saturating_sub(hunk.old_lines().count()));
        if missing <= blanks {
            self.section().push_blanks(missing);
        }
    }
}

fn starred_section(line: &str) -> Option<Section> {
    FILE_HEADERS.iter().find_map(|(header, operation)| {
        let path = line.strip_prefix(header)?.trim().into();
        Some(Section { path, operation: *operation, ..Section::default() })
    })
}

/// The line that `diff -r` or Subversion puts above a file's names.
fn is_file_preamble(lines: &[&str]) -> bool {
    match lines {
        [first, second, ..] if first.starts_with("diff ") => second.starts_with("--- "),
        [first, second, ..] if first.starts_with("Index: ") => second.starts_with("==="),
        _ => false,
    }
}

/// `git format-patch` ends with `-- ` and git's version.
fn is_signature(lines: &[&str]) -> bool {
    matches!(lines, ["-- ", version, ..] if version.starts_with(|c: char| c.is_ascii_digit()))
}
