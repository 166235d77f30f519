//! Records what a command or an edit changes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::Path;
use std::sync::{Arc, PoisonError};

use anyhow::{Context, Result, ensure};
use tokio::task::spawn_blocking;

use super::checkpoints::{Checkpoints, OpenStore};
use super::ignores::{self, Ignores};
use super::snapshot::{self, Scanner, TooManyFiles, TreeSnapshot};
use super::store::{CheckpointStore, TreeEntry};
use crate::os::files::{self, Stamp};
use crate::session::{FileDelta, FileRecord, FileState, Unrecorded};
use crate::tool::git::{self, Git};
use crate::tool::permission::Rules;
use crate::tool::sandbox;
use crate::tool::transaction::{FileChange, ProjectLock, Version};
use crate::tool::workspace::Workspace;

/// One session's way to the checkpoints of one folder.
#[derive(Clone)]
pub struct Recorder {
    pub checkpoints: Arc<Checkpoints>,
    pub session: String,
    pub workspace: Workspace,
    pub rules: Arc<Rules>,
}

/// The project as it was before a command.
pub struct Checkpoint {
    before: Arc<TreeSnapshot>,
    last_change: i64,
    watch_mark: u64,
    /// No garbage is collected while any process holds one.
    _in_use: File,
}

impl Recorder {
    pub(super) async fn in_background<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let recorder = self.clone();
        spawn_blocking(move || work(&recorder)).await?
    }

    pub(super) fn tree(&self) -> String {
        self.workspace.root.to_string_lossy().into()
    }

    /// An empty one, of this folder.
    pub fn new_record(&self) -> FileRecord {
        let copy = self.workspace.copy.as_ref().map(|copy| copy.frame);
        FileRecord { root: self.workspace.shown_root().to_string_lossy().into(), copy, ..FileRecord::default() }
    }

    pub fn unrecorded(&self, what: String, why: Unrecorded) -> FileRecord {
        FileRecord { unrecorded: [(what, why)].into(), ..self.new_record() }
    }

    /// The first scan copies every file, so it starts while the model is still thinking.
    pub async fn prepare(self) {
        if !self.checkpoints.is_open() && !self.workspace.is_home {
            let tracked = self.tracked_but_ignored().await;
            // Not on the runtime's threads, which a quit would wait for.
            std::thread::spawn(move || self.scan(tracked, None, |_, _, _| Ok(())));
        }
    }

    async fn tracked_but_ignored(&self) -> Arc<BTreeSet<String>> {
        let Workspace { root, environment, .. } = &self.workspace;
        let stamp = git::own_folder(root).and_then(|folder| Stamp::of(&folder.join("index")));
        let known = || self.checkpoints.tracked.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, names)) = known().get(root).filter(|(known, _)| *known == stamp) {
            return names.clone();
        }
        let mut names = BTreeSet::new();
        if let (Some(_), Ok(git)) = (stamp, Git::find(environment, self.workspace.shown_root())) {
            for name in git.in_folder(root).tracked_but_ignored().await {
                names.extend(Path::new(&name).ancestors().map(|path| path.to_string_lossy().into_owned()));
            }
        }
        known().entry(root.clone()).insert_entry((stamp, names.into())).get().1.clone()
    }

    /// Brings the store up to date. `then` gets it, with the last snapshot and the new one, before any edit can follow.
    fn scan<T>(
        &self,
        tracked: Arc<BTreeSet<String>>,
        fixed_ignores: Option<&Ignores>,
        then: impl FnOnce(&CheckpointStore, &TreeSnapshot, &Arc<TreeSnapshot>) -> Result<T>,
    ) -> Result<T> {
        let Self { workspace, rules, .. } = self;
        ensure!(!workspace.is_home, "digress runs in the home folder");
        let _no_edit_is_half_made = ProjectLock::take(&workspace.root)?;
        self.checkpoints.with_store(|OpenStore { store, generation, trees, too_large }| {
            let stamps = [Stamp::of(&workspace.root), Stamp::of(&workspace.root.join(ignores::FILE_NAME))];
            ensure!(*too_large != Some(stamps), TooManyFiles);
            let scanned = store.writing(|| {
                if std::mem::replace(generation, store.generation()?) != *generation {
                    trees.clear();
                }
                let stored =
                    || anyhow::Ok(TreeSnapshot { entries: store.entries(&self.tree())?, ..TreeSnapshot::default() });
                let earlier = &trees.remove(&workspace.root).map_or_else(|| stored().map(Arc::new), Ok)?;
                let now = Arc::new(Scanner { workspace, rules, store, earlier, tracked, fixed_ignores }.scan()?);
                for path in earlier.differences(&now) {
                    store.set_entry(&self.tree(), path, now.entries.get(path))?;
                }
                store.add_session(&self.session)?;
                Ok((now.clone(), then(store, earlier, &now)?))
            });
            if scanned.as_ref().is_err_and(|error| error.is::<TooManyFiles>()) {
                *too_large = Some(stamps);
            }
            let (now, result) = scanned?;
            trees.insert(workspace.root.clone(), now);
            Ok(result)
        })
    }

    /// For a private copy, it also gives what has changed there since the last record.
    pub async fn checkpoint(&self) -> Result<(Checkpoint, FileRecord)> {
        let tracked = self.tracked_but_ignored().await;
        self.in_background(|recorder| {
            recorder.checkpoints.with_store(|_| Ok(()))?;
            let in_use = File::open(recorder.checkpoints.folder()?)?;
            // It fails on a file system without locks.
            in_use.lock_shared().ok();
            recorder.scan(tracked, None, |store, earlier, now| {
                let mut stray = recorder.new_record();
                if stray.copy.is_some() && earlier.is_of_a_scan() {
                    (stray.deltas, stray.unrecorded) = earlier.changes_to(now);
                    stray.unrecorded.retain(|path, _| !recorder.is_as_recorded(earlier, path));
                    store.add_changes(&recorder.session, &recorder.tree(), &stray.deltas)?;
                }
                let (last_change, watch_mark) = (store.last_change()?, sandbox::watch_mark());
                Ok((Checkpoint { before: now.clone(), last_change, watch_mark, _in_use: in_use }, stray))
            })
        })
        .await
    }

    /// An edit tool records even an ignored file, which the next scan then sees as a gap.
    fn is_as_recorded(&self, earlier: &TreeSnapshot, path: &str) -> bool {
        let recorded = earlier.entries.get(path).and_then(|entry| entry.state.as_ref().ok()?.digest());
        let present = || Version::read(&self.workspace.open_root().ok()?, Path::new(path)).ok()?;
        recorded.is_some_and(|digest| present().is_some_and(|version| files::digest([&version.bytes]) == digest))
    }

    /// By the ignore rules that held at the checkpoint.
    pub async fn changes_since(&self, checkpoint: Checkpoint) -> Result<FileRecord> {
        self.in_background(move |recorder| {
            let Checkpoint { before, last_change, watch_mark, _in_use } = checkpoint;
            recorder.scan(before.ignores.tracked.clone(), Some(&before.ignores), |store, _, now| {
                let (deltas, mut unrecorded) = before.changes_to(now);
                let deltas = without(deltas, store.changes_after(last_change, &recorder.tree())?);
                store.add_changes(&recorder.session, &recorder.tree(), &deltas)?;
                for folder in sandbox::folders_changed_since(watch_mark) {
                    let inside = folder.strip_prefix(&recorder.workspace.root).ok().and_then(Path::to_str);
                    let ignored = inside.and_then(|inside| now.ignored_folder_of(inside));
                    unrecorded.extend(ignored.map(|name| (name, Unrecorded::Ignored)));
                }
                Ok(FileRecord { deltas, unrecorded, ..recorder.new_record() })
            })
        })
        .await
    }

    /// The commit that git's HEAD points to, if any.
    pub async fn git_head(&self) -> Option<String> {
        git::own_folder(&self.workspace.root)?;
        let git = Git::find(&self.workspace.environment, &self.workspace.root).ok()?;
        git.run(&["rev-parse", "--verify", "--quiet", "HEAD"]).await.ok()
    }

    /// For changes that digress is about to make itself. The caller holds the project's lock.
    pub async fn record(&self, changes: Vec<FileChange>) -> Result<FileRecord> {
        let record = move |recorder: &Self| {
            recorder.checkpoints.with_store(|OpenStore { store, trees, .. }| {
                let record = store.writing(|| recorder.store_changes(store, &changes))?;
                if record.copy.is_some() {
                    trees.remove(&recorder.workspace.root);
                }
                Ok(record)
            })
        };
        self.in_background(record).await.context("cannot keep a checkpoint, so nothing changed")
    }

    fn store_changes(&self, store: &CheckpointStore, changes: &[FileChange]) -> Result<FileRecord> {
        let mut record = self.new_record();
        let mut new_folders = BTreeSet::new();
        for change in changes {
            let path = change.path.to_string_lossy().into_owned();
            if change.before.is_some() && snapshot::is_secret(&self.workspace, &self.rules, &path) {
                record.unrecorded.insert(path, Unrecorded::Secret);
                continue;
            }
            let before = change.before.as_ref().map(|version| store.put(version, &None)).transpose()?;
            let after = change.after.as_ref().map(|version| store.put(version, &before)).transpose()?;
            let is_missing = |folder: &&Path| self.workspace.root.join(folder).symlink_metadata().is_err();
            new_folders.extend(change.path.ancestors().skip(1).take_while(is_missing));
            record.deltas.push(FileDelta { path, before, after });
        }
        for folder in new_folders {
            let path = folder.to_string_lossy().into();
            record.deltas.push(FileDelta { path, before: None, after: Some(FileState::Folder) });
        }
        store.add_changes(&self.session, &self.tree(), &record.deltas)?;
        // So that the next scan of a copy does not take them for stray changes.
        for FileDelta { path, after, .. } in record.deltas.iter().filter(|_| record.copy.is_some()) {
            store.set_entry(
                &self.tree(),
                path,
                after.clone().map(|state| TreeEntry { stamp: 0, state: Ok(state) }).as_ref(),
            )?;
        }
        Ok(record)
    }
}

/// Cuts the steps that others have made out of each delta.
fn without(deltas: Vec<FileDelta>, of_others: Vec<FileDelta>) -> Vec<FileDelta> {
    let mut by_path = BTreeMap::<String, Vec<FileDelta>>::new();
    for delta in of_others {
        by_path.entry(delta.path.clone()).or_default().push(delta);
    }
    let mut own = Vec::new();
    for FileDelta { path, mut before, after } in deltas {
        for other in by_path.remove(&path).unwrap_or_default() {
            // Another command may have made it before the checkpoint, and have ended since.
            if !FileState::is_same(&before, &other.after) {
                own.push(FileDelta { path: path.clone(), before, after: other.before });
            }
            before = other.after;
        }
        own.push(FileDelta { path, before, after });
    }
    own.retain(|delta| !FileState::is_same(&delta.before, &delta.after));
    own
}
