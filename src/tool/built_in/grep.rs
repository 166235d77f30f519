//! grep: the lines that match, in the files that may be read.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::tool::action::{Action, Effect, Running};
use crate::tool::context::CallContext;
use crate::tool::definition::{
    Tool, boolean_schema, glob_schema, integer_schema, object_schema, path_schema, string_schema,
};
use crate::tool::host::{Offers, Preview};
use crate::tool::permission::Judgement;
use crate::tool::refusal::Refusal;
use crate::tool::search::{SearchOptions, TextSearch};
use crate::tool::walk::WalkScope;

/// More is better read with read_file.
const MOST_CONTEXT: usize = 100;

#[derive(Deserialize)]
pub struct Grep {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
    context: Option<usize>,
    files_only: Option<bool>,
    limit: Option<usize>,
    ignore_case: Option<bool>,
    output_mode: Option<OutputMode>,
}

/// Another tool's way to say `files_only`.
#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum OutputMode {
    Content,
    FilesWithMatches,
}

impl Tool for Grep {
    const NAME: &str = "grep";
    const TOOLSET: &str = "read";
    const DESCRIPTION: &str = "Find the lines that match a regular expression.";
    const IS_READ_ONLY: bool = true;
    const OTHER_ARGUMENTS: &[&str] = &["ignore_case", "output_mode"];

    type Action = TextSearch;

    fn parameters() -> Value {
        let properties = json!({
            "pattern": string_schema("The regular expression; (?i) at its start ignores case"),
            "path": path_schema(),
            "glob": glob_schema(),
            "context": integer_schema("Lines to show before and after each match"),
            "files_only": boolean_schema("List only the files that match"),
            "limit": integer_schema("The most matches or files to show"),
        });
        object_schema(properties, &["pattern"])
    }

    async fn prepare(self, context: &CallContext<'_>) -> Result<TextSearch, Refusal> {
        let scope = WalkScope::new(self.path.as_deref(), self.glob.as_deref(), &context.workspace)?;
        let options = SearchOptions {
            context: self.context.unwrap_or(0).min(MOST_CONTEXT),
            files_only: self.files_only == Some(true) || self.output_mode == Some(OutputMode::FilesWithMatches),
            limit: self.limit.filter(|limit| *limit > 0).unwrap_or(usize::MAX),
            ignores_case: self.ignore_case == Some(true),
        };
        let mask = context.mask.for_file(scope.start.is_secret);
        TextSearch::new(&self.pattern, scope, options, mask).map_err(Refusal::invalid_arguments)
    }
}

impl Action for TextSearch {
    fn judge(&self, tool: &str, context: &CallContext) -> Judgement {
        context.workspace.judge_reading(tool, &self.scope.start, context.rules)
    }

    fn effect(&self, _: &CallContext) -> Effect {
        Effect::Reads
    }

    fn preview(&self) -> Preview {
        Preview::plain(self.scope.start.absolute_text())
    }

    fn offers(&self, tool: &str, _: &Judgement, _: &CallContext) -> Offers {
        Offers::of_reading(tool, &self.scope.start)
    }

    fn run<'a>(self: Box<Self>, context: &'a CallContext) -> Running<'a> {
        Box::pin(async move {
            let tracked = self.scope.tracked_but_ignored(&context.workspace).await;
            context.read_in_background(move |workspace, rules| self.find(&tracked, workspace, rules)).await
        })
    }
}
