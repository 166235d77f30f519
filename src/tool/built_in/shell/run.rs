//! Running a line that has been allowed.

use std::time::Duration;

use anyhow::Result;

use super::ShellCall;
use crate::preferences::permission_mode::Access;
use crate::provider;
use crate::session::one_line;
use crate::tool::context::CallContext;
use crate::tool::output::ToolOutput;
use crate::tool::process;
use crate::tool::sandbox::{self, Isolation, Sandbox};
use crate::tool::shell::{Process, ProcessEnd, StartedCommand};

/// So that a job which fails at once says so in its first result, and a server has begun to listen.
const TIME_TO_START: Duration = Duration::from_millis(500);
const SHOW_OUTPUT_EVERY: Duration = Duration::from_millis(100);
const SHOWN_LINES: usize = 4;
/// In characters, so that a line mostly takes one row.
const LONGEST_SHOWN_LINE: usize = 76;
/// Otherwise the shell would go on to the next step after a program that handles the signal.
const EXIT_ON_INTERRUPT: &str = "trap 'exit 130' INT; ";
const STOPPING: &str = "Stopping. It has a few seconds to clean up; Esc again ends it now.";

impl ShellCall {
    pub(super) async fn execute(&self, context: &CallContext<'_>) -> Result<ToolOutput> {
        let started = context.unless_cancelled(self.start(context)).await?;
        if self.in_background {
            let reachable_by = started.sandbox.as_ref().and_then(Sandbox::who_reaches_job);
            let job = context.shell.add_job(&self.line, started, self.time_limit, context.host.lasting_notifier());
            tokio::time::timeout(TIME_TO_START, job.wait_for_end()).await.ok();
            let mut output = job.report(&context.current_mask().await?);
            if let Some(note) = reachable_by.filter(|_| job.is_running()) {
                output.add_note(note);
            }
            return Ok(output);
        }
        let StartedCommand { process, sandbox, limits, .. } = started;
        let captured = process.output.clone();
        let ending = showing_output(process, self.time_limit, context).await;
        // This also follows an interruption.
        if let Some(sandbox) = sandbox {
            sandbox.sanitize_new_repositories(&|notice| context.host.notify(notice)).await;
        }
        let mask = context.current_mask().await?;
        let text = captured.borrow_mut().take(&mask);
        Ok(ending.with_output(text, &limits))
    }

    async fn start(&self, context: &CallContext<'_>) -> Result<StartedCommand> {
        let folder = context.shell.folder()?;
        // A job's server may have been started with `&`.
        let on_exit = if self.in_background { "trap wait EXIT; " } else { "" };
        let line = &[EXIT_ON_INTERRUPT, on_exit, &self.line].concat();
        let limits = sandbox::limits_for_model(self.access, &context.config.sandbox);
        let skip_grace = context.shell.skip_grace();
        let (Isolation::Sandbox(bubblewrap), false) = (&self.isolation, self.access == Access::Outside) else {
            let mut command =
                process::unconfined_shell(&context.workspace.environment, &provider::key_variables(context.config));
            command.current_dir(&self.folder).args(["-c", line]);
            let process = Process::start(command, None, folder, skip_grace)?;
            return Ok(StartedCommand { process, sandbox: None, access: self.access, limits });
        };
        let request = sandbox::SandboxRequest {
            folder: &self.folder,
            access: self.access,
            is_job: self.in_background,
            settings: &context.config.sandbox,
            workspace: &context.workspace,
            rules: context.rules,
        };
        let sandbox = Sandbox::new(bubblewrap, request, context.sandboxing, folder.clone()).await?;
        let (command, status) = sandbox.command(line)?;
        let process = Process::start(command, Some(status), folder, skip_grace)?;
        Ok(StartedCommand { process, sandbox: Some(sandbox), access: self.access, limits })
    }
}

/// Meanwhile the user sees its last lines.
async fn showing_output(process: Process, time_limit: Duration, context: &CallContext<'_>) -> ProcessEnd {
    let output = process.output.clone();
    let mut ending = std::pin::pin!(process.wait(time_limit, &context.cancel));
    let mut shown = Vec::new();
    loop {
        if let Ok(ending) = tokio::time::timeout(SHOW_OUTPUT_EVERY, &mut ending).await {
            if !shown.is_empty() {
                context.host.show_output(Vec::new());
            }
            return ending;
        }
        let mut lines = last_lines(&context.mask.apply(output.borrow().latest()));
        lines.extend(context.cancel.is_cancelled().then(|| STOPPING.into()));
        if lines != shown {
            shown = lines;
            context.host.show_output(shown.clone());
        }
    }
}

fn last_lines(text: &str) -> Vec<String> {
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    lines[lines.len().saturating_sub(SHOWN_LINES)..].iter().map(|line| one_line(line, LONGEST_SHOWN_LINE)).collect()
}
