//! What a model may do. Two gates stand in its way, each without the other's help: [`Rules`]
//! decide whether a call may run, and the [`Workspace`] and the sandbox bound what it can reach.

mod action;
mod chain;
pub mod instructions;
pub mod mcp;
mod patch;
mod process;
mod read;
mod rules;
pub mod shell;
mod toolsets;
mod workspace;
pub mod worktree;

pub use action::{Action, Refusal, diff, summary};
pub use read::Read;
pub use rules::{Rules, Subject, Verdict};
pub use toolsets::{TOOLSETS, Toolset, specs, toolset};
pub use workspace::Workspace;

/// Bytes of one result that a model is given.
pub const LARGEST_OUTPUT: usize = 32 << 10;

/// Keeps the start and the end of a long text, and says how much lay between.
pub fn clip(text: String) -> String {
    if text.len() <= LARGEST_OUTPUT + 200 {
        return text;
    }
    let (head, tail) =
        (text.floor_char_boundary(LARGEST_OUTPUT / 2), text.ceil_char_boundary(text.len() - LARGEST_OUTPUT / 2));
    join_clipped(&text[..head], tail - head, &text[tail..])
}

fn join_clipped(head: &str, left_out: usize, tail: &str) -> String {
    format!("{head}\n[output clipped: {left_out} bytes are left out here]\n{tail}")
}
