//! Where a project's checkpoints, private copies and saved files are kept.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread::JoinHandle;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::snapshot::TreeSnapshot;
use super::store::{self, CheckpointStore};
use crate::os::files::{self, Stamp};
use crate::os::paths::Paths;
use crate::session::FrameId;
use crate::tool::sandbox;

const TRASH: &str = "trash";
static DELETING: Mutex<Vec<JoinHandle<()>>> = Mutex::new(Vec::new());

/// For the end of the process.
pub fn wait_for_deletions() {
    for thread in std::mem::take(&mut *DELETING.lock().unwrap_or_else(PoisonError::into_inner)) {
        thread.join().ok();
    }
}

/// Those of one project. Nothing is opened or made until a tool needs it.
pub struct Checkpoints {
    /// `None` if nothing is to be saved.
    lasting_folder: Option<PathBuf>,
    temporary_folder: OnceLock<TempDir>,
    open: Mutex<Option<OpenStore>>,
    pub(super) tracked: Mutex<HashMap<PathBuf, TrackedIgnored>>,
}

/// With the stamp of the index that it was read from.
type TrackedIgnored = (Option<Stamp>, Arc<BTreeSet<String>>);

pub struct OpenStore {
    pub store: CheckpointStore,
    /// That of the store when `trees` were read from it.
    pub generation: i64,
    pub trees: HashMap<PathBuf, Arc<TreeSnapshot>>,
    /// The stamps of a root and of its ignore file, when it was found to have too many files. Counting them takes seconds.
    pub too_large: Option<[Option<Stamp>; 2]>,
}

fn all_folders(paths: &Paths) -> PathBuf {
    paths.data.join("checkpoints")
}

/// A session's id comes from a file, so it is no safe name.
fn short_digest(name: &str) -> String {
    files::digest([name])[..12].into()
}

/// It is left for later while a command is running.
fn collect_garbage(store: &CheckpointStore, folder: &Path) -> Result<()> {
    let lock = File::open(folder)?;
    if lock.try_lock().is_ok() { store.writing(|| store.collect_garbage()) } else { Ok(()) }
}

/// Frees what only that session has used, in any project.
pub fn forget_session(paths: &Paths, session: &str) -> Result<()> {
    for folder in files::entries(&all_folders(paths)).map(|entry| entry.path()) {
        sandbox::remove_all(&folder.join(short_digest(session)));
        if folder.join(store::FILE_NAME).exists() {
            let store = CheckpointStore::open(&folder)?;
            if store.writing(|| store.forget_session(session))? {
                collect_garbage(&store, &folder)?;
            }
        }
    }
    Ok(())
}

impl Checkpoints {
    pub fn new(paths: &Paths, may_write: bool) -> Self {
        Self {
            lasting_folder: may_write.then(|| all_folders(paths).join(short_digest(&paths.project_name()))),
            temporary_folder: OnceLock::new(),
            open: Mutex::default(),
            tracked: Mutex::default(),
        }
    }

    pub(super) fn folder(&self) -> Result<PathBuf> {
        if let Some(folder) = &self.lasting_folder {
            return Ok(crate::os::paths::real_path(folder).unwrap_or_else(|| folder.clone()));
        }
        if self.temporary_folder.get().is_none() {
            let parent = std::env::temp_dir().canonicalize()?;
            self.temporary_folder.set(tempfile::Builder::new().prefix("digress-").tempdir_in(parent)?).ok();
        }
        Ok(self.temporary_folder.get().expect("it has just been set").path().join("checkpoints"))
    }

    pub(super) fn is_open(&self) -> bool {
        !self.open.try_lock().is_ok_and(|open| open.is_none())
    }

    /// A new place for what an undo, a pop or a pick takes away. It lasts as long as the session.
    pub(super) fn new_backup_folder(&self, session: &str) -> Result<PathBuf> {
        let own = self.folder()?.join(short_digest(session));
        let mut names = (1..).map(|number| own.join(format!("saved-{number}")));
        let folder = names.find(|folder| !folder.exists()).expect("the numbers do not end");
        files::private_folder(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        Ok(folder)
    }

    /// Where the private copy of that frame is, if it has been made.
    pub fn copy_folder(&self, session: &str, frame: FrameId) -> Result<PathBuf> {
        Ok(self.folder()?.join(short_digest(session)).join(format!("copy-{frame}")))
    }

    pub(super) fn new_trash_path(&self) -> Result<PathBuf> {
        let trash = self.folder()?.join(TRASH);
        files::private_folder(&trash)?;
        Ok(trash.join(fastrand::u64(..).to_string()))
    }

    /// Deleting a large copy takes seconds, so only a quit waits for it. What a crash leaves goes the next time.
    pub(super) fn empty_trash(&self) -> Result<()> {
        let doomed = Vec::from_iter(files::entries(&self.folder()?.join(TRASH)));
        let thread = std::thread::spawn(move || doomed.iter().for_each(|entry| sandbox::remove_all(&entry.path())));
        DELETING.lock().unwrap_or_else(PoisonError::into_inner).push(thread);
        Ok(())
    }

    pub(super) fn forget_tree(&self, root: &Path) -> Result<()> {
        self.with_store(|open| {
            open.trees.remove(root);
            open.store.forget_tree(&root.to_string_lossy())
        })
    }

    pub(super) fn with_store<T>(&self, work: impl FnOnce(&mut OpenStore) -> Result<T>) -> Result<T> {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        let open = match &mut *open {
            Some(open) => open,
            None => {
                let store = CheckpointStore::open(&self.folder()?)?;
                collect_garbage(&store, &self.folder()?)?;
                self.empty_trash()?;
                open.insert(OpenStore { store, generation: 0, trees: HashMap::new(), too_large: None })
            }
        };
        work(open)
    }
}
