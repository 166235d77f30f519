//! An edit tool's change to a text file. Formats 1 and 2 recorded it as its diff.

use std::ops::Range;

use diffy::{DiffOptions, Line};
use serde::{Deserialize, Serialize};

use super::is_default;
use crate::os::files::digest;

/// A file's whole text before and after a change. `None` is a file that does not exist.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileWrite {
    /// The project or worktree that `path` starts from.
    pub root: String,
    pub path: String,
    pub before: Option<String>,
    pub after: Option<String>,
    /// The permission bits that the file had, for bringing it back after a deletion or a move.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mode: Option<u32>,
}

/// The same change, as what it takes to get from either version to the other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileEdit {
    pub root: String,
    pub path: String,
    /// Digests of the two versions.
    before: Option<String>,
    after: Option<String>,
    splices: Vec<Splice>,
    /// Each splice is whole lines, with enough unchanged ones to stand only once in either version. So it can
    /// also be found in a file that has been changed elsewhere.
    #[serde(default, skip_serializing_if = "is_default")]
    has_context: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub mode: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Splice {
    /// How many unchanged bytes lie between the previous splice and this one.
    skip: usize,
    old: String,
    new: String,
}

/// The lines that an edit changes are not as it expects.
#[derive(Debug, PartialEq)]
pub struct HasChanged;

fn digest_of(text: Option<&str>) -> Option<String> {
    text.map(|text| digest([text]))
}

impl FileEdit {
    pub fn between(write: &FileWrite) -> Self {
        let before = write.before.as_deref();
        let after = write.after.as_deref();
        let mut splices = splices(before.unwrap_or_default(), after.unwrap_or_default());
        narrow(&mut splices);
        Self {
            root: write.root.clone(),
            path: write.path.clone(),
            before: digest_of(before),
            after: digest_of(after),
            splices,
            has_context: false,
            mode: write.mode,
        }
    }

    /// Whether it quotes any of these parts of the earlier version.
    pub fn holds_any_of(&self, parts: &[Range<usize>]) -> bool {
        let mut end = 0;
        self.splices.iter().any(|splice| {
            let start = end + splice.skip;
            end = start + splice.old.len();
            parts.iter().any(|part| part.start < end && start < part.end)
        })
    }

    /// The edit that takes this one back.
    pub fn reversed(&self) -> Self {
        let mut reversed = self.clone();
        std::mem::swap(&mut reversed.before, &mut reversed.after);
        for splice in &mut reversed.splices {
            std::mem::swap(&mut splice.old, &mut splice.new);
        }
        reversed
    }

    /// What becomes of a file that holds `present`. It may be edited already, if a crash came between record and write.
    pub fn apply(&self, present: Option<&str>) -> Result<Option<String>, HasChanged> {
        let present_digest = digest_of(present);
        if present_digest == self.after {
            return Ok(present.map(Into::into));
        }
        let is_exact = present_digest == self.before;
        if !is_exact && !self.has_context {
            return Err(HasChanged);
        }
        let text = present.unwrap_or_default();
        let mut edited = String::new();
        let mut end = 0;
        for splice in &self.splices {
            let start = if is_exact { splice.skip.checked_add(end) } else { splice.place_in(text) };
            let start = start.filter(|start| text.get(*start..).is_some_and(|rest| rest.starts_with(&splice.old)));
            let start = start.ok_or(HasChanged)?;
            edited.extend([text.get(end..start).ok_or(HasChanged)?, &splice.new]);
            end = start + splice.old.len();
        }
        edited.push_str(&text[end..]);
        Ok(self.after.is_some().then_some(edited))
    }
}

impl Splice {
    /// Lines that are added at the start or the end of a file have context on one side only, and may be there already.
    fn place_in(&self, text: &str) -> Option<usize> {
        let start = only_place(text, &self.old)?;
        let is_at_end = start + self.old.len() == text.len();
        let misses_edge = self.new.starts_with(&self.old) && !is_at_end || self.new.ends_with(&self.old) && start > 0;
        (!misses_edge).then_some(start)
    }
}

/// Where `lines` stand in `text` as whole lines, if they do so once.
fn only_place(text: &str, lines: &str) -> Option<usize> {
    let finder = memchr::memmem::Finder::new(lines);
    // Places may overlap.
    let next_from = |from: usize| Some(from + finder.find(text.as_bytes().get(from..)?)?);
    let mut places = std::iter::successors(next_from(0), |place| next_from(place + 1)).filter(|place| {
        let starts_line = *place == 0 || text.as_bytes()[place - 1] == b'\n';
        starts_line && (lines.ends_with('\n') || place + lines.len() == text.len())
    });
    places.next().filter(|_| !lines.is_empty() && places.next().is_none())
}

/// Of whole lines.
fn splices(before: &str, after: &str) -> Vec<Splice> {
    let line_starts: Vec<usize> = [0].into_iter().chain(before.match_indices('\n').map(|(end, _)| end + 1)).collect();
    let patch = DiffOptions::new().set_context_len(0).create_patch(before, after);
    let mut splices = Vec::new();
    let mut end = 0;
    for hunk in patch.hunks() {
        // An empty range is known by the line before it.
        let range = hunk.old_range();
        let start = line_starts[range.start() - usize::from(!range.is_empty())];
        let mut splice = Splice { skip: start - end, ..Splice::default() };
        for line in hunk.lines() {
            match line {
                Line::Delete(text) => splice.old.push_str(text),
                Line::Insert(text) => splice.new.push_str(text),
                Line::Context(_) => {}
            }
        }
        end = start + splice.old.len();
        splices.push(splice);
    }
    splices
}

/// A line can be a whole file, so what its two versions start and end with is left out.
fn narrow(splices: &mut [Splice]) {
    let mut end = 0;
    for splice in splices {
        let start = common_bytes(splice.old.chars(), splice.new.chars());
        splice.skip += end + start;
        end = common_bytes(splice.old[start..].chars().rev(), splice.new[start..].chars().rev());
        for text in [&mut splice.old, &mut splice.new] {
            *text = text[start..text.len() - end].into();
        }
    }
}

fn common_bytes(one: impl Iterator<Item = char>, other: impl Iterator<Item = char>) -> usize {
    one.zip(other).take_while(|(one, other)| one == other).map(|(same, _)| same.len_utf8()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edit(before: Option<&str>, after: Option<&str>) -> FileEdit {
        let (root, path) = (String::new(), String::new());
        FileEdit::between(&FileWrite {
            root,
            path,
            before: before.map(Into::into),
            after: after.map(Into::into),
            mode: None,
        })
    }

    #[test]
    fn an_edit_leads_both_ways_between_any_two_versions() {
        let versions =
            [None, Some(""), Some("a"), Some("a\n"), Some("é\r\nb\nc"), Some("è\r\nb\nb\nc\n"), Some("aa\nb")];
        for before in versions {
            for after in versions {
                let edit = edit(before, after);
                assert_eq!(edit.apply(before).unwrap().as_deref(), after);
                assert_eq!(edit.reversed().apply(after).unwrap().as_deref(), before);
                assert_eq!(edit.apply(after).unwrap().as_deref(), after);
                assert_eq!(edit.apply(Some("another")), Err(HasChanged));
            }
        }
    }

    #[test]
    fn an_edit_with_context_is_found_among_other_changes_but_never_in_a_twin() {
        let cases = [
            ("a b c ", "a B c ", "x a b c y", Some("x a B c y")),
            ("a b c ", "a c ", "a b c y d", Some("a c y d")),
            ("a b c ", "a B c ", "a b x d", None),
            ("a b", "a B", "a bb", None),
            ("c ", "c d ", "x b c d ", None),
            ("a b ", "A b ", "aa b c", None),
            ("{ b } ", "{ B } ", "1 { b } 2 { b } 3", None),
        ];
        let lines = |words: &str| words.replace(' ', "\n");
        for (old, new, present, expected) in cases {
            let splices = vec![Splice { skip: 0, old: lines(old), new: lines(new) }];
            let edit = FileEdit { splices, has_context: true, ..edit(Some("before"), Some("after")) };
            assert_eq!(edit.apply(Some(&lines(present))).ok().flatten(), expected.map(lines), "{present}");
        }
    }
}
