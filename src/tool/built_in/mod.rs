//! The built-in tools, one in each file.

mod apply_patch;
mod delegate;
mod edit_file;
mod fetch;
mod grep;
mod job;
mod list_files;
mod read_file;
mod recall;
mod shell;
mod update_plan;
mod write_file;

pub use self::delegate::offer_agents;
use super::definition::{Definition, Tool};
pub use shell::{run_check, writing_command};

pub const DELEGATE: &str = delegate::Delegate::NAME;

/// In the order in which a model is told of them. Changing it spoils every cached prompt.
pub const TOOLS: &[Definition] = &[
    Definition::of::<read_file::ReadFile>(),
    Definition::of::<list_files::ListFiles>(),
    Definition::of::<grep::Grep>(),
    Definition::of::<write_file::WriteFile>(),
    Definition::of::<edit_file::EditFile>(),
    Definition::of::<apply_patch::ApplyPatch>(),
    Definition::of::<shell::Shell>(),
    Definition::of::<job::JobTool>(),
    Definition::of::<fetch::Fetch>(),
    Definition::of::<update_plan::UpdatePlan>(),
    Definition::of::<delegate::Delegate>(),
];

/// In no toolset: it is offered after any other tool.
pub const RECALL: Definition = Definition::of::<recall::Recall>();
