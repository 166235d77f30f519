//! A file's new text. Lines that a patch does not touch keep their bytes.

use anyhow::{Context, Result, anyhow, ensure};

use super::hunk::{Hunk, LineKind};
use super::place::Placer;
use super::section::Section;
use super::tolerance::Indents;
use crate::os::files::BYTE_ORDER_MARK;
use crate::tool::nearest;

struct Placed<'a> {
    /// From 1, in the patch.
    number: usize,
    start: usize,
    hunk: &'a Hunk,
}

impl Section {
    pub(super) fn apply(&self, text: &str) -> Result<String> {
        // git spells the mark out, and a model does not see it.
        let mut patch_lines = self.hunks.iter().flat_map(|hunk| &hunk.lines);
        let spells_mark = patch_lines.any(|line| line.text.starts_with(BYTE_ORDER_MARK));
        let mark = if text.starts_with(BYTE_ORDER_MARK) && !spells_mark { BYTE_ORDER_MARK } else { "" };
        let old: Vec<&str> = text[mark.len()..].split_inclusive('\n').collect();

        let mut new = String::from(mark);
        let mut next = 0;
        let mut ends_in_newline = old.last().is_none_or(|line| line.ends_with('\n'));
        for Placed { number, start, hunk } in self.place_hunks(&old)? {
            ensure!(start >= next, "hunk {number} of {} overlaps another at line {}", self.path, start + 1);
            for index in next..start {
                push_old_line(&mut new, &old, index);
            }
            next = hunk.write(&mut new, &old, start).map_err(|cause| {
                let wanted: Vec<&str> = old[start..].iter().copied().take(hunk.old_lines().count()).collect();
                anyhow!("hunk {number} of {}: {cause}. {}", self.path, nearest::describe(&old, &wanted))
            })?;
            match hunk.lacks_newline {
                Some(LineKind::Added) if next == old.len() => ends_in_newline = false,
                Some(LineKind::Removed) if next == old.len() => ends_in_newline = true,
                _ => {}
            }
        }
        for index in next..old.len() {
            push_old_line(&mut new, &old, index);
        }
        if !ends_in_newline {
            new.truncate(new.len() - line_end(&new).map_or(0, str::len));
        }
        Ok(new)
    }

    /// In the file's order.
    fn place_hunks(&self, old: &[&str]) -> Result<Vec<Placed<'_>>> {
        let mut placer = Placer::new(old, self.has_blob_ids);
        let mut placed = Vec::new();
        for (number, hunk) in (1..).zip(&self.hunks) {
            let start = placer.place(hunk).with_context(|| format!("hunk {number} of {}", self.path))?;
            placed.push(Placed { number, start, hunk });
        }
        placed.sort_by_key(|placed| placed.start);
        Ok(placed)
    }
}

impl Hunk {
    /// Returns the position after its old lines.
    fn write(&self, new: &mut String, old: &[&str], start: usize) -> Result<usize> {
        let indents = Indents::compare(self, &old[start..])?;
        let spells_line_ends = self.spells_line_ends(&old[start..]);
        let mut next = start;
        for line in &self.lines {
            match line.mark {
                LineKind::Kept => push_old_line(new, old, next),
                LineKind::Removed => {}
                LineKind::Added => {
                    new.push_str(&indents.fit(&line.text)?);
                    new.push_str(match (spells_line_ends, line.has_carriage_return) {
                        (true, true) => "\r\n",
                        (true, false) => "\n",
                        (false, _) => line_end_near(old, next.saturating_sub(1).max(start)),
                    });
                }
            }
            if line.mark != LineKind::Added {
                next += 1;
            }
        }
        Ok(next)
    }

    /// A real diff gives each line's end. A model writes LF whatever the file has.
    fn spells_line_ends(&self, old: &[&str]) -> bool {
        let agrees = self.old_lines().zip(old).all(|(line, old)| line.has_carriage_return == old.ends_with("\r\n"));
        agrees && self.lines.iter().any(|line| line.has_carriage_return)
    }
}

/// Ends the line even if it was the last, since more may follow now.
fn push_old_line(new: &mut String, old: &[&str], index: usize) {
    new.push_str(old[index]);
    if line_end(old[index]).is_none() {
        // A carriage return that ends the file must not be taken for half of this line end.
        new.push_str(if old[index].ends_with('\r') { "\r\n" } else { line_end_near(old, index) });
    }
}

fn line_end(text: &str) -> Option<&'static str> {
    ["\r\n", "\n"].into_iter().find(|end| text.ends_with(end))
}

/// The end of the line at `index`, or of the nearest one above that has one.
fn line_end_near(lines: &[&str], index: usize) -> &'static str {
    lines[..lines.len().min(index + 1)].iter().rev().find_map(|line| line_end(line)).unwrap_or("\n")
}
