//! shell: one command line, with the access that it declares.

mod named_files;
mod run;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use self::named_files::NamedFiles;
use crate::config::seconds;
use crate::preferences::permission_mode::{Access, PermissionMode};
use crate::session::{Call, one_line};
use crate::tool::action::{Action, Effect, Running};
use crate::tool::command_line::{self, Assessment, LineJudge};
use crate::tool::context::CallContext;
use crate::tool::definition::{Tool, boolean_schema, integer_schema, object_schema, path_schema, string_schema};
use crate::tool::host::{ApprovalTopic, Offers, Preview};
use crate::tool::output::ToolOutput;
use crate::tool::permission::{Judgement, Reason, Verdict};
use crate::tool::refusal::Refusal;
use crate::tool::sandbox::Isolation;
use crate::tool::workspace::Workspace;
use crate::tool::{instructions, mask};

/// The kernel passes no argument of 128 KiB to the shell, and a little is added to the line.
const LONGEST_LINE: usize = 127 << 10;
/// How much of a command names it, where its changes cannot be taken back.
const LONGEST_NAME: usize = 40;
/// More is likely meant as milliseconds.
const MOST_SECONDS: u32 = 3600;
const ACCESS_LEVELS: &str = "The least that works. read: any program, offline, writing only to /tmp; needs no approval. \
     write: also changes the project, except .git. network: also the network, as for installing packages. \
     outside: no sandbox; for git commands that change the repository or use a remote, Docker, or a server that the user will open";

#[derive(Deserialize)]
pub struct Shell {
    command: String,
    access: Option<Access>,
    workdir: Option<String>,
    timeout: Option<f64>,
    background: Option<bool>,
}

pub struct ShellCall {
    line: String,
    /// What it gets, which is all if there is no sandbox.
    access: Access,
    isolation: Isolation,
    folder: PathBuf,
    /// As the user is shown it.
    preview: String,
    time_limit: Duration,
    in_background: bool,
    assessment: Assessment,
}

impl Tool for Shell {
    const NAME: &str = "shell";
    const TOOLSET: &str = "shell";
    const DESCRIPTION: &str =
        "Run a shell command, which has no input, and return its output. What it leaves running ends with it.";

    type Action = ShellCall;

    fn parameters() -> Value {
        let properties = json!({
            "command": string_schema("The command line"),
            "access": {"type": "string", "enum": Access::ALL, "description": ACCESS_LEVELS},
            "workdir": path_schema(),
            "timeout": integer_schema("In seconds"),
            "background": boolean_schema("Let it go on as a job, such as a server"),
        });
        object_schema(properties, &["command", "access"])
    }

    async fn prepare(self, context: &CallContext<'_>) -> Result<ShellCall, Refusal> {
        let CallContext { workspace, config, sandboxing, .. } = context;
        self.check_line()?;
        let folder = self.folder(workspace)?;
        let in_background = self.background == Some(true);
        if in_background {
            context.shell.ensure_room_for_job()?;
        }
        let isolation = sandboxing.isolation(&config.sandbox, workspace);
        if let Some(advice) = sandboxing.take_advice(&isolation) {
            let risk = "There is no sandbox, so each command asks, and then runs with all your rights";
            context.host.notify(format!("{risk}. {advice}").into());
        }
        let access = match (&isolation, self.access.unwrap_or_default()) {
            (Isolation::Sandbox(_), Access::Network) if config.sandbox.network => Access::Write,
            (Isolation::Sandbox(_), declared) => declared,
            _ => Access::Outside,
        };
        if access == Access::Outside {
            context.refuse_in_copy("a command outside the sandbox")?;
        }
        if access != Access::Read {
            mask::refuse_placeholder(&self.command)?;
        }
        let mut preview = String::from(if in_background { "# in the background\n" } else { "" });
        if folder != workspace.cwd {
            preview += &format!("# in {}\n", workspace.as_shown(&folder).display());
        }
        Ok(ShellCall {
            time_limit: self.time_limit(config.limits.tool_seconds)?,
            assessment: assess(&self.command, access, &isolation, context).await,
            preview: preview + &self.command,
            line: self.command,
            access,
            isolation,
            folder,
            in_background,
        })
    }
}

/// The start of its command, if it is a call of this tool whose changes would be recorded.
pub fn writing_command(call: &Call) -> Option<String> {
    let shell: Shell = serde_json::from_str(&call.arguments).ok().filter(|_| call.name == Shell::NAME)?;
    (shell.access != Some(Access::Read) && shell.background != Some(true))
        .then(|| one_line(&shell.command, LONGEST_NAME))
}

/// Runs a command that the user has typed, with write access, and records nothing.
pub async fn run_check(command: &str, context: &CallContext<'_>) -> Result<ToolOutput> {
    let shell =
        Shell { command: command.into(), access: Some(Access::Write), workdir: None, timeout: None, background: None };
    let output = shell.prepare(context).await?.execute(context).await?;
    Ok(ToolOutput::new(output.outcome, context.mask.apply(output.text)))
}

async fn assess(line: &str, access: Access, isolation: &Isolation, context: &CallContext<'_>) -> Assessment {
    let CallContext { workspace, rules, prefixes, .. } = context;
    let of_shell_rules = if *isolation == Isolation::Off { Access::Outside } else { Access::Write };
    let mut assessment = LineJudge { access, of_shell_rules, rules, prefixes }.assess(line);
    if !assessment.judgement.asks_by_default() {
        return assessment;
    }
    if access > of_shell_rules {
        // A rule for a filter such as `tail` would let it read any file.
        let pattern = match &assessment.prefixes[..] {
            [prefix] if line.starts_with(prefix) => format!("{prefix}*"),
            _ => "PATTERN".into(),
        };
        assessment.judgement.reason = Reason::Access(access, pattern);
    } else if access == Access::Read && !context.sandboxing.guards_tracked_file(workspace, rules).await {
        assessment.judgement.verdict = Verdict::Allow;
    }
    assessment
}

impl Shell {
    fn check_line(&self) -> Result<(), Refusal> {
        if self.command.trim().is_empty() || self.command.contains('\0') {
            return Err(Refusal::invalid_arguments("the command is empty or holds a NUL"));
        }
        if self.command.len() >= LONGEST_LINE {
            return Err(Refusal::invalid_arguments(format!(
                "a command must be shorter than {} KiB",
                LONGEST_LINE >> 10
            )));
        }
        Ok(())
    }

    fn folder(&self, workspace: &Workspace) -> Result<PathBuf, Refusal> {
        let Some(typed) = self.workdir.as_deref().filter(|typed| !typed.is_empty()) else {
            return Ok(workspace.cwd.clone());
        };
        let place = workspace.locate(typed)?;
        if !place.is_folder || place.inside.is_none() {
            return Err(Refusal::invalid_arguments(format!("workdir: {typed} is no folder of the project")));
        }
        Ok(place.absolute)
    }

    fn time_limit(&self, usual_seconds: u32) -> Result<Duration, Refusal> {
        let most = MOST_SECONDS.max(usual_seconds);
        match self.timeout.filter(|given| *given != 0.0) {
            None if self.background == Some(true) => Ok(Duration::MAX),
            None => Ok(seconds(usual_seconds)),
            Some(given) if given > 0.0 && given <= most.into() => Ok(seconds(given.ceil() as u32)),
            Some(_) => Err(Refusal::invalid_arguments(format!("timeout is in seconds, from 1 to {most}"))),
        }
    }
}

impl Action for ShellCall {
    fn judge(&self, _: &str, _: &CallContext) -> Judgement {
        self.assessment.judgement.clone()
    }

    fn effect(&self, context: &CallContext) -> Effect {
        match self.access {
            Access::Read if context.mode != PermissionMode::Auto => Effect::Reads,
            Access::Read | Access::Write if !context.workspace.is_home => Effect::Project,
            _ => Effect::Anything,
        }
    }

    fn preview(&self) -> Preview {
        Preview { text: self.preview.clone(), language: "sh" }
    }

    fn approval_topic(&self) -> ApprovalTopic {
        ApprovalTopic::Command(self.access)
    }

    /// In the sandbox, the model could change what the same command runs outside it.
    fn takes_lasting_answer(&self) -> bool {
        self.access < Access::Outside || !matches!(self.isolation, Isolation::Sandbox(_))
    }

    fn rule_name<'a>(&self, tool: &'a str) -> &'a str {
        if self.isolation == Isolation::Off { tool } else { self.access.rule_name() }
    }

    fn offers(&self, tool: &str, judgement: &Judgement, _: &CallContext) -> Offers {
        let prefixes = if judgement.yields_to_allow_rule() { self.assessment.prefixes.clone() } else { Vec::new() };
        // An answer for a command that reads must not cover the same one when it writes.
        let grant_name = |access: Access| if access == Access::Read { "shell, to read" } else { access.rule_name() };
        let wider_tools = Access::ALL.into_iter().filter(|access| *access > self.access).map(grant_name).collect();
        let rules = if self.access == Access::Read {
            Vec::new()
        } else {
            command_line::rules_for(self.rule_name(tool), &prefixes)
        };
        Offers { rules, prefixes, wider_tools, ..Offers::only(grant_name(self.access), self.preview.clone()) }
    }

    fn run<'a>(self: Box<Self>, context: &'a CallContext) -> Running<'a> {
        Box::pin(async move {
            let named = NamedFiles::in_line(&self.line, &self.folder, &context.workspace);
            let work = Box::pin(context.watching_hooks(self.execute(context)));
            let mut output = if self.access == Access::Read || self.in_background {
                work.await?
            } else {
                context
                    .recording_files((self.access == Access::Outside).then(|| one_line(&self.line, LONGEST_NAME)), work)
                    .await?
            };
            output.attachments.extend(instructions::of_folders(&named.existing(), context));
            Ok(output.showing(named.seen(&context.workspace)))
        })
    }
}
