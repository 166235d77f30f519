//! grep: the lines that match, in the files that may be read.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::tool::action::{Action, Reach, Running};
use crate::tool::context::CallContext;
use crate::tool::definition::{Tool, glob_schema, object_schema, path_schema, string_schema};
use crate::tool::host::{Offers, Preview};
use crate::tool::permission::Judgement;
use crate::tool::refusal::Refusal;
use crate::tool::search::Search;
use crate::tool::walk::Scope;

#[derive(Deserialize)]
pub struct Grep {
    pattern: String,
    path: Option<String>,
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
            "pattern": string_schema("The regular expression; (?i) at its start ignores case"),
            "path": path_schema(),
            "glob": glob_schema(),
        });
        object_schema(properties, &["pattern"])
    }

    async fn prepare(self, context: &CallContext<'_>) -> Result<Search, Refusal> {
        let scope = Scope::new(self.path.as_deref(), self.glob.as_deref(), &context.workspace)?;
        Search::new(&self.pattern, scope).map_err(Refusal::invalid_arguments)
    }
}

impl Action for Search {
    fn judge(&self, tool: &str, context: &CallContext) -> Judgement {
        context.workspace.judge_reading(tool, &self.scope.start, context.rules)
    }

    fn reach(&self, _: &CallContext) -> Reach {
        Reach::Reads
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
