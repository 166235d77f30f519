//! A registry of the session's own, into which cargo can fetch. A command that could write to the user's could change
//! the code of crates that are later built outside the sandbox.

use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;

use super::mounts::{Mount, Mounts};
use crate::files;

/// Where the links in the session's registry find the user's.
const USERS_REGISTRY: &str = "/run/digress/cargo-registry";

/// From the first command that `may_fetch` on, it stands in for the one in `cargo_home`.
pub fn mount(mounts: &mut Mounts, cargo_home: &Path, session_folder: &Path, may_fetch: bool) -> io::Result<()> {
    let own = session_folder.join("cargo-registry");
    let place = cargo_home.canonicalize().unwrap_or_else(|_| cargo_home.into()).join("registry");
    let has_no_mount_point = !place.exists() && mounts.is_shown(&place);
    if !(may_fetch || own.exists()) || has_no_mount_point || place.is_symlink() || mounts.is_writable(&place) {
        return Ok(());
    }
    let has_users = place.exists() && mounts.is_shown(&place);
    if !own.exists() {
        let unfinished = tempfile::tempdir_in(session_folder)?;
        if has_users {
            fill(unfinished.path(), &place)?;
        }
        std::fs::rename(unfinished.path(), &own).ok();
    }
    if has_users {
        mounts.set(Path::new(USERS_REGISTRY), Mount::ReplacedBy(place.clone()));
    }
    mounts.set(&place, Mount::StandIn(own));
    Ok(())
}

/// A crate never changes, so a link will do. The index is brought up to date in place.
fn fill(own: &Path, users: &Path) -> io::Result<()> {
    for kind in ["cache", "src"] {
        for source in files::entries(&users.join(kind)) {
            let folder = Path::new(kind).join(source.file_name());
            std::fs::create_dir_all(own.join(&folder))?;
            for package in files::entries(&source.path()) {
                let path = folder.join(package.file_name());
                symlink(Path::new(USERS_REGISTRY).join(&path), own.join(&path))?;
            }
        }
    }
    for path in files::all_under(users, Path::new("index")) {
        files::copy_with_time(&users.join(&path), &own.join(&path))?;
    }
    Ok(())
}
