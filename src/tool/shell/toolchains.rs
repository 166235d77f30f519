//! What a sandboxed command needs of the machine: the system, and the toolchains that the user has installed.

use std::path::{Path, PathBuf};

use crate::paths;
use crate::tool::process::TOOLCHAIN_PATHS;
use crate::tool::secrets;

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
const INSTALLED_AT_HOME: [&str; 42] = [
    ".rustup",
    ".nvm",
    ".fnm",
    ".volta",
    ".nodenv",
    ".bun/bin",
    ".bun/install",
    ".deno/bin",
    ".npm/_cacache",
    ".npm/_npx",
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
const SETTINGS_AT_HOME: [&str; 8] = [
    ".gitconfig",
    ".config/git/config",
    ".gitignore",
    ".gitignore_global",
    ".npmrc",
    ".config/pip/pip.conf",
    ".tool-versions",
    ".config/mise/config.toml",
];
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

fn paths_in(variable: &str) -> Vec<PathBuf> {
    let value = std::env::var_os(variable).unwrap_or_default();
    std::env::split_paths(&value).filter(|path| path.is_absolute()).collect()
}

/// Files and folders, which need not exist. `project` may hold a virtual environment whose Python is elsewhere.
pub fn installed(project: &Path) -> Vec<PathBuf> {
    let home = paths::home().unwrap_or_default();
    let cargo = paths_in("CARGO_HOME").pop().unwrap_or_else(|| home.join(".cargo"));
    let mut found: Vec<PathBuf> = TOOLCHAIN_PATHS.iter().flat_map(|variable| paths_in(variable)).collect();
    found.extend(INSTALLED_AT_HOME.map(|name| home.join(name)));
    found.extend(OF_CARGO.map(|name| cargo.join(name)));
    found.extend(paths_in("GOPATH").iter().map(|folder| folder.join("pkg")));

    let settings = SETTINGS_AT_HOME.map(|name| home.join(name));
    let settings = settings.into_iter().chain(SETTINGS_OF_CARGO.map(|name| cargo.join(name)));
    found.extend(settings.filter(|file| file.is_file() && !secrets::holds_credentials(file)));

    let mut program_folders = paths_in("PATH");
    let environments = [".venv/bin", "venv/bin", "env/bin"].map(|name| project.join(name));
    let linked_to = |folder: &PathBuf| link_targets(folder, folder.starts_with(project));
    program_folders.extend(paths_in("PATH").iter().chain(&environments).flat_map(linked_to));
    program_folders.sort();
    program_folders.dedup();
    for folder in program_folders {
        found.extend(beside_programs(&folder, &home));
        found.push(folder);
    }
    found
}

/// The folders that the links among some programs lead to, as pipx and version managers make them.
fn link_targets(folder: &Path, is_in_project: bool) -> Vec<PathBuf> {
    // These are large, and link only within the system.
    if ["/usr/bin", "/usr/sbin", "/bin", "/sbin"].iter().any(|system| folder == Path::new(system)) {
        return Vec::new();
    }
    let mut folders = Vec::new();
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let is_link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
        let Some(target) = entry.path().canonicalize().ok().filter(|target| is_link && target.is_file()) else {
            continue;
        };
        let target_folder = crate::files::folder_of(&target);
        // A command can make links in the project, so there they must lead to a real Python.
        if is_in_project && !is_python(&target) {
            continue;
        }
        // A link to one script must not show the project that the script is in.
        folders.push(if target_folder.ends_with("bin") { target_folder.into() } else { target });
    }
    folders
}

fn is_python(program: &Path) -> bool {
    let Some(installation) = program.parent().filter(|folder| folder.ends_with("bin")).and_then(Path::parent) else {
        return false;
    };
    let has_library = |entry: std::fs::DirEntry| entry.path().join("os.py").is_file();
    installation.join("lib").read_dir().into_iter().flatten().flatten().any(has_library)
}

fn beside_programs(folder: &Path, home: &Path) -> Vec<PathBuf> {
    let Some(installation) = folder.parent() else { return Vec::new() };
    let is_installation = ["bin", "sbin", "shims", "condabin"].iter().any(|name| folder.ends_with(name));
    // The home folder and ~/.local hold every program's data too.
    if !is_installation || installation == home || installation == home.join(".local") {
        return Vec::new();
    }
    // npm's programs load their neighbours.
    if let Some(packages) = folder.ancestors().filter(|folder| folder.ends_with("node_modules")).last() {
        return vec![packages.into()];
    }
    OF_INSTALLATION.map(|name| installation.join(name)).into()
}
