//! What a sandboxed command needs of the machine: the system, and the toolchains that the user has installed.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};

use super::variables::{COMPILERS, SEARCH_PATHS};
use crate::os::environment::Environment;
use crate::os::files;
use crate::os::paths;
use crate::tool::process::TOOLCHAIN_PATHS;
use crate::tool::{git_config, secrets};

pub const SYSTEM: [&str; 20] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/etc",
    "/opt",
    "/sys",
    "/nix",
    "/gnu",
    "/snap",
    "/run/current-system",
    "/var/lib/dpkg",
    "/var/lib/rpm",
    "/var/lib/alternatives",
    "/var/lib/snapd/snap",
    "/var/cache/fontconfig",
    "/home/linuxbrew/.linuxbrew",
];
/// System folders in which people also keep projects, side by side.
pub const HOLD_PROJECTS: [&str; 3] = ["/opt", "/usr/src", "/usr/local/src"];

/// Under the home folder. Where a tool keeps tokens beside its programs, only the parts without them are listed.
const INSTALLED_AT_HOME: [&str; 40] = [
    ".rustup",
    ".nvm",
    ".fnm",
    ".volta",
    ".nodenv",
    ".bun/bin",
    ".bun/install",
    ".deno/bin",
    ".pyenv",
    ".virtualenvs",
    ".conda/envs",
    ".rbenv",
    ".rvm",
    ".gem/ruby",
    ".asdf",
    ".sdkman",
    ".ghcup",
    ".opam",
    ".nix-profile",
    ".m2/repository",
    ".gradle/caches",
    ".gradle/wrapper",
    "go/pkg",
    "sdk",
    ".local/lib",
    ".local/pipx",
    ".local/share/pipx",
    ".local/share/uv/python",
    ".local/share/uv/tools",
    ".local/share/virtualenvs",
    ".local/share/pypoetry",
    ".local/share/mise",
    ".local/share/fnm",
    ".local/share/pnpm",
    ".local/share/gem",
    ".cache/pypoetry/virtualenvs",
    ".cache/node/corepack",
    ".cache/ms-playwright",
    ".config/git/ignore",
    ".config/git/attributes",
];
/// Under the home folder, and shown only if they hold no token.
const SETTINGS_AT_HOME: [&str; 7] = [
    ".pip/pip.conf",
    ".gitignore",
    ".gitignore_global",
    ".npmrc",
    ".config/pip/pip.conf",
    ".tool-versions",
    ".config/mise/config.toml",
];
const SETTINGS_OF_GIT: [&str; 2] = [".gitconfig", ".config/git/config"];
/// The keys by which those name further files: an include, and the list of what to ignore.
const FILE_KEYS_OF_GIT: [&str; 2] = ["path", "excludesFile"];
/// Of those, what a tool must be able to write to as a whole. It is shown only for the links that lead there.
const KEPT_PER_PROJECT: [&str; 2] = [".local/share/pnpm", ".bun/install"];
/// In a folder that is no git repository, each marks a toolchain as it was downloaded.
const MARKS_OF_DISTRIBUTION: [&str; 4] = ["LICENSE", "LICENSE.txt", "VERSION", "release"];
/// Any other folder on the PATH that has more, such as that of Windows, is not shown: it would have to be searched for secrets.
const MOST_SUBFOLDERS: usize = 500;
const OF_CARGO: [&str; 3] = ["bin", "registry", "git"];
const SETTINGS_OF_CARGO: [&str; 2] = ["config.toml", "config"];
/// What an installation keeps beside its `bin`. The rest of that folder could be a project.
const OF_INSTALLATION: [&str; 12] = [
    "bin",
    "lib",
    "lib64",
    "libexec",
    "include",
    "share",
    "ssl",
    "conf",
    "pkg",
    "versions",
    "conda-meta",
    "pyvenv.cfg",
];

/// Files and folders, which need not exist.
pub struct Toolchains {
    /// A toolchain's own files. They are too many to look through, and their test keys are public.
    pub known: Vec<PathBuf>,
    /// Where programs and libraries are looked for, which may as well be in another project.
    pub searched: Vec<PathBuf>,
    /// Folders among those where an installation keeps its user's settings.
    pub settings: Vec<PathBuf>,
}

pub fn cargo_home(environment: &Environment) -> PathBuf {
    let named = environment.get("CARGO_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    named.unwrap_or_else(|| paths::home().unwrap_or_default().join(".cargo"))
}

/// `project` may hold a virtual environment whose Python is elsewhere.
pub fn installed(project: &Path, environment: &Environment) -> Toolchains {
    let paths_in = |variable: &str| -> Vec<PathBuf> {
        let value = environment.get(variable).unwrap_or_default();
        std::env::split_paths(value).filter(|path| path.is_absolute()).collect()
    };
    let home = paths::home().unwrap_or_default();
    let cargo = cargo_home(environment);
    let variables = TOOLCHAIN_PATHS.into_iter().filter(|variable| !SEARCH_PATHS.contains(variable));
    let mut known: Vec<PathBuf> = variables.flat_map(paths_in).collect();
    known.extend(INSTALLED_AT_HOME.map(|name| home.join(name)));
    known.extend(OF_CARGO.map(|name| cargo.join(name)));
    known.extend(paths_in("GOPATH").iter().map(|folder| folder.join("pkg")));
    known.extend(settings_without_credentials(&home, &cargo));

    let mut program_folders = paths_in("PATH");
    program_folders
        .extend(COMPILERS.into_iter().flat_map(paths_in).filter_map(|program| Some(program.parent()?.into())));
    program_folders.retain(|folder| !is_on_windows_drive(folder));
    known.extend(program_folders.iter().filter_map(|folder| distribution_of(folder, &home)));
    program_folders.retain(|folder| is_for_programs(folder) || is_small(folder));
    program_folders.extend([".venv/bin", "venv/bin", "env/bin"].map(|name| project.join(name)));
    program_folders.sort();
    program_folders.dedup();
    let linked: Vec<PathBuf> = program_folders.iter().flat_map(|folder| link_targets(folder, project)).collect();
    program_folders.extend(linked);
    program_folders.sort();
    program_folders.dedup();
    let mut searched: Vec<PathBuf> = SEARCH_PATHS.into_iter().flat_map(paths_in).collect();
    searched.extend(program_folders.iter().flat_map(|folder| beside_programs(folder, &home)));
    searched.extend(program_folders.iter().cloned());

    for list in [&mut known, &mut searched] {
        list.retain(|path| !paths::takes_link_in(path, project) || is_of_virtual_environment(path));
    }
    let settings = program_folders.iter().map(|folder| folder.with_file_name("etc")).collect();
    Toolchains { known, searched, settings }
}

fn settings_without_credentials(home: &Path, cargo: &Path) -> Vec<PathBuf> {
    let mut settings: Vec<PathBuf> = SETTINGS_AT_HOME.map(|name| home.join(name)).into();
    settings.extend(SETTINGS_OF_CARGO.map(|name| cargo.join(name)));
    for config in SETTINGS_OF_GIT.map(|name| home.join(name)) {
        let named = FILE_KEYS_OF_GIT.iter().flat_map(|key| git_config::values_in(&config, key));
        settings.extend(named.map(|typed| paths::resolve(files::folder_of(&config), &typed)));
        settings.push(config);
    }
    settings.retain(|file| file.is_file() && !secrets::holds_credentials(file));
    settings
}

/// A command can make links in the project, but no virtual environment outside it.
fn is_of_virtual_environment(path: &Path) -> bool {
    let Ok(real) = path.canonicalize() else { return false };
    let is_part = OF_INSTALLATION.iter().any(|name| real.ends_with(name));
    is_part && real.with_file_name("pyvenv.cfg").is_file()
}

/// The folders that the links among some programs lead to, as pipx and version managers make them.
fn link_targets(folder: &Path, project: &Path) -> Vec<PathBuf> {
    // These are large, and link only within the system.
    if ["/usr/bin", "/usr/sbin", "/bin", "/sbin"].iter().any(|system| folder == Path::new(system)) {
        return Vec::new();
    }
    let mut folders = Vec::new();
    for link in files::entries(folder).filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())) {
        let Some(target) = link.path().canonicalize().ok().filter(|target| target.is_file()) else { continue };
        // A command can make links in the project, so there they must lead to a real Python.
        if paths::takes_link_in(&link.path(), project) && !is_python(&target) {
            continue;
        }
        // A link to one script must not show the project that the script is in.
        let target_folder = files::folder_of(&target);
        folders.push(if target_folder.ends_with("bin") { target_folder.into() } else { target });
    }
    folders
}

fn is_python(program: &Path) -> bool {
    let Some(installation) = program.parent().filter(|folder| folder.ends_with("bin")).and_then(Path::parent) else {
        return false;
    };
    files::entries(&installation.join("lib")).any(|entry| entry.path().join("os.py").is_file())
}

pub fn is_kept_per_project(path: &Path) -> bool {
    path.ancestors().any(|folder| KEPT_PER_PROJECT.iter().any(|name| folder.ends_with(name)))
}

/// As WSL mounts them. They are slow, and their programs cannot run in the sandbox.
fn is_on_windows_drive(path: &Path) -> bool {
    path.strip_prefix("/mnt").is_ok_and(|rest| rest.iter().next().is_some_and(|drive| drive.len() == 1))
}

fn is_for_programs(folder: &Path) -> bool {
    ["bin", "sbin", "shims", "condabin"].iter().any(|name| folder.ends_with(name))
}

/// The home folder and ~/.local hold every program's data too.
fn is_shared(installation: &Path, home: &Path) -> bool {
    installation == home || installation == home.join(".local")
}

fn distribution_of(program_folder: &Path, home: &Path) -> Option<PathBuf> {
    let root = if is_for_programs(program_folder) { program_folder.parent()? } else { program_folder };
    let is_marked = MARKS_OF_DISTRIBUTION.iter().any(|mark| root.join(mark).is_file());
    (is_marked && !is_shared(root, home) && !root.join(".git").exists()).then(|| root.into())
}

fn is_small(folder: &Path) -> bool {
    static KNOWN: LazyLock<Mutex<HashMap<PathBuf, bool>>> = LazyLock::new(Mutex::default);
    let count = || {
        let mut walk = ignore::WalkBuilder::new(folder);
        walk.standard_filters(false).filter_entry(|entry| entry.file_type().is_some_and(|kind| kind.is_dir()));
        walk.build().nth(MOST_SUBFOLDERS).is_none()
    };
    *KNOWN.lock().unwrap_or_else(PoisonError::into_inner).entry(folder.into()).or_insert_with(count)
}

fn beside_programs(folder: &Path, home: &Path) -> Vec<PathBuf> {
    let Some(installation) = folder.parent() else { return Vec::new() };
    if !is_for_programs(folder) || is_shared(installation, home) {
        return Vec::new();
    }
    // npm's programs load their neighbours.
    if let Some(packages) = folder.ancestors().filter(|folder| folder.ends_with("node_modules")).last() {
        return vec![packages.into()];
    }
    OF_INSTALLATION.map(|name| installation.join(name)).into()
}
