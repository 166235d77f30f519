//! Runs a program that the user's config names, outside the sandbox: a hook, or the source of a space.

use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::future::try_join;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use crate::config::{self, CommandLine};
use crate::os::files::MIB;
use crate::os::time_limit::within;
use crate::tool::ProcessGroup;

const MOST_OUTPUT: usize = 4 * MIB as usize;
/// What the program has left running may keep its pipes open for ever.
const TIME_FOR_LAST_OUTPUT: Duration = Duration::from_millis(50);

pub struct Ran {
    pub status: ExitStatus,
    pub output: Vec<u8>,
    pub errors: Vec<u8>,
}

/// At the limit, the program is killed with all that it has started.
pub async fn run(line: &CommandLine, folder: &Path, input: &[u8], seconds: u32) -> Result<Ran> {
    let mut command = line.to_command(folder)?;
    command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().context("it cannot be started")?;
    let group = ProcessGroup::of(&child);
    let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
    let ((mut to_input, from_output), from_errors) = pipes.context("it has no pipes")?;
    let mut output = Vec::new();
    let mut errors = Vec::new();
    let exchange = async {
        // It need not read its input.
        let write = async move { to_input.write_all(input).await.ok() };
        tokio::join!(write, try_join(read_into(from_output, &mut output), read_into(from_errors, &mut errors))).1
    };
    let work = async {
        let mut exchange = std::pin::pin!(exchange);
        tokio::select! {
            exchanged = &mut exchange => drop(exchanged?),
            _ = child.wait() => drop(tokio::time::timeout(TIME_FOR_LAST_OUTPUT, exchange).await.ok().transpose()?),
        }
        anyhow::Ok(child.wait().await?)
    };
    let too_slow = |_| anyhow!("it did not end within {seconds} s (hook_seconds under [limits] sets that)");
    let status = within(config::seconds(seconds), work).await.map_err(too_slow)??;
    group.leave_running();
    Ok(Ran { status, output, errors })
}

async fn read_into(mut pipe: impl AsyncRead + Unpin, bytes: &mut Vec<u8>) -> Result<()> {
    while pipe.read_buf(bytes).await? > 0 {
        ensure!(bytes.len() <= MOST_OUTPUT, "it printed more than {} MiB", MOST_OUTPUT / MIB as usize);
    }
    Ok(())
}

impl Ran {
    /// It fails with the program's own words, or else with its exit code.
    pub fn into_output(self) -> Result<Vec<u8>> {
        const LONGEST_CAUSE: usize = 2000;
        if self.status.success() {
            return Ok(self.output);
        }
        let said = [&self.output, &self.errors].map(|bytes| String::from_utf8_lossy(bytes)).join("\n");
        let said = crate::session::one_line(&said, LONGEST_CAUSE);
        Err(if said.is_empty() { anyhow!("it ended with {}", self.status) } else { anyhow!(said) })
    }
}
