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

/// What a shell command declares that it needs. Each level includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    Read,
    #[default]
    Write,
    Network,
    Outside,
}

impl Access {
    pub const ALL: [Self; 4] = [Self::Read, Self::Write, Self::Network, Self::Outside];

    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Network => "network",
            Self::Outside => "outside",
        }
    }

    /// The name of the permission rules that allow it.
    pub fn rule_name(self) -> &'static str {
        if self <= Self::Write { "shell" } else { self.name() }
    }
}
