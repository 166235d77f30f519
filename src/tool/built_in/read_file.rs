//! read_file: some or all lines of a text file, or an image.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::format::picture;
use crate::format::words;
use crate::os::files;
use crate::session::Part;
use crate::tool::action::{Action, Effect, Running};
use crate::tool::clip::{LARGEST_OUTPUT, start_of};
use crate::tool::context::CallContext;
use crate::tool::definition::{Tool, boolean_schema, integer_schema, object_schema, path_schema};
use crate::tool::host::{Offers, Preview};
use crate::tool::instructions;
use crate::tool::mask::Mask;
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
    numbers: Option<bool>,
}

pub struct ReadCall {
    file: Place,
    skipped_lines: usize,
    most_lines: usize,
    has_numbers: bool,
}

impl Tool for ReadFile {
    const NAME: &str = "read_file";
    const TOOLSET: &str = "read";
    const DESCRIPTION: &str = "Read a text file, or look at an image.";
    const IS_READ_ONLY: bool = true;

    type Action = ReadCall;

    fn parameters() -> Value {
        let properties = json!({
            "path": path_schema(),
            "offset": integer_schema("The first line to read, from 1"),
            "limit": integer_schema("How many lines to read"),
            "numbers": boolean_schema("Start each line with its number and a tab"),
        });
        object_schema(properties, &["path"])
    }

    async fn prepare(self, context: &CallContext<'_>) -> Result<ReadCall, Refusal> {
        Ok(ReadCall {
            file: context.workspace.locate(&self.path)?,
            skipped_lines: self.offset.unwrap_or(1).saturating_sub(1),
            most_lines: self.limit.filter(|limit| *limit > 0).unwrap_or(usize::MAX),
            has_numbers: self.numbers == Some(true),
        })
    }
}

impl Action for ReadCall {
    fn judge(&self, tool: &str, context: &CallContext) -> Judgement {
        context.workspace.judge_reading(tool, &self.file, context.rules)
    }

    fn effect(&self, _: &CallContext) -> Effect {
        Effect::Reads
    }

    fn preview(&self) -> Preview {
        Preview::plain(self.file.absolute_text())
    }

    fn offers(&self, tool: &str, _: &Judgement, _: &CallContext) -> Offers {
        Offers::of_reading(tool, &self.file)
    }

    fn run<'a>(self: Box<Self>, context: &'a CallContext) -> Running<'a> {
        Box::pin(async move {
            let file = self.file.clone();
            let mask = context.mask.for_file(file.is_secret);
            let mut output = context.read_in_background(move |workspace, _| self.read(workspace, &mask)).await?;
            output.attachments.extend(instructions::of_folders(&[file], context));
            Ok(output)
        })
    }
}

impl ReadCall {
    fn read(&self, workspace: &Workspace, mask: &Mask) -> Result<ToolOutput> {
        let bytes = workspace.read(&self.file, LARGEST_READ)?;
        if let Some(media_type) = picture::media_type(&bytes) {
            let name = workspace.named(&self.file.absolute).to_string_lossy();
            let image = picture::within_limits(&name, &bytes, media_type).context("the image cannot be read")?;
            let mut output = ToolOutput::ok(format!("The image {name} follows."));
            output.attachments.push(Part::Image(image.into()));
            return Ok(output);
        }
        let text = mask.apply(files::decode(&bytes)?.into());
        let line_count = text.lines().count();
        ensure!(self.skipped_lines < line_count.max(1), "the file has only {}", words::count(line_count, "line"));
        let mut shown = self.wanted_lines(&text);
        let is_whole = self.skipped_lines == 0 && self.most_lines >= line_count && shown.len() <= LARGEST_OUTPUT;
        if shown.len() > LARGEST_OUTPUT {
            shown = self.clipped(&shown, line_count);
        }
        let mut seen = Seen::default();
        if let Some(inside) = &self.file.inside {
            if is_whole {
                seen.add(&inside.to_string_lossy(), &bytes);
            } else {
                seen.add_partly(&inside.to_string_lossy(), &bytes);
            }
        }
        Ok(ToolOutput::ok(shown).showing(seen).allowed_whole(self.file.is_secret))
    }

    /// It stops once they are more than a result may hold.
    fn wanted_lines(&self, text: &str) -> String {
        let mut shown = String::new();
        for (number, line) in (1..).zip(text.split_inclusive('\n')).skip(self.skipped_lines).take(self.most_lines) {
            if self.has_numbers {
                shown += &format!("{number}\t");
            }
            shown += line;
            if shown.len() > LARGEST_OUTPUT {
                break;
            }
        }
        shown
    }

    fn clipped(&self, wanted: &str, lines_in_file: usize) -> String {
        let start = start_of(wanted, LARGEST_OUTPUT);
        let whole_lines = start.matches('\n').count();
        let line = self.skipped_lines + whole_lines + 1;
        let advice = if whole_lines > 0 { "read on with offset" } else { "the line is too long to read whole" };
        format!("{start}\n[output clipped in line {line} of {lines_in_file}; {advice}]")
    }
}
