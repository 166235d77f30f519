//! The files that tools may touch. Access inside the project goes through a capability, so a link
//! that appears after a check still cannot lead out.

use std::fs::File;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, bail, ensure};
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};

use super::refusal::Refusal;
use super::secrets::{self, is_secret};
use crate::os::environment::Environment;
use crate::os::files::{self, MIB};
use crate::os::paths::{self, Paths};
use crate::session::FrameId;

/// A file is held in memory whole while it is read.
pub const LARGEST_READ: u64 = 64 * MIB;
/// An edited file is also compared, and stored for /undo.
pub const LARGEST_EDIT: u64 = 8 * MIB;
/// What digress keeps in its folder, for when that folder is also the project.
const OWN_ENTRIES: [&str; 11] = [
    "checkpoints",
    "config.toml",
    "sessions",
    "desks",
    "history.jsonl",
    "index.sqlite",
    "waits",
    "models",
    "servers",
    "pending",
    "homes",
];

#[derive(Clone, Debug)]
pub struct Workspace {
    /// The project, the session's worktree of it, or a private copy of either.
    pub root: PathBuf,
    pub copy: Option<PrivateCopy>,
    pub project: PathBuf,
    pub cwd: PathBuf,
    /// The home folder, or one above it: too wide to count as a project.
    pub is_home: bool,
    /// digress's own data.
    pub private: Vec<PathBuf>,
    /// Where a change to its files is logged while it is under way.
    pub(super) redo_log: PathBuf,
    /// The folder of the user's own skills.
    pub(super) skills: PathBuf,
    /// Where the links lead that the user has put there.
    linked_skills: OnceLock<Vec<PathBuf>>,
    shell_folders: Option<ShellFolders>,
    /// For the programs that are started in it.
    pub(super) environment: Environment,
    /// Where links such as `.env` lead, from the root and from the current folder.
    linked_secrets: OnceLock<Vec<PathBuf>>,
}

#[derive(Clone, Debug)]
pub struct PrivateCopy {
    pub frame: FrameId,
    /// The folder that it stands for. Commands and the model know it by that path.
    pub original: PathBuf,
}

/// Where a session's commands leave what the file tools may read too.
#[derive(Clone, Debug)]
pub struct ShellFolders {
    /// Output that was too long for a result.
    pub output: PathBuf,
    pub tmp: PathBuf,
}

/// A path with every link resolved.
#[derive(Clone, Debug)]
pub struct Place {
    pub absolute: PathBuf,
    /// From the project's root; absent outside it.
    pub inside: Option<PathBuf>,
    /// The path that was given, if it led here through a link.
    pub link: Option<PathBuf>,
    pub is_folder: bool,
    /// By its own name, or by that of the link.
    pub is_secret: bool,
}

impl Place {
    pub fn absolute_text(&self) -> String {
        self.absolute.display().to_string()
    }
}

impl Workspace {
    pub fn new(paths: &Paths, environment: &Environment, worktree: Option<&str>) -> Self {
        let resolved = |path: &Path| paths::real_path(path).unwrap_or_else(|| path.to_owned());
        let root = resolved(worktree.map_or(&paths.project, Path::new));
        let mut private = Vec::new();
        for folder in [&paths.config, &paths.data, &paths.cache] {
            let folder = resolved(folder);
            if folder == root {
                private.extend(OWN_ENTRIES.map(|name| folder.join(name)));
            } else {
                private.push(folder);
            }
        }
        private.sort();
        private.dedup();
        Self {
            cwd: if worktree.is_some() { root.clone() } else { resolved(&paths.cwd) },
            is_home: paths::is_home_or_above(&root),
            redo_log: paths.data.join("pending").join(files::digest([root.as_os_str().as_encoded_bytes()])),
            skills: resolved(&paths.config.join("skills")),
            project: resolved(&paths.project),
            environment: environment.clone(),
            linked_secrets: OnceLock::new(),
            linked_skills: OnceLock::new(),
            shell_folders: None,
            copy: None,
            private,
            root,
        }
    }

    /// The same, for that frame's private copy in `folder`.
    pub fn in_copy(self, frame: FrameId, folder: PathBuf) -> Self {
        Self {
            cwd: folder.join(self.named(&self.cwd)).components().collect(),
            redo_log: folder.with_extension("pending"),
            copy: Some(PrivateCopy { frame, original: self.root.clone() }),
            root: folder,
            ..self
        }
    }

    /// That of the folder which this is a copy of.
    pub(super) fn original(&self) -> Option<Self> {
        let root = self.copy.as_ref()?.original.clone();
        Some(Self { cwd: self.as_shown(&self.cwd), root, copy: None, linked_secrets: OnceLock::new(), ..self.clone() })
    }

    pub fn shown_root(&self) -> &Path {
        self.copy.as_ref().map_or(&self.root, |copy| &copy.original)
    }

    /// The path by which commands and the model know this one.
    pub(super) fn as_shown(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.root)
            .map_or(path.into(), |inside| self.shown_root().join(inside).components().collect())
    }

    pub(super) fn with_shown_paths(&self, text: String) -> String {
        let Some(copy) = &self.copy else { return text };
        text.replace(&*self.root.to_string_lossy(), &copy.original.to_string_lossy())
    }

    pub fn with_shell_folders(self, shell_folders: Option<ShellFolders>) -> Self {
        Self { shell_folders, ..self }
    }

    pub(super) fn is_of_shell(&self, path: &Path) -> bool {
        self.shell_folders
            .as_ref()
            .is_some_and(|folders| path.starts_with(&folders.output) || path.starts_with(&folders.tmp))
    }

    /// Where a file really is that a command has written under /tmp.
    pub(super) fn in_shells_tmp(&self, path: &Path) -> Option<PathBuf> {
        let rest = path.strip_prefix("/tmp").ok().filter(|_| !path.starts_with(&self.root))?;
        let file = self.shell_folders.as_ref()?.tmp.join(rest);
        file.canonicalize().ok().filter(|real| *real == file && real.is_file())
    }

    pub fn is_private(&self, path: &Path) -> bool {
        let holds_project = |folder: &PathBuf| self.root.starts_with(folder) && path.starts_with(&self.root);
        self.private.iter().any(|folder| path.starts_with(folder) && !holds_project(folder)) && !self.is_of_skill(path)
    }

    pub(super) fn linked_skills(&self) -> &[PathBuf] {
        self.linked_skills.get_or_init(|| {
            let folders = files::entries(&self.skills).map(|entry| entry.path());
            let with_files = folders.flat_map(|folder| [folder.join("SKILL.md"), folder]);
            let links = with_files
                .filter(|path| path.is_symlink() && (path.ends_with("SKILL.md") || path.join("SKILL.md").is_file()));
            links.filter_map(|link| link.canonicalize().ok()).filter(|real| !paths::is_home_or_above(real)).collect()
        })
    }

    pub(super) fn is_of_skill(&self, path: &Path) -> bool {
        path.starts_with(&self.skills) || self.linked_skills().iter().any(|skill| path.starts_with(skill))
    }

    pub fn locate(&self, typed: &str) -> Result<Place> {
        let mut path = paths::resolve(&self.cwd, typed);
        if let Some(inside) = path.strip_prefix(self.shown_root()).ok().filter(|_| !path.starts_with(&self.root)) {
            path = self.root.join(inside);
        }
        let path = self.in_shells_tmp(&path).unwrap_or(path);
        let place = self.follow(&path)?;
        if place.inside.is_none() && path.starts_with(&self.root) {
            bail!(Refusal::denied(format!(
                "{typed} leaves the project by `..` or a link; only an absolute path can ask to read outside it"
            )));
        }
        if self.is_private(&place.absolute) {
            bail!(Refusal::denied(format!("{typed} is digress's own data")));
        }
        Ok(place)
    }

    /// Where an absolute path leads, whether or not a tool may go there.
    pub fn follow(&self, path: &Path) -> Result<Place> {
        let is_lost = || Refusal::denied(format!("{} leads through a broken link or a missing folder", path.display()));
        let absolute = paths::real_path(path).ok_or_else(is_lost)?;
        let is_folder = absolute.is_dir();
        let mut place = self.place(absolute, is_folder);
        if place.absolute != path {
            place.is_secret |= is_secret(self.named(path), &place.absolute);
            // Through `..`, the folders that the path names need not hold the file.
            let has_detour = path.components().any(|part| part == Component::ParentDir);
            place.link = (!has_detour).then(|| path.components().collect());
        }
        Ok(place)
    }

    /// `absolute` has no link in it.
    pub fn place(&self, absolute: PathBuf, is_folder: bool) -> Place {
        let find_linked =
            || [&self.root, &self.cwd].into_iter().flat_map(|folder| secrets::linked_from(folder)).collect();
        let is_linked = self.linked_secrets.get_or_init(find_linked).iter().any(|secret| absolute.starts_with(secret));
        Place {
            is_secret: is_linked || is_secret(self.named(&absolute), &absolute),
            inside: absolute.strip_prefix(&self.root).ok().map(Into::into),
            link: None,
            is_folder,
            absolute,
        }
    }

    /// A path from the project's root, or whole if it is outside.
    pub fn named<'a>(&self, absolute: &'a Path) -> &'a Path {
        absolute.strip_prefix(&self.root).unwrap_or(absolute)
    }

    pub(super) fn open_root(&self) -> Result<Dir> {
        open_folder(&self.root)
    }

    pub(super) fn open_for_reading(&self) -> Result<OpenFolders> {
        let open = |folder: &PathBuf| Some((folder.clone(), open_folder(folder).ok()?));
        let mut folders = vec![(self.root.clone(), self.open_root()?)];
        folders.extend(self.shell_folders.as_ref().and_then(|shell| open(&shell.tmp)));
        Ok(OpenFolders(folders))
    }

    pub fn read(&self, place: &Place, limit: u64) -> Result<Vec<u8>> {
        if place.inside.is_none() && !self.is_of_shell(&place.absolute) {
            return files::read(&place.absolute, limit);
        }
        let read = || {
            let file = self.open_for_reading()?.open(place)?;
            ensure!(file.metadata()?.is_file(), "it is not a regular file");
            files::read_limited(file, limit)
        };
        read().with_context(|| format!("cannot read {}", self.named(&place.absolute).display()))
    }
}

pub(super) fn open_folder(path: &Path) -> Result<Dir> {
    Dir::open_ambient_dir(path, cap_std::ambient_authority()).with_context(|| format!("cannot open {}", path.display()))
}

/// The folders in which a command can make links, held open for many reads.
pub(super) struct OpenFolders(Vec<(PathBuf, Dir)>);

impl OpenFolders {
    /// Without blocking, in case it is a pipe.
    pub fn open(&self, place: &Place) -> io::Result<File> {
        let flags = rustix::fs::OFlags::NONBLOCK.bits() as i32;
        let Some((folder, inside)) =
            self.0.iter().find_map(|(path, folder)| Some((folder, place.absolute.strip_prefix(path).ok()?)))
        else {
            return std::os::unix::fs::OpenOptionsExt::custom_flags(File::options().read(true), flags)
                .open(&place.absolute);
        };
        let path = if inside == "" { Path::new(".") } else { inside };
        Ok(folder.open_with(path, OpenOptions::new().read(true).custom_flags(flags))?.into_std())
    }
}
