//! One command's sandbox.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, bail};
use tempfile::NamedTempFile;
use tokio::process::Command;
use tokio::task::spawn_blocking;

use super::git_copy::{GitCopy, Repository};
use super::git_view::GitView;
use super::layout::{Access, Layout, Plan};
use super::listing::Identity;
use super::network::SharedNetwork;
use super::obstacle::{Diagnosis, Obstacle, how_to_show};
use super::session_folder::SessionFolder;
use super::survey::Surveyor;
use super::{planted, tracked};
use crate::config::SandboxConfig;
use crate::session::Outcome;
use crate::tool::command_line::possible_paths;
use crate::tool::git::{self, Git};
use crate::tool::host::ToolNotice;
use crate::tool::output::ToolOutput;
use crate::tool::permission::Rules;
use crate::tool::process::{self, shell_command, shell_program};
use crate::tool::refusal::Refusal;
use crate::tool::workspace::Workspace;

const ISOLATION: &str = "--unshare-all --cap-drop ALL --die-with-parent --new-session --dev /dev --proc /proc";
/// bubblewrap takes 9,000 arguments, three to a mount. Further mounts are made by others that run around it.
const MOST_MOUNTS: usize = 1400;
const OPT_OUT: &str = "or opt out with `enabled = false` under [sandbox] in config.toml";
/// With these, git writes nothing that a [`GitCopy`] would throw away.
const GIT_SETTINGS: [(&str, &str); 4] =
    [("gc.auto", "0"), ("maintenance.auto", "false"), ("core.splitIndex", "false"), ("rerere.enabled", "false")];
const IDENTITY_VARIABLES: [&str; 5] =
    ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL", "EMAIL"];

pub struct Sandbox {
    program: PathBuf,
    plan: Arc<Plan>,
    layout: Layout,
    session_folder: Rc<SessionFolder>,
    /// The mounts need its files.
    _git_view: Rc<GitView>,
    git_copies: Vec<GitCopy>,
    argument_files: RefCell<Vec<NamedTempFile>>,
    announced: RefCell<BTreeSet<Identity>>,
}

pub fn find_bubblewrap(workspace: &Workspace) -> Option<PathBuf> {
    process::find("bwrap", &workspace.environment, &workspace.root)
}

/// That of the folder where the line starts, and those of any that it may go to. The outermost comes first.
fn repositories_named_by(line: &str, start: &Path, workspace: &Workspace, layout: &Layout) -> Vec<Repository> {
    let named =
        possible_paths(line).filter_map(|word| start.join(word).canonicalize().ok()).filter(|path| path.is_dir());
    let mut repositories: Vec<Repository> = [start.into()]
        .into_iter()
        .chain(named)
        .filter_map(|folder: PathBuf| Repository::holding(&folder, workspace, &layout.mounts))
        .collect();
    repositories.sort_by(|one, other| one.git_folder.cmp(&other.git_folder));
    repositories.dedup_by(|one, other| one.git_folder == other.git_folder);
    repositories
}

impl Sandbox {
    pub async fn new(
        line: &str,
        folder: &Path,
        access: &Access,
        workspace: &Workspace,
        rules: &Arc<Rules>,
        settings: &SandboxConfig,
        session_folder: Rc<SessionFolder>,
    ) -> Result<Self> {
        let Some(program) = find_bubblewrap(workspace) else {
            let reason = format!("there is no sandbox (bwrap is not on the PATH); install bubblewrap, {OPT_OUT}");
            bail!(Refusal::new(Outcome::Unavailable, reason));
        };
        if let Some(path) = tracked::asked_for(line, folder, workspace, rules) {
            bail!(Refusal::denied(format!("git would print a version of a hidden file. {}", how_to_show(&path))));
        }
        let plan = Arc::new(Plan {
            folder: folder.into(),
            access: access.clone(),
            settings: settings.clone(),
            workspace: workspace.clone(),
            rules: rules.clone(),
            session_folder: session_folder.path(),
            output_folder: session_folder.output(),
            may_use_cargo: line.contains("cargo") || workspace.root.join("Cargo.toml").exists(),
        });
        let mut layout = spawn_blocking({
            let plan = plan.clone();
            move || plan.lay_out()
        })
        .await??;

        let known_view =
            session_folder.git_view.borrow().clone().filter(|view| view.is_current(&layout.survey, workspace));
        let git_view = match known_view {
            Some(view) => view,
            None => GitView::new(&layout.survey, workspace, &session_folder.path()).await?.into(),
        };
        session_folder.git_view.replace(Some(git_view.clone()));
        git_view.mount(&mut layout.mounts, &layout.survey)?;
        let mut git_copies = Vec::new();
        if access.writes_git && layout.mounts.is_writable(&workspace.root) {
            for repository in repositories_named_by(line, folder, workspace, &layout) {
                git_copies.push(GitCopy::new(repository, workspace, &git_view, &mut layout).await?);
            }
        }
        if access.is_job && !plan.has_network() {
            session_folder
                .network
                .get_or_init(async || SharedNetwork::new(&program, &workspace.environment).await.ok())
                .await;
        }
        Ok(Self {
            program,
            plan,
            layout,
            session_folder,
            _git_view: git_view,
            git_copies,
            argument_files: RefCell::default(),
            announced: RefCell::default(),
        })
    }

    fn shared_network(&self) -> Option<&SharedNetwork> {
        let wants_it = !self.plan.has_network() && !self.plan.access.is_unasked_reader;
        self.session_folder.network.get()?.as_ref().filter(|_| wants_it)
    }

    pub fn command(&self, line: &str) -> Result<Command> {
        let Plan { access, settings, workspace, .. } = &*self.plan;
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
        words.extend(mounts.arguments());
        words.extend(["--chdir".into(), self.plan.folder.clone().into()]);
        words.extend(["--", shell_program(), "-c", line].map(Into::into));

        let mut passed = if access.is_unasked_reader { Vec::new() } else { settings.pass_env.clone() };
        passed.extend(IDENTITY_VARIABLES.map(String::from));
        let mut command = shell_command(&words[0], &passed, self.plan.has_network(), &workspace.environment);
        command
            .envs(git::as_variables(&GIT_SETTINGS.map(|(key, value)| (key.into(), value.into()))))
            .env("GIT_EDITOR", "true")
            .args(&words[1..]);
        if let Some(network) = self.shared_network() {
            network.join(&mut command);
        }
        Ok(command)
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

    /// A command can print anything, so bubblewrap is blamed only if it also fails without one.
    pub async fn ensure_it_works(&self, output: &ToolOutput) -> Result<()> {
        let may_be_broken = output.outcome == Outcome::Error && output.text.starts_with("bwrap:");
        if may_be_broken && !self.command("true")?.output().await?.status.success() {
            let cause = output.text.lines().next().unwrap_or_default();
            let reason = format!("there is no sandbox, because bubblewrap fails ({cause}); mend that, {OPT_OUT}");
            bail!(Refusal::new(Outcome::Unavailable, reason));
        }
        Ok(())
    }

    /// What a model that has started a server should know.
    pub fn remark(&self) -> Option<&'static str> {
        let is_cut_off = self.plan.access.is_job && !self.plan.has_network() && self.shared_network().is_none();
        (is_cut_off && !self.plan.access.is_unasked_reader)
            .then_some("On this machine, later commands cannot connect to a job.")
    }

    pub fn obstacle(&self, line: &str, output: &ToolOutput, has_jobs: bool) -> Option<Obstacle> {
        let Plan { folder, access, workspace, rules, .. } = &*self.plan;
        let has_network = self.plan.has_network();
        Diagnosis { line, output, folder, has_network, has_jobs, access, layout: &self.layout, workspace, rules }
            .obstacle()
    }

    /// Adds to the output what could not be kept.
    pub async fn keep_changes_to_git(&self, output: &mut ToolOutput) {
        for copy in &self.git_copies {
            match copy.keep_changes().await {
                Ok(left_out) if left_out.is_empty() => {}
                Ok(left_out) => {
                    output.add_note(&format!("The sandbox has thrown away, in git's folder: {}.", left_out.join(", ")))
                }
                Err(error) => {
                    output.outcome = Outcome::Error;
                    output.add_note(&format!("git's refs and index are as they were; {error:#}."));
                }
            }
        }
    }

    /// A checkout that a protected git folder names in turn was made by the user, as by `git worktree add`.
    fn is_users_own(&self, repository: &Path) -> bool {
        let checkout = crate::files::folder_of(repository);
        let is_protected = |own: &PathBuf| self.layout.survey.repositories.values().any(|known| own.starts_with(known));
        repository.is_file()
            && git::own_folder(checkout).filter(is_protected).is_some_and(|own| git::belongs_to(&own, checkout))
    }

    /// Looks for repositories and hooks that have appeared since this sandbox was laid out.
    pub async fn disarm_planted(&self, notify: &dyn Fn(ToolNotice)) {
        let plan = self.plan.clone();
        let folders = self.layout.writable_folders.clone();
        let closed_before = self.layout.survey.unreadable.clone();
        let look = move || Surveyor::new(&plan.workspace, &plan.rules).look_again(&folders, &closed_before);
        let Ok(survey) = spawn_blocking(look).await else { return };
        let workspace = &self.plan.workspace;
        let mut set_aside: Vec<PathBuf> =
            self.layout.must_stay_missing.iter().filter_map(|path| planted::set_aside(path)).collect();
        for (identity, repository) in survey.repositories {
            if self.layout.survey.repositories.contains_key(&identity) || self.is_users_own(&repository) {
                continue;
            }
            if self.announced.borrow_mut().insert(identity) {
                notify(ToolNotice::NewRepository(repository.clone()));
            }
            let git = Git::find(&workspace.environment, &workspace.root).ok();
            set_aside.extend(planted::disarm(&repository, git.as_ref()).await);
        }
        for path in set_aside {
            notify(ToolNotice::SetAside(path));
        }
    }
}
