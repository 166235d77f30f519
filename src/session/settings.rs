//! What a frame is set to.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::is_default;

/// Everything in a frame but its history.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub model: ModelName,
    pub system: Option<std::sync::Arc<str>>,
    pub think: Option<Think>,
    pub tools: Tools,
    pub prompts: Prompts,
    pub plan: Vec<PlanStep>,
    /// The config's agent whose rules hold. Its other settings have been copied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
}

/// The id is kept beside the alias, so that redefining an alias never moves an old session.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelName {
    pub id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alias: Option<String>,
}

impl fmt::Display for ModelName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.alias {
            Some(alias) => write!(f, "{alias} ({})", self.id),
            None => f.write_str(&self.id),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Think {
    #[serde(alias = "none")]
    Off,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

impl Think {
    pub const ALL: [Think; 7] =
        [Think::Off, Think::Minimal, Think::Low, Think::Medium, Think::High, Think::Xhigh, Think::Max];

    pub fn name(self) -> &'static str {
        match self {
            Think::Off => "off",
            Think::Minimal => "minimal",
            Think::Low => "low",
            Think::Medium => "medium",
            Think::High => "high",
            Think::Xhigh => "xhigh",
            Think::Max => "max",
        }
    }

    /// Thinking tokens, for models that take no effort level.
    pub fn budget(self) -> u64 {
        match self {
            Think::Off => 0,
            Think::Minimal => 1024,
            Think::Low => 2048,
            Think::Medium => 8192,
            Think::High => 16_384,
            Think::Xhigh | Think::Max => 24_576,
        }
    }
}

/// Names only: the local config says what they mean, so a loaded file can start nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tools {
    /// Each toolset with its selected tools; `None` selects all.
    pub toolsets: BTreeMap<String, Option<BTreeSet<String>>>,
    pub servers: BTreeSet<String>,
}

impl fmt::Display for Tools {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let toolsets = self.toolsets.iter().map(|(name, selected)| match selected {
            Some(tools) => format!("{name} [{}]", Vec::from_iter(tools.iter().cloned()).join(" ")),
            None => name.clone(),
        });
        let names: Vec<_> = toolsets.chain(self.servers.iter().map(|name| format!("MCP {name}"))).collect();
        if names.is_empty() { f.write_str("none") } else { f.write_str(&names.join(", ")) }
    }
}

/// Which prompts `/prompt` offers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Prompts {
    #[serde(skip_serializing_if = "is_default")]
    pub hide_configured: bool,
    pub servers: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanStep {
    pub step: String,
    pub status: PlanStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PlanStatus {
    Pending,
    InProgress,
    Completed,
}

pub fn plan_text(plan: &[PlanStep]) -> String {
    let line = |step: &PlanStep| match step.status {
        PlanStatus::Pending => format!("[ ] {}", step.step),
        PlanStatus::InProgress => format!("[>] {}", step.step),
        PlanStatus::Completed => format!("[x] {}", step.step),
    };
    plan.iter().map(line).collect::<Vec<_>>().join("\n")
}

impl Settings {
    /// For another tool's transcript, which brings at most a system prompt.
    pub fn continue_as(&mut self, present: &Settings) {
        self.model = present.model.clone();
        self.think = present.think;
        self.system = self.system.take().or(present.system.clone());
    }

    pub fn uses_server(&self, name: &str) -> bool {
        self.tools.servers.contains(name) || self.prompts.servers.contains(name)
    }
}
