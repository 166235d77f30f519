//! What records make of the files as they are now. Changes that others have made since are kept, as in a merge.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use cap_std::fs::Dir;

use super::recorder::Recorder;
use super::store::CheckpointStore;
use crate::os::files;
use crate::session::{FileDelta, FileEdit, FileRecord, FileRecords, FileState};
use crate::tool::encoding;
use crate::tool::transaction::{self, FileChange, Version};
use crate::tool::workspace::open_folder;

#[derive(Default)]
pub struct Replay {
    /// Where there is a conflict, the record's version wins.
    pub changes: Vec<FileChange>,
    pub conflicts: BTreeSet<String>,
    /// A conflict with one of these cannot be forced: its record, of format 1 or 2, holds only some lines.
    pub has_conflict_without_version: bool,
    /// Each with whether it is to exist.
    folders: BTreeMap<String, bool>,
}

/// `None` if the lines that it changes are not as it expects.
fn apply_edit(edit: &FileEdit, present: Option<&Version>) -> Option<Option<Version>> {
    let text = present.map(|present| encoding::text_of(&present.bytes).ok_or(())).transpose().ok()?;
    let encoding = encoding::of(present.map_or(&[], |present| &present.bytes));
    let mode = present.and_then(|present| present.mode).or(edit.mode);
    let edited = edit.apply(text.as_deref()).ok()?;
    Some(edited.map(|text| Version::of_file(encoding::bytes_of(&text, encoding).into(), mode)))
}

impl Replay {
    /// `start` gives the version of a path that the records are applied to, from its first delta if it has one.
    pub(super) fn of(
        records: &[Arc<FileRecord>],
        store: &CheckpointStore,
        start: impl Fn(&str, Option<&FileDelta>) -> Result<Option<Version>>,
    ) -> Result<Self> {
        let mut replay = Self::default();
        let mut changes = BTreeMap::<String, FileChange>::new();
        let mut take = |path: &str, first: Option<&FileDelta>, step: &mut dyn FnMut(&mut FileChange) -> Result<()>| {
            if !changes.contains_key(path) {
                let before = start(path, first)?;
                changes.insert(path.into(), FileChange { path: path.into(), after: before.clone(), before });
            }
            step(changes.get_mut(path).expect("it has just been added")).with_context(|| path.to_owned())
        };
        for run in records.chunk_by(|one, next| one.edit.is_none() && next.edit.is_none()) {
            if let Some(edit) = &run[0].edit {
                take(&edit.path, None, &mut |change| {
                    replay.take_edit(edit, change);
                    Ok(())
                })?;
            }
            for delta in FileRecord::net_deltas(run).into_values().flatten() {
                let is_folder = [&delta.before, &delta.after].map(|state| *state == Some(FileState::Folder));
                if is_folder.contains(&true) {
                    replay.folders.insert(delta.path.clone(), is_folder[1]);
                }
                if delta.is_of_file() {
                    take(&delta.path, Some(&delta), &mut |change| replay.take_delta(&delta, store, change))?;
                }
            }
        }
        replay.changes = changes.into_values().filter(|change| change.before != change.after).collect();
        Ok(replay)
    }

    fn take_edit(&mut self, edit: &FileEdit, change: &mut FileChange) {
        match apply_edit(edit, change.after.as_ref()) {
            Some(edited) => change.after = edited,
            None => {
                self.conflicts.insert(edit.path.clone());
                self.has_conflict_without_version = true;
            }
        }
    }

    fn take_delta(&mut self, delta: &FileDelta, store: &CheckpointStore, change: &mut FileChange) -> Result<()> {
        let wanted = store.get(&delta.after)?;
        let merged = transaction::merge(store.get(&delta.before)?.as_ref(), change.after.as_ref(), wanted.clone());
        if merged.is_err() {
            self.conflicts.insert(delta.path.clone());
        }
        change.after = merged.unwrap_or(wanted);
        Ok(())
    }

    /// Call it once the files have changed. A folder that holds anything stays.
    pub fn settle_folders(&self, root: &Path) {
        let Ok(root) = open_folder(root) else { return };
        for (folder, is_wanted) in self.folders.iter().rev() {
            if *is_wanted { root.create_dir_all(folder) } else { root.remove_dir(folder) }.ok();
        }
    }

    /// For the record of this replay, which only knows of files.
    pub fn folder_deltas(&self, root: &Path) -> Vec<FileDelta> {
        let is_changed = |(path, is_wanted): &(&String, &bool)| root.join(path).is_dir() != **is_wanted;
        let delta = |(path, is_wanted): (&String, &bool)| FileDelta {
            path: path.clone(),
            before: (!is_wanted).then_some(FileState::Folder),
            after: is_wanted.then_some(FileState::Folder),
        };
        self.folders.iter().filter(is_changed).map(delta).collect()
    }
}

impl Recorder {
    pub async fn replay(&self, records: FileRecords) -> Result<Replay> {
        self.in_background(move |recorder| {
            let root = recorder.workspace.open_root()?;
            let present = |path: &str, _: Option<&FileDelta>| Version::read(&root, Path::new(path));
            recorder.checkpoints.with_store(|open| Replay::of(&records, &open.store, present))
        })
        .await
    }

    /// Keeps the versions that these changes replace, as plain files. Returns where, if there are any.
    pub async fn back_up(&self, changes: Vec<FileChange>) -> Result<Option<PathBuf>> {
        if changes.iter().all(|change| change.before.is_none()) {
            return Ok(None);
        }
        let back_up = move |recorder: &Self| {
            let folder = recorder.checkpoints.new_backup_folder(&recorder.session)?;
            write_versions(&open_folder(&folder)?, changes.iter().map(|change| (&*change.path, &change.before)))?;
            Ok(Some(folder))
        };
        self.in_background(back_up).await.context("cannot save the files that this would replace, so nothing changed")
    }
}

pub fn write_versions<'a>(folder: &Dir, versions: impl Iterator<Item = (&'a Path, &'a Option<Version>)>) -> Result<()> {
    for (path, version) in versions {
        if let Some(version) = version {
            folder.create_dir_all(files::folder_of(path))?;
            version.write_new(folder, path)?;
        }
    }
    Ok(())
}
