//! Patches as models write them: unified diffs, whose numbers are often guessed, and the `*** Begin Patch` form.
//! A hunk applies in the one place that fits all that it says, or the patch is refused.

mod apply;
mod heading;
mod hunk;
mod names;
mod parse;
mod place;
mod plan;
mod section;
#[cfg(test)]
mod tests;
mod tolerance;

pub use parse::parse;
pub use plan::plan;
pub use section::Section;
