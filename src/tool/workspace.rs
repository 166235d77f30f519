//! The files that tools may touch. Access inside the project goes through a capability, so a link
//! that appears after a check still cannot lead out.

use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, bail, ensure};
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};

use super::secrets::{self, is_secret};
use super::{Refusal, git};
use crate::files::{self, MIB};
use crate::paths::{self, Paths};
use crate::session::{FileWrite, Outcome};

pub(super) const LARGEST_EDIT: u64 = 8 * MIB;
/// What digress keeps in its folder, for when that folder is also the project.
const OWN_ENTRIES: [&str; 8] =
    ["config.toml", "sessions", "desks", "history.jsonl", "index.sqlite", "waits", "models", "servers"];

#[derive(Clone, Debug)]
pub struct Workspace {
    /// The project, or the session's worktree of it.
    pub root: PathBuf,
    pub project: PathBuf,
    pub cwd: PathBuf,
    /// The home folder, or one above it: too wide to count as a project.
    pub is_home: bool,
    /// digress's own data.
    pub private: Vec<PathBuf>,
    pub(super) skills: PathBuf,
    /// Where links such as `.env` lead, from the root and from the current folder.
    linked_secrets: OnceLock<Vec<PathBuf>>,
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

pub(super) fn denied(reason: String) -> anyhow::Error {
    Refusal::new(Outcome::Denied, reason).into()
}

/// Resolves links in as much of the path as exists.
fn real(path: &Path) -> Result<PathBuf> {
    let existing = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok()).unwrap_or(path);
    let rest = path.strip_prefix(existing)?;
    let resolved =
        existing.canonicalize().ok().filter(|_| rest.components().all(|part| matches!(part, Component::Normal(_))));
    let resolved = resolved
        .ok_or_else(|| denied(format!("{} leads through a broken link or a missing folder", path.display())))?;
    Ok(resolved.components().chain(rest.components()).collect())
}

impl Workspace {
    pub fn new(paths: &Paths, worktree: Option<&str>) -> Self {
        let resolved = |path: &Path| real(path).unwrap_or_else(|_| path.to_owned());
        let root = resolved(worktree.map_or(&paths.project, Path::new));
        let own = |folder: PathBuf| {
            if folder == root { OWN_ENTRIES.map(|name| folder.join(name)).to_vec() } else { vec![folder] }
        };
        let mut private: Vec<_> =
            [&paths.config, &paths.data, &paths.cache].into_iter().flat_map(|folder| own(resolved(folder))).collect();
        private.sort();
        private.dedup();
        Self {
            cwd: if worktree.is_some() { root.clone() } else { resolved(&paths.cwd) },
            is_home: paths::is_home_or_above(&root),
            skills: resolved(&paths.config.join("skills")),
            project: resolved(&paths.project),
            linked_secrets: OnceLock::new(),
            private,
            root,
        }
    }

    pub fn is_private(&self, path: &Path) -> bool {
        let holds_project = |folder: &PathBuf| self.root.starts_with(folder) && path.starts_with(&self.root);
        self.private.iter().any(|folder| path.starts_with(folder) && !holds_project(folder))
            && !path.starts_with(&self.skills)
    }

    pub fn locate(&self, typed: &str) -> Result<Place> {
        let path = paths::resolve(&self.cwd, typed);
        let place = self.follow(&path)?;
        if place.inside.is_none() && path.starts_with(&self.root) {
            bail!(denied(format!(
                "{typed} leaves the project by `..` or a link; only an absolute path can ask to read outside it"
            )));
        }
        if self.is_private(&place.absolute) {
            bail!(denied(format!("{typed} is digress's own data")));
        }
        Ok(place)
    }

    /// Where an absolute path leads, whether or not a tool may go there.
    pub fn follow(&self, path: &Path) -> Result<Place> {
        let absolute = real(path)?;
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

    fn dir(&self) -> Result<Dir> {
        Dir::open_ambient_dir(&self.root, cap_std::ambient_authority())
            .with_context(|| format!("cannot open {}", self.root.display()))
    }

    pub fn read(&self, place: &Place, limit: u64) -> Result<Vec<u8>> {
        let Some(inside) = &place.inside else { return files::read(&place.absolute, limit) };
        let read = || {
            // Without blocking, in case it is a pipe.
            let flags = rustix::fs::OFlags::NONBLOCK.bits() as i32;
            let file = self
                .dir()?
                .open_with(Path::new(".").join(inside), OpenOptions::new().read(true).custom_flags(flags))?;
            ensure!(file.metadata()?.is_file(), "it is not a regular file");
            files::read_limited(file, limit)
        };
        read().with_context(|| format!("cannot read {}", inside.display()))
    }

    /// A write that would leave the file as it is now.
    pub fn unchanged(&self, typed: &str) -> Result<FileWrite> {
        let place = self.locate(typed)?;
        let inside = place
            .inside
            .as_ref()
            .ok_or_else(|| denied(format!("{typed} is outside the project, where nothing is written")))?;
        let mut folders = place.absolute.ancestors().take_while(|folder| *folder != self.root);
        let is_gits = inside.iter().any(|part| part.eq_ignore_ascii_case(".git")) || folders.any(git::is_repository);
        if is_gits || place.absolute.starts_with(&self.skills) {
            bail!(denied(format!("{typed} belongs to git or to digress, and is not written")));
        }
        let (before, mode) = match place.absolute.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => (None, None),
            found => {
                let text = String::from_utf8(self.read(&place, LARGEST_EDIT)?)
                    .with_context(|| format!("{typed} is not UTF-8 text"))?;
                (Some(text), Some(found?.permissions().mode() & 0o777))
            }
        };
        Ok(FileWrite {
            root: self.root.to_string_lossy().into(),
            path: inside.to_str().context("the path is not UTF-8")?.into(),
            after: before.clone(),
            before,
            mode,
        })
    }

    /// The present text of a file that a [`FileWrite`] names.
    pub fn present(&self, path: &str) -> Result<Option<String>> {
        Ok(self.unchanged(&self.root.join(path).to_string_lossy())?.before)
    }

    pub fn check(&self, writes: &[FileWrite]) -> Result<()> {
        for write in writes {
            ensure!(self.present(&write.path)? == write.before, "{} has changed in the meantime", write.path);
        }
        Ok(())
    }

    /// Makes all the writes, or none.
    pub fn write(&self, writes: &[FileWrite]) -> Result<()> {
        let dir = self.dir()?;
        for (done, write) in writes.iter().enumerate() {
            if let Err(error) = put(&dir, &write.path, write.after.as_deref(), write.mode) {
                for write in writes[..done].iter().rev() {
                    put(&dir, &write.path, write.before.as_deref(), write.mode)
                        .with_context(|| format!("cannot restore {}", write.path))?;
                }
                return Err(error).with_context(|| format!("cannot write {}", write.path));
            }
        }
        Ok(())
    }
}

fn put(dir: &Dir, path: &str, text: Option<&str>, mode: Option<u32>) -> std::io::Result<()> {
    let Some(text) = text else { return dir.remove_file(path) };
    let folder = files::folder_of(Path::new(path));
    dir.create_dir_all(folder)?;
    let temporary = folder.join(format!(".digress-{:x}", fastrand::u64(..)));
    let mut file = dir.open_with(&temporary, OpenOptions::new().write(true).create_new(true))?.into_std();
    mode.iter()
        .try_for_each(|mode| file.set_permissions(std::fs::Permissions::from_mode(*mode & 0o777)))
        .and_then(|()| file.write_all(text.as_bytes()))
        .and_then(|()| file.sync_data())
        .and_then(|()| dir.rename(&temporary, dir, path))
        .inspect_err(|_| drop(dir.remove_file(&temporary)))
}
