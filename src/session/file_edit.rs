//! A tool's change to a file, in about the space of its diff.

use diffy::{DiffOptions, Line};
use serde::{Deserialize, Serialize};

use super::{Session, is_default};
use crate::files::digest;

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
    /// The whole earlier version, for a three-way merge. It is left out where earlier edits lead to it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub base: Option<String>,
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

/// The file is neither of the two versions.
#[derive(Debug, PartialEq)]
pub struct HasChanged;

fn digest_of(text: Option<&str>) -> Option<String> {
    text.map(|text| digest([text]))
}

impl FileEdit {
    pub fn new(write: &FileWrite) -> Self {
        let before = write.before.as_deref();
        let after = write.after.as_deref();
        Self {
            root: write.root.clone(),
            path: write.path.clone(),
            before: digest_of(before),
            after: digest_of(after),
            splices: splices(before.unwrap_or_default(), after.unwrap_or_default()),
            base: write.before.clone().filter(|_| after.is_some()),
            mode: write.mode,
        }
    }

    /// The edit that takes this one back.
    pub fn reversed(&self) -> Self {
        let mut reversed = Self { base: None, ..self.clone() };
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
        if present_digest != self.before {
            return Err(HasChanged);
        }
        let mut rest = present.unwrap_or_default();
        let mut edited = String::new();
        for splice in &self.splices {
            let (unchanged, from_splice) = rest.split_at_checked(splice.skip).ok_or(HasChanged)?;
            rest = from_splice.strip_prefix(&splice.old).ok_or(HasChanged)?;
            edited.extend([unchanged, &splice.new]);
        }
        edited.push_str(rest);
        Ok(self.after.is_some().then_some(edited))
    }
}

impl Session {
    /// The edits that lead from a text in the journal to the version with this digest, last first.
    fn edits_leading_to<'a>(&'a self, mut digest: &'a str) -> Option<Vec<&'a FileEdit>> {
        let mut edits = Vec::new();
        for edit in self.log.edits().rev() {
            if edit.after.as_deref() != Some(digest) {
                continue;
            }
            edits.push(edit);
            match &edit.before {
                Some(before) if edit.base.is_none() => digest = before,
                _ => return Some(edits),
            }
        }
        None
    }

    pub fn knows_text_before(&self, edit: &FileEdit) -> bool {
        edit.before.as_deref().is_some_and(|digest| self.edits_leading_to(digest).is_some())
    }

    /// The file's whole text before and after the edit, if it had both and the journal holds enough to tell.
    pub fn texts_of(&self, edit: &FileEdit) -> Option<(String, String)> {
        let edits = self.edits_leading_to(edit.after.as_deref()?)?;
        let mut after = edits.last()?.base.clone();
        for earlier in edits.into_iter().rev() {
            after = earlier.apply(after.as_deref()).ok()?;
        }
        Some((edit.reversed().apply(after.as_deref()).ok()??, after?))
    }
}

fn splices(before: &str, after: &str) -> Vec<Splice> {
    // With a context as long as the file, one hunk lists every line.
    let patch = DiffOptions::new().set_context_len(before.len()).create_patch(before, after);
    let mut splices = Vec::new();
    let mut open = Splice::default();
    for line in patch.hunks().iter().flat_map(|hunk| hunk.lines()) {
        match line {
            Line::Delete(text) => open.old.push_str(text),
            Line::Insert(text) => open.new.push_str(text),
            Line::Context(text) => {
                open = open.close_into(&mut splices);
                open.skip += text.len();
            }
        }
    }
    open.close_into(&mut splices);
    splices
}

fn common_bytes(one: impl Iterator<Item = char>, other: impl Iterator<Item = char>) -> usize {
    one.zip(other).take_while(|(one, other)| one == other).map(|(same, _)| same.len_utf8()).sum()
}

impl Splice {
    /// Adds it to the list if it changes anything, and returns the one that follows. A line can be a whole
    /// file, so what its two versions start and end with is left out.
    fn close_into(self, splices: &mut Vec<Splice>) -> Self {
        if self.old.is_empty() && self.new.is_empty() {
            return self;
        }
        let start = common_bytes(self.old.chars(), self.new.chars());
        let end = common_bytes(self.old[start..].chars().rev(), self.new[start..].chars().rev());
        let middle = |text: &str| text[start..text.len() - end].to_owned();
        splices.push(Self { skip: self.skip + start, old: middle(&self.old), new: middle(&self.new) });
        Self { skip: end, ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edit(before: Option<&str>, after: Option<&str>) -> FileEdit {
        let (root, path) = (String::new(), String::new());
        FileEdit::new(&FileWrite {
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
    fn an_edit_holds_only_what_differs() {
        for filler in ["same\n".repeat(1000), "same ".repeat(1000)] {
            let edit =
                edit(Some(&format!("{filler}one\nkept\n{filler}two")), Some(&format!("{filler}1\nkept\n{filler}2")));
            let texts: Vec<_> = edit.splices.iter().map(|splice| [&splice.old, &splice.new]).collect();
            assert_eq!(texts, [["one", "1"], ["two", "2"]]);
        }
    }
}
