//! What a model with tools is told of where it works.

use jiff::civil::Date;

use super::git;
use super::workspace::Workspace;

/// Found once a day, since every change spoils a cached prompt.
pub struct Surroundings {
    pub text: String,
}

impl Surroundings {
    pub fn find(workspace: &Workspace, date: Date) -> Self {
        let mut lines = vec![format!("Working folder: {}", workspace.cwd.display())];
        if workspace.cwd != workspace.root {
            lines.push(format!("Project: {}", workspace.root.display()));
        }
        lines.push(format!("System: {} on {}", std::env::consts::OS, std::env::consts::ARCH));
        lines.push(format!("Date: {date}"));
        lines.extend(
            git::branch(&workspace.root, &workspace.environment)
                .map(|branch| format!("Git branch at the start: {branch}")),
        );
        Self { text: lines.join("\n") }
    }
}
