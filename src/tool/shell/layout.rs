//! What a sandboxed command is shown: the system, toolchains, the project and `[sandbox] readable`, less what is confidential.

use std::path::{Path, PathBuf};

use super::mounts::{Mount, Mounts};
use super::survey::{Survey, Surveyor, privileged_files};
use super::toolchains::{self, HOLD_PROJECTS, SYSTEM};
use crate::config::Sandbox;
use crate::paths::{self, is_home_or_above};
use crate::tool::{Rules, Workspace, git, secrets};

const SCRATCH: [&str; 2] = ["/tmp", "/var/tmp"];
/// Under the home folder. Tools fail or complain if they cannot write there.
const SCRATCH_AT_HOME: [&str; 2] = [".cache", ".npm"];

pub struct Layout {
    pub mounts: Mounts,
    pub survey: Survey,
}

pub fn lay_out(settings: &Sandbox, workspace: &Workspace, rules: &Rules) -> Layout {
    let mut mounts = Mounts::default();
    let mut surveyor = Surveyor { workspace, rules, found: Survey::default() };
    show_system(&mut mounts, workspace, settings);
    if let Some(folder) = show_project(&mut mounts, workspace) {
        surveyor.walk(&folder);
    }
    for path in toolchains::installed(&workspace.root) {
        let is_too_wide =
            path.canonicalize().is_ok_and(|path| is_home_or_above(&path) || workspace.root.starts_with(path));
        if !is_too_wide && let Some(shown) = mounts.show(&path) {
            // A toolchain is too large to look through at each command, and a user's own files lie at its top.
            if shown.is_dir() {
                surveyor.look_into(&shown);
            } else if secrets::is_secret(&shown, &shown) {
                surveyor.walk(&shown);
            }
        }
    }
    for typed in &settings.readable {
        let path = paths::resolve(&workspace.project, typed);
        mounts.show(&path);
        if let Ok(real) = path.canonicalize() {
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

fn show_system(mounts: &mut Mounts, workspace: &Workspace, settings: &Sandbox) {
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

/// Returns the folder that is shown. The home folder is too wide to count as a project.
fn show_project(mounts: &mut Mounts, workspace: &Workspace) -> Option<PathBuf> {
    if workspace.is_home {
        return if is_home_or_above(&workspace.cwd) { None } else { mounts.show(&workspace.cwd) };
    }
    mounts.set(&workspace.root, Mount::Writable);
    // A worktree's git folder is in its main checkout.
    if let Some(own) = git::own_folder(&workspace.root)
        && let Some(common) = git::common_folder(&own)
    {
        mounts.show(&common);
    }
    Some(workspace.root.clone())
}

fn keep_out(mounts: &mut Mounts, workspace: &Workspace, survey: &Survey) {
    for repository in survey.repositories.values() {
        if repository.ends_with(".git") && !repository.is_symlink() && mounts.is_writable(repository) {
            mounts.set(repository, Mount::ReadOnly);
        }
    }
    for path in workspace.private.iter().chain(&survey.hidden) {
        // A file that is known by its own name stays known wherever its folder goes.
        if mounts.is_shown(path) && path.exists() && !secrets::has_secret_name(path) {
            mounts.pin_folders_of(path);
        }
        mounts.hide(path);
    }
    mounts.empty_crowded_folders();
}
