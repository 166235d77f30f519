//! A call, checked and made concrete, so that what a user approves is exactly what runs.

use anyhow::anyhow;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::subject::Subject;
use super::{Edit, Judgement, Place, Read, Rules, Verdict, Workspace, patch, shell};
use crate::session::{Call, FileWrite, Outcome, PlanStep, one_line};

pub enum Action {
    Read(Read),
    Write(Edit),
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

impl Asked {
    fn parse(call: &Call) -> Result<Self, Refusal> {
        let arguments: Map<String, Value> = serde_json::from_str(&call.arguments).map_err(invalid)?;
        serde_json::from_value(serde_json::json!({&call.name: arguments})).map_err(invalid)
    }
}

/// The files that must be read to make an [`Action`] of this call, if it is a patch.
pub fn files_read_by_patch(call: &Call, workspace: &Workspace) -> Result<Vec<Place>, Refusal> {
    let Asked::ApplyPatch { patch } = Asked::parse(call)? else { return Ok(Vec::new()) };
    let mut places = Vec::new();
    for section in patch::parse(&patch).map_err(invalid)?.iter().filter(|section| section.reads_its_file()) {
        let place = workspace.locate(&section.path)?;
        // A file outside is refused without a look.
        if place.inside.is_some() && places.iter().all(|known: &Place| known.absolute != place.absolute) {
            places.push(place);
        }
    }
    Ok(places)
}

impl Action {
    pub fn built_in(call: &Call, workspace: &Workspace) -> Result<Self, Refusal> {
        let place = |path: Option<String>| workspace.locate(path.as_deref().unwrap_or("."));
        Ok(match Asked::parse(call)? {
            Asked::ReadFile { path, offset, limit } => {
                Action::Read(Read::file(workspace.locate(&path)?, offset, limit))
            }
            Asked::ListFiles { path, glob } => Action::Read(Read::walk(place(path)?, glob, None)),
            Asked::Grep { pattern, path, glob } => {
                Action::Read(Read::walk(place(path)?, glob, Some(regex::Regex::new(&pattern).map_err(invalid)?)))
            }
            Asked::WriteFile { path, content } => Action::Write(Edit::of_whole_file(&path, &content, workspace)?),
            Asked::ApplyPatch { patch } => {
                let sections = patch::parse(&patch).map_err(invalid)?;
                Action::Write(Edit::of_patch(sections, workspace)?)
            }
            Asked::Shell { command } if command.trim().is_empty() || command.contains('\0') => {
                return Err(invalid("the command is empty or holds a NUL"));
            }
            Asked::Shell { command } if command.len() >= shell::LONGEST_LINE => {
                return Err(invalid(format!("a command must be shorter than {} KiB", shell::LONGEST_LINE >> 10)));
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

    /// What the rules say of this call of `tool`.
    pub fn judge(&self, tool: &str, workspace: &Workspace, rules: &Rules) -> Judgement {
        let text = |text: String, default| vec![Subject::Text { text, default }];
        let subjects = match self {
            Action::Read(read) => return read.judge(tool, workspace, rules),
            Action::Write(edit) => edit.subjects(workspace),
            Action::Shell(line) if rules.have_pattern_for(tool) => {
                shell::commands(line).into_iter().map(Subject::Command).collect()
            }
            Action::Shell(line) => text(line.clone(), Verdict::Ask),
            Action::Plan(_) => text(String::new(), Verdict::Allow),
            Action::Delegate(task) => text(task.clone(), Verdict::Allow),
            Action::Mcp { arguments, .. } => text(Value::from(arguments.clone()).to_string(), Verdict::Ask),
        };
        rules.judge(tool, &subjects)
    }

    /// What a user is shown before approving, and the language to highlight it as.
    pub fn exhibit(&self) -> (String, &'static str) {
        match self {
            Action::Read(read) => (read.place.absolute.display().to_string(), ""),
            Action::Write(edit) => (edit.writes.iter().map(diff).collect(), "diff"),
            Action::Shell(command) => (command.clone(), "sh"),
            Action::Plan(plan) => (crate::session::plan_text(plan), ""),
            Action::Delegate(task) => (task.clone(), ""),
            Action::Mcp { arguments, .. } => (format!("{:#}", Value::from(arguments.clone())), "json"),
        }
    }

    /// The command or the paths, for an approval that covers these alone.
    pub fn target(&self) -> String {
        match self {
            Action::Write(edit) => edit.writes.iter().map(|write| write.path.as_str()).collect::<Vec<_>>().join(" "),
            _ => self.exhibit().0,
        }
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
