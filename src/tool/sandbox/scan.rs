//! Looks through a folder for what the sandbox must keep from a command.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::listing::{FolderEntries, Identity, has_notable_name, identity_of};
use super::quarantine::open_to_owner;
use super::watch::{FolderWalk, Visit};
use crate::os::files;
use crate::tool::permission::Rules;
use crate::tool::workspace::{Place, Workspace};
use crate::tool::{git, secrets};

/// The keys in these are other people's samples.
const DEPENDENCIES: [&str; 7] = ["node_modules", "target", "vendor", ".venv", "venv", "site-packages", ".tox"];
/// Folders, from the top down. A project without git may be all of a user's documents.
const MOST_IN_QUICK_SEARCH: usize = 5000;

#[derive(Default)]
pub struct Scan {
    /// Each with whether it is hidden.
    pub secrets: BTreeMap<PathBuf, bool>,
    /// Confidential files, and the folders that cannot be looked into.
    pub hidden: BTreeSet<PathBuf>,
    /// Those folders.
    pub unreadable: BTreeSet<PathBuf>,
    /// Each `.git`, and each bare repository.
    pub repositories: BTreeMap<Identity, PathBuf>,
}

pub struct FolderScanner<'a> {
    pub workspace: &'a Workspace,
    rules: &'a Rules,
    /// All that decides what is found, besides the files themselves.
    purpose: String,
    pub found: Scan,
}

impl<'a> FolderScanner<'a> {
    pub fn new(workspace: &'a Workspace, rules: &'a Rules) -> Self {
        let purpose = format!("{:?}", (&workspace.root, &workspace.private, rules.about_single_files()));
        Self { workspace, rules, purpose, found: Scan::default() }
    }

    /// After a command. It opens any folder that has been closed since, in which a repository could hide.
    pub fn rescan(mut self, folders: &[PathBuf], closed_before: &BTreeSet<PathBuf>) -> Scan {
        let mut tried = closed_before.clone();
        loop {
            for folder in folders {
                self.walk(folder);
            }
            let closed: Vec<PathBuf> = self.found.unreadable.difference(&tried).cloned().collect();
            if closed.is_empty() {
                return self.found;
            }
            for folder in closed {
                open_to_owner(&folder);
                tried.insert(folder);
            }
        }
    }

    /// `start` has no link in it. Nothing is passed over by its name, since a command can move things there.
    pub fn walk(&mut self, start: &Path) {
        if !start.is_dir() {
            self.check_file(start.into());
            return;
        }
        let purpose = self.purpose.clone();
        FolderWalk { start, purpose: &purpose, minds_every_file: self.rules.guard_any_file() }.run(|folder| {
            let is_in_git = folder.strip_prefix(start).is_ok_and(|inside| inside.iter().any(|part| part == ".git"));
            let is_passed_over =
                is_in_git || self.is_pythons_own_tests(folder) || folder != start && self.workspace.is_private(folder);
            if is_passed_over { Visit { folders: Vec::new(), is_notable: false } } else { self.look_into(folder) }
        });
    }

    pub fn look_into(&mut self, folder: &Path) -> Visit {
        let is_secret_folder = secrets::is_in_secret_folder(self.workspace.named(folder));
        let judges_all = self.rules.guard_any_file() || is_secret_folder;
        let Ok(listing) = (if judges_all { FolderEntries::of_all(folder) } else { FolderEntries::of_notable(folder) })
        else {
            // A command could make it readable again.
            self.found.hidden.insert(folder.into());
            self.found.unreadable.insert(folder.into());
            return Visit { folders: Vec::new(), is_notable: true };
        };
        let names = || listing.folders.iter().chain(&listing.files).chain(&listing.links);
        if names().any(|name| name == ".git") {
            self.add_repository(folder.join(".git"));
            // git's store of passwords may be kept there.
            for entry in files::entries(&folder.join(".git"))
                .filter(|entry| secrets::has_secret_name(entry.file_name().as_ref()))
            {
                self.check_link(&entry.path());
            }
        }
        if names().any(|name| name == "HEAD") && git::is_repository(folder) {
            self.add_repository(folder.into());
        }
        // What a file holds, and where a link leads, can change while its folder does not.
        let mut is_notable =
            is_secret_folder || !listing.links.is_empty() || names().any(|name| has_notable_name(name.as_ref()));
        for name in &listing.files {
            is_notable |= self.check_file(folder.join(name));
        }
        for name in &listing.links {
            self.check_link(&folder.join(name));
        }
        let folders = listing.folders.iter().filter(|name| *name != ".git").map(|name| folder.join(name));
        Visit { folders: folders.filter(|folder| !self.workspace.is_private(folder)).collect(), is_notable }
    }

    /// Their many keys are public, and each hidden file slows every command.
    fn is_pythons_own_tests(&self, folder: &Path) -> bool {
        let is_in_library =
            || folder.with_file_name("os.py").is_file() && files::folder_of(files::folder_of(folder)).ends_with("lib");
        folder.ends_with("test")
            && !folder.starts_with(&self.workspace.root)
            && !self.rules.guard_any_file()
            && is_in_library()
    }

    fn add_repository(&mut self, path: PathBuf) {
        if let Some(identity) = identity_of(&path) {
            self.found.repositories.insert(identity, path);
        }
    }

    fn check_link(&mut self, path: &Path) {
        let Ok(place) = self.workspace.follow(path) else { return };
        let holds_project = self.workspace.root.starts_with(&place.absolute);
        if !holds_project {
            self.check(place);
        }
    }

    /// Returns whether it is hidden.
    fn check_file(&mut self, path: PathBuf) -> bool {
        self.check(self.workspace.place(path, false))
    }

    fn check(&mut self, place: Place) -> bool {
        let is_confidential = self.workspace.may_read(&place, self.rules).is_confidential;
        if place.is_secret {
            self.found.secrets.insert(place.absolute.clone(), is_confidential);
        }
        if is_confidential {
            self.found.hidden.insert(place.absolute);
        }
        is_confidential
    }
}

/// How the project's secret files are found.
#[derive(Clone, Copy)]
pub enum ScanDepth {
    /// By the walk that the sandbox makes too, which is slow only the first time.
    Whole,
    /// Without entering dependencies or setting watches, for a process that may need them only once.
    Quick,
}

/// Each with whether it is confidential, which it is unless a rule names it.
pub fn secret_files(workspace: &Workspace, rules: &Rules, search: ScanDepth) -> BTreeMap<PathBuf, bool> {
    let is_own = |path: &Path| !workspace.named(path).iter().any(|part| DEPENDENCIES.iter().any(|name| part == *name));
    let mut scanner = FolderScanner::new(workspace, rules);
    if workspace.is_home {
        scanner.look_into(&workspace.cwd);
    } else if let ScanDepth::Whole = search {
        scanner.walk(&workspace.root);
    } else {
        let mut waiting = VecDeque::from([workspace.root.clone()]);
        for _ in 0..MOST_IN_QUICK_SEARCH {
            let Some(folder) = waiting.pop_front() else { break };
            waiting.extend(scanner.look_into(&folder).folders.into_iter().filter(|folder| is_own(folder)));
        }
    }
    scanner.found.secrets.retain(|path, _| is_own(path));
    scanner.found.secrets
}

/// What root may read in /etc and other users may not, such as /etc/shadow.
pub static PRIVILEGED_SETTINGS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| privileged_files(Path::new("/etc")));

fn privileged_files(start: &Path) -> Vec<PathBuf> {
    const READABLE_BY_ALL: u32 = 0o004;
    let mut found = Vec::new();
    let mut folders = vec![start.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in files::entries(&folder) {
            if entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
                continue;
            }
            let Ok(metadata) = entry.metadata() else { continue };
            if metadata.mode() & READABLE_BY_ALL != 0 {
                if metadata.is_dir() {
                    folders.push(entry.path());
                }
            } else if rustix::fs::access(entry.path(), rustix::fs::Access::READ_OK).is_ok() {
                found.push(entry.path());
            }
        }
    }
    found
}
