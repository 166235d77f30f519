//! apply_patch: changes to several files, made together or not at all.

use anyhow::Context;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::tool::context::CallContext;
use crate::tool::definition::{Tool, object_schema, string_schema};
use crate::tool::edit::{self, Edit, approve_reading};
use crate::tool::patch::{self, Section};
use crate::tool::refusal::Refusal;
use crate::tool::workspace::{Place, Workspace};

#[derive(Deserialize)]
pub struct ApplyPatch {
    patch: String,
}

impl Tool for ApplyPatch {
    const NAME: &str = "apply_patch";
    const TOOLSET: &str = edit::TOOLSET;
    const DESCRIPTION: &str = "Change files. Either every section applies or none does. \
         Give a unified diff, or this form:\n\
         *** Begin Patch\n*** Update File: PATH\n@@\n unchanged line\n-old line\n+new line\n\
         *** Add File: PATH\n+line\n*** Delete File: PATH\n*** End Patch";

    type Action = Edit;

    fn parameters() -> Value {
        let patch = string_schema("The patch, with enough unchanged lines to make each place unique");
        object_schema(json!({"patch": patch}), &["patch"])
    }

    async fn prepare(self, context: &CallContext<'_>) -> Result<Edit, Refusal> {
        let workspace = &context.workspace;
        let sections = patch::parse(&self.patch).map_err(Refusal::invalid_arguments)?;
        for file in files_to_read(&sections, workspace)? {
            approve_reading(Self::NAME, &file, context).await?;
        }
        let mut named = Vec::new();
        let mut deleted = Vec::new();
        for section in &sections {
            for path in section.paths() {
                named.push(workspace.locate(path)?);
            }
            if section.deletes_its_file() {
                deleted.push(workspace.locate(&section.path)?);
            }
        }
        let writes = patch::plan(sections, workspace).context("the patch does not apply")?;
        Edit::new(writes, named, &deleted, context)
    }
}

fn files_to_read(sections: &[Section], workspace: &Workspace) -> Result<Vec<Place>, Refusal> {
    let mut files: Vec<Place> = Vec::new();
    for section in sections.iter().filter(|section| section.reads_its_file()) {
        let file = workspace.locate(&section.path)?;
        if files.iter().all(|known| known.absolute != file.absolute) {
            files.push(file);
        }
    }
    Ok(files)
}
