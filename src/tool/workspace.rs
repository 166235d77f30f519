//! The files that tools may touch. Access inside the project goes through a capability, so a link
//! that appears after a check still cannot lead out.

use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};

use super::{Refusal, Rules, Subject, Verdict};
use crate::files::{self, MIB};
use crate::paths::{self, Paths};
use crate::session::{FileWrite, Outcome};

const LARGEST_EDIT: u64 = 8 * MIB;
/// What digress keeps in its folder, for when that folder is also the project.
const OWN_ENTRIES: [&str; 7] = ["config.toml", "sessions", "desks", "history.jsonl", "index.sqlite", "waits", "models"];

#[derive(Clone, Debug)]
pub struct Workspace {
    pub root: PathBuf,
    pub cwd: PathBuf,
    /// The home folder, or one above it: too wide to count as a project.
    pub is_home: bool,
    /// digress's own data.
    pub private: Vec<PathBuf>,
    skills: PathBuf,
}

/// A path with every link resolved.
#[derive(Clone, Debug)]
pub struct Place {
    pub absolute: PathBuf,
    /// From the project's root; absent outside it.
    pub inside: Option<PathBuf>,
    /// By its own name, or by that of the link which led here.
    pub is_secret: bool,
}

fn is_secret(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let ends = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    let is_sample = ends(&[".example", ".sample", ".template", ".pub"]);
    let is_named = [".env.", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"].iter().any(|start| name.starts_with(start))
        || ends(&[
            ".env",
            ".envrc",
            ".pem",
            ".key",
            ".p12",
            ".pfx",
            ".ppk",
            ".netrc",
            ".npmrc",
            ".pypirc",
            ".pgpass",
            "credentials",
            "credentials.json",
            "credentials.toml",
        ]);
    is_named && !is_sample || path.iter().any(|part| [".ssh", ".gnupg", ".aws"].iter().any(|folder| part == *folder))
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
            is_home: root.parent().is_none() || paths::home().is_some_and(|home| resolved(&home).starts_with(&root)),
            skills: resolved(&paths.config.join("skills")),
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
        let place = self.place(real(&path)?);
        if place.inside.is_none() && path.starts_with(&self.root) {
            bail!(denied(format!("{typed} leaves the project by `..` or a link")));
        }
        if self.is_private(&place.absolute) {
            bail!(denied(format!("{typed} is digress's own data")));
        }
        Ok(Place { is_secret: place.is_secret || is_secret(path.strip_prefix(&self.root).unwrap_or(&path)), ..place })
    }

    pub fn place(&self, absolute: PathBuf) -> Place {
        let inside = absolute.strip_prefix(&self.root).ok();
        Place { is_secret: is_secret(inside.unwrap_or(&absolute)), inside: inside.map(Into::into), absolute }
    }

    /// A read of `place`, for the rules.
    pub fn subject(&self, place: &Place) -> Subject {
        let is_free = place.inside.is_some() && !self.is_home || place.absolute.starts_with(&self.skills);
        let path = place.inside.as_ref().unwrap_or(&place.absolute);
        let text = if path.as_os_str().is_empty() { ".".into() } else { path.to_string_lossy() };
        let default = if is_free && !place.is_secret { Verdict::Allow } else { Verdict::Ask };
        Subject { absolute: Some(place.absolute.to_string_lossy().into()), ..Subject::new(&text, default) }
    }

    /// The verdict on a read that is part of another call, which has been judged for where it reaches.
    pub fn may_read(&self, place: &Place, tool: &str, rules: &Rules) -> Verdict {
        let default = if place.is_secret { Verdict::Ask } else { Verdict::Allow };
        rules.judge(tool, &[Subject { default, ..self.subject(place) }])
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
        if inside.iter().any(|part| part.eq_ignore_ascii_case(".git")) || place.absolute.starts_with(&self.skills) {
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
