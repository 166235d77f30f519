//! What a sandboxed command is shown: the system, toolchains, the project and the user's own choices, less what is
//! confidential.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::cargo_registry;
use super::mounts::{Mount, Mounts};
use super::survey::{Survey, Surveyor, privileged_files};
use super::toolchains::{self, HOLD_PROJECTS, SYSTEM};
use crate::config::SandboxConfig;
use crate::files;
use crate::paths::{self, is_home_or_above};
use crate::tool::host::Widening;
use crate::tool::permission::Rules;
use crate::tool::workspace::Workspace;
use crate::tool::{git, git_settings, secrets};

/// Under the home folder. Tools fail or complain if they cannot write there.
const SCRATCH_AT_HOME: [&str; 2] = [".cache", ".npm"];

/// What one command may do.
#[derive(Clone)]
pub struct Access {
    /// It cannot change the project, or anything else of the user's.
    pub is_read_only: bool,
    /// Nobody has approved it, so it gets no network and none of `pass_env`.
    pub is_unasked_reader: bool,
    pub writes_git: bool,
    pub is_job: bool,
    pub widening: Widening,
}

pub struct Plan {
    /// Where the command starts.
    pub folder: PathBuf,
    pub access: Access,
    pub settings: SandboxConfig,
    pub workspace: Workspace,
    pub rules: Arc<Rules>,
    pub session_folder: PathBuf,
    pub output_folder: PathBuf,
    pub may_use_cargo: bool,
}

#[derive(Default)]
pub struct Layout {
    pub mounts: Mounts,
    pub survey: Survey,
    pub writable_folders: Vec<PathBuf>,
    pub obeyed_by_git: BTreeSet<PathBuf>,
    /// Those of them that a command could create.
    pub must_stay_missing: Vec<PathBuf>,
}

impl Plan {
    pub fn has_network(&self) -> bool {
        (self.settings.network || self.access.widening.network) && !self.access.is_unasked_reader
    }

    pub fn lay_out(&self) -> io::Result<Layout> {
        let workspace = &self.workspace;
        let mut layout = Layout::default();
        let mut surveyor = Surveyor::new(workspace, &self.rules);
        show_system(&mut layout.mounts, workspace, self.has_network());
        if let Some(folder) = show_project(&mut layout.mounts, workspace) {
            surveyor.walk(&folder);
        }
        show_toolchains(&mut layout.mounts, &mut surveyor);
        self.show_users_choices(&mut layout, &mut surveyor);
        layout.survey = surveyor.found;
        let may_fetch = self.may_use_cargo && self.has_network();
        cargo_registry::mount(
            &mut layout.mounts,
            &toolchains::cargo_home(&workspace.environment),
            &self.session_folder,
            may_fetch,
        )?;
        layout.protect_git(workspace);
        layout.hide_confidential(workspace);
        layout.mounts.show(&self.output_folder);
        self.show_lasting_scratch(&mut layout.mounts)?;
        Ok(layout)
    }

    fn show_users_choices(&self, layout: &mut Layout, surveyor: &mut Surveyor) {
        let Self { workspace, settings, access, .. } = self;
        let resolved = |typed: &String| paths::resolve(&workspace.project, typed);
        let mut readable: Vec<PathBuf> =
            settings.readable.iter().map(resolved).chain(access.widening.readable.clone()).collect();
        readable.push(workspace.skills.clone());
        readable.extend_from_slice(workspace.linked_skills());
        let writable: Vec<PathBuf> =
            settings.writable.iter().map(resolved).chain(access.widening.writable.clone()).collect();
        // A command could have made a link in any folder that it may write to.
        let changeable: Vec<PathBuf> =
            writable.iter().filter_map(|path| path.canonicalize().ok()).chain([workspace.root.clone()]).collect();
        if !workspace.is_home && !access.is_read_only {
            layout.writable_folders.push(workspace.root.clone());
        }
        for path in readable.iter().chain(&writable) {
            let Ok(real) = path.canonicalize() else { continue };
            if changeable.iter().any(|folder| paths::takes_link_in(path, folder)) {
                continue;
            }
            layout.mounts.show(path);
            surveyor.walk(&real);
            if writable.contains(path) && !access.is_read_only && !workspace.is_private(&real) {
                layout.writable_folders.push(real);
            }
        }
        for folder in &layout.writable_folders {
            layout.mounts.set(folder, Mount::Writable);
        }
        for place in self.rules.guarded_places() {
            if place.exists() && layout.mounts.is_shown(&place) && !place.starts_with(&workspace.root) {
                surveyor.walk(&place);
            }
        }
    }

    /// Last, since it must know what is mounted in these folders.
    fn show_lasting_scratch(&self, mounts: &mut Mounts) -> io::Result<()> {
        for place in scratch_places() {
            if mounts.is_shown(&place) {
                continue;
            }
            let own = self.session_folder.join(place.file_name().unwrap_or_default());
            files::private_folder(&own)?;
            // A command could otherwise put a link on the way to a mount, and have the next one follow it.
            for way in mounts.ways_through(&place) {
                let in_own = own.join(way.file_name().unwrap_or_default());
                if in_own.is_symlink() {
                    std::fs::remove_file(&in_own)?;
                }
                if !mounts.is_link(&way) {
                    mounts.set_unless_set(&way, Mount::Scratch);
                }
            }
            mounts.set(&place, Mount::StandIn(own));
        }
        Ok(())
    }
}

fn scratch_places() -> Vec<PathBuf> {
    let home = paths::real_home().filter(|home| home.parent().is_some());
    let at_home = home.iter().flat_map(|home| SCRATCH_AT_HOME.map(|name| home.join(name)));
    [PathBuf::from("/tmp")].into_iter().chain(at_home).collect()
}

fn show_system(mounts: &mut Mounts, workspace: &Workspace, has_network: bool) {
    for folder in SYSTEM {
        mounts.show(Path::new(folder));
    }
    for file in privileged_files(Path::new("/etc")) {
        mounts.hide(&file);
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
    for folder in scratch_places().into_iter().chain(["/var/tmp".into()]) {
        mounts.set(&folder, Mount::Scratch);
    }
}

fn show_toolchains(mounts: &mut Mounts, surveyor: &mut Surveyor) {
    let project = &surveyor.workspace.root;
    let toolchains = toolchains::installed(project, &surveyor.workspace.environment);
    let is_too_wide = |real: PathBuf| is_home_or_above(&real) || project.starts_with(real);
    let mut show = |path: &Path| if is_too_wide(path.canonicalize().ok()?) { None } else { mounts.show(path) };
    for path in &toolchains.known {
        match show(path) {
            Some(folder) if folder.is_dir() => {
                surveyor.look_into(&folder);
            }
            Some(file) => surveyor.walk(&file),
            None => {}
        }
    }
    for path in &toolchains.searched {
        if let Some(shown) = show(path) {
            surveyor.walk(&shown);
        }
    }
    for folder in toolchains.settings.iter().filter_map(|folder| folder.canonicalize().ok()) {
        if mounts.is_shown(&folder) {
            surveyor.look_into(&folder);
        }
    }
}

/// Returns the folder that is shown. The home folder is too wide to count as a project.
fn show_project(mounts: &mut Mounts, workspace: &Workspace) -> Option<PathBuf> {
    if workspace.is_home {
        return if is_home_or_above(&workspace.cwd) { None } else { mounts.show(&workspace.cwd) };
    }
    mounts.set(&workspace.root, Mount::ReadOnly);
    // A worktree's git folder is in its main checkout.
    if let Some(own) = git::own_folder(&workspace.root)
        && git::belongs_to(&own, &workspace.root)
        && let Some(common) = git::common_folder(&own)
    {
        mounts.show(&common);
    }
    Some(workspace.root.clone())
}

impl Layout {
    fn protect_git(&mut self, workspace: &Workspace) {
        let mut git_folders = Vec::new();
        self.obeyed_by_git = git_settings::obeyed_by_git(&workspace.root, &workspace.environment);
        for entry in self.survey.repositories.values() {
            git_folders.push(entry.clone());
            if entry.ends_with(".git") && self.mounts.is_writable(entry) {
                let checkout = files::folder_of(entry);
                let own = git::own_folder(checkout);
                git_folders.extend(own.as_deref().and_then(git::common_folder).into_iter().chain(own));
                self.obeyed_by_git.extend(git_settings::obeyed_by_git(checkout, &workspace.environment));
            }
        }
        for path in git_folders {
            if !path.is_symlink() && self.mounts.is_writable(&path) && path != workspace.root {
                self.mounts.set(&path, Mount::ReadOnly);
            }
        }
        for path in &self.obeyed_by_git {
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
        for path in workspace.private.iter().chain(&self.survey.hidden) {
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
