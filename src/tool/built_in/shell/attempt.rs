//! Running a line once, with what it has been allowed.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use crate::session::one_line;
use crate::tool::context::CallContext;
use crate::tool::output::ToolOutput;
use crate::tool::process::{shell_command, shell_program};
use crate::tool::sandbox::{Access, Obstacle, Sandbox};
use crate::tool::shell::{Process, Started};

/// So that a job which fails at once says so in its first result, and a server has begun to listen.
const TIME_TO_START: Duration = Duration::from_millis(500);
const SHOW_OUTPUT_EVERY: Duration = Duration::from_millis(100);
const SHOWN_LINES: usize = 4;
/// In characters, so that a line mostly takes one row.
const LONGEST_SHOWN_LINE: usize = 76;

pub struct Attempt<'a> {
    pub line: &'a str,
    pub folder: &'a Path,
    pub time_limit: Duration,
    pub access: &'a Access,
    pub context: &'a CallContext<'a>,
}

impl Attempt<'_> {
    pub async fn run(&self) -> Result<(ToolOutput, Option<Obstacle>)> {
        let context = self.context;
        let started = context.unless_cancelled(self.start()).await?;
        if self.access.is_job {
            let remark = started.sandbox.as_ref().and_then(Sandbox::remark);
            let job = context.shell.add_job(self.line, started, self.time_limit, context.host.lasting_notifier());
            tokio::time::timeout(TIME_TO_START, job.wait_for_end()).await.ok();
            let mut output = job.report();
            if let Some(remark) = remark {
                output.add_note(remark);
            }
            return Ok((output, job.take_obstacle()));
        }
        let mut output = self.wait(started.process).await;
        let Some(sandbox) = started.sandbox else { return Ok((output, None)) };
        // These also follow an interruption.
        sandbox.disarm_planted(&|notice| context.host.notify(notice)).await;
        sandbox.keep_changes_to_git(&mut output).await;
        sandbox.ensure_it_works(&output).await?;
        let obstacle = sandbox.obstacle(self.line, &output, context.shell.running_jobs() > 0);
        Ok((output, obstacle))
    }

    async fn start(&self) -> Result<Started> {
        let CallContext { workspace, config, rules, shell, .. } = self.context;
        let session_folder = shell.folder()?;
        // A job's server may have been started with `&`.
        let line = &if self.access.is_job { format!("trap wait EXIT; {}", self.line) } else { self.line.into() };
        if !config.sandbox.enabled {
            let mut command = shell_command(shell_program(), &config.sandbox.pass_env, true, &workspace.environment);
            command.current_dir(self.folder).args(["-c", line]);
            return Ok(Started { process: Process::start(command, session_folder)?, sandbox: None });
        }
        let sandbox = Sandbox::new(
            self.line,
            self.folder,
            self.access,
            workspace,
            rules,
            &config.sandbox,
            session_folder.clone(),
        )
        .await?;
        Ok(Started { process: Process::start(sandbox.command(line)?, session_folder)?, sandbox: Some(sandbox) })
    }

    /// Meanwhile the user sees its last lines.
    async fn wait(&self, process: Process) -> ToolOutput {
        let host = self.context.host;
        let output = process.output.clone();
        let mut ending = std::pin::pin!(process.wait(self.time_limit, &self.context.cancel));
        let mut shown_bytes = 0;
        loop {
            if let Ok(ending) = tokio::time::timeout(SHOW_OUTPUT_EVERY, &mut ending).await {
                if shown_bytes > 0 {
                    host.show_output(Vec::new());
                }
                return ending.with_output(output.borrow_mut().take());
            }
            let captured = output.borrow();
            if captured.total() > shown_bytes {
                shown_bytes = captured.total();
                host.show_output(last_lines(&host.redact(captured.latest())));
            }
        }
    }
}

fn last_lines(text: &str) -> Vec<String> {
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    lines[lines.len().saturating_sub(SHOWN_LINES)..].iter().map(|line| one_line(line, LONGEST_SHOWN_LINE)).collect()
}
