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
use crate::session::{FileRecords, Unrecorded};
use crate::tool::sandbox::{self, ScanDepth};
use crate::tool::secrets;
use crate::tool::transaction::Version;
use crate::tool::workspace::{Workspace, open_folder};

/// What is left for the journal, and for the work in the copy.
const SPARE_BYTES: u64 = 256 * MIB;
const MOST_THREADS: usize = 8;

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
    let (target, tree) = (copy.workspace.root.clone(), copy.tree());
    let make = move |original: &Recorder| {
        let Recorder { workspace, rules, checkpoints, .. } = original;
        ensure!(!workspace.is_home, "the home folder is too wide to count as a project");
        checkpoints.with_store(|open| {
            open.trees.remove(&target);
            open.store.forget_tree(&tree)
        })?;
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
    copy.checkpoint().await.map(drop)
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
    let copy_part = |part: &[(PathBuf, Metadata)]| {
        for (path, metadata) in part {
            ensure!(!progress.is_stopped.load(Relaxed), "it was stopped");
            let from = original.root.join(path);
            match copy_one(&from, &to.join(path), metadata, secrets.contains_key(&from)) {
                // It has gone since it was listed, or no command could read it either.
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {}
                copied => copied.with_context(|| path.display().to_string())?,
            }
            progress.done.fetch_add(1, Relaxed);
        }
        Ok(())
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    std::thread::scope(|scope| {
        let parts = others.chunks(others.len().div_ceil(threads).max(1));
        let running = Vec::from_iter(parts.map(|part| scope.spawn(|| copy_part(part))));
        running.into_iter().try_for_each(|thread| thread.join().expect("copying does not panic"))
    })
}

fn copy_one(from: &Path, to: &Path, metadata: &Metadata, is_secret: bool) -> io::Result<()> {
    if metadata.is_symlink() {
        return symlink(from.read_link()?, to);
    }
    if is_secret {
        // It stays as a name, so that git does not take it for deleted.
        let is_git_config = from.ends_with(".git/config");
        return std::fs::write(to, if is_git_config { secrets::without_credentials(from) } else { String::new() });
    }
    if metadata.is_file() {
        std::fs::copy(from, to)?;
        // Build tools go by these times.
        File::open(to)?.set_modified(metadata.modified()?)?;
    }
    Ok(())
}

/// What a program has declared to be a cache is not worth keeping.
fn is_cache(folder: &Path) -> bool {
    folder.ends_with("__pycache__") || folder.join("CACHEDIR.TAG").exists()
}

/// Of the `unrecorded` paths, it first saves the files that `original` lacks or has otherwise. Returns where, and which.
pub async fn remove_copy(
    copy: &Recorder,
    original: PathBuf,
    unrecorded: BTreeMap<String, Unrecorded>,
) -> Result<Option<(PathBuf, BTreeSet<String>)>> {
    copy.in_background(move |copy| {
        let root = &copy.workspace.root;
        let mut kept = Vec::new();
        for name in unrecorded.into_iter().filter(|(_, why)| why.is_of_path()).map(|(name, _)| name) {
            let path = Path::new(name.trim_end_matches('/'));
            if crate::os::paths::real_path(files::folder_of(&root.join(path)))
                .is_none_or(|real| !real.starts_with(root))
            {
                continue;
            }
            match root.join(path).symlink_metadata() {
                Ok(metadata) if !metadata.is_dir() => kept.push((name.clone(), path.to_owned())),
                Ok(_) if !is_cache(&root.join(path)) => {
                    let inside = all_in(root, path, |path| !is_cache(path)).into_iter();
                    let new = inside
                        .filter(|(file, found)| !found.is_dir() && original.join(file).symlink_metadata().is_err());
                    kept.extend(new.map(|(file, _)| (name.clone(), file)));
                }
                _ => {}
            }
        }
        let folder = (!kept.is_empty()).then(|| copy.checkpoints.new_backup_folder(&copy.session)).transpose()?;
        for (folder, (_, file)) in folder.iter().cycle().zip(&kept) {
            std::fs::create_dir_all(files::folder_of(&folder.join(file)))?;
            std::fs::rename(root.join(file), folder.join(file))?;
        }
        // First, so that no half-removed copy is taken for a whole one.
        let doomed = root.with_extension("part");
        sandbox::remove_all(&doomed);
        std::fs::rename(root, &doomed)?;
        sandbox::remove_all(&doomed);
        copy.checkpoints.with_store(|open| {
            open.trees.remove(root);
            open.store.forget_tree(&copy.tree())
        })?;
        Ok(folder.map(|folder| (folder, kept.into_iter().map(|(name, _)| name).collect())))
    })
    .await
}
