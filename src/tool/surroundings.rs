//! What a model with tools is told of where it works.

use jiff::civil::Date;

use super::git;
use super::sandbox::describe_for_model;
use super::workspace::Workspace;
use crate::config::SandboxConfig;

/// Found once a day, since every change spoils a cached prompt.
pub struct Surroundings {
    pub date: Date,
    place: String,
    shell: String,
}

impl Surroundings {
    pub fn find(workspace: &Workspace, sandbox: &SandboxConfig, date: Date) -> Self {
        let mut lines = vec![format!("Working folder: {}", workspace.cwd.display())];
        if workspace.cwd != workspace.root {
            lines.push(format!("Project: {}", workspace.root.display()));
        }
        lines.push(format!("System: {} on {}", std::env::consts::OS, std::env::consts::ARCH));
        lines.push(format!("Date: {date}"));
        lines.extend(git::branch(&workspace.root).map(|branch| format!("Git branch at the start: {branch}")));
        Self { date, place: lines.join("\n"), shell: describe_for_model(sandbox, workspace) }
    }

    pub fn text(&self, has_shell: bool) -> String {
        if has_shell { format!("{}\n{}", self.place, self.shell) } else { self.place.clone() }
    }
}
