//! What a call runs in.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::checkpoint::Recorder;
use super::git_settings::GitHooks;
use super::host::ToolHost;
use super::mask::Mask;
use super::mcp::Servers;
use super::output::ToolOutput;
use super::permission::Rules;
use super::refusal::Refusal;
use super::sandbox::{Sandboxing, ScanDepth};
use super::shell::ShellState;
use super::workspace::Workspace;
use crate::config::Config;
use crate::preferences::permission_mode::{Access, PermissionMode};
use crate::protocol::Notice;
use crate::session::{FileRecord, Outcome, Unrecorded};

pub struct CallContext<'a> {
    pub workspace: Workspace,
    pub recorder: &'a Recorder,
    pub config: &'a Config,
    pub rules: &'a Arc<Rules>,
    pub mode: PermissionMode,
    pub mask: Mask,
    /// The user has allowed the commands that start so, for the session and up to that level.
    pub prefixes: BTreeSet<(Access, String)>,
    pub sandboxing: &'a Sandboxing,
    pub shell: &'a ShellState,
    pub servers: &'a Servers,
    pub host: &'a dyn ToolHost,
    pub cancel: CancellationToken,
}

impl CallContext<'_> {
    /// For the output of a command, which may have written a new secret and printed it.
    pub(super) async fn current_mask(&self) -> Result<Mask> {
        Mask::load(self.mask.keys(), &self.workspace, self.rules, ScanDepth::Whole).await
    }

    pub(super) async fn unless_cancelled<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        match self.cancel.run_until_cancelled(work).await {
            Some(result) => result,
            None => Err(interrupted()),
        }
    }

    pub(super) fn ensure_not_cancelled(&self) -> Result<()> {
        if self.cancel.is_cancelled() { Err(interrupted()) } else { Ok(()) }
    }

    /// Reads files on another thread, so that the engine goes on meanwhile.
    pub(super) async fn read_in_background(
        &self,
        read: impl FnOnce(&Workspace, &Rules) -> Result<ToolOutput> + Send + 'static,
    ) -> Result<ToolOutput> {
        let workspace = self.workspace.clone();
        let rules = self.rules.clone();
        self.unless_cancelled(async { tokio::task::spawn_blocking(move || read(&workspace, &rules)).await? }).await
    }

    /// Records what `work` changes in the project, however it ends. With `outside`, the command that may move git's HEAD.
    pub(super) async fn recording_files(
        &self,
        outside: Option<String>,
        work: impl Future<Output = Result<ToolOutput>>,
    ) -> Result<ToolOutput> {
        let recorder = self.recorder;
        let mut checkpoint = self.unless_cancelled(async { Ok(recorder.checkpoint().await) }).await?;
        if let Ok((_, stray)) = &mut checkpoint {
            self.host.record_files(std::mem::take(stray)).await;
        }
        let head = async || if outside.is_some() { recorder.git_head().await } else { None };
        let head_before = head().await;
        let output = work.await;
        let mut record = async { recorder.changes_since(checkpoint?.0).await }
            .await
            .unwrap_or_else(|error| recorder.unrecorded(format!("{error:#}"), Unrecorded::NoCheckpoint));
        let changed_files = FileRecord::changed_files(&[record.clone().into()]);
        if head().await != head_before {
            record = recorder.unrecorded(outside.unwrap_or_default(), Unrecorded::MovedHead);
        }
        self.host.record_files(record).await;
        Ok(output?.with_changed_files(changed_files))
    }

    /// Only the sandbox keeps a copy private.
    pub(super) fn refuse_in_copy(&self, what: &str) -> Result<(), Refusal> {
        let reason = format!("this is a private copy of the project, and {what} would act on the original");
        if self.workspace.copy.is_some() { Err(Refusal::denied(reason)) } else { Ok(()) }
    }

    /// Tells the user if `work` changes the project's git hooks, even if it then fails.
    pub(super) async fn watching_hooks<T>(&self, work: impl Future<Output = T>) -> T {
        let hooks = GitHooks::of(&self.workspace);
        let result = work.await;
        if let Some(folder) = hooks.first_changed() {
            self.host.notify(Notice::HooksChanged(folder.display().to_string()));
        }
        result
    }
}

fn interrupted() -> anyhow::Error {
    Refusal::new(Outcome::Cancelled, "the user interrupted this call, which may have partly run").into()
}
