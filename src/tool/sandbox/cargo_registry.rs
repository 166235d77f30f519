//! A registry of the project's own, into which cargo can fetch. A command that could write to the user's could change
//! the code of crates that are later built outside the sandbox.
//!
//! It takes the path of the user's, since cargo builds a crate anew if its source has moved.

use std::path::{Path, PathBuf};

use anyhow::Result;
use cap_std::fs::Dir;

use super::home;
use super::mounts::{Mount, Mounts};
use crate::os::files::{self, Stamp};
use crate::preferences::permission_mode::Access;
use crate::tool::workspace::open_folder;

/// Where the links in the project's registry find the user's.
const USERS_REGISTRY: &str = "/run/digress/cargo-registry";

/// From the first command that `may_fetch` on, it stands in for the one in `cargo_home`.
pub fn mount(mounts: &mut Mounts, cargo_home: &Path, store: &Path, access: Access, may_fetch: bool) -> Result<()> {
    let own = store.join("cargo-registry");
    let Ok(place) = cargo_home.canonicalize().map(|real| real.join("registry")) else { return Ok(()) };
    let has_no_mount_point = !place.exists() && mounts.is_shown(&place);
    if !(may_fetch || own.exists()) || has_no_mount_point || place.is_symlink() || mounts.is_writable(&place) {
        return Ok(());
    }
    files::private_folder(&own)?;
    if place.exists() && mounts.is_shown(&place) {
        let version =
            format!("{:?}", Vec::from_iter(sources(&place).iter().map(|source| Stamp::of(&place.join(source)))));
        let known_version = own.with_extension("version");
        if !std::fs::read(&known_version).is_ok_and(|known| known == version.as_bytes()) {
            catch_up(&open_folder(&own)?, &place);
            std::fs::write(known_version, version)?;
        }
        mounts.set(Path::new(USERS_REGISTRY), Mount::ReplacedBy(place.clone()));
    }
    mounts.set(&place, if access == Access::Read { Mount::ReplacedBy(own) } else { Mount::StandIn(own) });
    Ok(())
}

/// The folders that hold one entry for each crate, from the registry.
fn sources(registry: &Path) -> Vec<PathBuf> {
    let of_kind =
        |kind| files::entries(&registry.join(kind)).map(move |source| Path::new(kind).join(source.file_name()));
    ["cache", "src"].into_iter().flat_map(of_kind).collect()
}

/// A crate never changes, so a link will do. The index is brought up to date in place. Whatever fails here, cargo fetches.
fn catch_up(own: &Dir, users: &Path) {
    for source in sources(users) {
        for path in files::entries(&users.join(&source)).map(|package| source.join(package.file_name())) {
            home::link(own, &path, &Path::new(USERS_REGISTRY).join(&path)).ok();
        }
    }
    for path in files::all_under(users, Path::new("index")) {
        let own_time = own.metadata(&path).and_then(|file| file.modified()).map(|time| time.into_std());
        if own_time.ok() < users.join(&path).metadata().and_then(|file| file.modified()).ok() {
            own.create_dir_all(files::folder_of(&path)).ok();
            std::fs::read(users.join(&path)).and_then(|bytes| own.write(&path, bytes)).ok();
        }
    }
}
