//! The one way in which digress changes a project's files: all of a set, or none.
//!
//! 1. [`Transaction::prepare`] locks the project, merges each change into the file as it is now, logs the result, and writes the
//!    new versions under temporary names. Nearly everything that can fail does so here.
//! 2. [`Transaction::commit`] marks the log. From then on, [`recover`] finishes the work after a crash.
//! 3. [`Transaction::finish`] checks each file once more, and renames its new version into place.

mod lock;
mod merge;
mod redo_log;
mod version;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};

pub(super) use self::lock::ProjectLock;
pub(super) use self::merge::merge;
use self::merge::{Conflicts, Merged};
use self::redo_log::RedoLog;
pub use self::redo_log::{Commit, JournalRecord, Receipt};
pub use self::version::Version;
use super::workspace::{Workspace, open_folder};
use crate::os::files;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileChange {
    /// From the project's root.
    #[serde(with = "redo_log::any_path")]
    pub path: PathBuf,
    /// `None` is a file that does not exist.
    pub before: Option<Version>,
    pub after: Option<Version>,
}

/// Dropping it changes nothing, unless it has been committed.
pub struct Transaction {
    root: Dir,
    log: RedoLog,
    receipt: Option<Receipt>,
    /// The log is to outlast this value.
    is_pending: bool,
    _lock: ProjectLock,
}

/// What became of a change that a crash had interrupted.
pub struct Recovery {
    pub changed: usize,
    /// These have been edited in the same lines since, and stay as they are.
    pub conflicts: Conflicts,
}

impl Transaction {
    pub async fn prepare(workspace: &Workspace, changes: Vec<FileChange>) -> Result<Self> {
        let folder = workspace.root.clone();
        let log_path = workspace.redo_log.clone();
        tokio::task::spawn_blocking(move || Self::prepare_in(&folder, &log_path, changes)).await?
    }

    fn prepare_in(folder: &Path, log_path: &Path, changes: Vec<FileChange>) -> Result<Self> {
        let lock = ProjectLock::take(folder)?;
        ensure!(!log_path.exists(), "an interrupted change to files has to be finished first; nothing changed");
        let root = open_folder(folder)?;
        let Merged { changes, conflicts } = Merged::with_present(&root, changes)?;
        ensure!(conflicts.is_empty(), conflicts);
        let log = RedoLog::create(log_path, changes)?;
        let transaction = Self { root, log, receipt: None, is_pending: false, _lock: lock };
        transaction.stage(transaction.changes())?;
        Ok(transaction)
    }

    /// As merged, and without those that are made already.
    pub fn changes(&self) -> &[FileChange] {
        &self.log.changes
    }

    pub fn with_receipt(mut self, receipt: Receipt) -> Self {
        self.receipt = Some(receipt);
        self
    }

    pub fn commit(&mut self, record: Option<JournalRecord>) -> Result<()> {
        self.log.commit(&Commit { record, receipt: self.receipt.clone() })?;
        self.is_pending = true;
        Ok(())
    }

    /// For one whose journal record could not be written.
    pub fn abort(mut self) {
        self.is_pending = false;
    }

    /// Returns the files that have changed, in order of name.
    pub async fn finish(mut self) -> Result<Vec<String>> {
        let finish = move || {
            self.replace_all_or_none()?;
            let names = self.changes().iter().map(|change| change.path.display().to_string());
            Ok(Vec::from_iter(BTreeSet::from_iter(names)))
        };
        tokio::task::spawn_blocking(finish).await?
    }

    fn replace_all_or_none(&mut self) -> Result<()> {
        let replaced = self.log.sync().and_then(|()| self.replace_all(self.changes()));
        let replaced = replaced.and_then(|()| self.write_receipt());
        if let Err(error) = &replaced {
            self.roll_back().with_context(|| format!("{error:#}. The next start finishes this change"))?;
        }
        self.is_pending = false;
        replaced.context("nothing changed")
    }

    fn write_receipt(&self) -> Result<()> {
        let Some(Receipt { path, text }) = &self.receipt else { return Ok(()) };
        files::write_atomically(path, |file| file.write_all(text.as_bytes()))
    }

    fn roll_back(&self) -> Result<()> {
        // This also makes room on a full disk.
        self.remove_staged();
        let is_made = |change: &&FileChange| {
            Version::read(&self.root, &change.path)
                .is_ok_and(|now| Version::is_same(now.as_ref(), change.after.as_ref()))
        };
        let reversed = self.changes().iter().filter(is_made).map(|change| FileChange {
            path: change.path.clone(),
            before: change.after.clone(),
            after: change.before.clone(),
        });
        self.merge_and_replace(reversed.collect()).map(drop)
    }

    fn merge_and_replace(&self, changes: Vec<FileChange>) -> Result<Conflicts> {
        let Merged { changes, conflicts } = Merged::with_present(&self.root, changes)?;
        self.stage(&changes)?;
        self.replace_all(&changes)?;
        Ok(conflicts)
    }

    /// Where the new version of a file may wait, from its own folder upwards. A rename cannot leave a file system.
    fn staging_paths(&self, path: &Path) -> impl Iterator<Item = PathBuf> {
        let name = format!(".digress-{:.16}", files::digest([path.as_os_str().as_encoded_bytes()]));
        path.ancestors().skip(1).map(move |folder| folder.join(&name))
    }

    fn stage(&self, changes: &[FileChange]) -> Result<()> {
        for FileChange { path, after, .. } in changes {
            let Some(version) = after else { continue };
            let is_possible = |staged: &PathBuf| version::non_folder_above(&self.root, staged, true).is_none();
            let staged = self.staging_paths(path).find(is_possible).context("the path is empty")?;
            version.write_new(&self.root, &staged).with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }

    fn replace_all(&self, changes: &[FileChange]) -> Result<()> {
        for change in changes {
            self.replace(change).with_context(|| format!("cannot write {}", change.path.display()))?;
        }
        Ok(())
    }

    fn replace(&self, FileChange { path, before, after }: &FileChange) -> Result<()> {
        // Other programs do not take the lock.
        ensure!(Version::read(&self.root, path)? == *before, "another program has just changed it");
        if after.is_none() {
            return Ok(self.root.remove_file(path)?);
        }
        if before.is_none() {
            self.root.create_dir_all(files::folder_of(path))?;
            version::remove_empty_folders(&self.root, path);
        }
        let staged = self.staging_paths(path).find(|staged| self.root.symlink_metadata(staged).is_ok());
        Ok(self.root.rename(staged.context("another program has removed its new version")?, &self.root, path)?)
    }

    fn remove_staged(&self) {
        for staged in self.changes().iter().flat_map(|change| self.staging_paths(&change.path)) {
            self.root.remove_file(staged).ok();
        }
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        self.remove_staged();
        if !self.is_pending {
            self.log.remove();
        }
    }
}

/// Finishes the change that a crash has interrupted, if there is one and it `is_due`. Otherwise only its traces are removed.
pub fn recover(workspace: &Workspace, is_due: impl FnOnce(&Commit) -> bool) -> Result<Option<Recovery>> {
    if !workspace.redo_log.exists() {
        return Ok(None);
    }
    // A transaction that is still under way holds the lock until it has removed its log.
    let Some(lock) = ProjectLock::try_take(&workspace.root) else { return Ok(None) };
    let Some((log, commit)) = RedoLog::open(&workspace.redo_log)? else { return Ok(None) };
    let is_pending = commit.as_ref().is_some_and(is_due);
    let receipt = commit.and_then(|commit| commit.receipt);
    let mut transaction = Transaction { root: workspace.open_root()?, log, receipt, is_pending, _lock: lock };
    if !is_pending {
        return Ok(None);
    }
    transaction.remove_staged();
    let conflicts = transaction.merge_and_replace(transaction.changes().to_vec()).with_context(|| {
        let log = workspace.redo_log.display();
        format!("an interrupted change to files cannot be finished; remove the cause, or give it up by deleting {log}")
    })?;
    transaction.is_pending = false;
    transaction.write_receipt()?;
    Ok(Some(Recovery { changed: transaction.changes().len() - conflicts.paths().len(), conflicts }))
}

#[cfg(test)]
mod tests;
