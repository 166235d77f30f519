//! What a model may do. Two gates stand in its way, each without the other's help: [`Rules`]
//! decide whether a call may run, and the [`Workspace`] and the sandbox bound what it can reach.

mod access;
mod action;
mod edit;
mod git;
mod hooks;
pub mod instructions;
mod line_ends;
pub mod mcp;
mod patch;
mod pattern;
mod process;
mod read;
mod rules;
mod secrets;
mod seen;
pub mod shell;
mod subject;
mod toolsets;
mod workspace;
pub mod worktree;

pub use action::{Action, Refusal, diff, files_read_by_patch, summary};
pub use edit::Edit;
pub use hooks::Hooks;
pub use read::Read;
pub use rules::{Ground, Judgement, Rules, Verdict};
pub use seen::Seen;
pub use toolsets::{TOOLSETS, Toolset, specs, toolset};
pub use workspace::{Place, Workspace};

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

/// Half a key would escape redaction, so a cut avoids any word that could be one.
const LONGEST_KEY: usize = 250;

fn is_in_key(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.".contains(c)
}

fn without_last_word(text: &str) -> &str {
    Some(text.trim_end_matches(is_in_key)).filter(|rest| text.len() - rest.len() <= LONGEST_KEY).unwrap_or(text)
}

fn start_of(text: &str, bytes: usize) -> &str {
    if text.len() <= bytes { text } else { without_last_word(&text[..text.floor_char_boundary(bytes)]) }
}

fn join_clipped(head: &str, left_out: usize, tail: &str) -> String {
    let whole = head.len() + left_out + tail.len();
    let tail =
        Some(tail.trim_start_matches(is_in_key)).filter(|rest| tail.len() - rest.len() <= LONGEST_KEY).unwrap_or(tail);
    let head = without_last_word(head);
    let left_out = whole - head.len() - tail.len();
    format!("{head}\n[output clipped: {left_out} bytes are left out here]\n{tail}")
}
