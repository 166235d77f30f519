//! One command's sandbox.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use rustix::io::{FdFlags, fcntl_setfd};
use tempfile::NamedTempFile;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::unix::pipe::Receiver;
use tokio::process::Command;
use tokio::task::spawn_blocking;

use super::git_view::GitView;
use super::layout::{Layout, Plan};
use super::listing::Identity;
use super::network::SharedNetwork;
use super::probe::ISOLATION;
use super::project::Sandboxing;
use super::scan::FolderScanner;
use super::session_folder::SessionFolder;
use super::{quarantine, toolchains, variables};
use crate::config::SandboxConfig;
use crate::os::files;
use crate::preferences::permission_mode::Access;
use crate::protocol::Notice;
use crate::session::FrameId;
use crate::tool::git::{self, Git};
use crate::tool::permission::Rules;
use crate::tool::process::{self, ProcessGroup, WITHOUT_PROMPTS, shell_program};
use crate::tool::workspace::Workspace;

/// bubblewrap takes 9,000 arguments, three to a mount. Further mounts are made by others that run around it.
const MOST_MOUNTS: usize = 1400;
/// The sandbox ends with its first program. After a signal, this one waits for all the others, which may be cleaning up.
const SUPERVISOR: &str = r#"stopped=; trap stopped=1 INT TERM; "$@"; status=$?
while [ "$stopped" ] && kill -s 0 -- -1 2>/dev/null; do sleep 0.02; done; exit $status"#;

pub struct SandboxRequest<'a> {
    /// Where the command starts.
    pub folder: &'a Path,
    pub access: Access,
    pub is_job: bool,
    pub settings: &'a SandboxConfig,
    pub workspace: &'a Workspace,
    pub rules: &'a Arc<Rules>,
}

pub struct Sandbox {
    program: PathBuf,
    plan: Arc<Plan>,
    layout: Layout,
    session_folder: Rc<SessionFolder>,
    /// The mounts need its files.
    _git_view: Rc<GitView>,
    argument_files: RefCell<Vec<NamedTempFile>>,
    announced: RefCell<BTreeSet<Identity>>,
}

/// What bubblewrap reports of a sandbox that it has started.
pub struct SandboxStatus(BufReader<Receiver>);

impl SandboxStatus {
    /// That of the command inside, which the sandbox's first process leads.
    pub async fn process_group(&mut self) -> Option<ProcessGroup> {
        let mut first_field = Vec::new();
        self.0.read_until(b',', &mut first_field).await.ok()?;
        let text = String::from_utf8(first_field).ok()?;
        let id = text.split_once("\"child-pid\":")?.1.trim_matches(|c: char| !c.is_ascii_digit());
        id.parse().ok().map(ProcessGroup::led_by)
    }
}

impl Sandbox {
    pub async fn new(
        program: &Path,
        request: SandboxRequest<'_>,
        sandboxing: &Sandboxing,
        session_folder: Rc<SessionFolder>,
    ) -> Result<Self> {
        let workspace = request.workspace;
        let store = sandboxing.store().map_or_else(|| session_folder.path().join("store"), Into::into);
        files::private_folder(&store)?;
        let plan = Arc::new(Plan {
            folder: request.folder.into(),
            access: request.access,
            settings: request.settings.clone(),
            workspace: workspace.clone(),
            rules: request.rules.clone(),
            store: store.canonicalize()?,
            tmp_folder: session_folder.tmp(workspace),
            output_folder: session_folder.output(),
        });
        let linked = session_folder.home_links.take();
        let mut layout = spawn_blocking({
            let plan = plan.clone();
            move || plan.lay_out(&linked)
        })
        .await??;
        session_folder.home_links.replace(layout.home_links.clone());

        let known_view =
            session_folder.git_view.borrow().clone().filter(|view| view.is_current(&layout.scan, workspace));
        let git_view = match known_view {
            Some(view) => view,
            None => GitView::new(&layout.scan, workspace, &session_folder.path()).await?.into(),
        };
        session_folder.git_view.replace(Some(git_view.clone()));
        git_view.mount(&mut layout.mounts, &layout.scan)?;
        if request.is_job && plan.may_share_loopback() {
            let share = async || SharedNetwork::new(program, &workspace.environment).await.ok();
            session_folder.network.get_or_init(share).await;
        }
        Ok(Self {
            program: program.into(),
            plan,
            layout,
            session_folder,
            _git_view: git_view,
            argument_files: RefCell::default(),
            announced: RefCell::default(),
        })
    }

    pub fn copy(&self) -> Option<FrameId> {
        self.plan.workspace.copy.as_ref().map(|copy| copy.frame)
    }

    fn shared_network(&self) -> Option<&SharedNetwork> {
        self.session_folder.network.get()?.as_ref().filter(|_| self.plan.may_share_loopback())
    }

    pub fn command(&self, line: &str) -> Result<(Command, SandboxStatus)> {
        let (status, status_for_child) = std::io::pipe()?;
        let mut mounts = self.layout.mounts.clone();
        let refinements = if mounts.len() > MOST_MOUNTS { mounts.take_refinements() } else { Vec::new() };
        let mut words: Vec<OsString> = Vec::new();
        for batch in refinements.chunks(MOST_MOUNTS) {
            words.extend(self.outer_bubblewrap(batch)?);
        }
        words.push(self.program.clone().into());
        words.extend(ISOLATION.split(' ').map(Into::into));
        if self.plan.has_network() || self.shared_network().is_some() {
            words.push("--share-net".into());
        }
        words.extend(["--info-fd".into(), status_for_child.as_raw_fd().to_string().into()]);
        words.extend(mounts.arguments(&self.plan.workspace));
        // As arguments, since bubblewrap itself runs outside, where a variable such as LD_LIBRARY_PATH could point into the project.
        for (name, value) in self.variables() {
            words.extend(["--setenv".into(), name.into(), value]);
        }
        words.extend(["--chdir".into(), self.plan.workspace.as_shown(&self.plan.folder).into()]);
        words.extend(["--", "/bin/sh", "-c", SUPERVISOR, "sh", shell_program(), "-c", line].map(Into::into));

        let Plan { access, settings, workspace, .. } = &*self.plan;
        let chosen = settings.pass_env.iter().map(String::as_str).filter(|_| *access > Access::Read);
        let proxies = process::PROXIES.into_iter().filter(|_| self.plan.has_network());
        let mut command = process::command(&words[0], &workspace.environment, chosen.chain(proxies));
        command.args(&words[1..]).envs(WITHOUT_PROMPTS);
        // SAFETY: this system call neither allocates nor locks.
        unsafe { command.pre_exec(move || Ok(fcntl_setfd(&status_for_child, FdFlags::empty())?)) };
        if let Some(network) = self.shared_network() {
            network.join(&mut command);
        }
        Ok((command, SandboxStatus(BufReader::new(Receiver::from_owned_fd(status.into())?))))
    }

    /// None is secret, since other users can read a process's arguments.
    fn variables(&self) -> Vec<(&str, OsString)> {
        let environment = &self.plan.workspace.environment;
        let mut all = variables::for_builds(environment, self.plan.has_network());
        all.push(("HOME", self.plan.home().into()));
        // Under another path, cargo would build every dependency anew.
        let cargo_home = Some(toolchains::cargo_home(environment)).filter(|folder| folder.exists());
        all.extend(cargo_home.map(|folder| ("CARGO_HOME", folder.into())));
        // Its cache is on another mount, where it would warn that hard links fail.
        all.push(("UV_LINK_MODE", "copy".into()));
        if self.plan.access == Access::Read {
            // Many programs fail if they cannot write a cache.
            all.push(("XDG_CACHE_HOME", "/tmp/.cache".into()));
        }
        all
    }

    fn outer_bubblewrap(&self, mounts: &[Vec<OsString>]) -> Result<Vec<OsString>> {
        let file = NamedTempFile::new_in(self.session_folder.path())?;
        let arguments: Vec<&[u8]> = mounts.iter().flatten().map(|argument| argument.as_bytes()).collect();
        std::fs::write(&file, arguments.join(&0))?;
        let mut words: Vec<OsString> = ["/bin/sh", "-c", r#"exec "$@" 3<"$0""#].map(Into::into).into();
        words.extend([file.path().into(), self.program.clone().into()]);
        words.extend(["--die-with-parent", "--dev-bind", "/", "/", "--args", "3", "--"].map(Into::into));
        self.argument_files.borrow_mut().push(file);
        Ok(words)
    }

    /// What a model that has started a server should know, unless everybody can.
    pub fn who_reaches_job(&self) -> Option<&'static str> {
        let note = match self.shared_network() {
            Some(_) => {
                "Only `write` commands reach its ports. For the user, a browser or fetch, start it with access `outside`."
            }
            None => "Nothing else reaches its ports. For the user, a browser or fetch, start it with access `outside`.",
        };
        (!self.plan.has_network()).then_some(note)
    }

    /// A checkout that a protected git folder names in turn was made by the user, as by `git worktree add`.
    fn is_users_own(&self, repository: &Path) -> bool {
        let checkout = crate::os::files::folder_of(repository);
        let is_protected = |own: &PathBuf| self.layout.scan.repositories.values().any(|known| own.starts_with(known));
        repository.is_file()
            && git::own_folder(checkout).filter(is_protected).is_some_and(|own| git::belongs_to(&own, checkout))
    }

    /// Looks for repositories and hooks that have appeared since this sandbox was laid out.
    pub async fn sanitize_new_repositories(&self, notify: &dyn Fn(Notice)) {
        if self.layout.writable_folders.is_empty() {
            return;
        }
        let plan = self.plan.clone();
        let folders = self.layout.writable_folders.clone();
        let closed_before = self.layout.scan.unreadable.clone();
        let look = move || FolderScanner::new(&plan.workspace, &plan.rules).rescan(&folders, &closed_before);
        let Ok(scan) = spawn_blocking(look).await else { return };
        let workspace = &self.plan.workspace;
        let mut set_aside: Vec<PathBuf> =
            self.layout.must_stay_missing.iter().filter_map(|path| quarantine::set_aside(path)).collect();
        for (identity, repository) in scan.repositories {
            if self.layout.scan.repositories.contains_key(&identity) || self.is_users_own(&repository) {
                continue;
            }
            if self.announced.borrow_mut().insert(identity) {
                notify(format!("A command has made the git repository {}.", repository.display()).into());
            }
            let git = Git::find(&workspace.environment, workspace.shown_root()).ok();
            set_aside.extend(quarantine::sanitize(&repository, git.as_ref()).await);
        }
        for path in set_aside {
            let cause = "A command wrote a hook or a setting that git would obey outside the sandbox";
            notify(format!("{cause}. It is set aside as {}.", path.display()).into());
        }
    }
}
