//! What the user should learn of a call.

use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq)]
pub enum ToolNotice {
    /// A write replaces text that may be secret, so no copy is kept.
    WriteCannotBeUndone,
    /// The git hooks in this folder have changed, and git runs them outside the sandbox.
    HooksChanged(PathBuf),
    /// A command has made this git repository.
    NewRepository(PathBuf),
    /// A command has written what git would obey outside the sandbox, so it has been given this other name.
    SetAside(PathBuf),
    /// Why, and what the user can do about it.
    NoSandbox(String),
    /// By itself.
    JobEnded { id: usize, how: String },
}
