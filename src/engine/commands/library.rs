//! Labelling sessions, and finding stored ones.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use anyhow::{Result, ensure};
use tokio::sync::mpsc::unbounded_channel;

use super::run::CommandRun;
use crate::command::LibraryCommand;
use crate::engine::open_session::{OpenSession, Update};
use crate::protocol::{EventKind, Finished, Output, Problem, Progress, Screen, StoredSession};
use crate::session::{Change, Extent, LONGEST_TITLE, Labels, Session, one_line};
use crate::store::{Library, Purpose, journal};

const LONGEST_SPACE: usize = 64;

/// Takes how much is done, and of how much. It breaks once nobody waits for the work.
pub(super) type Report<'a> = &'a dyn Fn(usize, usize) -> ControlFlow<()>;

/// Clears it, also when the command is stopped.
struct ShownProgress<'a> {
    run: &'a CommandRun,
    percent: Option<usize>,
}

impl Drop for ShownProgress<'_> {
    fn drop(&mut self) {
        if self.percent.is_some() {
            self.run.show_progress(None);
        }
    }
}

fn relabelled(session: &OpenSession, edit: impl FnOnce(&mut Labels)) -> Vec<Change> {
    let mut labels = session.read(|session| (*session.undoable.labels).clone());
    edit(&mut labels);
    vec![Change::Labels(labels)]
}

impl CommandRun {
    pub(super) async fn library(&self, command: LibraryCommand) -> Result<()> {
        match command {
            LibraryCommand::Resume { wanted: None, .. } if self.has_screen() => self.open_screen(Screen::Picker),
            LibraryCommand::Resume { wanted: None, .. } => {
                let mut stored = self.core.stored(false).await?;
                stored.retain(|session| !session.is_child);
                self.print(Output::Stored(stored));
            }
            LibraryCommand::Resume { wanted: Some(wanted), fork: true } => self.fork_stored(wanted).await?,
            LibraryCommand::Resume { wanted: Some(wanted), fork: false } => self.resume_wanted(wanted).await?,
            LibraryCommand::Search(text) => self.search(text).await?,
            LibraryCommand::Name(name) => self.rename(name)?,
            LibraryCommand::Title(Some(text)) => {
                let title = one_line(&text, LONGEST_TITLE);
                self.relabel("/title", |labels| labels.title = Some(title.clone()))?;
                self.print(Output::Titled(title));
            }
            LibraryCommand::Title(None) => self.have_title_written()?,
            LibraryCommand::Favorite => {
                self.relabel("/favorite", |labels| labels.favorite = !labels.favorite)?;
                self.print(Output::Favorite(self.read(|session| session.undoable.labels.favorite)));
            }
            LibraryCommand::Space(None) => self.list_spaces().await?,
            LibraryCommand::Space(Some(name)) => self.move_to_space(name)?,
        }
        Ok(())
    }

    /// Labels may change during a turn.
    fn relabel(&self, label: &str, edit: impl FnOnce(&mut Labels)) -> Result<()> {
        let session = self.session();
        self.core.commit(&session, Update::step(label, relabelled(&session, edit)))
    }

    async fn fork_stored(&self, wanted: String) -> Result<()> {
        let id = self.core.with_library(move |library| library.find(&wanted, Purpose::Read)).await?;
        let path = self.core.project.paths.journal(&id);
        let original = journal::read(&path)?;
        let head = self.head_to_fork(&original, journal::is_held(&path));
        let snapshot = original.snapshot(Extent { head, whole_stack: true, ..original.extent() });
        self.fork(None, original.name(), original.header.worktree.clone(), &snapshot)
    }

    async fn resume_wanted(&self, wanted: String) -> Result<()> {
        if let Some(open) = self.core.find_open(&wanted).filter(|open| open.is_used.get() || *open.id == *wanted) {
            self.return_to(&open);
            return Ok(());
        }
        self.resume(&self.core.with_library(move |library| library.find(&wanted, Purpose::Write)).await?).await
    }

    async fn search(&self, text: String) -> Result<()> {
        let project = self.core.project.paths.project_name();
        let hits = self.search_with_progress(text).await?;
        let (here, elsewhere): (Vec<_>, Vec<_>) = hits.into_iter().partition(|hit| hit.project == project);
        self.print(Output::FoundHere(here));
        if !elsewhere.is_empty() {
            self.print(Output::FoundElsewhere(elsewhere));
        }
        Ok(())
    }

    /// The first search takes in all the text of a library.
    async fn search_with_progress(&self, text: String) -> Result<Vec<StoredSession>> {
        let search = move |library: &Library, report: Report| {
            library.search(&text, true, &|done, total| _ = report(done, total))
        };
        self.with_progress(|percent| Progress::Indexing { percent }, search).await
    }

    pub(super) async fn with_progress<T: Send + 'static>(
        &self,
        progress: fn(usize) -> Progress,
        work: impl FnOnce(&Library, Report) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reporter, mut reports) = unbounded_channel();
        let report = move |done: usize, total: usize| match reporter.send(done * 100 / total.max(1)) {
            Ok(()) => ControlFlow::Continue(()),
            Err(_) => ControlFlow::Break(()),
        };
        let working = self.core.with_library(move |library| work(library, &report));
        let showing = async {
            let mut shown = ShownProgress { run: self, percent: None };
            while let Some(percent) = reports.recv().await {
                if shown.percent.replace(percent) != Some(percent) {
                    self.show_progress(Some(progress(percent)));
                }
            }
        };
        tokio::join!(working, showing).0
    }

    fn show_progress(&self, progress: Option<Progress>) {
        self.core.tell(&self.client, &self.session(), None, EventKind::Progress(progress));
    }

    fn rename(&self, name: String) -> Result<()> {
        if *self.session().name() != *name {
            self.core.check_name(&name)?;
        }
        self.relabel("/name", |labels| labels.name = name.clone())?;
        self.print(Output::Renamed(name));
        Ok(())
    }

    fn have_title_written(&self) -> Result<()> {
        ensure!(self.read(Session::head).is_some(), Problem::NothingToTitle);
        self.start(async |job| {
            let title = job.write_title().await?;
            let changes = relabelled(&job.session, |labels| labels.title = Some(title.clone()));
            job.core.commit(&job.session, Update::step("/title", changes))?;
            job.synced().await?;
            job.emit(Output::Titled(title.clone()));
            Ok(Finished { text: title, ..Finished::default() })
        })
    }

    fn move_to_space(&self, name: String) -> Result<()> {
        ensure!(!self.core.config().spaces.contains_key(&name), Problem::SpaceIsSavedView(name));
        let space = Some(one_line(&name, LONGEST_SPACE)).filter(|name| !name.eq_ignore_ascii_case("none"));
        self.relabel("/space", |labels| labels.space = space.clone())?;
        self.print(Output::SpaceSet(space));
        Ok(())
    }

    async fn list_spaces(&self) -> Result<()> {
        let mut sizes = BTreeMap::new();
        for space in self.core.stored(true).await?.into_iter().filter_map(|session| session.space) {
            *sizes.entry(space).or_default() += 1;
        }
        let own = self.read(|session| session.undoable.labels.space.clone());
        self.print(Output::Spaces { sizes, own, configured: self.core.configured_spaces() });
        Ok(())
    }
}
