//! shell: one command line, in the sandbox unless the user has opted out.

mod attempt;
mod named_files;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use self::attempt::Attempt;
use self::named_files::NamedFiles;
use crate::config::seconds;
use crate::permission_mode::PermissionMode;
use crate::session::Outcome;
use crate::tool::action::{Action, Reach, Running};
use crate::tool::command_line::{self, Assessment, Reading};
use crate::tool::context::CallContext;
use crate::tool::definition::{Tool, boolean_schema, integer_schema, object_schema, path_schema, string_schema};
use crate::tool::host::{Approval, ApprovalTopic, Offers, Preview, Widening};
use crate::tool::instructions;
use crate::tool::output::ToolOutput;
use crate::tool::permission::{Judgement, Reason, Verdict};
use crate::tool::refusal::Refusal;
use crate::tool::sandbox::{Access, Obstacle, Remedy};
use crate::tool::workspace::Workspace;

/// The kernel passes no longer argument to the shell.
const LONGEST_LINE: usize = 128 << 10;
/// More is likely meant as milliseconds.
const MOST_SECONDS: u32 = 3600;
/// A command may meet one obstacle after another.
const MOST_RETRIES: usize = 3;
const NEEDS_WIDENING: Judgement = Judgement { verdict: Verdict::Ask, reason: Reason::Sandbox };

#[derive(Deserialize)]
pub struct Shell {
    command: String,
    workdir: Option<String>,
    timeout: Option<f64>,
    background: Option<bool>,
}

pub struct ShellCall {
    line: String,
    folder: PathBuf,
    /// As the user is shown it.
    preview: String,
    time_limit: Duration,
    in_background: bool,
    assessment: Assessment,
    /// What its approval also gives it.
    widening: Widening,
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
            "workdir": path_schema(),
            "timeout": integer_schema("In seconds"),
            "background": boolean_schema("Let it go on as a job, such as a server that later commands reach on localhost"),
        });
        object_schema(properties, &["command"])
    }

    async fn prepare(self, context: &CallContext<'_>) -> Result<ShellCall, Refusal> {
        let CallContext { workspace, config, rules, .. } = context;
        self.check_line()?;
        let folder = self.folder(workspace)?;
        let in_background = self.background == Some(true);
        if in_background {
            context.shell.ensure_room_for_job()?;
        }
        let reading = config.sandbox.enabled.then_some(Reading { workspace, rules, folder: &folder });
        let assessment = command_line::assess(Self::NAME, &self.command, rules, &context.prefixes, reading);
        let lacks_network = config.sandbox.enabled && !config.sandbox.network && !assessment.only_reads;
        let network = assessment.needs_network && lacks_network && context.host.can_ask();
        let mut preview = String::from(if in_background { "# in the background\n" } else { "" });
        if folder != workspace.cwd {
            preview += &format!("# in {}\n", folder.display());
        }
        Ok(ShellCall {
            time_limit: self.time_limit(config.limits.tool_seconds)?,
            preview: preview + &self.command,
            line: self.command,
            widening: Widening { network, ..Widening::default() },
            folder,
            in_background,
            assessment,
        })
    }
}

impl Shell {
    fn check_line(&self) -> Result<(), Refusal> {
        if self.command.trim().is_empty() || self.command.contains('\0') {
            return Err(Refusal::invalid_arguments("the command is empty or holds a NUL"));
        }
        if self.command.starts_with("apply_patch") {
            return Err(Refusal::invalid_arguments("apply_patch is a tool of its own, and no program"));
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
        let judgement = self.assessment.judgement.clone();
        if self.widening.network { judgement.stricter(NEEDS_WIDENING) } else { judgement }
    }

    fn reach(&self, context: &CallContext) -> Reach {
        if !context.config.sandbox.enabled {
            Reach::Anything
        } else if self.assessment.only_reads || context.mode == PermissionMode::ReadOnly {
            // The sandbox lets it change nothing.
            Reach::Reads
        } else if context.workspace.is_home {
            Reach::Anything
        } else {
            Reach::Project
        }
    }

    fn preview(&self) -> Preview {
        Preview { text: self.preview.clone(), language: "sh" }
    }

    fn approval_topic(&self) -> ApprovalTopic {
        match self.widening.network {
            true => ApprovalTopic::WiderSandbox { widening: self.widening.clone(), is_retry: false },
            false => ApprovalTopic::Call,
        }
    }

    fn offers(&self, tool: &str, judgement: &Judgement, _: &CallContext) -> Offers {
        let prefixes = if judgement.asks_by_default() { self.assessment.prefixes.clone() } else { Vec::new() };
        Offers { rules: command_line::rules_for(tool, &prefixes), prefixes, ..self.offers_with(&self.widening) }
    }

    fn run<'a>(self: Box<Self>, context: &'a CallContext) -> Running<'a> {
        Box::pin(async move {
            let named = NamedFiles::in_line(&self.line, &self.folder, &context.workspace);
            let mut output = context.watching_hooks(self.run_until_unhindered(context)).await?;
            if !self.in_background && self.line.trim_end().ends_with('&') {
                output.add_note("What `&` started has ended with the command. `background` keeps it running.");
            }
            output.attachments.extend(instructions::of_folders(&named.existing(), context));
            Ok(output.showing(named.seen(&context.workspace)).with_changed_files(named.changed(&context.workspace)))
        })
    }
}

impl ShellCall {
    /// An answer for the session covers this line with this much, and no more.
    fn offers_with(&self, widening: &Widening) -> Offers {
        let mut tool = String::from(Shell::NAME);
        if widening.network {
            tool += " with the network";
        }
        for (verb, paths) in [("reading", &widening.readable), ("writing", &widening.writable)] {
            tool.extend(paths.iter().map(|path| format!(" {verb} {path:?}")));
        }
        Offers::only(&tool, self.preview.clone())
    }

    async fn run_until_unhindered(&self, context: &CallContext<'_>) -> Result<ToolOutput> {
        let mut access = Access {
            is_read_only: self.assessment.only_reads || context.mode == PermissionMode::ReadOnly,
            is_unasked_reader: self.assessment.only_reads,
            writes_git: self.assessment.writes_git && !self.in_background,
            is_job: self.in_background,
            widening: self.widening.clone(),
        };
        let mut retries = 0;
        loop {
            let attempt = Attempt {
                line: &self.line,
                folder: &self.folder,
                time_limit: self.time_limit,
                access: &access,
                context,
            };
            let (mut output, obstacle) = attempt.run().await?;
            let Some(Obstacle { mut explanation, remedy }) = obstacle else { return Ok(output) };
            if let Some(remedy) = remedy.filter(|_| retries < MOST_RETRIES && context.host.can_ask()) {
                retries += 1;
                match self.approve_retry(&access, remedy, context).await {
                    Ok(Some(wider)) => {
                        access = wider;
                        continue;
                    }
                    Ok(None) => {}
                    Err(refusal) if refusal.outcome == Outcome::Denied => {
                        explanation += &format!(" Asked for more, {refusal}.")
                    }
                    Err(_) => {}
                }
            }
            output.add_note(&explanation);
            return Ok(output);
        }
    }

    /// `None` if the mode rules it out.
    async fn approve_retry(
        &self,
        access: &Access,
        remedy: Remedy,
        context: &CallContext<'_>,
    ) -> Result<Option<Access>, Refusal> {
        let mut wider = Access {
            is_unasked_reader: false,
            is_read_only: context.mode == PermissionMode::ReadOnly,
            ..access.clone()
        };
        match remedy {
            Remedy::Writing(_) | Remedy::WritingProject if wider.is_read_only => return Ok(None),
            Remedy::WritingProject if context.mode == PermissionMode::Auto => return Ok(Some(wider)),
            Remedy::WritingProject => {}
            Remedy::Network => wider.widening.network = true,
            Remedy::Reading(path) => wider.widening.readable.push(path),
            Remedy::Writing(path) => wider.widening.writable.push(path),
        }
        let topic = match wider.widening == Widening::default() {
            true => ApprovalTopic::Call,
            false => ApprovalTopic::WiderSandbox { widening: wider.widening.clone(), is_retry: true },
        };
        let offers = self.offers_with(&wider.widening);
        let approval =
            Approval { tool: Shell::NAME.into(), judgement: NEEDS_WIDENING, topic, preview: self.preview(), offers };
        context.unless_cancelled(async { Ok(context.host.approve(approval).await?) }).await?;
        Ok(Some(wider))
    }
}
