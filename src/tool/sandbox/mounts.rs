//! A file system that starts empty, as bubblewrap's arguments.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::os::files::{self, folder_of};
use crate::tool::workspace::Workspace;

/// bubblewrap's time grows with the square of its mounts: 100 take 50 ms, and 3,000 take 10 s.
/// From this many hidden files on, a folder is emptied instead, and the rest of it put back.
const CROWDED_FOLDER: usize = 50;

#[derive(Clone, Debug, PartialEq)]
pub enum Mount {
    ReadOnly,
    Writable,
    /// Writable as before, but it cannot be renamed.
    Pinned,
    /// Empty, writable, and gone after the command.
    Scratch,
    Emptied,
    HiddenFile,
    /// Another file or folder, read-only, in this one's place.
    ReplacedBy(PathBuf),
    /// Another folder, writable, in this one's place.
    StandIn(PathBuf),
}

#[derive(Clone, Default)]
pub struct Mounts {
    /// In this order a folder comes before all that is in it. No path has a link in it.
    places: BTreeMap<PathBuf, Mount>,
    /// The links through which shown paths are known, with their targets.
    links: BTreeMap<PathBuf, PathBuf>,
}

impl Mounts {
    pub fn set(&mut self, path: &Path, mount: Mount) {
        self.places.insert(path.into(), mount);
    }

    pub fn set_unless_set(&mut self, path: &Path, mount: Mount) {
        self.places.entry(path.into()).or_insert(mount);
    }

    /// The names directly in `folder` under which something is mounted or linked.
    pub fn ways_through(&self, folder: &Path) -> BTreeSet<PathBuf> {
        let first_name = |path: &PathBuf| Some(folder.join(path.strip_prefix(folder).ok()?.iter().next()?));
        self.places.keys().chain(self.links.keys()).filter_map(first_name).collect()
    }

    pub fn is_link(&self, path: &Path) -> bool {
        self.links.contains_key(path)
    }

    fn covering(&self, path: &Path) -> Option<&Mount> {
        path.ancestors().find_map(|ancestor| self.places.get(ancestor))
    }

    /// Whether a command finds the real thing at this path.
    pub fn is_shown(&self, path: &Path) -> bool {
        matches!(self.covering(path), Some(Mount::ReadOnly | Mount::Writable | Mount::Pinned | Mount::ReplacedBy(_)))
    }

    pub fn is_writable(&self, path: &Path) -> bool {
        matches!(self.covering(path), Some(Mount::Writable | Mount::Pinned))
    }

    /// Makes a path readable, and returns where it really is if it was not readable before.
    pub fn show(&mut self, path: &Path) -> Option<PathBuf> {
        let real = path.canonicalize().ok()?;
        if real != path {
            self.keep_links_in(path);
        }
        if self.is_shown(&real) {
            return None;
        }
        self.set(&real, Mount::ReadOnly);
        Some(real)
    }

    /// Lets `path` lead where it really does, though the links in it are not shown.
    pub fn keep_links_in(&mut self, path: &Path) {
        for link in path.ancestors().filter(|ancestor| ancestor.is_symlink()) {
            if let Ok(folder) = folder_of(link).canonicalize()
                && let Some(name) = link.file_name()
                && let Ok(target) = link.canonicalize()
            {
                self.links.insert(folder.join(name), target);
            }
        }
    }

    pub fn hide(&mut self, path: &Path) {
        if self.is_shown(path) && path.exists() {
            self.set(path, if path.is_dir() { Mount::Emptied } else { Mount::HiddenFile });
        }
    }

    /// Keeps the folders that lead to `path` from being renamed.
    pub fn pin_folders_of(&mut self, path: &Path) {
        for folder in path.ancestors().skip(1) {
            if self.places.contains_key(folder) || !self.is_writable(folder) {
                break;
            }
            self.set(folder, Mount::Pinned);
        }
    }

    /// Trades the many mounts of a folder that is mostly hidden files for a few. No file can be added to it then.
    pub fn empty_crowded_folders(&mut self) {
        let mut counts = BTreeMap::<PathBuf, usize>::new();
        for (path, _) in self.places.iter().filter(|(_, mount)| **mount == Mount::HiddenFile) {
            *counts.entry(folder_of(path).into()).or_default() += 1;
        }
        for (folder, hidden) in counts {
            let is_project = self.places.get(&folder) == Some(&Mount::Writable);
            if hidden < CROWDED_FOLDER || is_project {
                continue;
            }
            let entries: Vec<PathBuf> = files::entries(&folder).map(|entry| entry.path()).collect();
            let is_mostly_hidden = hidden > entries.len() / 2;
            if is_mostly_hidden {
                self.empty_and_put_back(&folder, entries);
            }
        }
    }

    fn empty_and_put_back(&mut self, folder: &Path, entries: Vec<PathBuf>) {
        let as_before = if self.is_writable(folder) { Mount::Pinned } else { Mount::ReadOnly };
        self.set(folder, Mount::Emptied);
        for entry in entries {
            if self.places.get(&entry) == Some(&Mount::HiddenFile) {
                self.places.remove(&entry);
            } else if let Ok(target) = entry.read_link() {
                self.links.insert(entry, target);
            } else {
                self.places.entry(entry).or_insert(as_before.clone());
            }
        }
    }

    pub fn len(&self) -> usize {
        self.places.len()
    }

    /// Takes out the mounts that can as well be made on the real file system, before the rest, with their arguments.
    pub fn take_refinements(&mut self) -> Vec<Vec<OsString>> {
        let mut paths = Vec::new();
        for (path, mount) in &self.places {
            if matches!(mount, Mount::Pinned | Mount::HiddenFile) && self.is_shown(folder_of(path)) {
                paths.push(path.clone());
            }
        }
        let mut refinements = Vec::new();
        for path in paths {
            if let Some(mount) = self.places.remove(&path) {
                refinements.push(mount_arguments(&path, &path, &mount));
            }
        }
        refinements
    }

    /// A private copy takes the place of its original, of which nothing is shown.
    pub fn arguments(&self, workspace: &Workspace) -> Vec<OsString> {
        let is_of_original =
            |path: &Path| path.starts_with(workspace.shown_root()) && !path.starts_with(&workspace.root);
        let own = self.places.iter().filter(|(path, _)| !is_of_original(path));
        let places = BTreeMap::from_iter(own.map(|(path, mount)| (workspace.as_shown(path), (path, mount))));
        let mut arguments: Vec<OsString> =
            places.iter().flat_map(|(shown, (path, mount))| mount_arguments(path, shown, mount)).collect();
        for (link, target) in &self.links {
            if !self.is_shown(link) && !self.places.contains_key(link) && !is_of_original(link) {
                arguments.extend(["--symlink".into(), target.into(), workspace.as_shown(link).into()]);
            }
        }
        // Last, once the mount points in them are made. A write there must fail, not vanish.
        let emptied = places.iter().filter(|(_, (_, mount))| **mount == Mount::Emptied).map(|(path, _)| &**path);
        for folder in emptied.chain([Path::new("/")]) {
            arguments.extend(["--remount-ro".into(), folder.into()]);
        }
        arguments
    }
}

fn mount_arguments(path: &Path, shown_at: &Path, mount: &Mount) -> Vec<OsString> {
    let (flag, source) = match mount {
        Mount::Scratch | Mount::Emptied => return vec!["--tmpfs".into(), shown_at.into()],
        Mount::ReadOnly => ("--ro-bind", path),
        Mount::Writable | Mount::Pinned => ("--bind", path),
        Mount::StandIn(source) => ("--bind", &**source),
        Mount::HiddenFile => ("--ro-bind", Path::new("/dev/null")),
        Mount::ReplacedBy(source) => ("--ro-bind", &**source),
    };
    vec![flag.into(), source.into(), shown_at.into()]
}
