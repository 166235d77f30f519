//! How much is asked before a tool's call.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PermissionMode {
    /// Nothing may be changed, whatever the rules allow.
    ReadOnly,
    #[default]
    Ask,
    /// What stays inside the project and the sandbox runs unasked, unless a rule says otherwise.
    Auto,
}

impl PermissionMode {
    pub fn name(self) -> &'static str {
        match self {
            Self::ReadOnly => "read-only",
            Self::Ask => "ask",
            Self::Auto => "auto",
        }
    }
}
