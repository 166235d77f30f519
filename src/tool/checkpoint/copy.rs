//! A private copy of a project, with its ignored files, so that its tests run at once.
//!
//! Files are copied, or cloned where the file system can. A hard link would let a command write to the original.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};

use super::recorder::Recorder;
use super::replay::{Replay, write_versions};
use super::store::CheckpointStore;
use crate::os::files::{self, MIB};
use crate::os::parallel;
use crate::os::paths::real_path;
use crate::session::FileRecords;
use crate::tool::sandbox::{self, ScanDepth};
use crate::tool::secrets;
use crate::tool::transaction::Version;
use crate::tool::workspace::{Workspace, open_folder};

/// What is left for the journal, and for the work in the copy.
const SPARE_BYTES: u64 = 256 * MIB;

#[derive(Default)]
pub struct CopyProgress {
    done: AtomicUsize,
    total: AtomicUsize,
    is_stopped: AtomicBool,
}

impl CopyProgress {
    pub fn percent(&self) -> usize {
        self.done.load(Relaxed) * 100 / self.total.load(Relaxed).max(1)
    }

    pub fn stop(&self) {
        self.is_stopped.store(true, Relaxed);
    }
}

/// All that is in a folder, by path from it. A folder comes before what it holds.
fn all_in(root: &Path, start: &Path, is_wanted: impl Fn(&Path) -> bool) -> Vec<(PathBuf, Metadata)> {
    let mut found = Vec::new();
    let mut folders = vec![start.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in files::entries(&root.join(&folder)).filter(|entry| is_wanted(&entry.path())) {
            let Ok(metadata) = entry.metadata() else { continue };
            let path = folder.join(entry.file_name());
            folders.extend(metadata.is_dir().then(|| path.clone()));
            found.push((path, metadata));
        }
    }
    found
}

/// `copy` appears whole, or not at all. `records` are what had been done in it before it was last removed.
pub async fn make_copy(
    original: &Recorder,
    copy: &Recorder,
    records: FileRecords,
    progress: Arc<CopyProgress>,
) -> Result<()> {
    let target = copy.workspace.root.clone();
    let make = move |original: &Recorder| {
        let Recorder { workspace, rules, checkpoints, .. } = original;
        ensure!(!workspace.is_home, "the home folder is too wide to count as a project");
        checkpoints.forget_tree(&target)?;
        let mut secret_files = sandbox::secret_files(workspace, rules, ScanDepth::Whole);
        secret_files.retain(|_, is_confidential| *is_confidential);
        let unfinished = target.with_extension("part");
        sandbox::remove_all(&unfinished);
        files::private_folder(&unfinished)?;
        let fill = || {
            copy_all(workspace, &unfinished, &secret_files, &progress)?;
            checkpoints.with_store(|open| write_records(&unfinished, &records, &open.store))?;
            Ok(std::fs::rename(&unfinished, &target)?)
        };
        fill().inspect_err(|_| sandbox::remove_all(&unfinished))
    };
    original.in_background(make).await.context("cannot make a private copy of the project")?;
    copy.checkpoint().await.map(drop).inspect_err(|_| sandbox::remove_all(&copy.workspace.root))
}

/// Where they conflict with the original, they win here, and the pop reports it.
fn write_records(copy: &Path, records: &FileRecords, store: &CheckpointStore) -> Result<()> {
    let root = open_folder(copy)?;
    let replay = Replay::of(records, store, |path, _| Version::read(&root, Path::new(path)))?;
    for change in replay.changes.iter().filter(|change| change.before.is_some()) {
        root.remove_file(&change.path)?;
    }
    replay.settle_folders(copy);
    write_versions(&root, replay.changes.iter().map(|change| (&*change.path, &change.after)))
}

fn copy_all(original: &Workspace, to: &Path, secrets: &BTreeMap<PathBuf, bool>, progress: &CopyProgress) -> Result<()> {
    let holds_private = original.private.iter().any(|folder| folder.starts_with(&original.root));
    let all = all_in(&original.root, Path::new(""), |path| !(holds_private && original.is_private(path)));
    let needed = all.iter().map(|(_, metadata)| metadata.len()).sum::<u64>() + SPARE_BYTES;
    let free = rustix::fs::statvfs(to).map(|disk| disk.f_bavail * disk.f_frsize)?;
    ensure!(free >= needed, "it needs {} MiB, and {} has {} MiB free", needed / MIB, to.display(), free / MIB);
    let (folders, others): (Vec<_>, Vec<_>) = all.into_iter().partition(|(_, metadata)| metadata.is_dir());
    for (folder, _) in &folders {
        std::fs::create_dir(to.join(folder))?;
    }
    progress.total.store(others.len(), Relaxed);
    let copy = |(path, metadata): &(PathBuf, Metadata)| {
        if progress.is_stopped.load(Relaxed) {
            return Ok(());
        }
        progress.done.fetch_add(1, Relaxed);
        let from = original.root.join(path);
        match copy_one(&from, &to.join(path), metadata, secrets.contains_key(&from)) {
            // It has gone since it was listed, or no command could read it either.
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => Ok(()),
            copied => copied.inspect_err(|_| progress.stop()).with_context(|| path.display().to_string()),
        }
    };
    parallel::map(&others, copy).into_iter().collect::<Result<()>>()?;
    ensure!(!progress.is_stopped.load(Relaxed), "it was stopped");
    Ok(())
}

fn copy_one(from: &Path, to: &Path, metadata: &Metadata, is_secret: bool) -> io::Result<()> {
    if metadata.is_symlink() {
        return symlink(from.read_link()?, to);
    }
    if is_secret {
        // It stays as a name, so that git does not take it for deleted.
        let is_git_config = from.ends_with(".git/config");
        std::fs::write(to, if is_git_config { secrets::without_credentials(from) } else { String::new() })?;
    } else if metadata.is_file() {
        std::fs::copy(from, to)?;
    } else {
        return Ok(());
    }
    // Build tools go by these times, and so does `unrecorded_files`.
    File::open(to)?.set_modified(metadata.modified()?)
}

/// What a program has declared to be a cache is not worth keeping.
fn is_cache(folder: &Path) -> bool {
    folder.ends_with("__pycache__") || folder.join("CACHEDIR.TAG").exists()
}

/// Files that would be lost with a copy, by the path that names them to the user.
pub type UnrecordedFiles = Vec<(String, PathBuf)>;

/// Those that are `known` to have changed, and any other that no checkpoint covers and that `original` lacks or has older.
pub async fn unrecorded_files(copy: &Recorder, original: PathBuf, known: Vec<String>) -> Result<UnrecordedFiles> {
    copy.in_background(move |copy| {
        let root = &copy.workspace.root;
        let entries = copy.checkpoints.with_store(|open| open.store.entries(&copy.tree()))?;
        let gaps = entries.into_iter().filter(|(_, entry)| entry.state.is_err()).map(|(name, _)| name);
        let known = BTreeSet::from_iter(known);
        let mut found = Vec::new();
        for name in BTreeSet::from_iter(gaps.chain(known.iter().cloned())) {
            let path = Path::new(name.trim_end_matches('/'));
            let is_inside = real_path(files::folder_of(&root.join(path))).is_some_and(|real| real.starts_with(root));
            let Some(metadata) = root.join(path).symlink_metadata().ok().filter(|_| is_inside) else { continue };
            let in_original = |path: &Path| original.join(path).symlink_metadata().ok();
            let is_newer = |old: Metadata| metadata.is_file() && metadata.modified().ok() > old.modified().ok();
            if metadata.is_dir() && !is_cache(&root.join(path)) {
                let inside = all_in(root, path, |path| !is_cache(path)).into_iter();
                let new = inside.filter(|(file, found)| !found.is_dir() && in_original(file).is_none());
                found.extend(new.map(|(file, _)| (name.clone(), file)));
            } else if !metadata.is_dir() && (known.contains(&name) || in_original(path).is_none_or(is_newer)) {
                found.push((name.clone(), path.to_owned()));
            }
        }
        Ok(found)
    })
    .await
}

/// Returns the folder to which it has first moved the `kept` files, if there are any.
pub async fn remove_copy(copy: &Recorder, kept: UnrecordedFiles) -> Result<Option<PathBuf>> {
    copy.in_background(move |copy| {
        let root = &copy.workspace.root;
        let folder = (!kept.is_empty()).then(|| copy.checkpoints.new_backup_folder(&copy.session)).transpose()?;
        if let Some(folder) = &folder {
            for (_, file) in kept.iter().filter(|(_, file)| root.join(file).symlink_metadata().is_ok()) {
                std::fs::create_dir_all(files::folder_of(&folder.join(file)))?;
                std::fs::rename(root.join(file), folder.join(file))?;
            }
        }
        // First, so that no half-removed copy is taken for a whole one.
        std::fs::rename(root, copy.checkpoints.new_trash_path()?)?;
        copy.checkpoints.forget_tree(root)?;
        copy.checkpoints.empty_trash()?;
        Ok(folder)
    })
    .await
}
