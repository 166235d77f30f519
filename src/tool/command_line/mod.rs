//! Shell lines, as permission rules see them. The sandbox is the boundary, and patterns are a convenience.

mod judge;
mod line;
mod prefix;
mod syntax_check;
mod word;

pub use judge::{Assessment, LineJudge};
pub use prefix::rules_for;
