//! Lets git add and commit, though its folder is never writable. A command gets a copy of the refs and the index, and
//! afterwards only objects, refs and the index are taken from it. Whatever else it has written there is thrown away.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use tempfile::TempDir;

use super::git_view::GitView;
use super::mounts::{Mount, Mounts};
use super::tracked;
use crate::files::{self, MIB};
use crate::tool::git::{self, Git};
use crate::tool::workspace::Workspace;

const NAME_START: &str = "digress-";
const REAL_OBJECTS: &str = "/run/digress/git-objects";
/// What all of a repository's checkouts share.
const SHARED_STATE: [&str; 4] = ["refs", "logs", "packed-refs", "reftable"];
/// What each has for itself. None of it can name a program.
const OWN_STATE: [&str; 12] = [
    "HEAD",
    "index",
    "ORIG_HEAD",
    "COMMIT_EDITMSG",
    "MERGE_HEAD",
    "MERGE_MSG",
    "MERGE_MODE",
    "MERGE_AUTOSTASH",
    "AUTO_MERGE",
    "SQUASH_MSG",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
];

static OBJECT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^objects/([0-9a-f]{2}/[0-9a-f]{38,62}|pack/pack-[0-9a-f]+\.(pack|idx|rev))$").expect("a valid pattern")
});
static HEAD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(ref: refs/\S+|[0-9a-f]{40,64})\n?$").expect("a valid pattern"));

/// Digests, by path from the git folder.
type State = BTreeMap<PathBuf, String>;

pub struct GitCopy {
    /// In the git folder itself, so that a stash is not lost with /tmp if the machine stops.
    copy: TempDir,
    real: PathBuf,
    /// From the git folder to the checkout's own, which for a worktree is another.
    own: PathBuf,
    git: Git,
    /// The hidden files that count as unchanged in the copy's index alone.
    marked: Vec<String>,
    real_at_start: State,
    copy_at_start: State,
}

impl GitCopy {
    /// For the checkout that holds `folder`. `None` if there is none that is the project's own.
    pub fn new(folder: &Path, workspace: &Workspace, view: &GitView, mounts: &mut Mounts) -> Result<Option<Self>> {
        let mut in_project = folder.ancestors().take_while(|folder| folder.starts_with(&workspace.root));
        let Some(checkout) = in_project.find(|folder| folder.join(".git").exists()) else { return Ok(None) };
        let Some(own) = git::own_folder(checkout) else { return Ok(None) };
        let is_its_own = own.starts_with(&workspace.root) || git::belongs_to(&own, checkout);
        let real =
            git::common_folder(&own).filter(|real| is_its_own && mounts.is_shown(real) && *real != workspace.root);
        let Some((own, real)) = real.and_then(|real| Some((own.strip_prefix(&real).ok()?.to_owned(), real))) else {
            return Ok(None);
        };
        let mut copy = Self {
            copy: tempfile::Builder::new().prefix(NAME_START).tempdir_in(&real)?,
            git: Git::find(&workspace.environment, &workspace.root)?.in_folder(checkout),
            marked: Vec::new(),
            real_at_start: State::new(),
            copy_at_start: State::new(),
            real,
            own,
        };
        copy.fill(checkout, view)?;
        copy.mount(mounts)?;
        Ok(Some(copy))
    }

    pub fn git(&self) -> &Git {
        &self.git
    }

    fn state_places(&self) -> Vec<PathBuf> {
        let own = SHARED_STATE.iter().chain(&OWN_STATE).map(|name| self.own.join(name));
        SHARED_STATE.iter().map(PathBuf::from).chain(own).collect()
    }

    /// No link is followed.
    fn state_in(&self, folder: &Path) -> Result<State> {
        let mut state = State::new();
        for path in self.state_places().iter().flat_map(|place| files::all_under(folder, place)) {
            if path.extension().is_none_or(|ending| ending != "lock") {
                state.insert(
                    path.clone(),
                    digest_of(&folder.join(&path)).with_context(|| format!("cannot read {}", path.display()))?,
                );
            }
        }
        Ok(state)
    }

    fn fill(&mut self, checkout: &Path, view: &GitView) -> Result<()> {
        let copy = self.copy.path();
        self.real_at_start = self.state_in(&self.real)?;
        for path in self.real_at_start.keys().cloned().chain(files::all_under(&self.real, Path::new("info"))) {
            files::copy_with_time(&self.real.join(&path), &copy.join(&path))?;
        }
        if let Some(index) = view.indexes.get(checkout) {
            files::copy_with_time(&index.copy, &copy.join(&self.own).join("index"))?;
            self.marked.clone_from(&index.marked);
        }
        for folder in ["refs", "info", "objects/info"] {
            std::fs::create_dir_all(copy.join(folder))?;
        }
        std::fs::write(copy.join("objects/info/alternates"), REAL_OBJECTS)?;
        // Or `git add .` would fail on them.
        let mut excluded = files::read_text(&copy.join("info/exclude"), MIB).unwrap_or_default();
        excluded.extend(view.hidden_in(checkout).iter().map(|name| format!("\n{}", tracked::as_pattern(name))));
        std::fs::write(copy.join("info/exclude"), excluded + "\n")?;
        self.copy_at_start = self.state_in(copy)?;
        Ok(())
    }

    /// All that was not copied, hooks and config among it, is shown as it is.
    fn mount(&self, mounts: &mut Mounts) -> Result<()> {
        mounts.remove(&self.real.join(&self.own));
        mounts.remove(&self.real.join(&self.own).join("index"));
        mounts.set(&self.real, Mount::StandIn(self.copy.path().into()));
        mounts.set(Path::new(REAL_OBJECTS), Mount::ReplacedBy(self.real.join("objects")));
        let state_places = self.state_places();
        for folder in self.own.ancestors() {
            for entry in files::entries(&self.real.join(folder)) {
                let path = folder.join(entry.file_name());
                let name = entry.file_name().to_string_lossy().into_owned();
                let is_passing = name.starts_with(NAME_START) || name.ends_with(".lock");
                if is_passing || state_places.contains(&path) || self.copy.path().join(&path).exists() {
                    continue;
                }
                match entry.path().read_link() {
                    Ok(target) => symlink(target, self.copy.path().join(&path))?,
                    Err(_) => mounts.set_unless_set(&entry.path(), Mount::ReadOnly),
                }
            }
        }
        Ok(())
    }

    /// Call it once the command has ended. The refs and the index change together or not at all.
    pub async fn keep_changes(&self) -> Result<()> {
        let copy = self.copy.path();
        self.keep_objects()?;
        let state = self.state_in(copy)?;
        let mut changed: Vec<&PathBuf> = state.keys().chain(self.copy_at_start.keys()).collect();
        changed.retain(|path| state.get(*path) != self.copy_at_start.get(*path));
        changed.sort();
        changed.dedup();
        let head = self.own.join("HEAD");
        let has_head = state.contains_key(&head) && HEAD.is_match(&files::read_text(&copy.join(head), MIB)?);
        ensure!(has_head, "the command has spoilt HEAD");
        let index = self.own.join("index");
        if changed.contains(&&index) && state.contains_key(&index) {
            self.check_index(&copy.join(&index)).await?;
        }
        self.replace(&changed, &state).map_err(|error| error.context(self.where_the_work_is(&changed)))
    }

    fn keep_objects(&self) -> Result<()> {
        let mut objects = files::all_under(self.copy.path(), Path::new("objects"));
        objects.retain(|path| OBJECT.is_match(&path.to_string_lossy()) && !self.real.join(path).exists());
        // A pack's index must come after the pack.
        objects.sort_by_key(|path| path.extension().is_some_and(|ending| ending == "idx"));
        for path in objects {
            std::fs::create_dir_all(files::folder_of(&self.real.join(&path)))?;
            std::fs::rename(self.copy.path().join(&path), self.real.join(&path))?;
        }
        Ok(())
    }

    async fn check_index(&self, index: &Path) -> Result<()> {
        let git = self.git.without_filters().await?.with_index(index);
        let names = git.names_in_index().await?;
        if let Some(name) = names.iter().find(|name| git::leaves_checkout(name)) {
            bail!("the index names {name}, which git would write outside the checkout's own files");
        }
        let marked: Vec<String> =
            self.marked.iter().filter(|name| names.binary_search(name).is_ok()).cloned().collect();
        if marked.is_empty() { Ok(()) } else { tracked::mark(&git, &marked, "--no-assume-unchanged").await }
    }

    /// Under git's own locks, so that a git that runs outside meanwhile loses nothing.
    fn replace(&self, changed: &[&PathBuf], state: &State) -> Result<()> {
        let mut locks = Vec::new();
        for path in changed {
            let real = self.real.join(path);
            std::fs::create_dir_all(files::folder_of(&real))?;
            let lock = PathBuf::from(format!("{}.lock", real.display()));
            File::create_new(&lock).with_context(|| format!("another git holds {}", lock.display()))?;
            locks.push(tempfile::TempPath::try_from_path(lock)?);
            let is_as_it_was = digest_of(&real).ok().as_ref() == self.real_at_start.get(*path);
            ensure!(is_as_it_was, "another program has changed {} meanwhile", path.display());
        }
        for path in changed {
            if state.contains_key(*path) {
                std::fs::rename(self.copy.path().join(path), self.real.join(path))?;
            } else if !path.ends_with("logs/HEAD") {
                std::fs::remove_file(self.real.join(path))?;
            }
        }
        Ok(())
    }

    fn where_the_work_is(&self, changed: &[&PathBuf]) -> String {
        let refs = changed.iter().filter(|path| path.starts_with("refs"));
        let moved = refs.filter_map(|path| {
            Some(format!("{} at {}", path.display(), files::read_text(&self.copy.path().join(path), MIB).ok()?.trim()))
        });
        let moved: Vec<String> = moved.collect();
        if moved.is_empty() {
            "try again".into()
        } else {
            format!("its objects are stored, and it would have left {}", moved.join(", "))
        }
    }
}

fn digest_of(file: &Path) -> std::io::Result<String> {
    Ok(files::digest([std::fs::read(file)?]))
}
