//! Where a hunk goes. Its lines give the candidates, and its heading, number and order must leave exactly one.

use anyhow::{Result, anyhow, bail, ensure};

use super::heading::{IndentedBlocks, is_unfinished, looks_like_code, opens_block};
use super::hunk::{Hunk, LineKind, Numbers};
use super::tolerance;
use crate::tool::nearest;

/// More would bury the advice that follows them.
const MOST_LISTED: usize = 20;

/// Places one file's hunks, in the patch's order. Positions count from 0, in the file as it was.
pub struct Placer<'a> {
    /// Without trailing white space, which models do not reproduce.
    lines: Vec<&'a str>,
    /// Where the previous hunk ended.
    cursor: usize,
    /// How far the previous numbered hunk was from where it said.
    drift: isize,
    is_from_git: bool,
}

impl<'a> Placer<'a> {
    pub fn new(lines: &[&'a str], is_from_git: bool) -> Self {
        Self { lines: lines.iter().map(|line| line.trim_end()).collect(), cursor: 0, drift: 0, is_from_git }
    }

    pub fn place(&mut self, hunk: &Hunk) -> Result<usize> {
        let wanted: Vec<&str> = hunk.old_lines().map(|line| line.text.trim_end()).collect();
        let start = if wanted.is_empty() { self.place_insertion(hunk)? } else { self.place_by_text(hunk, &wanted)? };
        self.cursor = start + wanted.len();
        Ok(start)
    }

    fn place_by_text(&mut self, hunk: &Hunk, wanted: &[&str]) -> Result<usize> {
        let mut candidates = tolerance::find(&self.lines, wanted);
        ensure!(!candidates.is_empty(), "the file does not hold its lines. {}", nearest::describe(&self.lines, wanted));
        if hunk.must_end_file {
            let last = candidates[candidates.len() - 1];
            let ends_file = self.lines[last + wanted.len()..].iter().all(|line| line.is_empty());
            ensure!(ends_file, "it says `*** End of File`, but its lines are at {}", listed(&candidates));
            candidates = vec![last];
        } else if hunk.lacks_newline.is_some() {
            prefer(&mut candidates, |start| start + wanted.len() == self.lines.len());
        }
        let Some(numbers) = hunk.numbers else { return self.choose_by_order(hunk, candidates) };
        let stated = numbers.old_start.saturating_sub(1);
        let start = self.choose_by_number(hunk, stated, candidates)?;
        self.drift = start.wrapping_sub(stated).cast_signed();
        Ok(start)
    }

    fn choose_by_order(&self, hunk: &Hunk, mut candidates: Vec<usize>) -> Result<usize> {
        if !hunk.headings.is_empty() {
            let blocks =
                IndentedBlocks::find(&hunk.headings, &self.lines).map_err(|heading| unknown(heading, &candidates))?;
            let inside: Vec<usize> = candidates.iter().copied().filter(|start| hunk.is_in(&blocks, *start)).collect();
            if let [heading] = blocks.starts[..]
                && !opens_block(heading, &self.lines)
                && candidates.contains(&(heading + 1))
                && heading + 1 >= self.cursor
            {
                // A heading with no body is the unchanged line above the hunk.
                return Ok(heading + 1);
            }
            ensure!(!inside.is_empty(), elsewhere(hunk, &blocks, &candidates));
            candidates = inside;
        }
        prefer(&mut candidates, |start| start >= self.cursor);
        only(&candidates)
    }

    /// A number settles a tie only if it is exact. One that is merely near is a guess.
    fn choose_by_number(&self, hunk: &Hunk, stated: usize, mut candidates: Vec<usize>) -> Result<usize> {
        let expected = stated.wrapping_add_signed(self.drift);
        match IndentedBlocks::find(&hunk.headings, &self.lines) {
            _ if hunk.headings.is_empty() => {}
            // Some tools put a remark there, which does no harm while the lines leave no doubt.
            Err(heading) if candidates.len() == 1 && !looks_like_code(heading) => {}
            Err(heading) => return Err(unknown(heading, &candidates)),
            Ok(blocks) if candidates.contains(&stated) && self.is_as_git_wrote(&blocks, stated) => return Ok(stated),
            Ok(blocks) => {
                let agrees = |start: usize| hunk.is_in(&blocks, start) || blocks.head_git_hunk(start, &self.lines);
                if candidates.contains(&expected) && blocks.starts[0] < expected && !agrees(expected) {
                    // A heading can mean no more than "somewhere above", so the number may yet be right.
                    only(&candidates)?;
                }
                let agreeing: Vec<usize> = candidates.iter().copied().filter(|start| agrees(*start)).collect();
                ensure!(!agreeing.is_empty(), elsewhere(hunk, &blocks, &candidates));
                candidates = agreeing;
            }
        }
        if candidates.contains(&expected) {
            // Where the number is right both with the drift and without it, nothing says which was meant.
            candidates.retain(|start| *start == expected || *start == stated);
        }
        only(&candidates)
    }

    fn is_as_git_wrote(&self, blocks: &IndentedBlocks, start: usize) -> bool {
        self.is_from_git && self.drift == 0 && blocks.may_head_driver_hunk(start, &self.lines)
    }

    /// A hunk that only adds has no text to be found by.
    fn place_insertion(&self, hunk: &Hunk) -> Result<usize> {
        if self.lines.is_empty() || hunk.must_end_file {
            return Ok(self.lines.len());
        }
        let advice = "add the unchanged lines around it, or `*** End of File` to append";
        let blocks = IndentedBlocks::find(&hunk.headings, &self.lines)
            .map_err(|heading| anyhow!("no line holds `{heading}`"))?;
        match hunk.numbers {
            Some(Numbers { old_start: after, old_count: 0, .. }) if self.drift == 0 => {
                let length = self.lines.len();
                ensure!(after <= length, "it adds after line {after}, and the file has {length}; {advice}");
                let is_inside = after > 0 && blocks.hold(after - 1) || blocks.head_git_hunk(after, &self.lines);
                ensure!(
                    hunk.headings.is_empty() || is_inside || self.is_as_git_wrote(&blocks, after),
                    "it adds after line {after}, but its heading is at {}; {advice}",
                    listed(&blocks.starts)
                );
                Ok(after)
            }
            None if blocks.starts.len() == 1 => {
                let is_whole = !is_unfinished(blocks.starts[0], &self.lines);
                ensure!(is_whole, "its heading at {} goes on in the next line; {advice}", listed(&blocks.starts));
                Ok(blocks.starts[0] + 1)
            }
            None if !hunk.headings.is_empty() => bail!("its heading fits at {}; {advice}", listed(&blocks.starts)),
            _ => bail!("nothing shows where its lines go; {advice}"),
        }
    }
}

impl Hunk {
    /// Its unchanged lines may begin above the heading, and its change may come just after the block.
    fn is_in(&self, blocks: &IndentedBlocks, start: usize) -> bool {
        let leading = self.lines.iter().take_while(|line| line.mark == LineKind::Kept).count();
        blocks.hold(start) || blocks.hold(start + leading)
    }
}

/// Keeps the candidates that suit, if any does.
fn prefer(candidates: &mut Vec<usize>, suits: impl Fn(usize) -> bool) {
    if candidates.iter().any(|start| suits(*start)) {
        candidates.retain(|start| suits(*start));
    }
}

fn only(candidates: &[usize]) -> Result<usize> {
    match candidates {
        [only] => Ok(*only),
        _ => bail!("it is ambiguous: its text is at {}; add unchanged lines around them", listed(candidates)),
    }
}

fn unknown(heading: &str, candidates: &[usize]) -> anyhow::Error {
    anyhow!("no line holds `{heading}`; the hunk's own lines are at {}", listed(candidates))
}

fn elsewhere(hunk: &Hunk, blocks: &IndentedBlocks, candidates: &[usize]) -> String {
    let heading = hunk.headings.join("`, `");
    format!("its lines are at {}, and not under `{heading}` at {}", listed(candidates), listed(&blocks.starts))
}

fn listed(positions: &[usize]) -> String {
    let numbers: Vec<String> = positions.iter().take(MOST_LISTED).map(|position| (position + 1).to_string()).collect();
    match positions.len() {
        1 => format!("line {}", numbers[0]),
        count if count > MOST_LISTED => format!("lines {} and {} more", numbers.join(", "), count - MOST_LISTED),
        _ => format!("lines {}", numbers.join(", ")),
    }
}
