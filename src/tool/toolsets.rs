//! The built-in tools, as a model is told of them.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::session::{ToolSpec, Tools};
use crate::words;

pub struct Toolset {
    pub name: &'static str,
    pub tools: &'static [&'static str],
}

pub const TOOLSETS: [Toolset; 5] = [
    Toolset { name: "read", tools: &["read_file", "list_files", "grep"] },
    Toolset { name: "edit", tools: &["write_file", "apply_patch"] },
    Toolset { name: "shell", tools: &["shell"] },
    Toolset { name: "plan", tools: &["update_plan"] },
    Toolset { name: "delegate", tools: &["delegate"] },
];

pub fn toolset(name: &str) -> Result<&'static Toolset> {
    let found = TOOLSETS.iter().find(|toolset| toolset.name.eq_ignore_ascii_case(name));
    found.with_context(|| words::unknown("toolset", name, TOOLSETS.map(|toolset| toolset.name)))
}

/// The loaded built-in tools, always in one order, so that loading order cannot spoil a cache.
pub fn specs(tools: &Tools) -> Vec<ToolSpec> {
    let loaded = |toolset: &'static Toolset| {
        let selection = tools.toolsets.get(toolset.name);
        toolset
            .tools
            .iter()
            .filter(move |name| selection.is_some_and(|only| only.as_ref().is_none_or(|only| only.contains(**name))))
    };
    TOOLSETS.iter().flat_map(loaded).map(|name| spec(name)).collect()
}

fn spec(name: &str) -> ToolSpec {
    let string = |description: &str| json!({"type": "string", "description": description});
    let integer = |description: &str| json!({"type": "integer", "description": description});
    let path = || string("Relative to the working folder");
    let (description, properties, required): (&str, Value, &[&str]) = match name {
        "read_file" => (
            "Read a text file.",
            json!({"path": path(), "offset": integer("The first line to read, from 1"), "limit": integer("How many lines to read")}),
            &["path"],
        ),
        "list_files" => (
            "List the files under a folder, leaving out what git ignores.",
            json!({"path": path(), "glob": string("Only files that match, such as *.rs")}),
            &[],
        ),
        "grep" => (
            "Find the lines that match a regular expression.",
            json!({"pattern": string("The regular expression"), "path": path(), "glob": string("Only files that match, such as *.rs")}),
            &["pattern"],
        ),
        "write_file" => (
            "Create a file, or replace all of it.",
            json!({"path": path(), "content": string("The whole new text")}),
            &["path", "content"],
        ),
        "apply_patch" => (
            "Change files. Either every section applies or none does. Give a unified diff, or this form:\n\
             *** Begin Patch\n*** Update File: PATH\n@@\n unchanged line\n-old line\n+new line\n\
             *** Add File: PATH\n+line\n*** Delete File: PATH\n*** End Patch",
            json!({"patch": string("The patch, with enough unchanged lines to make each place unique")}),
            &["patch"],
        ),
        "shell" => (
            "Run a shell command in the working folder, and return its output. It has no input, may be unable to \
             reach the network, and can write only to the project and /tmp.",
            json!({"command": string("The command line")}),
            &["command"],
        ),
        "update_plan" => {
            let status = json!({"type": "string", "enum": ["pending", "in_progress", "completed"]});
            let step = json!({"type": "object", "properties": {"step": {"type": "string"}, "status": status}, "required": ["step", "status"]});
            ("Replace the plan that the user sees.", json!({"plan": {"type": "array", "items": step}}), &["plan"])
        }
        _ => (
            "Give a task to a helper, which has your other tools but not this conversation. Returns its final reply.",
            json!({"task": string("The whole task, with all that the helper needs to know")}),
            &["task"],
        ),
    };
    ToolSpec {
        name: name.into(),
        description: description.into(),
        parameters: json!({"type": "object", "properties": properties, "required": required}),
    }
}
