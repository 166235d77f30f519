//! Patches as models write them: unified diffs, whose numbers are often guessed, and the `*** Begin Patch` form.
//! A hunk applies in the one place that fits all that it says, or the patch is refused.

mod apply;
mod heading;
mod names;
mod parse;
mod place;
mod plan;
mod section;

pub use parse::parse;
pub use plan::plan;

/// What a patch does to one file.
#[derive(Default)]
pub struct Section {
    pub path: String,
    operation: Operation,
    move_to: Option<String>,
    /// Whether the file is to be executable, if the patch says.
    is_executable: Option<bool>,
    /// The patch says that the file was empty.
    was_empty: bool,
    /// It has the `index` line that git writes.
    has_blob_ids: bool,
    hunks: Vec<Hunk>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Operation {
    #[default]
    Update,
    Add,
    Delete,
}

#[derive(Default)]
struct Hunk {
    /// The text after each `@@`, outermost first: a class, then its method.
    headings: Vec<String>,
    numbers: Option<Numbers>,
    /// `*** End of File`.
    must_end_file: bool,
    /// The mark of the last line that `\ No newline at end of file` follows.
    lacks_newline: Option<Mark>,
    lines: Vec<Line>,
}

/// From `@@ -OLD_START,OLD_COUNT +_,NEW_COUNT @@`.
#[derive(Clone, Copy)]
struct Numbers {
    old_start: usize,
    old_count: usize,
    new_count: usize,
}

struct Line {
    mark: Mark,
    text: String,
    has_carriage_return: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Kept,
    Removed,
    Added,
}

impl Hunk {
    /// The lines that the file must hold.
    fn old_lines(&self) -> impl Iterator<Item = &Line> {
        self.lines.iter().filter(|line| line.mark != Mark::Added)
    }

    fn new_lines(&self) -> impl Iterator<Item = &Line> {
        self.lines.iter().filter(|line| line.mark != Mark::Removed)
    }
}
