//! One look at every file of a project. Only a file whose metadata has changed is read.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use cap_std::fs::Dir;
use xxhash_rust::xxh3::xxh3_64;

use super::ignores::{self, FolderRules, Ignores};
use super::store::{CheckpointStore, TreeEntry};
use crate::os::files::{self, MIB};
use crate::os::parallel;
use crate::session::{FileDelta, FileState, Unrecorded};
use crate::tool::permission::Rules;
use crate::tool::transaction::Version;
use crate::tool::workspace::Workspace;

/// Its entry tells an empty folder from one that has never been scanned.
const ROOT: &str = "";
const LARGEST_FILE: u64 = 16 * MIB;
const MOST_BYTES: u64 = 512 * MIB;
const MOST_ENTRIES: usize = 200_000;
/// A file that changed this recently could change again, and keep its times.
const CLOCK_TICK_MILLISECONDS: i64 = 20;
const COARSE_TICK_MILLISECONDS: i64 = 3000;

#[derive(Default)]
pub struct TreeSnapshot {
    /// By path from the root. An ignored folder is one entry, and its path ends with a slash.
    pub entries: HashMap<String, TreeEntry>,
    pub ignores: Ignores,
}

#[derive(Debug)]
pub struct TooManyFiles;

impl std::fmt::Display for TooManyFiles {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "the project has over {MOST_ENTRIES} files that are not ignored")
    }
}

/// What a scan needs.
pub struct Scanner<'a> {
    pub workspace: &'a Workspace,
    pub rules: &'a Rules,
    pub store: &'a CheckpointStore,
    pub earlier: &'a TreeSnapshot,
    pub tracked: Arc<BTreeSet<String>>,
    /// In place of those on disk.
    pub fixed_ignores: Option<&'a Ignores>,
}

/// A folder's names, each with its metadata.
type Listing = Vec<(OsString, Metadata)>;

struct Walk<'a> {
    /// Of the folders that the earlier snapshot knows. Most of a scan's time goes to reading them, so that is done in parallel.
    listings: HashMap<&'a str, io::Result<Listing>>,
    scanner: Scanner<'a>,
    root: Dir,
    started: i64,
    kept_bytes: u64,
    /// Those of the folder in hand and of the ones above it.
    folder_rules: Vec<Arc<FolderRules>>,
    found: TreeSnapshot,
}

/// What the walk knows of a folder from those above it.
#[derive(Clone, Copy)]
struct Inherited {
    /// Then each path that was seen before is ignored as it was.
    has_same_rules: bool,
    /// It is entered only for files that git tracks.
    is_ignored: bool,
    holds_private: bool,
}

fn stamp_of(metadata: &Metadata) -> u64 {
    let times = [metadata.mtime(), metadata.mtime_nsec(), metadata.ctime(), metadata.ctime_nsec()];
    let words =
        [metadata.ino(), metadata.len(), metadata.mode().into()].into_iter().chain(times.map(i64::cast_unsigned));
    let mut bytes = [0; 56];
    bytes.chunks_mut(8).zip(words).for_each(|(chunk, word)| chunk.copy_from_slice(&word.to_le_bytes()));
    xxh3_64(&bytes)
}

fn list(folder: &Path) -> io::Result<Listing> {
    // An entry may have gone since it was listed.
    Ok(folder.read_dir()?.flatten().filter_map(|entry| Some((entry.file_name(), entry.metadata().ok()?))).collect())
}

impl Scanner<'_> {
    pub fn scan(self) -> Result<TreeSnapshot> {
        let workspace = self.workspace;
        let inherited = Inherited {
            has_same_rules: self.tracked == self.earlier.ignores.tracked && !self.earlier.ignores.by_folder.is_empty(),
            is_ignored: false,
            holds_private: workspace.private.iter().any(|folder| folder.starts_with(&workspace.root)),
        };
        let found = TreeSnapshot {
            entries: HashMap::with_capacity(self.earlier.entries.len()),
            ignores: Ignores { tracked: self.tracked.clone(), ..Ignores::default() },
        };
        let (root, started) = (workspace.open_root()?, files::now().cast_signed());
        let known = self.earlier.entries.iter().filter(|(_, entry)| entry.state == Ok(FileState::Folder));
        let known = Vec::from_iter(known.map(|(path, _)| path.as_str()));
        let listings = parallel::map(&known, |path| (*path, list(&workspace.root.join(path)))).into_iter().collect();
        let mut walk = Walk { listings, scanner: self, root, started, kept_bytes: 0, folder_rules: Vec::new(), found };
        let listing = walk.listing(ROOT)?;
        walk.folder(ROOT, listing, inherited)?;
        walk.found.entries.insert(ROOT.into(), TreeEntry { stamp: 0, state: Ok(FileState::Folder) });
        Ok(walk.found)
    }
}

impl Walk<'_> {
    fn listing(&mut self, folder: &str) -> io::Result<Listing> {
        self.listings.remove(folder).unwrap_or_else(|| list(&self.scanner.workspace.root.join(folder)))
    }

    fn folder(&mut self, folder: &str, listing: Listing, mut inherited: Inherited) -> Result<()> {
        let known = self.scanner.earlier.ignores.by_folder.get(folder);
        let has_file = || folder.is_empty() || listing.iter().any(|(name, _)| name == ignores::FILE_NAME);
        let own_rules = match self.scanner.fixed_ignores {
            Some(fixed) => fixed.by_folder.get(folder).cloned(),
            None => has_file().then(|| FolderRules::read(self.scanner.workspace, folder, known)),
        };
        inherited.has_same_rules &= own_rules.as_ref().map(Arc::as_ptr) == known.map(Arc::as_ptr);
        let depth = self.folder_rules.len();
        if let Some(rules) = own_rules {
            self.found.ignores.by_folder.insert(folder.into(), rules.clone());
            self.folder_rules.push(rules);
        }
        let workspace = self.scanner.workspace;
        for (name, metadata) in listing {
            let is_private = inherited.holds_private && workspace.is_private(&workspace.root.join(folder).join(&name));
            if name == ".git" || is_private {
                continue;
            }
            let path = [folder, if folder.is_empty() { "" } else { "/" }, &name.to_string_lossy()].concat();
            match metadata.is_dir() {
                true => self.subfolder(path, &metadata, inherited)?,
                false => self.file(path, &metadata, inherited)?,
            }
        }
        self.folder_rules.truncate(depth);
        ensure!(self.found.entries.len() <= MOST_ENTRIES, TooManyFiles);
        Ok(())
    }

    fn file(&mut self, path: String, metadata: &Metadata, inherited: Inherited) -> Result<()> {
        let stamp = stamp_of(metadata);
        let earlier = self.scanner.earlier.entries.get(&path);
        let was_ignored = earlier.map(|earlier| earlier.state == Err(Unrecorded::Ignored));
        let is_ignored = was_ignored.filter(|_| inherited.has_same_rules).unwrap_or_else(|| {
            (inherited.is_ignored || ignores::is_ignored(&self.folder_rules, &path, false))
                && !self.scanner.tracked.contains(&path)
        });
        let found = match earlier {
            _ if is_ignored => TreeEntry { stamp, state: Err(Unrecorded::Ignored) },
            Some(earlier) if earlier.stamp == stamp && was_ignored == Some(false) => earlier.clone(),
            _ => {
                let state = self.read(&path, metadata, earlier.and_then(|earlier| earlier.state.clone().ok()))?;
                TreeEntry { stamp: if state.is_err() || self.is_settled(metadata) { stamp } else { 0 }, state }
            }
        };
        self.kept_bytes += if found.state.is_ok() { metadata.len() } else { 0 };
        self.found.entries.insert(path, found);
        Ok(())
    }

    fn subfolder(&mut self, path: String, metadata: &Metadata, inherited: Inherited) -> Result<()> {
        let is_ignored = inherited.is_ignored || ignores::is_ignored(&self.folder_rules, &path, true);
        let listing = match is_ignored && !self.scanner.tracked.contains(&path) {
            true => Err(Unrecorded::Ignored),
            // That includes one whose name is not UTF-8.
            false => self.listing(&path).map_err(|_| Unrecorded::Unreadable),
        };
        match listing {
            Ok(listing) => {
                self.folder(&path, listing, Inherited { is_ignored, ..inherited })?;
                self.found.entries.insert(path, TreeEntry { stamp: 0, state: Ok(FileState::Folder) })
            }
            Err(why) => self.found.entries.insert(path + "/", TreeEntry { stamp: stamp_of(metadata), state: Err(why) }),
        };
        Ok(())
    }

    fn is_settled(&self, metadata: &Metadata) -> bool {
        let tick = if metadata.ctime_nsec() == 0 { COARSE_TICK_MILLISECONDS } else { CLOCK_TICK_MILLISECONDS };
        metadata.ctime() * 1000 + metadata.ctime_nsec() / 1_000_000 + tick < self.started
    }

    fn read(
        &self,
        path: &str,
        metadata: &Metadata,
        earlier: Option<FileState>,
    ) -> Result<Result<FileState, Unrecorded>> {
        let Scanner { workspace, rules, store, .. } = self.scanner;
        if is_secret(workspace, rules, path) {
            return Ok(Err(Unrecorded::Secret));
        }
        if metadata.len() > LARGEST_FILE || self.kept_bytes + metadata.len() > MOST_BYTES {
            return Ok(Err(Unrecorded::TooLarge));
        }
        match Version::read(&self.root, Path::new(path)) {
            Ok(Some(version)) => store.put(&version, &earlier).map(Ok),
            _ => Ok(Err(Unrecorded::Unreadable)),
        }
    }
}

pub fn is_secret(workspace: &Workspace, rules: &Rules, path: &str) -> bool {
    let place = workspace.place(workspace.root.join(path), false);
    place.is_secret || workspace.may_read(&place, rules).is_confidential
}

impl TreeSnapshot {
    pub fn is_of_a_scan(&self) -> bool {
        self.entries.contains_key(ROOT)
    }

    /// Each path whose entry is another in `later`.
    pub fn differences<'a>(&'a self, later: &'a Self) -> impl Iterator<Item = &'a String> {
        let changed = later.entries.iter().filter(|(path, entry)| self.entries.get(*path) != Some(entry));
        let gone = self.entries.keys().filter(|path| !later.entries.contains_key(*path));
        changed.map(|(path, _)| path).chain(gone)
    }

    /// Why nothing is known of that path, if so.
    fn gap_at(&self, path: &str) -> Option<(String, Unrecorded)> {
        let folders = path.match_indices('/').map(|(slash, _)| &path[..=slash]);
        let mut names = folders.chain([path]).map(String::from).chain([format!("{path}/")]);
        names.find_map(|name| self.entries.get(&name)?.state.clone().err().map(|why| (name, why)))
    }

    /// In order of path, with the changes that neither snapshot can show.
    pub fn changes_to(&self, later: &Self) -> (Vec<FileDelta>, BTreeMap<String, Unrecorded>) {
        let (mut deltas, mut unrecorded) = (Vec::new(), BTreeMap::new());
        for path in BTreeSet::from_iter(self.differences(later)) {
            let [before, after] = [self, later].map(|tree| tree.entries.get(path)?.state.clone().ok());
            match self.gap_at(path).or_else(|| later.gap_at(path)) {
                Some((name, why)) => drop(unrecorded.insert(name, why)),
                None if FileState::is_same(&before, &after) => {}
                None => deltas.push(FileDelta { path: path.clone(), before, after }),
            }
        }
        (deltas, unrecorded)
    }

    /// The ignored folder that holds this one.
    pub fn ignored_folder_of(&self, folder: &str) -> Option<String> {
        self.gap_at(folder).filter(|(name, why)| *why == Unrecorded::Ignored && name.ends_with('/')).map(|gap| gap.0)
    }
}
