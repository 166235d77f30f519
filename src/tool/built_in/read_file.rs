//! read_file: some or all lines of a text file.

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::files;
use crate::tool::action::{Action, Running};
use crate::tool::clip::{LARGEST_OUTPUT, start_of};
use crate::tool::context::CallContext;
use crate::tool::definition::{Tool, integer_schema, object_schema, path_schema};
use crate::tool::host::Preview;
use crate::tool::output::ToolOutput;
use crate::tool::permission::Judgement;
use crate::tool::refusal::Refusal;
use crate::tool::seen::Seen;
use crate::tool::workspace::{LARGEST_READ, Place, Workspace};

#[derive(Deserialize)]
pub struct ReadFile {
    path: String,
    offset: Option<usize>,
    limit: Option<usize>,
}

pub struct Reading {
    file: Place,
    skipped_lines: usize,
    most_lines: usize,
}

impl Tool for ReadFile {
    const NAME: &str = "read_file";
    const TOOLSET: &str = "read";
    const DESCRIPTION: &str = "Read a text file.";
    const IS_READ_ONLY: bool = true;

    type Action = Reading;

    fn parameters() -> Value {
        let properties = json!({
            "path": path_schema(),
            "offset": integer_schema("The first line to read, from 1"),
            "limit": integer_schema("How many lines to read"),
        });
        object_schema(properties, &["path"])
    }

    async fn prepare(self, context: &CallContext<'_>) -> Result<Reading, Refusal> {
        Ok(Reading {
            file: context.workspace.locate(&self.path)?,
            skipped_lines: self.offset.unwrap_or(1).saturating_sub(1),
            most_lines: self.limit.filter(|limit| *limit > 0).unwrap_or(usize::MAX),
        })
    }
}

impl Action for Reading {
    fn judge(&self, tool: &str, context: &CallContext) -> Judgement {
        context.workspace.judge_reading(tool, &self.file, context.rules)
    }

    fn preview(&self) -> Preview {
        Preview::plain(self.file.absolute_text())
    }

    fn approval_limit(&self, _: &Judgement) -> Option<String> {
        Some(self.file.absolute_text())
    }

    fn run<'a>(self: Box<Self>, context: &'a CallContext) -> Running<'a> {
        Box::pin(context.read_in_background(move |workspace, _| self.read(workspace)))
    }
}

impl Reading {
    fn read(&self, workspace: &Workspace) -> Result<ToolOutput> {
        let bytes = workspace.read(&self.file, LARGEST_READ)?;
        let text = files::decode(&bytes)?;
        let mut shown: String = text.split_inclusive('\n').skip(self.skipped_lines).take(self.most_lines).collect();
        if shown.len() > LARGEST_OUTPUT {
            shown = self.clipped(&shown, text.lines().count());
        }
        let mut seen = Seen::default();
        if let Some(inside) = &self.file.inside {
            if shown == text {
                seen.add(&inside.to_string_lossy(), &bytes);
            } else {
                seen.add_partly(&inside.to_string_lossy(), &bytes);
            }
        }
        Ok(ToolOutput::ok(shown).showing(seen))
    }

    fn clipped(&self, wanted: &str, lines_in_file: usize) -> String {
        let start = start_of(wanted, LARGEST_OUTPUT);
        let whole_lines = start.matches('\n').count();
        let line = self.skipped_lines + whole_lines + 1;
        let advice = if whole_lines > 0 { "read on with offset" } else { "the line is too long to read whole" };
        format!("{start}\n[output clipped in line {line} of {lines_in_file}; {advice}]")
    }
}
