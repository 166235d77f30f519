//! What the sandboxes of one project's sessions share.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};

use super::{home, probe};
use crate::config::SandboxConfig;
use crate::os::files::Stamp;
use crate::os::paths::Paths;
use crate::tool::git::{self, Git};
use crate::tool::permission::Rules;
use crate::tool::workspace::Workspace;

#[derive(Clone, PartialEq)]
pub enum Isolation {
    /// With the path of bubblewrap.
    Sandbox(PathBuf),
    /// With advice for the user.
    Unavailable(String),
    /// By the config.
    Off,
}

pub struct Sandboxing {
    /// `None` if nothing is to be saved.
    store: Option<PathBuf>,
    probed: RefCell<Option<Isolation>>,
    has_advised: Cell<bool>,
    /// The last answer of `guards_tracked_file`, and what it depends on.
    guards_tracked: RefCell<Option<(String, bool)>>,
}

impl Sandboxing {
    pub fn new(paths: &Paths, may_write: bool) -> Self {
        let store = may_write.then(|| home::store_folder(paths));
        Self { store, probed: RefCell::default(), has_advised: false.into(), guards_tracked: RefCell::default() }
    }

    /// Where the private home folder and other lasting state are.
    pub(super) fn store(&self) -> Option<&Path> {
        self.store.as_deref()
    }

    pub fn isolation(&self, settings: &SandboxConfig, workspace: &Workspace) -> Isolation {
        if !settings.enabled {
            return Isolation::Off;
        }
        let probe = || probe::find_bubblewrap(workspace).map_or_else(Isolation::Unavailable, Isolation::Sandbox);
        self.probed.borrow_mut().get_or_insert_with(probe).clone()
    }

    /// The user may have followed the advice.
    pub fn probe_again(&self) {
        self.probed.take();
    }

    /// Only the first time.
    pub fn take_advice(&self, isolation: &Isolation) -> Option<String> {
        let Isolation::Unavailable(advice) = isolation else { return None };
        (!self.has_advised.replace(true)).then(|| advice.clone())
    }

    /// The sandbox hides such a file, but git's history has its text.
    pub async fn guards_tracked_file(&self, workspace: &Workspace, rules: &Rules) -> bool {
        let Some(git_folder) = git::own_folder(&workspace.root).filter(|_| rules.guard_any_file()) else {
            return false;
        };
        let basis = format!("{:?}", (&git_folder, Stamp::of(&git_folder.join("index")), rules.about_single_files()));
        if let Some((_, answer)) = self.guards_tracked.borrow().as_ref().filter(|(known, _)| *known == basis) {
            return *answer;
        }
        let Ok(git) = Git::find(&workspace.environment, workspace.shown_root()) else { return false };
        let is_guarded =
            |name: &String| workspace.is_guarded(&workspace.place(workspace.root.join(name), false), rules);
        let answer = git.names_in_index().await.unwrap_or_default().iter().any(is_guarded);
        self.guards_tracked.replace(Some((basis, answer)));
        answer
    }
}
