//! grep: the lines that match, in the files that may be read.

use std::fmt::Write;
use std::path::Path;

use anyhow::Result;
use regex::Regex;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::tool::action::{Action, Running};
use crate::tool::clip::{LARGEST_OUTPUT, start_of};
use crate::tool::context::CallContext;
use crate::tool::definition::{Tool, glob_schema, object_schema, path_schema, string_schema};
use crate::tool::host::Preview;
use crate::tool::output::ToolOutput;
use crate::tool::permission::{Judgement, Rules, Verdict};
use crate::tool::refusal::Refusal;
use crate::tool::seen::Seen;
use crate::tool::walk;
use crate::tool::workspace::{LARGEST_READ, Place, Workspace};
use crate::words;

/// In bytes. One line of minified code could otherwise fill the result.
const LONGEST_SHOWN_LINE: usize = 300;

#[derive(Deserialize)]
pub struct Grep {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
}

pub struct Search {
    pattern: Regex,
    start: Place,
    glob: Option<String>,
}

impl Tool for Grep {
    const NAME: &str = "grep";
    const TOOLSET: &str = "read";
    const DESCRIPTION: &str = "Find the lines that match a regular expression.";
    const IS_READ_ONLY: bool = true;

    type Action = Search;

    fn parameters() -> Value {
        let properties = json!({
            "pattern": string_schema("The regular expression"),
            "path": path_schema(),
            "glob": glob_schema(),
        });
        object_schema(properties, &["pattern"])
    }

    async fn prepare(self, context: &CallContext<'_>) -> Result<Search, Refusal> {
        let start = context.workspace.locate(self.path.as_deref().unwrap_or("."))?;
        let pattern = Regex::new(&self.pattern).map_err(Refusal::invalid_arguments)?;
        Ok(Search { pattern, start, glob: self.glob })
    }
}

impl Action for Search {
    fn judge(&self, tool: &str, context: &CallContext) -> Judgement {
        context.workspace.judge_reading(tool, &self.start, context.rules)
    }

    fn preview(&self) -> Preview {
        Preview::plain(self.start.absolute_text())
    }

    fn approval_limit(&self, _: &Judgement) -> Option<String> {
        Some(self.start.absolute_text())
    }

    fn run<'a>(self: Box<Self>, context: &'a CallContext) -> Running<'a> {
        Box::pin(context.read_in_background(move |workspace, rules| self.search(workspace, rules)))
    }
}

impl Search {
    fn search(&self, workspace: &Workspace, rules: &Rules) -> Result<ToolOutput> {
        // The approval for a folder covers the files in it that would ask for the same reason, and no others.
        let approved = workspace.may_read(&self.start, rules).judgement;
        let may_search = |place: &Place| {
            let judgement = workspace.may_read(place, rules).judgement;
            let is_covered = judgement.has_same_reason_as(&approved) && place.is_secret == self.start.is_secret;
            judgement.verdict == Verdict::Allow || is_covered
        };
        let mut found = String::new();
        let mut seen = Seen::default();
        let mut withheld = 0;
        for file in walk::files_under(&self.start.absolute, self.glob.as_deref(), workspace)? {
            let place = workspace.place(file.path().into(), false);
            let is_the_approved_file = file.depth() == 0;
            if !is_the_approved_file && !may_search(&place) {
                withheld += 1;
                continue;
            }
            let bytes = workspace.read(&place, LARGEST_READ).unwrap_or_default();
            let matches = self.matching_lines(walk::shown_path(&file, workspace), &bytes)?;
            if !matches.is_empty()
                && let Some(inside) = &place.inside
            {
                seen.add_partly(&inside.to_string_lossy(), &bytes);
            }
            found.push_str(&matches);
            if let Some(clipped) = walk::clipped_if_full(&found) {
                return Ok(ToolOutput::ok(clipped).showing(seen));
            }
        }
        if found.is_empty() {
            found.push_str(walk::NOTHING_FOUND);
        }
        if withheld > 0 {
            write!(found, "[not searched: {} that may not be read unasked]", words::count(withheld, "file"))?;
        }
        Ok(ToolOutput::ok(found).showing(seen))
    }

    fn matching_lines(&self, name: &Path, content: &[u8]) -> Result<String> {
        let mut matches = String::new();
        let is_binary = content.contains(&0);
        if is_binary {
            return Ok(matches);
        }
        for (number, line) in (1..).zip(String::from_utf8_lossy(content).lines()) {
            if !self.pattern.is_match(line) {
                continue;
            }
            let shown = start_of(line, LONGEST_SHOWN_LINE);
            let ellipsis = if shown.len() < line.len() { "…" } else { "" };
            writeln!(matches, "{}:{number}:{shown}{ellipsis}", name.display())?;
            if matches.len() > LARGEST_OUTPUT {
                break;
            }
        }
        Ok(matches)
    }
}
