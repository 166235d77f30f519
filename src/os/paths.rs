//! Where digress keeps things, and which project it is in.

use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result};
use directories::{BaseDirs, ProjectDirs};

/// The folders that digress works with.
#[derive(Clone, Debug)]
pub struct Paths {
    /// Holds `config.toml`.
    pub config: PathBuf,
    /// Holds the sessions.
    pub data: PathBuf,
    /// Holds what can be made again.
    pub cache: PathBuf,
    /// Where typed paths start from.
    pub cwd: PathBuf,
    /// The git root, else the current folder.
    pub project: PathBuf,
}

impl Paths {
    /// The user's own folders, or `DIGRESS_HOME`, with the current folder's project.
    pub fn discover() -> Result<Self> {
        let cwd = std::env::current_dir().context("the current folder cannot be read")?;
        if let Some(home) = variable("DIGRESS_HOME") {
            return Ok(Self::under(&cwd.join(home), cwd));
        }
        let dirs = ProjectDirs::from("", "", "digress").context("there is no home folder; set DIGRESS_HOME")?;
        let shared = Self::under(dirs.data_dir(), cwd);
        Ok(Self { config: dirs.config_dir().into(), cache: dirs.cache_dir().into(), ..shared })
    }

    /// Everything under `home`, as with `DIGRESS_HOME`.
    pub fn under(home: &Path, cwd: PathBuf) -> Self {
        let project = cwd.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&cwd).to_owned();
        Self { config: home.into(), data: home.into(), cache: home.into(), cwd, project }
    }

    /// The same folders of digress, with another project.
    pub(crate) fn in_folder(&self, cwd: PathBuf) -> Self {
        Self { config: self.config.clone(), cache: self.cache.clone(), ..Self::under(&self.data, cwd) }
    }

    pub(crate) fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    pub(crate) fn sessions(&self) -> PathBuf {
        self.data.join("sessions")
    }

    pub(crate) fn journal(&self, id: &str) -> PathBuf {
        self.sessions().join(format!("{id}.jsonl"))
    }

    pub(crate) fn desks(&self) -> PathBuf {
        self.data.join("desks")
    }

    /// Stands for this project's desk of that name in a file's name. It is short, since a socket's path must be.
    pub(crate) fn desk_key(&self, name: &str) -> String {
        crate::os::files::digest([&*self.project_name(), "\0", name])[..16].into()
    }

    pub(crate) fn project_name(&self) -> String {
        self.project.to_string_lossy().into_owned()
    }

    pub(crate) fn resolve(&self, typed: &str) -> PathBuf {
        resolve(&self.cwd, typed)
    }
}

/// A path as the user typed it: `~` is the home folder, and the rest starts at `folder`.
pub(crate) fn resolve(folder: &Path, typed: &str) -> PathBuf {
    if let Ok(rest) = Path::new(typed).strip_prefix("~")
        && let Some(home) = home()
    {
        return home.join(rest);
    }
    folder.join(typed)
}

/// A word of a configured command, with a leading `~` expanded as a shell would.
pub(crate) fn expand_home(word: &str) -> String {
    if word.starts_with('~') { resolve(Path::new(""), word).to_string_lossy().into() } else { word.into() }
}

/// Where digress was started from. Call it early: once the file is replaced, the system no longer gives that path.
pub(crate) fn own_program() -> PathBuf {
    static AT_START: OnceLock<Option<PathBuf>> = OnceLock::new();
    let installed = AT_START.get_or_init(|| std::env::current_exe().ok()).clone().filter(|path| path.exists());
    // A package manager removes the old version's folder, and points its link at the new one.
    installed.unwrap_or_else(|| std::env::args_os().next().unwrap_or_default().into())
}

pub(crate) fn home() -> Option<PathBuf> {
    BaseDirs::new().map(|dirs| dirs.home_dir().to_owned())
}

/// The home folder, with any links in its path resolved.
pub(crate) fn real_home() -> Option<PathBuf> {
    home()?.canonicalize().ok()
}

/// Resolves links in as much of the path as exists. `None` if it leads through a broken link or a missing folder.
pub(crate) fn real_path(path: &Path) -> Option<PathBuf> {
    let existing = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok())?;
    let missing = path.strip_prefix(existing).ok()?;
    let only_descends = missing.components().all(|part| matches!(part, Component::Normal(_)));
    let real = existing.canonicalize().ok().filter(|_| only_descends)?;
    Some(real.components().chain(missing.components()).collect())
}

/// `path` has no link in it.
pub(crate) fn is_home_or_above(path: &Path) -> bool {
    path.parent().is_none() || real_home().is_some_and(|home| home.starts_with(path))
}

/// Whether the way to `path` takes a link that lies in `folder`, where whoever may write there could have put it.
/// `folder` has no link in it.
pub(crate) fn takes_link_in(path: &Path, folder: &Path) -> bool {
    let takes = |link: &Path| {
        let Ok(target) = link.read_link() else { return false };
        let Ok(parent) = crate::os::files::folder_of(link).canonicalize() else { return false };
        parent.starts_with(folder) || takes_link_in(&parent.join(target), folder)
    };
    // A loop of links does not exist in this sense, so the search ends.
    path.exists() && path.ancestors().any(takes)
}

/// An environment variable, where an empty one counts as unset.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}
