//! shell: one command line, in the sandbox unless the user has opted out.

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::tool::action::{Action, Running};
use crate::tool::context::CallContext;
use crate::tool::definition::{Tool, object_schema, string_schema};
use crate::tool::host::{Preview, ToolNotice};
use crate::tool::output::ToolOutput;
use crate::tool::permission::Judgement;
use crate::tool::refusal::Refusal;
use crate::tool::seen::Seen;
use crate::tool::shell::{self, Sandbox};
use crate::tool::workspace::{LARGEST_EDIT, Workspace};

/// The kernel passes no longer argument to the shell.
const LONGEST_LINE: usize = 128 << 10;

#[derive(Deserialize)]
pub struct Shell {
    command: String,
}

impl Tool for Shell {
    const NAME: &str = "shell";
    const TOOLSET: &str = "shell";
    const DESCRIPTION: &str = "Run a shell command in the working folder, and return its output. It has no input, \
         may be unable to reach the network, and can write only to the project and /tmp.";

    type Action = Self;

    fn parameters() -> Value {
        object_schema(json!({"command": string_schema("The command line")}), &["command"])
    }

    async fn prepare(self, _: &CallContext<'_>) -> Result<Self, Refusal> {
        if self.command.trim().is_empty() || self.command.contains('\0') {
            return Err(Refusal::invalid_arguments("the command is empty or holds a NUL"));
        }
        if self.command.len() >= LONGEST_LINE {
            return Err(Refusal::invalid_arguments(format!(
                "a command must be shorter than {} KiB",
                LONGEST_LINE >> 10
            )));
        }
        Ok(self)
    }
}

impl Action for Shell {
    fn judge(&self, tool: &str, context: &CallContext) -> Judgement {
        shell::judge(tool, &self.command, context.rules)
    }

    fn preview(&self) -> Preview {
        Preview { text: self.command.clone(), language: "sh" }
    }

    fn approval_limit(&self, _: &Judgement) -> Option<String> {
        Some(self.command.clone())
    }

    fn run<'a>(self: Box<Self>, context: &'a CallContext) -> Running<'a> {
        Box::pin(async move {
            let output = context.watching_hooks(run_line(&self.command, context)).await?;
            Ok(output.showing(files_named_by(&self.command, &context.workspace)))
        })
    }
}

async fn run_line(line: &str, context: &CallContext<'_>) -> Result<ToolOutput> {
    let CallContext { workspace, config, rules, .. } = context;
    if !config.sandbox.enabled {
        return context.unless_cancelled(shell::run_unconfined(line, workspace, config)).await;
    }
    let sandbox = context.unless_cancelled(Sandbox::new(workspace, rules, config)).await?;
    let result = context.unless_cancelled(sandbox.run(line)).await;
    // Also after an interruption.
    for repository in sandbox.new_repositories().await? {
        context.host.notify(ToolNotice::NewRepository(repository));
    }
    result
}

/// A line may have shown any file that it names.
fn files_named_by(line: &str, workspace: &Workspace) -> Seen {
    let mut seen = Seen::default();
    for place in shell::possible_paths(line).filter_map(|word| workspace.locate(word).ok()) {
        if !place.is_secret
            && let Some(inside) = &place.inside
            && let Ok(content) = workspace.read(&place, LARGEST_EDIT)
        {
            seen.add_partly(&inside.to_string_lossy(), &content);
        }
    }
    seen
}
