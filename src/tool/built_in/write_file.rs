//! write_file: the whole text of one file.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::tool::context::CallContext;
use crate::tool::definition::{Tool, object_schema, path_schema, string_schema};
use crate::tool::edit::{self, Edit};
use crate::tool::line_ends;
use crate::tool::refusal::Refusal;

#[derive(Deserialize)]
pub struct WriteFile {
    path: String,
    content: String,
}

impl Tool for WriteFile {
    const NAME: &str = "write_file";
    const TOOLSET: &str = edit::TOOLSET;
    const DESCRIPTION: &str = "Create a file, or replace all of it.";

    type Action = Edit;

    fn parameters() -> Value {
        let properties = json!({"path": path_schema(), "content": string_schema("The whole new text")});
        object_schema(properties, &["path", "content"])
    }

    async fn prepare(self, context: &CallContext<'_>) -> Result<Edit, Refusal> {
        let mut write = context.workspace.unchanged(&self.path)?;
        write.after = Some(line_ends::like(write.before.as_deref().unwrap_or_default(), &self.content));
        let named = vec![context.workspace.locate(&self.path)?];
        let replaced = named.clone();
        Edit::new(vec![write], named, &replaced, context)
    }
}
