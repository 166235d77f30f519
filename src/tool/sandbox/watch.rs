//! Spares a scan the folders in which nothing of note has happened. The kernel queues an event before the call that
//! causes it returns, so none is missed. Where it cannot tell of every change, every folder is looked into again.

#![cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux tells of changes"))]

use std::path::{Path, PathBuf};

/// What a look into one folder has found.
pub struct Visit {
    pub folders: Vec<PathBuf>,
    /// It must be looked into every time.
    pub is_notable: bool,
}

pub struct FolderWalk<'a> {
    /// It has no link in it.
    pub start: &'a Path,
    /// Walks share what they know only if this is the same.
    pub purpose: &'a str,
    /// Otherwise a new file matters only if its name is notable.
    pub minds_every_file: bool,
}

fn walk_all(mut waiting: Vec<PathBuf>, mut look: impl FnMut(&Path) -> Visit) {
    while let Some(folder) = waiting.pop() {
        waiting.extend(look(&folder).folders);
    }
}

impl FolderWalk<'_> {
    /// Calls `look` on at least those folders that are notable, or may have become so.
    pub fn run(&self, mut look: impl FnMut(&Path) -> Visit) {
        #[cfg(target_os = "linux")]
        if linux::walk(self, &mut look) {
            return;
        }
        walk_all(vec![self.start.into()], &mut look);
    }
}

#[cfg(target_os = "linux")]
pub use linux::{folders_changed_since, watch_mark};

#[cfg(not(target_os = "linux"))]
pub fn watch_mark() -> u64 {
    0
}

#[cfg(not(target_os = "linux"))]
pub fn folders_changed_since(_mark: u64) -> Vec<PathBuf> {
    Vec::new()
}

#[cfg(target_os = "linux")]
mod linux {
    use std::collections::{BTreeSet, HashMap};
    use std::ffi::OsStr;
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::os::unix::ffi::OsStrExt;
    use std::path::{Path, PathBuf};
    use std::sync::{LazyLock, Mutex};

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
    use rustix::io::Errno;

    use super::super::listing::{Identity, has_notable_name, identity_of};
    use super::{FolderWalk, Visit, walk_all};

    /// Every change to these goes through this machine's kernel: ext4, XFS, Btrfs, tmpfs, overlayfs, F2FS, ZFS and bcachefs.
    const LOCAL_FILE_SYSTEMS: [u32; 8] =
        [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0x794c_7630, 0xf2f5_2010, 0x2fc1_2fc1, 0xca45_1a4e];
    const EVENT_BYTES: usize = 64 << 10;

    /// `None` once it has failed.
    static WATCHER: LazyLock<Mutex<Option<Watcher>>> = LazyLock::new(|| Mutex::new(Watcher::new()));

    struct Watcher {
        events: OwnedFd,
        folders: HashMap<i32, PathBuf>,
        /// For each of those, the count of events at its latest.
        last_events: HashMap<i32, u64>,
        event_count: u64,
        /// Half of what the user may have, so that editors keep theirs.
        most_folders: usize,
        /// By start and purpose.
        trees: HashMap<(PathBuf, String), WatchedTree>,
    }

    struct WatchedTree {
        identity: Option<Identity>,
        minds_every_file: bool,
        to_look_into: BTreeSet<PathBuf>,
        /// With all that is in them.
        to_walk: BTreeSet<PathBuf>,
    }

    /// Returns whether it has.
    pub fn walk(walk: &FolderWalk, look: &mut impl FnMut(&Path) -> Visit) -> bool {
        let Ok(mut shared) = WATCHER.lock() else { return false };
        let Some(watcher) = shared.as_mut() else { return false };
        watcher.read_events();
        let key = (walk.start.to_owned(), walk.purpose.to_owned());
        let known = watcher.trees.remove(&key);
        if !can_be_watched(walk.start) {
            return false;
        }
        let identity = identity_of(walk.start);
        let mut tree = known.filter(|tree| tree.identity == identity).unwrap_or_else(|| WatchedTree {
            identity,
            minds_every_file: walk.minds_every_file,
            to_look_into: BTreeSet::new(),
            to_walk: [walk.start.into()].into(),
        });
        if watcher.catch_up(&mut tree, look) {
            watcher.trees.insert(key, tree);
        } else {
            *shared = None;
        }
        true
    }

    fn with_latest_events<T: Default>(look: impl FnOnce(&Watcher) -> T) -> T {
        let Ok(mut shared) = WATCHER.lock() else { return T::default() };
        let Some(watcher) = shared.as_mut() else { return T::default() };
        watcher.read_events();
        look(watcher)
    }

    /// Stands for this moment.
    pub fn watch_mark() -> u64 {
        with_latest_events(|watcher| watcher.event_count)
    }

    /// As far as they are watched. So a checkpoint learns of changes to ignored files without a walk of its own.
    pub fn folders_changed_since(mark: u64) -> Vec<PathBuf> {
        with_latest_events(|watcher| {
            let later = watcher.last_events.iter().filter(|(_, count)| **count > mark);
            later.filter_map(|(number, _)| watcher.folders.get(number).cloned()).collect()
        })
    }

    /// A mount comes without an event.
    fn can_be_watched(start: &Path) -> bool {
        let is_local =
            rustix::fs::statfs(start).is_ok_and(|system| LOCAL_FILE_SYSTEMS.contains(&(system.f_type as u32)));
        let Ok(mounts) = std::fs::read("/proc/self/mounts") else { return false };
        let name = start.to_string_lossy();
        let inside = format!(" {}/", name.replace(' ', r"\040"));
        is_local
            && !name.contains(['\\', '\t', '\n', '\u{fffd}'])
            && memchr::memmem::find(&mounts, inside.as_bytes()).is_none()
    }

    fn is_real_folder(path: &Path) -> bool {
        path.is_dir() && path.canonicalize().is_ok_and(|real| real == path)
    }

    impl Watcher {
        fn new() -> Option<Self> {
            let limit: usize =
                std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").ok()?.trim().parse().ok()?;
            let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
            Some(Self {
                events,
                folders: HashMap::new(),
                last_events: HashMap::new(),
                event_count: 0,
                most_folders: limit / 2,
                trees: HashMap::new(),
            })
        }

        /// Returns whether every folder is watched.
        fn catch_up(&mut self, tree: &mut WatchedTree, look: &mut impl FnMut(&Path) -> Visit) -> bool {
            let earlier = std::mem::take(&mut tree.to_look_into);
            let new = std::mem::take(&mut tree.to_walk).into_iter().filter(|folder| is_real_folder(folder));
            let mut is_all_watched = true;
            walk_all(new.collect(), |folder| {
                // Before the look, so that nothing falls between the two.
                is_all_watched = is_all_watched && self.watch(folder);
                let visit = look(folder);
                if visit.is_notable {
                    tree.to_look_into.insert(folder.into());
                }
                visit
            });
            for folder in earlier {
                if !tree.to_look_into.contains(&folder) && is_real_folder(&folder) && look(&folder).is_notable {
                    tree.to_look_into.insert(folder);
                }
            }
            is_all_watched
        }

        fn watch(&mut self, folder: &Path) -> bool {
            let changes = WatchFlags::CREATE
                | WatchFlags::MOVE
                | WatchFlags::ATTRIB
                | WatchFlags::CLOSE_WRITE
                | WatchFlags::DELETE;
            match inotify::add_watch(&self.events, folder, changes | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW) {
                Ok(number) => {
                    self.folders.insert(number, folder.into());
                    self.folders.len() <= self.most_folders
                }
                // The folder above tells when that changes.
                Err(Errno::ACCESS | Errno::NOENT | Errno::NOTDIR | Errno::NAMETOOLONG) => true,
                Err(_) => false,
            }
        }

        fn read_events(&mut self) {
            let mut buffer = vec![MaybeUninit::uninit(); EVENT_BYTES];
            let mut reader = inotify::Reader::new(&self.events, &mut buffer);
            loop {
                let event = match reader.next() {
                    Ok(event) if !event.events().contains(ReadFlags::QUEUE_OVERFLOW) => event,
                    Err(Errno::AGAIN) => return,
                    Ok(_) => {
                        self.trees.clear();
                        continue;
                    }
                    Err(_) => return self.trees.clear(),
                };
                if event.events().contains(ReadFlags::IGNORED) {
                    self.folders.remove(&event.wd());
                    self.last_events.remove(&event.wd());
                }
                let Some((folder, name)) = self.folders.get(&event.wd()).zip(event.file_name()) else { continue };
                self.event_count += 1;
                self.last_events.insert(event.wd(), self.event_count);
                let name = Path::new(OsStr::from_bytes(name.to_bytes()));
                for (_, tree) in self.trees.iter_mut().filter(|((start, _), _)| folder.starts_with(start)) {
                    if event.events().contains(ReadFlags::ISDIR) {
                        tree.to_walk.insert(folder.join(name));
                    }
                    if tree.minds_every_file || has_notable_name(name) {
                        tree.to_look_into.insert(folder.clone());
                    }
                }
            }
        }
    }
}
