//! One run of changed lines, with what the patch says about its place.

#[derive(Default)]
pub struct Hunk {
    /// The text after each `@@`, outermost first: a class, then its method.
    pub headings: Vec<String>,
    pub numbers: Option<Numbers>,
    /// `*** End of File`.
    pub must_end_file: bool,
    /// The mark of the last line that `\ No newline at end of file` follows.
    pub lacks_newline: Option<LineKind>,
    pub lines: Vec<HunkLine>,
}

/// From `@@ -OLD_START,OLD_COUNT +_,NEW_COUNT @@`.
#[derive(Clone, Copy)]
pub struct Numbers {
    pub old_start: usize,
    pub old_count: usize,
    pub new_count: usize,
}

pub struct HunkLine {
    pub mark: LineKind,
    pub text: String,
    pub has_carriage_return: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum LineKind {
    Kept,
    Removed,
    Added,
}

impl Hunk {
    /// The lines that the file must hold.
    pub fn old_lines(&self) -> impl Iterator<Item = &HunkLine> {
        self.lines.iter().filter(|line| line.mark != LineKind::Added)
    }

    pub fn new_lines(&self) -> impl Iterator<Item = &HunkLine> {
        self.lines.iter().filter(|line| line.mark != LineKind::Removed)
    }

    /// Counts are often a little off, but a hunk that is cut short here would delete what it meant to replace.
    pub fn lacks_added_lines(&self) -> bool {
        let missing_new = |numbers: Numbers| numbers.new_count.saturating_sub(self.new_lines().count());
        let missing_old = |numbers: Numbers| numbers.old_count.saturating_sub(self.old_lines().count());
        self.lines.last().is_some_and(|line| line.mark == LineKind::Removed)
            && self.numbers.is_some_and(|numbers| missing_new(numbers) > missing_old(numbers))
    }

    /// Whether its counts call for another old line and another new one.
    pub fn expects_both_sides(&self) -> bool {
        self.numbers.is_some_and(|numbers| {
            self.old_lines().count() < numbers.old_count && self.new_lines().count() < numbers.new_count
        })
    }
}

impl Numbers {
    pub fn read(ranges: &str) -> Option<Self> {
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
