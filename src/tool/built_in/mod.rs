//! The built-in tools, one in each file.

mod apply_patch;
mod delegate;
mod grep;
mod list_files;
mod read_file;
mod recall;
mod shell;
mod update_plan;
mod write_file;

pub use self::delegate::offer_agents;
use super::definition::Definition;

/// In the order in which a model is told of them. Changing it spoils every cached prompt.
pub const TOOLS: &[Definition] = &[
    Definition::of::<read_file::ReadFile>(),
    Definition::of::<list_files::ListFiles>(),
    Definition::of::<grep::Grep>(),
    Definition::of::<write_file::WriteFile>(),
    Definition::of::<apply_patch::ApplyPatch>(),
    Definition::of::<shell::Shell>(),
    Definition::of::<update_plan::UpdatePlan>(),
    Definition::of::<delegate::Delegate>(),
];

/// In no toolset: it is offered after any other tool.
pub const RECALL: Definition = Definition::of::<recall::Recall>();
