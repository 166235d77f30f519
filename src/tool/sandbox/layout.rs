//! What a sandboxed command is shown: the system, toolchains, the project and the user's own choices, less what is
//! confidential.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::cargo_registry;
use super::home::{self, HomeLinks};
use super::mounts::{Mount, Mounts};
use super::scan::{FolderScanner, PRIVILEGED_SETTINGS, Scan};
use super::toolchains::{self, HOLD_PROJECTS, SYSTEM};
use crate::config::SandboxConfig;
use crate::os::files;
use crate::os::paths::{self, is_home_or_above};
use crate::preferences::permission_mode::Access;
use crate::tool::permission::Rules;
use crate::tool::workspace::Workspace;
use crate::tool::{git, git_settings, secrets};

pub struct Plan {
    /// Where the command starts.
    pub folder: PathBuf,
    pub access: Access,
    pub settings: SandboxConfig,
    pub workspace: Workspace,
    pub rules: Arc<Rules>,
    /// It holds the private home folder.
    pub store: PathBuf,
    pub tmp_folder: PathBuf,
    pub output_folder: PathBuf,
}

#[derive(Default)]
pub struct Layout {
    pub mounts: Mounts,
    pub scan: Scan,
    pub writable_folders: Vec<PathBuf>,
    pub home_links: HomeLinks,
    /// What git would obey outside the sandbox, and a command could create.
    pub must_stay_missing: Vec<PathBuf>,
}

impl Plan {
    pub fn has_network(&self) -> bool {
        self.access == Access::Network || self.access == Access::Write && self.settings.network
    }

    /// With the session's jobs.
    pub fn may_share_loopback(&self) -> bool {
        self.access > Access::Read && !self.has_network()
    }

    pub fn home(&self) -> PathBuf {
        self.store.join(home::NAME_IN_STORE)
    }

    /// `linked` are the links that the home folder has been given already.
    pub fn lay_out(&self, linked: &HomeLinks) -> anyhow::Result<Layout> {
        let workspace = &self.workspace;
        let mut layout = Layout::default();
        let mut scanner = FolderScanner::new(workspace, &self.rules);
        show_system(&mut layout.mounts, workspace, self.has_network());
        if let Some(folder) = show_project(&mut layout.mounts, workspace) {
            scanner.walk(&folder);
            layout.home_links.whole.push(workspace.as_shown(&folder));
        }
        layout.home_links.by_entry = show_toolchains(&mut layout.mounts, &mut scanner);
        self.show_users_choices(&mut layout, &mut scanner);
        layout.scan = scanner.found;
        let cargo_home = toolchains::cargo_home(&workspace.environment);
        cargo_registry::mount(&mut layout.mounts, &cargo_home, &self.store, self.access, self.has_network())?;
        layout.protect_git(workspace);
        layout.hide_confidential(workspace);
        layout.mounts.show(&self.output_folder);

        let is_new = !self.home().exists();
        files::private_folder(&self.home())?;
        if is_new || layout.home_links != *linked {
            layout.home_links.make_in(&self.home());
        }
        layout.mounts.set(&self.home(), if self.access == Access::Read { Mount::ReadOnly } else { Mount::Writable });
        self.show_lasting_tmp(&mut layout.mounts)?;
        Ok(layout)
    }

    fn show_users_choices(&self, layout: &mut Layout, scanner: &mut FolderScanner) {
        let Self { workspace, settings, .. } = self;
        let may_write = self.access > Access::Read;
        let resolved = |typed: &String| paths::resolve(&workspace.project, typed);
        let mut readable: Vec<PathBuf> = settings.readable.iter().map(resolved).collect();
        readable.push(workspace.skills.clone());
        readable.extend_from_slice(workspace.linked_skills());
        let writable: Vec<PathBuf> = settings.writable.iter().map(resolved).collect();
        // A command could have made a link in any folder that it may write to.
        let changeable: Vec<PathBuf> = writable
            .iter()
            .filter_map(|path| path.canonicalize().ok())
            .chain([workspace.shown_root().into()])
            .collect();
        if !workspace.is_home && may_write {
            layout.writable_folders.push(workspace.root.clone());
        }
        for path in readable.iter().chain(&writable) {
            let Ok(real) = path.canonicalize() else { continue };
            let is_of_original = workspace.copy.is_some() && real.starts_with(workspace.shown_root());
            if is_of_original || changeable.iter().any(|folder| paths::takes_link_in(path, folder)) {
                continue;
            }
            layout.mounts.show(path);
            layout.home_links.whole.push(path.clone());
            scanner.walk(&real);
            if writable.contains(path) && may_write && !workspace.is_private(&real) {
                layout.writable_folders.push(real);
            }
        }
        for folder in &layout.writable_folders {
            layout.mounts.set(folder, Mount::Writable);
        }
        for place in self.rules.guarded_places() {
            if place.exists() && layout.mounts.is_shown(&place) && !place.starts_with(&workspace.root) {
                scanner.walk(&place);
            }
        }
    }

    /// Last, since it must know what is mounted there.
    fn show_lasting_tmp(&self, mounts: &mut Mounts) -> io::Result<()> {
        let place = Path::new("/tmp");
        if mounts.is_shown(place) {
            return Ok(());
        }
        files::private_folder(&self.tmp_folder)?;
        // A command could otherwise put a link on the way to a mount, and have the next one follow it.
        for way in mounts.ways_through(place) {
            let in_own = self.tmp_folder.join(way.file_name().unwrap_or_default());
            if in_own.is_symlink() {
                std::fs::remove_file(&in_own)?;
            }
            if !mounts.is_link(&way) {
                mounts.set_unless_set(&way, Mount::Scratch);
            }
        }
        mounts.set(place, Mount::StandIn(self.tmp_folder.clone()));
        Ok(())
    }
}

fn show_system(mounts: &mut Mounts, workspace: &Workspace, has_network: bool) {
    for folder in SYSTEM {
        mounts.show(Path::new(folder));
    }
    for file in PRIVILEGED_SETTINGS.iter() {
        mounts.hide(file);
    }
    if has_network {
        mounts.show(Path::new("/etc/resolv.conf"));
    }
    if let Some(folder) = HOLD_PROJECTS.iter().find(|folder| workspace.project.starts_with(folder)) {
        mounts.hide(Path::new(folder));
    }
    if let Some(home) = paths::real_home().filter(|home| home.parent().is_some()) {
        mounts.set(&home, Mount::Emptied);
        // HOME may be spelled with a link.
        mounts.keep_links_in(&paths::home().unwrap_or_default());
    }
    for folder in ["/tmp", "/var/tmp"] {
        mounts.set(Path::new(folder), Mount::Scratch);
    }
}

/// Returns what tools may look for under the home folder.
fn show_toolchains(mounts: &mut Mounts, scanner: &mut FolderScanner) -> Vec<PathBuf> {
    let project = scanner.workspace.shown_root();
    let toolchains = toolchains::installed(project, &scanner.workspace.environment);
    let is_too_wide = |real: PathBuf| is_home_or_above(&real) || project.starts_with(real);
    let mut show = |path: &Path| if is_too_wide(path.canonicalize().ok()?) { None } else { mounts.show(path) };
    for path in &toolchains.known {
        match show(path) {
            Some(folder) if folder.is_dir() => {
                scanner.look_into(&folder);
            }
            Some(file) => scanner.walk(&file),
            None => {}
        }
    }
    for path in &toolchains.searched {
        if let Some(shown) = show(path) {
            scanner.walk(&shown);
        }
    }
    for folder in toolchains.settings.iter().filter_map(|folder| folder.canonicalize().ok()) {
        if mounts.is_shown(&folder) {
            scanner.look_into(&folder);
        }
    }
    let all = toolchains.known.into_iter().chain(toolchains.searched);
    all.filter(|path| {
        !toolchains::is_kept_per_project(path) && path.canonicalize().is_ok_and(|real| mounts.is_shown(&real))
    })
    .collect()
}

/// Returns the folder that is shown. The home folder is too wide to count as a project.
fn show_project(mounts: &mut Mounts, workspace: &Workspace) -> Option<PathBuf> {
    if workspace.is_home {
        return if is_home_or_above(&workspace.cwd) { None } else { mounts.show(&workspace.cwd) };
    }
    mounts.set(&workspace.root, Mount::ReadOnly);
    // A private copy will be mounted in this one's place.
    mounts.set_unless_set(workspace.shown_root(), Mount::Scratch);
    let own = git::own_folder(&workspace.root);
    // A worktree's git folder is in its main checkout.
    let own = own.filter(|own| own.starts_with(&workspace.root) || git::belongs_to(own, workspace.shown_root()));
    if let Some(common) = own.as_deref().and_then(git::common_folder) {
        mounts.show(&common);
        for objects in git::borrowed_objects(&common) {
            mounts.show(&objects);
        }
        // Git LFS writes there whenever git reads one of its files, even for `git status`.
        let lfs = common.join("lfs");
        if lfs.is_dir() && !lfs.is_symlink() {
            mounts.set(&lfs, Mount::Scratch);
        }
    }
    Some(workspace.root.clone())
}

impl Layout {
    fn protect_git(&mut self, workspace: &Workspace) {
        let mut git_folders = Vec::new();
        let mut obeyed_by_git = git_settings::obeyed_by_git(&workspace.root, &workspace.environment);
        for entry in self.scan.repositories.values() {
            git_folders.push(entry.clone());
            if entry.ends_with(".git") && self.mounts.is_writable(entry) {
                let checkout = files::folder_of(entry);
                let own = git::own_folder(checkout);
                git_folders.extend(own.as_deref().and_then(git::common_folder).into_iter().chain(own));
                obeyed_by_git.extend(git_settings::obeyed_by_git(checkout, &workspace.environment));
            }
        }
        for path in git_folders {
            if !path.is_symlink() && self.mounts.is_writable(&path) && path != workspace.root {
                self.mounts.set(&path, Mount::ReadOnly);
            }
        }
        for path in &obeyed_by_git {
            if !self.mounts.is_writable(path) || *path == workspace.root || path.is_symlink() {
                continue;
            }
            if path.exists() {
                // git knows it by its path, so its folders must keep their names.
                self.mounts.pin_folders_of(path);
                self.mounts.set(path, Mount::ReadOnly);
            } else {
                self.must_stay_missing.push(path.clone());
            }
        }
    }

    fn hide_confidential(&mut self, workspace: &Workspace) {
        for path in workspace.private.iter().chain(&self.scan.hidden) {
            // A file that is known by its own name stays known wherever its folder goes.
            let is_known_by_name =
                path.is_file() && secrets::is_secret(path.file_name().unwrap_or_default().as_ref(), path);
            if self.mounts.is_shown(path) && path.exists() && !is_known_by_name {
                self.mounts.pin_folders_of(path);
            }
            self.mounts.hide(path);
        }
        self.mounts.empty_crowded_folders();
    }
}
