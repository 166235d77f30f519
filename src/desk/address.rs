//! A desk's lock and socket. The lock says whether the desk is alive, and only its holder touches the socket's file.

use std::fs::{File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use tokio::net::{UnixListener, UnixStream};

use crate::os::files;
use crate::os::paths::Paths;

/// It is part of the status row.
const LONGEST_NAME: usize = 64;
/// macOS takes 103 bytes, and Linux 107.
const LONGEST_SOCKET_PATH: usize = 100;
const SOCKET_ENDING: &str = "sock";
/// In the lock's file. That of a desk with a process of its own is empty.
const IN_TERMINAL: &[u8] = b"in a terminal\n";

#[derive(Clone, Copy, PartialEq)]
pub enum Holder {
    OwnProcess,
    Terminal,
}

#[derive(Clone)]
pub struct DeskAddress {
    lock: PathBuf,
    socket: PathBuf,
}

/// Dropping it removes the desk's socket and frees its name.
pub struct DeskLock {
    address: DeskAddress,
    _file: File,
}

pub fn check_name(name: &str) -> Result<()> {
    let is_visible = !name.trim().is_empty() && !name.contains(char::is_control);
    ensure!(is_visible, "a desk's name needs visible characters, on one line");
    ensure!(name.chars().count() <= LONGEST_NAME, "a desk's name can have at most {LONGEST_NAME} characters");
    Ok(())
}

impl DeskAddress {
    pub fn of(paths: &Paths, name: &str) -> Self {
        Self::of_socket(paths.desks().join(paths.desk_key(name)).with_extension(SOCKET_ENDING))
    }

    fn of_socket(socket: PathBuf) -> Self {
        Self { lock: socket.with_extension("lock"), socket }
    }

    /// Of every project's desks that have a socket, which a killed one may have left behind.
    pub fn all(paths: &Paths) -> Vec<Self> {
        let found = files::entries(&paths.desks()).map(|entry| entry.path());
        found.filter(|path| path.extension().is_some_and(|own| own == SOCKET_ENDING)).map(Self::of_socket).collect()
    }

    pub fn holder(&self) -> Option<Holder> {
        let file = File::open(&self.lock).ok()?;
        let Err(TryLockError::WouldBlock) = file.try_lock_shared() else { return None };
        Some(if file.metadata().ok()?.len() == 0 { Holder::OwnProcess } else { Holder::Terminal })
    }

    /// `None` if another process has it.
    pub fn lock(&self, holder: Holder) -> Result<Option<DeskLock>> {
        let folder = files::folder_of(&self.lock);
        make_private(folder).with_context(|| format!("cannot use {}", folder.display()))?;
        self.lock_file(holder).with_context(|| format!("cannot lock {}", self.lock.display()))
    }

    fn lock_file(&self, holder: Holder) -> io::Result<Option<DeskLock>> {
        loop {
            let mut file = files::private().write(true).create(true).open(&self.lock)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => return Ok(None),
                locked => locked?,
            }
            // The last holder may have removed the file since it was opened here.
            let inode = file.metadata()?.ino();
            if self.lock.metadata().is_ok_and(|at_path| at_path.ino() == inode) {
                file.set_len(0)?;
                if holder == Holder::Terminal {
                    file.write_all(IN_TERMINAL)?;
                }
                return Ok(Some(DeskLock { address: self.clone(), _file: file }));
            }
        }
    }

    pub async fn connect(&self) -> io::Result<UnixStream> {
        let (path, _shortcut) = self.short_path()?;
        UnixStream::connect(path).await
    }

    /// A path to the socket that fits a socket's address. It works for as long as the folder beside it is kept.
    fn short_path(&self) -> io::Result<(PathBuf, Option<TempDir>)> {
        if self.socket.as_os_str().len() <= LONGEST_SOCKET_PATH {
            return Ok((self.socket.clone(), None));
        }
        // TMPDIR may be as long.
        let shortcut = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir_in("/tmp")?;
        let link = shortcut.path().join("desks");
        std::os::unix::fs::symlink(files::folder_of(&self.socket), &link)?;
        Ok((link.join(self.socket.file_name().unwrap_or_default()), Some(shortcut)))
    }
}

fn make_private(folder: &Path) -> Result<()> {
    files::private_folder(folder)?;
    let metadata = folder.metadata()?;
    ensure!(metadata.uid() == rustix::process::geteuid().as_raw(), "it belongs to another user");
    if metadata.mode() & 0o077 != 0 {
        std::fs::set_permissions(folder, Permissions::from_mode(0o700))?;
    }
    Ok(())
}

impl DeskLock {
    pub fn listen(&self) -> Result<UnixListener> {
        let socket = &self.address.socket;
        let bind = || -> io::Result<UnixListener> {
            self.remove_socket();
            let (path, _shortcut) = self.address.short_path()?;
            let listener = UnixListener::bind(path)?;
            std::fs::set_permissions(socket, Permissions::from_mode(0o600))?;
            Ok(listener)
        };
        bind().with_context(|| format!("cannot listen on {}", socket.display()))
    }

    pub fn remove_socket(&self) {
        std::fs::remove_file(&self.address.socket).ok();
    }
}

impl Drop for DeskLock {
    fn drop(&mut self) {
        self.remove_socket();
        std::fs::remove_file(&self.address.lock).ok();
    }
}
