//! list_files: the names under a folder.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::tool::action::{Action, Effect, Running};
use crate::tool::clip::LARGEST_OUTPUT;
use crate::tool::context::CallContext;
use crate::tool::definition::{Tool, glob_schema, object_schema, path_schema};
use crate::tool::host::{Offers, Preview};
use crate::tool::output::ToolOutput;
use crate::tool::permission::{Judgement, Subject};
use crate::tool::refusal::Refusal;
use crate::tool::walk::{self, WalkScope};
use crate::tool::workspace::Workspace;

#[derive(Deserialize)]
pub struct ListFiles {
    path: Option<String>,
    glob: Option<String>,
}

pub struct FileListing(WalkScope);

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
        Ok(FileListing(WalkScope::new(self.path.as_deref(), self.glob.as_deref(), &context.workspace)?))
    }
}

impl Action for FileListing {
    /// A list shows names only, so the rules about reading do not count.
    fn judge(&self, tool: &str, context: &CallContext) -> Judgement {
        context.rules.judge(tool, &[Subject::File(context.workspace.subject(&self.0.start))])
    }

    fn effect(&self, _: &CallContext) -> Effect {
        Effect::Reads
    }

    fn preview(&self) -> Preview {
        Preview::plain(self.0.start.absolute_text())
    }

    fn offers(&self, tool: &str, _: &Judgement, _: &CallContext) -> Offers {
        Offers::of_reading(tool, &self.0.start)
    }

    fn run<'a>(self: Box<Self>, context: &'a CallContext) -> Running<'a> {
        Box::pin(async move {
            let tracked = self.0.tracked_but_ignored(&context.workspace).await;
            context.read_in_background(move |workspace, _| self.list(tracked, workspace).map(ToolOutput::ok)).await
        })
    }
}

impl FileListing {
    /// `files` are listed along with those that the walk finds.
    fn list(&self, mut files: BTreeSet<PathBuf>, workspace: &Workspace) -> Result<String> {
        let line = |file: &PathBuf| format!("{}\n", walk::shown_path(file, workspace).display());
        let entries = self.0.walk(workspace)?.sort_by_file_name(Ord::cmp).build();
        let mut bytes = 0;
        for file in entries.flatten().filter(|entry| self.0.has(entry)).map(|entry| entry.into_path()) {
            bytes += line(&file).len();
            files.insert(file);
            if bytes > LARGEST_OUTPUT {
                break;
            }
        }
        let found: String = files.iter().map(line).collect();
        Ok(if found.is_empty() { walk::NOTHING_FOUND.into() } else { walk::clipped_if_full(&found).unwrap_or(found) })
    }
}
