//! A desk of another machine, through the user's own ssh.
//!
//! The remote command line is always the same. What it is to do follows as JSON, so no shell ever reads a name.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};
use tokio::task::JoinHandle;

use super::greeting::VERSION;
use super::link::Link;
use super::process::leave_terminal;
use crate::command::input_history::Typed;
use crate::os::paths::expand_home;
use crate::protocol::{JoinOptions, ListedDesk};
use crate::session::one_line;

/// A login without a terminal often lacks the folders that `cargo install` and most installers use.
const REMOTE_COMMAND: &str = r#"sh -c 'PATH="$PATH:$HOME/.cargo/bin:$HOME/.local/bin"; exec digress desk relay'"#;
/// Starts the relay's answer, which may follow whatever the login prints.
pub const ANSWER_MARK: &str = "digress-relay ";
const MOST_LOGIN_LINES: usize = 1000;
const LONGEST_COMPLAINT: usize = 400;
const KEPT_COMPLAINT_BYTES: usize = 4096;
/// For ssh to exit once its output has ended.
const LAST_WAIT: Duration = Duration::from_secs(2);
const NOT_FOUND_CODE: i32 = 127;
const BAD_USAGE_CODE: i32 = 2;
/// In OpenSSH's words. Trying again would only look like an attack.
const REFUSALS: [&str; 3] = ["Permission denied", "Host key verification failed", "Too many authentication failures"];

#[derive(Clone)]
pub struct Host {
    pub name: String,
    /// The program and its arguments, to which the remote command line is added.
    pub ssh: Vec<String>,
    pub folder: Option<String>,
}

/// The relay's first line of input. `version` stays as it is for ever.
#[derive(Serialize, Deserialize)]
pub struct RelayRequest {
    pub version: String,
    pub folder: Option<String>,
    pub task: serde_json::Value,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RelayTask {
    Join { desk: String, options: JoinOptions, wants_recall: bool },
    List,
    Stop { desk: String, forgets: bool },
}

/// `Failed` stays as it is for ever.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RelayAnswer {
    /// From here on, the link leads to the desk's socket, and is ready for an entry.
    Joined {
        recall: Vec<Typed>,
    },
    Desks(Vec<ListedDesk>),
    Stopped {
        was_running: bool,
    },
    Failed(String),
}

/// A failure that may pass by itself.
#[derive(Debug)]
pub struct Unreachable(pub String);

impl std::fmt::Display for Unreachable {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unreachable {}

impl Host {
    /// Without `may_prompt`, ssh gets no terminal to ask for a password on.
    pub async fn ask(&self, task: RelayTask, may_prompt: bool) -> Result<(Link, RelayAnswer)> {
        let name = &self.name;
        let mut ssh = self.start_ssh(may_prompt)?;
        let complaint = keep_last_of(ssh.stderr.take().context("it has no pipe")?);
        let pipes = ssh.stdout.take().zip(ssh.stdin.take()).context("it has no pipe")?;
        let mut link = Link::new(pipes.0, pipes.1);
        let request =
            RelayRequest { version: VERSION.into(), folder: self.folder.clone(), task: serde_json::to_value(task)? };
        // If ssh has ended already, its exit code says why.
        link.writer.send(&request).await.ok();
        match read_answer(&mut link).await.with_context(|| format!("{name} gave no answer that digress can read"))? {
            Some(RelayAnswer::Failed(cause)) => bail!("on {name}: {cause}"),
            Some(answer) => Ok((Link { _carrier: Some(ssh), ..link }, answer)),
            None => Err(self.explain_end(ssh, complaint).await),
        }
    }

    fn start_ssh(&self, may_prompt: bool) -> Result<Child> {
        let (program, arguments) = self.ssh.split_first().context("the ssh command is empty")?;
        let mut command = Command::new(expand_home(program));
        command.args(arguments.iter().map(|word| expand_home(word))).arg(REMOTE_COMMAND).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if !may_prompt {
            leave_terminal(&mut command);
        }
        command.spawn().with_context(|| format!("cannot start {program}, to reach {}", self.name))
    }

    async fn explain_end(&self, mut ssh: Child, complaint: JoinHandle<Vec<u8>>) -> anyhow::Error {
        let name = &self.name;
        let code = tokio::time::timeout(LAST_WAIT, ssh.wait()).await.ok().and_then(|ended| ended.ok()?.code());
        let complaint = tokio::time::timeout(LAST_WAIT, complaint).await.ok().and_then(Result::ok).unwrap_or_default();
        let complaint = String::from_utf8_lossy(&complaint);
        let last_line = complaint.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("ssh ended without a word");
        let cause = format!("cannot reach {name}: {}", one_line(last_line, LONGEST_COMPLAINT));
        match code {
            Some(NOT_FOUND_CODE) => anyhow!(
                "digress is not installed on {name}. Install it there, on the PATH of an ssh login or in ~/.cargo/bin \
                 or ~/.local/bin"
            ),
            Some(BAD_USAGE_CODE) if complaint.contains("digress") => {
                anyhow!("the digress on {name} is too old to have desks; upgrade it to {VERSION}")
            }
            _ if REFUSALS.iter().any(|refusal| complaint.contains(refusal)) => anyhow!(cause),
            _ => Unreachable(cause).into(),
        }
    }
}

async fn read_answer(link: &mut Link) -> Result<Option<RelayAnswer>> {
    for _ in 0..MOST_LOGIN_LINES {
        let Some(line) = link.reader.line().await? else { return Ok(None) };
        if let Some(start) = memchr::memmem::find(&line, ANSWER_MARK.as_bytes()) {
            return crate::format::json_line::parse(&line[start + ANSWER_MARK.len()..]).map(Some);
        }
    }
    bail!("its login printed more than {MOST_LOGIN_LINES} lines")
}

/// It reads on for as long as ssh runs, which would otherwise stall on a full pipe.
fn keep_last_of(mut stream: tokio::process::ChildStderr) -> JoinHandle<Vec<u8>> {
    tokio::task::spawn_local(async move {
        let mut kept = Vec::new();
        while let Ok(1..) = stream.read_buf(&mut kept).await {
            kept.drain(..kept.len().saturating_sub(KEPT_COMPLAINT_BYTES));
        }
        kept
    })
}

impl RelayRequest {
    pub fn task(&self) -> Result<RelayTask> {
        let version = &self.version;
        ensure!(version == VERSION, "digress is version {VERSION} there and {version} here; upgrade the older one");
        Ok(RelayTask::deserialize(&self.task)?)
    }
}
