//! list_files: the names under a folder.

use std::fmt::Write;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::tool::action::{Action, Reach, Running};
use crate::tool::context::CallContext;
use crate::tool::definition::{Tool, glob_schema, object_schema, path_schema};
use crate::tool::host::{Offers, Preview};
use crate::tool::output::ToolOutput;
use crate::tool::permission::{Judgement, Subject};
use crate::tool::refusal::Refusal;
use crate::tool::walk;
use crate::tool::workspace::{Place, Workspace};

#[derive(Deserialize)]
pub struct ListFiles {
    path: Option<String>,
    glob: Option<String>,
}

pub struct FileListing {
    start: Place,
    glob: Option<String>,
}

impl Tool for ListFiles {
    const NAME: &str = "list_files";
    const TOOLSET: &str = "read";
    const DESCRIPTION: &str = "List the files under a folder, leaving out what git ignores.";
    const IS_READ_ONLY: bool = true;

    type Action = FileListing;

    fn parameters() -> Value {
        object_schema(json!({"path": path_schema(), "glob": glob_schema()}), &[])
    }

    async fn prepare(self, context: &CallContext<'_>) -> Result<FileListing, Refusal> {
        let start = context.workspace.locate(self.path.as_deref().unwrap_or("."))?;
        Ok(FileListing { start, glob: self.glob })
    }
}

impl Action for FileListing {
    /// A list shows names only, so the rules about reading do not count.
    fn judge(&self, tool: &str, context: &CallContext) -> Judgement {
        context.rules.judge(tool, &[Subject::File(context.workspace.subject(&self.start))])
    }

    fn reach(&self, _: &CallContext) -> Reach {
        Reach::Reads
    }

    fn preview(&self) -> Preview {
        Preview::plain(self.start.absolute_text())
    }

    fn offers(&self, tool: &str, _: &Judgement, _: &CallContext) -> Offers {
        Offers::of_reading(tool, &self.start)
    }

    fn run<'a>(self: Box<Self>, context: &'a CallContext) -> Running<'a> {
        Box::pin(context.read_in_background(move |workspace, _| self.list(workspace).map(ToolOutput::ok)))
    }
}

impl FileListing {
    fn list(&self, workspace: &Workspace) -> Result<String> {
        let mut found = String::new();
        let wanted = walk::Wanted::new(&self.start.absolute, self.glob.as_deref())?;
        let entries = walk::under(&self.start.absolute, workspace)?.sort_by_file_name(Ord::cmp).build();
        for file in entries.flatten().filter(|entry| wanted.has(entry)) {
            writeln!(found, "{}", walk::shown_path(file.path(), workspace).display())?;
            if let Some(clipped) = walk::clipped_if_full(&found) {
                return Ok(clipped);
            }
        }
        Ok(if found.is_empty() { walk::NOTHING_FOUND.into() } else { found })
    }
}
