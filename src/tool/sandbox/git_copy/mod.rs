//! Lets git add and commit, though its folder is never writable. A command gets a copy of the refs, the index and the
//! config. Afterwards only what can name no program is taken from it.

mod keep;
mod state;

use std::collections::BTreeSet;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tempfile::TempDir;

use self::state::State;
use super::git_view::GitView;
use super::layout::Layout;
use super::mounts::{Mount, Mounts};
use super::tracked;
use crate::files;
use crate::tool::backup::{Backup, NAME_START};
use crate::tool::git::{self, Git};
use crate::tool::workspace::Workspace;
use crate::tool::{git_config, secrets};

/// A checkout of the project's own, and where git keeps it.
pub struct Repository {
    checkout: PathBuf,
    pub git_folder: PathBuf,
    /// From there to the checkout's own folder, which for a worktree is another.
    own: PathBuf,
}

impl Repository {
    pub fn holding(folder: &Path, workspace: &Workspace, mounts: &Mounts) -> Option<Self> {
        let mut in_project = folder.ancestors().take_while(|folder| folder.starts_with(&workspace.root));
        let checkout = in_project.find(|folder| folder.join(".git").exists())?;
        let own = git::own_folder(checkout)
            .filter(|own| own.starts_with(&workspace.root) || git::belongs_to(own, checkout))?;
        let git_folder =
            git::common_folder(&own).filter(|folder| mounts.is_shown(folder) && *folder != workspace.root)?;
        Some(Self { checkout: checkout.into(), own: own.strip_prefix(&git_folder).ok()?.into(), git_folder })
    }
}

pub struct GitCopy {
    /// In the git folder itself, so that a stash is not lost with /tmp if the machine stops.
    copy: TempDir,
    real: PathBuf,
    own: PathBuf,
    git: Git,
    /// The hidden files that count as unchanged in the copy's index alone.
    marked: Vec<String>,
    real_at_start: State,
    copy_at_start: State,
    config_at_start: String,
    names_at_start: BTreeSet<PathBuf>,
    index_at_start: PathBuf,
    /// Holds that index.
    _backup: Backup,
}

impl GitCopy {
    pub async fn new(
        repository: Repository,
        workspace: &Workspace,
        view: &GitView,
        layout: &mut Layout,
    ) -> Result<Self> {
        let mounts = &mut layout.mounts;
        let Repository { checkout, git_folder: real, own } = repository;
        let git = Git::find(&workspace.environment, &workspace.root)?.in_folder(&checkout);
        // The files that hold the user's name may be hidden from the command.
        let mut config = secrets::without_credentials(&real.join("config"));
        config.extend(git.identity().await.iter().map(|(key, value)| git_config::as_lines(key, value)));
        let mut backup = Backup::new(&real)?;
        let mut copy = Self {
            copy: tempfile::Builder::new().prefix(NAME_START).tempdir_in(&real)?,
            marked: view.marked_index(&checkout).map(|index| index.marked.clone()).unwrap_or_default(),
            index_at_start: backup.add(&own.join("index"))?,
            real_at_start: state::read(&real, &own)?,
            copy_at_start: State::new(),
            config_at_start: config,
            names_at_start: BTreeSet::new(),
            _backup: backup,
            git,
            real,
            own,
        };
        copy.fill(&checkout, view)?;
        copy.copy_at_start = state::read(copy.copy.path(), &copy.own)?;
        copy.mount(mounts)?;
        // Or `git add .` would fail on the hidden files.
        let hidden = tracked::by_checkout(&layout.survey.hidden, &workspace.root).remove(&checkout).unwrap_or_default();
        view.mount_info(mounts, &copy.real, &hidden)?;
        copy.names_at_start = copy.names_in(&copy.real).union(&copy.names_in(copy.copy.path())).cloned().collect();
        Ok(copy)
    }

    /// Where the command finds the real git folder's stores of objects.
    fn place_of_stores(&self) -> PathBuf {
        Path::new("/run/digress/git").join(self.copy.path().file_name().unwrap_or_default())
    }

    fn fill(&self, checkout: &Path, view: &GitView) -> Result<()> {
        let copy = self.copy.path();
        for path in self.real_at_start.keys() {
            files::copy_with_time(&self.real.join(path), &copy.join(path))?;
        }
        if let Some(index) = view.marked_index(checkout) {
            files::copy_with_time(&index.copy, &copy.join(&self.own).join("index"))?;
        }
        for folder in ["refs", "objects/info"] {
            std::fs::create_dir_all(copy.join(folder))?;
        }
        std::fs::write(
            copy.join("objects/info/alternates"),
            &*self.place_of_stores().join("objects").to_string_lossy(),
        )?;
        for path in files::all_under(&self.real, Path::new("lfs/objects")) {
            std::fs::create_dir_all(files::folder_of(&copy.join(&path)))?;
            symlink(self.place_of_stores().join(&path), copy.join(&path))?;
        }
        Ok(std::fs::write(copy.join("config"), &self.config_at_start)?)
    }

    /// What lies in a git folder, and on the way to the checkout's own.
    fn names_in(&self, git_folder: &Path) -> BTreeSet<PathBuf> {
        let in_folder = |folder: &Path| {
            files::entries(&git_folder.join(folder)).map(|entry| folder.join(entry.file_name())).collect::<Vec<_>>()
        };
        let is_passing = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            name.starts_with(NAME_START) || name.ends_with(".lock")
        };
        self.own.ancestors().flat_map(in_folder).filter(|path| !is_passing(path)).collect()
    }

    /// All that was not copied, the hooks among it, is shown as it is.
    fn mount(&self, mounts: &mut Mounts) -> Result<()> {
        for path in [self.own.clone(), self.own.join("index"), "config".into()] {
            mounts.remove(&self.real.join(path));
        }
        mounts.set(&self.real, Mount::StandIn(self.copy.path().into()));
        for store in ["objects", "lfs/objects"].into_iter().filter(|store| self.real.join(store).exists()) {
            mounts.set(&self.place_of_stores().join(store), Mount::ReplacedBy(self.real.join(store)));
        }
        let state_places = state::places(&self.own);
        for path in self.names_in(&self.real) {
            if state_places.contains(&path) || path == Path::new("lfs") || self.copy.path().join(&path).exists() {
                continue;
            }
            match self.real.join(&path).read_link() {
                Ok(target) => symlink(target, self.copy.path().join(&path))?,
                Err(_) => mounts.set_unless_set(&self.real.join(&path), Mount::ReadOnly),
            }
        }
        Ok(())
    }
}
