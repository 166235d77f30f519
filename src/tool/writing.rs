//! Changing a workspace's files: all of them or none, and never over a change that was not foreseen.

use std::fs::Permissions;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cap_std::fs::{Dir, OpenOptions};
use encoding_rs::{Encoding, UTF_8};
use tokio::sync::Mutex;

use super::refusal::Refusal;
use super::workspace::{LARGEST_EDIT, Place, Workspace};
use super::{encoding, git};
use crate::files::{self, BYTE_ORDER_MARK};
use crate::session::FileWrite;

/// Without setuid, setgid and the sticky bit.
const PERMISSION_BITS: u32 = 0o777;

/// Held from the check of the files until they are written, or two sessions could both pass the check.
static WRITING: Mutex<()> = Mutex::const_new(());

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

    /// The present text of a file that a [`FileWrite`] names.
    pub fn present(&self, path: &str) -> Result<Option<String>> {
        Ok(self.unchanged(&self.root.join(path).to_string_lossy())?.before)
    }

    /// Checks that each file still holds its `before`, awaits `record`, and then makes all the writes or none.
    pub async fn write(&self, writes: &[FileWrite], record: impl Future<Output = Result<()>>) -> Result<()> {
        let lock = WRITING.lock().await;
        for write in writes {
            ensure!(self.present(&write.path)? == write.before, "{} has changed in the meantime", write.path);
        }
        record.await?;
        let root = self.open_root()?;
        let writes = writes.to_vec();
        let write_files = move || {
            let _lock = lock;
            write_all(&root, &writes)
        };
        tokio::task::spawn_blocking(write_files).await?
    }
}

fn write_all(root: &Dir, writes: &[FileWrite]) -> Result<()> {
    for (done, write) in writes.iter().enumerate() {
        if let Err(error) = set_file(root, &write.path, write.after.as_deref(), write.mode) {
            take_back(root, &writes[..done])?;
            return Err(error).with_context(|| format!("cannot write {}", write.path));
        }
    }
    Ok(())
}

fn take_back(root: &Dir, writes: &[FileWrite]) -> Result<()> {
    for write in writes.iter().rev() {
        set_file(root, &write.path, write.before.as_deref(), write.mode)
            .with_context(|| format!("cannot restore {}", write.path))?;
    }
    Ok(())
}

fn encoding_in(root: &Dir, path: &str) -> &'static Encoding {
    let mut start = [0; 2];
    root.open(path).and_then(|mut file| file.read_exact(&mut start)).map_or(UTF_8, |()| encoding::of(&start))
}

/// Replaces the file in one step, or deletes it if there is no text.
fn set_file(root: &Dir, path: &str, text: Option<&str>, mode: Option<u32>) -> io::Result<()> {
    let Some(text) = text else { return root.remove_file(path) };
    let folder = files::folder_of(Path::new(path));
    root.create_dir_all(folder)?;
    let temporary = folder.join(format!(".digress-{:x}", fastrand::u64(..)));
    let mut file = root.open_with(&temporary, OpenOptions::new().write(true).create_new(true))?.into_std();
    let mut fill_and_rename = || {
        if let Some(mode) = mode {
            file.set_permissions(Permissions::from_mode(mode & PERMISSION_BITS))?;
        }
        file.write_all(&encoding::bytes_of(text, encoding_in(root, path)))?;
        file.sync_data()?;
        root.rename(&temporary, root, path)
    };
    let result = fill_and_rename();
    if result.is_err() {
        root.remove_file(&temporary).ok();
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::environment::Environment;
    use crate::paths::Paths;

    #[tokio::test]
    async fn of_two_writes_to_one_file_the_later_is_refused_before_it_is_recorded() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join(".git")).unwrap();
        let paths = Paths::under(&folder.path().join("home"), folder.path().into());
        let workspace = Workspace::new(&paths, &Environment::default(), None);
        let write = |text: &str| [FileWrite { after: Some(text.into()), ..workspace.unchanged("f").unwrap() }];
        let writes = [write("first"), write("second")];
        let slow_record = async {
            tokio::task::yield_now().await;
            Ok(())
        };
        let (first, second) = tokio::join!(
            workspace.write(&writes[0], slow_record),
            workspace.write(&writes[1], async { bail!("it was recorded") })
        );
        first.unwrap();
        assert_eq!(second.unwrap_err().to_string(), "f has changed in the meantime");
        assert_eq!(workspace.present("f").unwrap().as_deref(), Some("first"));
    }
}
