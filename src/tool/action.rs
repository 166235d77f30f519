//! A call, checked and made concrete, so that what a user approves is exactly what runs.

use anyhow::{Context, anyhow};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Read, Rules, Subject, Verdict, Workspace, patch};
use crate::session::{Call, FileWrite, Outcome, PlanStep, one_line};

pub enum Action {
    Read(Read),
    Write(Vec<FileWrite>),
    Shell(String),
    Plan(Vec<PlanStep>),
    Delegate(String),
    Mcp { server: String, tool: String, arguments: Map<String, Value> },
}

/// Why a call did not run.
#[derive(Debug)]
pub struct Refusal {
    pub outcome: Outcome,
    pub reason: String,
}

impl Refusal {
    pub fn new(outcome: Outcome, reason: impl Into<String>) -> Self {
        Self { outcome, reason: reason.into() }
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.reason)
    }
}

impl std::error::Error for Refusal {}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        Self::new(
            error.downcast_ref::<Refusal>().map_or(Outcome::Error, |refusal| refusal.outcome),
            format!("{error:#}"),
        )
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Asked {
    ReadFile {
        path: String,
        offset: Option<usize>,
        limit: Option<usize>,
    },
    ListFiles {
        path: Option<String>,
        glob: Option<String>,
    },
    Grep {
        pattern: String,
        path: Option<String>,
        glob: Option<String>,
    },
    WriteFile {
        path: String,
        content: String,
    },
    ApplyPatch {
        #[serde(alias = "input")]
        patch: String,
    },
    Shell {
        command: String,
    },
    UpdatePlan {
        plan: Vec<PlanStep>,
    },
    Delegate {
        task: String,
    },
}

fn invalid(error: impl std::fmt::Display) -> Refusal {
    Refusal::new(Outcome::InvalidArguments, error.to_string())
}

impl Action {
    pub fn built_in(call: &Call, workspace: &Workspace, rules: &Rules) -> Result<Self, Refusal> {
        let arguments: Map<String, Value> = serde_json::from_str(&call.arguments).map_err(invalid)?;
        let place = |path: Option<String>| workspace.locate(path.as_deref().unwrap_or("."));
        Ok(match serde_json::from_value(serde_json::json!({&call.name: arguments})).map_err(invalid)? {
            Asked::ReadFile { path, offset, limit } => {
                Action::Read(Read::file(workspace.locate(&path)?, offset, limit))
            }
            Asked::ListFiles { path, glob } => Action::Read(Read::walk(place(path)?, glob, None)),
            Asked::Grep { pattern, path, glob } => {
                Action::Read(Read::walk(place(path)?, glob, Some(regex::Regex::new(&pattern).map_err(invalid)?)))
            }
            Asked::WriteFile { path, content } => {
                Action::Write(vec![FileWrite { after: Some(content), ..workspace.unchanged(&path)? }])
            }
            Asked::ApplyPatch { patch } => {
                let sections = patch::parse(&patch).map_err(invalid)?;
                Action::Write(patch::plan(sections, workspace, rules).context("the patch does not apply")?)
            }
            Asked::Shell { command } if command.trim().is_empty() || command.contains('\0') => {
                return Err(invalid("the command is empty or holds a NUL"));
            }
            Asked::Shell { command } => Action::Shell(command),
            Asked::UpdatePlan { plan } => Action::Plan(plan),
            Asked::Delegate { task } if task.trim().is_empty() => return Err(invalid("the task is empty")),
            Asked::Delegate { task } => Action::Delegate(task),
        })
    }

    pub fn mcp(call: &Call, server: &str, tool: &str, schema: &Value) -> Result<Self, Refusal> {
        let arguments: Map<String, Value> = serde_json::from_str(&call.arguments).map_err(invalid)?;
        let mut required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        match required.find(|name| !arguments.contains_key(*name)) {
            Some(name) => Err(invalid(anyhow!("missing field `{name}`"))),
            None => Ok(Action::Mcp { server: server.into(), tool: tool.into(), arguments }),
        }
    }

    /// What the rules judge.
    pub fn subjects(&self, workspace: &Workspace) -> Vec<Subject> {
        match self {
            Action::Read(read) => vec![workspace.subject(&read.place)],
            Action::Write(writes) => {
                let places = writes.iter().map(|write| workspace.place(workspace.root.join(&write.path)));
                places.map(|place| Subject { default: Verdict::Ask, ..workspace.subject(&place) }).collect()
            }
            Action::Shell(command) => super::chain::subjects(command),
            Action::Plan(_) => vec![Subject::new("", Verdict::Allow)],
            Action::Delegate(task) => vec![Subject::new(task, Verdict::Allow)],
            Action::Mcp { arguments, .. } => {
                vec![Subject::new(&Value::from(arguments.clone()).to_string(), Verdict::Ask)]
            }
        }
    }

    /// What a user is shown before approving, and the language to highlight it as.
    pub fn exhibit(&self) -> (String, &'static str) {
        match self {
            Action::Read(read) => (read.place.absolute.display().to_string(), ""),
            Action::Write(writes) => (writes.iter().map(diff).collect(), "diff"),
            Action::Shell(command) => (command.clone(), "sh"),
            Action::Plan(plan) => (crate::session::plan_text(plan), ""),
            Action::Delegate(task) => (task.clone(), ""),
            Action::Mcp { arguments, .. } => (format!("{:#}", Value::from(arguments.clone())), "json"),
        }
    }

    /// What "for this session" covers besides the tool: one command or path, or else every call.
    pub fn grant(&self) -> Option<String> {
        matches!(self, Action::Read(_) | Action::Shell(_)).then(|| self.exhibit().0)
    }
}

pub fn diff(write: &FileWrite) -> String {
    let name = |side: &str, text: &Option<String>| {
        if text.is_some() { format!("{side}/{}", write.path) } else { "/dev/null".into() }
    };
    let mut options = diffy::DiffOptions::new();
    options.set_original_filename(name("a", &write.before)).set_modified_filename(name("b", &write.after));
    options
        .create_patch(write.before.as_deref().unwrap_or_default(), write.after.as_deref().unwrap_or_default())
        .to_string()
}

/// A call on one line.
pub fn summary(call: &Call) -> String {
    let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    let patched = arguments["patch"].as_str().and_then(|text| patch::parse(text).ok());
    let patched =
        patched.map(|sections| sections.into_iter().map(|section| section.path).collect::<Vec<_>>().join(" "));
    let main = ["command", "pattern", "path", "task"].iter().find_map(|key| arguments[key].as_str());
    one_line(&format!("{} {}", call.name, main.or(patched.as_deref()).unwrap_or(&call.arguments)), 100)
}
