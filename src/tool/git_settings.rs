//! Hooks and settings that git obeys outside the sandbox, and that may lie among a project's own files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::git;
use super::git_config::values_in;
use super::workspace::Workspace;
use crate::os::environment::Environment;
use crate::os::files::{self, MIB};
use crate::os::paths;

/// git itself follows no more.
const DEEPEST_INCLUDE: usize = 10;

/// Files and folders, which need not exist. Those that do have no link in their paths.
pub fn obeyed_by_git(checkout: &Path, environment: &Environment) -> BTreeSet<PathBuf> {
    let home = paths::home().unwrap_or_default();
    let own = git::own_folder(checkout);
    let common = own.as_deref().and_then(git::common_folder);
    let mut configs = vec![home.join(".gitconfig"), home.join(".config/git/config"), "/etc/gitconfig".into()];
    configs.extend(environment.text("XDG_CONFIG_HOME").map(|folder| Path::new(folder).join("git/config")));
    configs.extend(environment.text("GIT_CONFIG_GLOBAL").map(PathBuf::from));
    configs.extend(common.iter().map(|folder| folder.join("config")));
    configs.extend(own.iter().map(|folder| folder.join("config.worktree")));
    let configs = with_includes(configs);

    let named = configs.iter().flat_map(|config| values_in(config, "hooksPath"));
    let mut hook_folders: Vec<PathBuf> = named.map(|typed| paths::resolve(checkout, &typed)).collect();
    // husky names `.husky/_`, whose hooks run those in the folder above.
    let above_husky: Vec<PathBuf> = hook_folders
        .iter()
        .filter(|folder| folder.ends_with("_"))
        .map(|folder| files::folder_of(folder).into())
        .collect();
    hook_folders.extend(above_husky);
    hook_folders.extend(common.map(|folder| folder.join("hooks")));
    let hooks = hook_folders.iter().flat_map(|folder| files::entries(folder)).map(|hook| hook.path());
    let linked_hooks: Vec<PathBuf> = hooks.filter(|hook| hook.is_symlink()).collect();

    let real = |path: PathBuf| paths::real_path(&path).unwrap_or(path);
    configs.into_iter().chain(hook_folders).chain(linked_hooks).map(real).collect()
}

/// Whether git obeys this file in any checkout that holds it.
pub fn is_obeyed(file: &Path, workspace: &Workspace) -> bool {
    let checkouts = file
        .ancestors()
        .take_while(|folder| folder.starts_with(&workspace.root))
        .filter(|folder| folder.join(".git").exists());
    checkouts
        .flat_map(|checkout| obeyed_by_git(checkout, &workspace.environment))
        .any(|obeyed| file.starts_with(obeyed))
}

fn with_includes(mut newest: Vec<PathBuf>) -> BTreeSet<PathBuf> {
    let mut all = BTreeSet::new();
    for _ in 0..=DEEPEST_INCLUDE {
        newest.retain(|config| all.insert(config.clone()));
        let included = |config: &PathBuf| {
            let named = values_in(config, "path").into_iter();
            named.map(|typed| paths::resolve(files::folder_of(config), &typed)).collect::<Vec<_>>()
        };
        newest = newest.iter().flat_map(included).collect();
    }
    all
}

/// How those among the checkout's own files stood at one time.
pub struct GitHooks(BTreeMap<PathBuf, String>);

impl GitHooks {
    pub fn of(workspace: &Workspace) -> Self {
        let checkout = &workspace.root;
        let is_among_files = |path: &PathBuf| path.starts_with(checkout) && !path.starts_with(checkout.join(".git"));
        Self(
            obeyed_by_git(checkout, &workspace.environment)
                .into_iter()
                .filter(is_among_files)
                .map(|path| (path.clone(), digest_of_files(&path)))
                .collect(),
        )
    }

    pub fn first_changed(self) -> Option<PathBuf> {
        self.0.into_iter().find(|(path, digest)| digest_of_files(path) != *digest).map(|(path, _)| path)
    }
}

/// Of a file, or of the files in a folder.
fn digest_of_files(path: &Path) -> String {
    let mut paths: Vec<PathBuf> = files::entries(path).map(|entry| entry.path()).chain([path.into()]).collect();
    paths.sort();
    let with_name = |path: &PathBuf| Some([path.to_string_lossy().as_bytes(), &files::read(path, MIB).ok()?].concat());
    files::digest(paths.iter().filter_map(with_name))
}
