//! What a model may do. Two checks bound it, each without the other's help: [`Rules`] decide
//! whether a call may run, and the [`Workspace`] and the sandbox limit what it can reach.

mod access;
mod action;
mod built_in;
mod calls;
mod clip;
mod context;
mod definition;
mod edit;
mod git;
mod hooks;
mod host;
pub mod instructions;
mod line_ends;
pub mod mcp;
mod mcp_call;
mod output;
mod patch;
mod permission;
mod process;
mod refusal;
mod secrets;
mod seen;
pub mod shell;
mod toolsets;
mod walk;
mod workspace;
pub mod worktree;
mod writing;

pub use built_in::offer_agents;
pub use calls::{admit, is_read_only, run};
pub use context::CallContext;
pub use host::{Approval, ApprovalTopic, Delegation, Preview, ToolHost, ToolNotice};
pub use output::ToolOutput;
pub use permission::{Rules, Verdict};
pub use process::ProcessGroup;
pub use refusal::Refusal;
pub use toolsets::{recall_spec, specs, toolset, toolsets};
pub use workspace::Workspace;
