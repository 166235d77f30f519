//! An MCP server that is a program of our own starting: its start, its complaints and its end.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::path::Path;
use std::process::Stdio;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::Signal;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout};
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::config::McpConfig;
use crate::os::environment::Environment;
use crate::os::paths::expand_home;
use crate::tool::clip::start_of;
use crate::tool::process::{self, PROXIES, ProcessGroup};

/// In bytes, so that a server which never ends a line cannot fill the memory.
const LONGEST_READ_LINE: u64 = 4096;
/// In bytes, to fit into an error message.
const LONGEST_QUOTED_LINE: usize = 200;
/// The cause of a crash often stands above a stack trace.
const MOST_QUOTED_LINES: usize = 12;
/// After its input is closed, and again after SIGTERM.
const TIME_TO_EXIT: Duration = Duration::from_secs(1);
const WAIT_FOR_LAST_WORDS: Duration = Duration::from_millis(200);

/// A server's error output would tear the screen, but its last lines explain a failure.
#[derive(Clone, Default)]
pub struct StderrTail {
    lines: Rc<RefCell<VecDeque<String>>>,
    is_over: CancellationToken,
}

impl StderrTail {
    /// A sentence to follow another, or nothing.
    pub async fn quote(&self) -> String {
        timeout(WAIT_FOR_LAST_WORDS, self.is_over.cancelled()).await.ok();
        let lines = Vec::from(self.lines.take());
        if lines.is_empty() { String::new() } else { format!(". It said: {}", lines.join("\n")) }
    }

    async fn listen(self, errors: ChildStderr) {
        let mut errors = BufReader::new(errors);
        let mut line = Vec::new();
        while let Ok(1..) = (&mut errors).take(LONGEST_READ_LINE).read_until(b'\n', &mut line).await {
            let mut lines = self.lines.borrow_mut();
            if !line.trim_ascii().is_empty() {
                lines.push_back(start_of(String::from_utf8_lossy(&line).trim(), LONGEST_QUOTED_LINE).into());
            }
            if lines.len() > MOST_QUOTED_LINES {
                lines.pop_front();
            }
            line.clear();
        }
        self.is_over.cancel();
    }
}

/// Dropping it ends the program, whose input should be closed by then.
pub struct Program {
    _keeps_running: DropGuard,
    pub has_ended: CancellationToken,
}

/// `~` stands for the home folder at the start of an argument too, as in a shell.
pub fn arguments_of(settings: &McpConfig) -> impl Iterator<Item = String> {
    settings.args.iter().map(|typed| if settings.is_literal { typed.clone() } else { expand_home(typed) })
}

impl Program {
    /// `temporary_folder` is removed once it has ended.
    pub fn start(
        settings: &McpConfig,
        folder: &Path,
        temporary_folder: Option<Rc<TempDir>>,
        environment: &Environment,
        last_words: &StderrTail,
    ) -> Result<(Self, (ChildStdout, ChildStdin))> {
        let typed = settings.command.as_deref().unwrap_or_default();
        let expand = |text: &str| if settings.is_literal { Ok(text.into()) } else { environment.expand(text) };
        let mut command = process::command(expand_home(&expand(typed)?), environment, PROXIES);
        for (name, value) in &settings.env {
            command.env(name, expand(value).with_context(|| format!("its variable {name}"))?);
        }
        command.current_dir(folder).args(arguments_of(settings));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().with_context(|| format!("cannot run {typed}"))?;
        let pipes = child.stdout.take().zip(child.stdin.take()).context("it has no pipes")?;
        tokio::task::spawn_local(last_words.clone().listen(child.stderr.take().context("it has no pipes")?));

        let is_unwanted = CancellationToken::new();
        let program = Self { _keeps_running: is_unwanted.clone().drop_guard(), has_ended: CancellationToken::new() };
        let ends = program.has_ended.clone().drop_guard();
        let group = ProcessGroup::of(&child);
        tokio::task::spawn_local(async move {
            end_when_unwanted(child, group, is_unwanted).await;
            drop((temporary_folder, ends));
        });
        Ok((program, pipes))
    }
}

/// In the order that the protocol asks for. Dropping the group sends SIGKILL.
async fn end_when_unwanted(mut child: Child, group: ProcessGroup, is_unwanted: CancellationToken) {
    is_unwanted.cancelled().await;
    if timeout(TIME_TO_EXIT, child.wait()).await.is_err() {
        group.signal(Signal::TERM);
        timeout(TIME_TO_EXIT, child.wait()).await.ok();
    }
}
