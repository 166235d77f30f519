//! What a sandboxed command is shown: the system, toolchains, the project and `[sandbox] readable`,
//! less what is confidential.

use std::path::{Path, PathBuf};

use super::mounts::{Mount, Mounts};
use super::survey::{Survey, Surveyor, privileged_files};
use super::toolchains::{self, HOLD_PROJECTS, SYSTEM};
use crate::config::SandboxConfig;
use crate::files;
use crate::paths::{self, is_home_or_above};
use crate::tool::permission::Rules;
use crate::tool::workspace::Workspace;
use crate::tool::{git, secrets};

const SCRATCH: [&str; 2] = ["/tmp", "/var/tmp"];
/// Under the home folder. Tools fail or complain if they cannot write there.
const SCRATCH_AT_HOME: [&str; 2] = [".cache", ".npm"];

pub struct Layout {
    pub mounts: Mounts,
    pub survey: Survey,
}

pub fn lay_out(settings: &SandboxConfig, workspace: &Workspace, rules: &Rules) -> Layout {
    let mut mounts = Mounts::default();
    let mut surveyor = Surveyor { workspace, rules, found: Survey::default() };
    show_system(&mut mounts, workspace, settings);
    if let Some(folder) = show_project(&mut mounts, workspace) {
        surveyor.walk(&folder);
    }
    show_toolchains(&mut mounts, &mut surveyor);
    for typed in &settings.readable {
        let path = paths::resolve(&workspace.project, typed);
        if let Ok(real) = path.canonicalize()
            && !paths::takes_link_in(&path, &workspace.root)
        {
            mounts.show(&path);
            surveyor.walk(&real);
        }
    }
    for place in rules.guarded_places() {
        if place.exists() && mounts.is_shown(&place) && !place.starts_with(&workspace.root) {
            surveyor.walk(&place);
        }
    }
    let survey = surveyor.found;
    keep_out(&mut mounts, workspace, &survey);
    Layout { mounts, survey }
}

fn show_system(mounts: &mut Mounts, workspace: &Workspace, settings: &SandboxConfig) {
    for folder in SYSTEM {
        mounts.show(Path::new(folder));
    }
    for file in privileged_files(Path::new("/etc")) {
        mounts.hide(&file);
    }
    if settings.network {
        mounts.show(Path::new("/etc/resolv.conf"));
    }
    if let Some(folder) = HOLD_PROJECTS.iter().find(|folder| workspace.project.starts_with(folder)) {
        mounts.hide(Path::new(folder));
    }
    if let Some(home) = paths::real_home().filter(|home| home.parent().is_some()) {
        mounts.set(&home, Mount::Emptied);
        // HOME may be spelled with a link.
        mounts.keep_links_in(&paths::home().unwrap_or_default());
        for name in SCRATCH_AT_HOME {
            mounts.set(&home.join(name), Mount::Scratch);
        }
    }
    for folder in SCRATCH {
        mounts.set(Path::new(folder), Mount::Scratch);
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
    mounts.set(&workspace.root, Mount::Writable);
    // A worktree's git folder is in its main checkout.
    if let Some(own) = git::own_folder(&workspace.root)
        && git::belongs_to(&own, &workspace.root)
        && let Some(common) = git::common_folder(&own)
    {
        mounts.show(&common);
    }
    Some(workspace.root.clone())
}

fn keep_out(mounts: &mut Mounts, workspace: &Workspace, survey: &Survey) {
    for entry in survey.repositories.values().filter(|path| path.ends_with(".git")) {
        let own = git::own_folder(files::folder_of(entry));
        let common = own.as_deref().and_then(git::common_folder);
        for path in [entry].into_iter().chain(&common).chain(&own) {
            if !path.is_symlink() && mounts.is_writable(path) && *path != workspace.root {
                mounts.set(path, Mount::ReadOnly);
            }
        }
    }
    for path in workspace.private.iter().chain(&survey.hidden) {
        // A file that is known by its own name stays known wherever its folder goes.
        let is_known_by_name =
            path.is_file() && secrets::is_secret(path.file_name().unwrap_or_default().as_ref(), path);
        if mounts.is_shown(path) && path.exists() && !is_known_by_name {
            mounts.pin_folders_of(path);
        }
        mounts.hide(path);
    }
    mounts.empty_crowded_folders();
}
