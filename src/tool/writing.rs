//! Which files the edit tools may write, and their texts as changes to bytes.

use std::io::{ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cap_std::fs::Dir;
use encoding_rs::{Encoding, UTF_8};

use super::refusal::Refusal;
use super::transaction::{FileChange, Version};
use super::workspace::{LARGEST_EDIT, Place, Workspace};
use super::{encoding, git};
use crate::os::files::BYTE_ORDER_MARK;
use crate::session::FileWrite;

/// Without setuid, setgid and the sticky bit.
const PERMISSION_BITS: u32 = 0o777;

impl Workspace {
    /// A write that would leave the file as it is now.
    pub fn unchanged(&self, typed: &str) -> Result<FileWrite> {
        let place = self.locate(typed)?;
        let Some(inside) = &place.inside else {
            bail!(Refusal::denied(format!(
                "{typed} is outside the project, where only a shell command can write, and only to /tmp"
            )));
        };
        if self.belongs_to_git(&place, inside) || place.absolute.starts_with(&self.skills) {
            bail!(Refusal::denied(format!("{typed} belongs to git or to digress, and is not written")));
        }
        let mut text = None;
        let mut mode = None;
        let metadata = place.absolute.metadata();
        let is_missing = metadata.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound);
        if !is_missing {
            let bytes = self.read(&place, LARGEST_EDIT)?;
            text = Some(encoding::text_of(&bytes).with_context(|| format!("{typed} is not UTF-8 text"))?.into_owned());
            mode = Some(metadata?.permissions().mode() & PERMISSION_BITS);
        }
        Ok(FileWrite {
            root: self.root.to_string_lossy().into(),
            path: inside.to_str().context("the path is not UTF-8")?.into(),
            before: text.clone(),
            after: text,
            mode,
        })
    }

    fn belongs_to_git(&self, place: &Place, inside: &Path) -> bool {
        let mut folders = place.absolute.ancestors().take_while(|folder| *folder != self.root);
        inside.iter().any(|part| part.eq_ignore_ascii_case(".git")) || folders.any(git::is_repository)
    }

    /// git would obey the config and the hooks in a folder that looks like one of its own.
    pub(super) fn check_makes_no_repository(&self, writes: &[FileWrite]) -> Result<()> {
        let written: Vec<PathBuf> =
            writes.iter().filter(|write| write.after.is_some()).map(|write| self.root.join(&write.path)).collect();
        for folder in
            written.iter().flat_map(|file| file.ancestors().take_while(|folder| folder.starts_with(&self.root)))
        {
            let will_have = |name: &str| {
                let entry = folder.join(name);
                entry.symlink_metadata().is_ok() || written.iter().any(|file| file.starts_with(&entry))
            };
            if git::is_git_folder_with(will_have) && !git::is_repository(folder) {
                bail!(Refusal::denied(format!("git would take {} for a repository", folder.display())));
            }
        }
        Ok(())
    }

    /// Only the file itself says how it is encoded, so /undo could not bring back a UTF-16 file, or its mark.
    pub(super) fn check_encodings(&self, writes: &[FileWrite]) -> Result<()> {
        let root = self.open_root()?;
        for write in writes {
            let keeps_mark = write.after.as_ref().is_some_and(|text| text.starts_with(BYTE_ORDER_MARK));
            ensure!(
                keeps_mark || encoding_in(&root, &write.path) == UTF_8,
                "{} is UTF-16, which can be edited, but not moved or deleted; use the shell for that",
                write.path
            );
        }
        Ok(())
    }

    /// Each file keeps its encoding.
    pub fn as_changes(&self, writes: &[FileWrite]) -> Result<Vec<FileChange>> {
        let root = self.open_root()?;
        let change = |write: &FileWrite| {
            let encoding = encoding_in(&root, &write.path);
            let version = |text: &str| Version::of_file(encoding::bytes_of(text, encoding).into(), write.mode);
            FileChange {
                path: write.path.clone().into(),
                before: write.before.as_deref().map(version),
                after: write.after.as_deref().map(version),
            }
        };
        Ok(writes.iter().map(change).collect())
    }
}

fn encoding_in(root: &Dir, path: &str) -> &'static Encoding {
    let mut start = [0; 2];
    root.open(path).and_then(|mut file| file.read_exact(&mut start)).map_or(UTF_8, |()| encoding::of(&start))
}
