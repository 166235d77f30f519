//! Labelling sessions, and finding stored ones.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use anyhow::{Result, ensure};
use tokio::sync::mpsc::unbounded_channel;

use super::run::Run;
use super::{history, open};
use crate::command::LibraryCommand;
use crate::engine::desk::{saving, sessions, status};
use crate::engine::state::engine_state::State;
use crate::engine::state::job::JobKind;
use crate::engine::state::view::SessionRef;
use crate::engine::state::writer::Update;
use crate::engine::turn::job::Job;
use crate::engine::turn::title;
use crate::protocol::{Error, EventKind, Finished, Output, Progress, Screen, StoredSession};
use crate::session::{Change, Extent, LONGEST_TITLE, Labels, Session, one_line};
use crate::store::{Library, Purpose, journal};

const LONGEST_SPACE: usize = 64;

/// Takes how much is done, and of how much. It breaks once nobody waits for the work.
pub type Report<'a> = &'a dyn Fn(usize, usize) -> ControlFlow<()>;

/// Clears it, also when the command is stopped.
struct ShownProgress<'a> {
    run: &'a Run,
    percent: Option<usize>,
}

impl Drop for ShownProgress<'_> {
    fn drop(&mut self) {
        if self.percent.is_some() {
            self.run.tell_at_once(EventKind::Progress(None));
        }
    }
}

fn relabelled(session: &SessionRef, edit: impl FnOnce(&mut Labels)) -> Vec<Change> {
    let mut labels = session.read(|session| (*session.undoable.labels).clone());
    edit(&mut labels);
    vec![Change::Labels(labels)]
}

pub async fn library(run: &Run, command: LibraryCommand) -> Result<()> {
    match command {
        LibraryCommand::Resume { wanted: None, .. } if run.has_screen() => run.open_screen(Screen::Picker),
        LibraryCommand::Resume { wanted: None, .. } => {
            let mut stored = run.wait(run.services.stored(false)).await??;
            stored.retain(|session| !session.is_child);
            run.print(Output::Stored(stored));
        }
        LibraryCommand::Resume { wanted: Some(wanted), fork: true } => fork_stored(run, wanted).await?,
        LibraryCommand::Resume { wanted: Some(wanted), fork: false } => resume_wanted(run, wanted).await?,
        LibraryCommand::Search(text) => search(run, text).await?,
        LibraryCommand::Name(name) => run.with(|state, run| rename(state, run, name)).await?,
        LibraryCommand::Title(Some(text)) => run.with(move |state, run| set_title(state, run, &text)).await?,
        LibraryCommand::Title(None) => run.with(have_title_written).await?,
        LibraryCommand::Favorite => {
            run.with(|state, run| relabel(state, run, "/favorite", |labels| labels.favorite = !labels.favorite))
                .await?;
            let is_favorite = run.read(|session| session.undoable.labels.favorite);
            run.print(if is_favorite { "Marked as a favorite." } else { "No longer a favorite." });
        }
        LibraryCommand::Space(None) => list_spaces(run).await?,
        LibraryCommand::Space(Some(name)) => run.with(|state, run| move_to_space(state, run, name)).await?,
    }
    Ok(())
}

/// Labels may change during a turn.
fn relabel(state: &mut State, run: &Run, label: &str, edit: impl FnOnce(&mut Labels)) -> Result<()> {
    let session = run.session();
    saving::commit(state, &session, Update::step(label, relabelled(&session, edit)))
}

async fn fork_stored(run: &Run, wanted: String) -> Result<()> {
    let id = run.with_library(move |library| library.find(&wanted, Purpose::Read)).await?;
    let path = run.services.project.paths.journal(&id);
    let original = journal::read(&path)?;
    let head = history::head_to_fork(run, &original, journal::is_held(&path));
    let snapshot = original.snapshot(Extent { head, whole_stack: true, ..original.extent() });
    run.with(move |state, run| {
        history::fork(state, run, None, original.name(), original.header.worktree.clone(), &snapshot)
    })
    .await
}

async fn resume_wanted(run: &Run, wanted: String) -> Result<()> {
    let name = wanted.clone();
    let go_to_open = move |state: &mut State, run: &Run| {
        let session = state.find_open(&name).filter(|open| state[open].is_used || *open.id == *name)?;
        open::return_to(state, run, &session);
        Some(())
    };
    if run.with(go_to_open).await.is_some() {
        return Ok(());
    }
    open::resume(run, run.with_library(move |library| library.find(&wanted, Purpose::Write)).await?).await
}

async fn search(run: &Run, text: String) -> Result<()> {
    let project = run.services.project.paths.project_name();
    let hits = search_with_progress(run, text).await?;
    let (here, elsewhere): (Vec<_>, Vec<_>) = hits.into_iter().partition(|hit| hit.project == project);
    run.print(Output::Stored(here));
    if !elsewhere.is_empty() {
        run.print(Output::FoundElsewhere(elsewhere));
    }
    Ok(())
}

/// The first search takes in all the text of a library.
async fn search_with_progress(run: &Run, text: String) -> Result<Vec<StoredSession>> {
    let search =
        move |library: &Library, report: Report| library.search(&text, true, &|done, total| _ = report(done, total));
    with_progress(run, |percent| Progress::Indexing { percent }, search).await
}

pub async fn with_progress<T: Send + 'static>(
    run: &Run,
    progress: fn(usize) -> Progress,
    work: impl FnOnce(&Library, Report) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (reporter, mut reports) = unbounded_channel();
    let report = move |done: usize, total: usize| match reporter.send(done * 100 / total.max(1)) {
        Ok(()) => ControlFlow::Continue(()),
        Err(_) => ControlFlow::Break(()),
    };
    let working = run.services.with_library(move |library| work(library, &report));
    let showing = async {
        let mut shown = ShownProgress { run, percent: None };
        while let Some(percent) = reports.recv().await {
            if shown.percent.replace(percent) != Some(percent) {
                run.tell_at_once(EventKind::Progress(Some(progress(percent))));
            }
        }
    };
    run.wait(async { tokio::join!(working, showing).0 }).await?
}

fn rename(state: &mut State, run: &Run, name: String) -> Result<()> {
    if *run.session().name() != *name {
        sessions::check_name(state, &name)?;
    }
    relabel(state, run, "/name", |labels| labels.name = name.clone())?;
    run.print(format!("This session is now called {name}."));
    Ok(())
}

fn have_title_written(state: &mut State, run: &Run) -> Result<()> {
    let is_empty = run.read(Session::head).is_none();
    ensure!(!is_empty, Error::invalid("there is nothing to write a title for yet").with_hint("/title TEXT sets one"));
    run.start(state, JobKind::Other, async |job| {
        let title = title::write_title(&job).await?;
        let own_title = Some(title.clone());
        let commit = |state: &mut State, job: &Job| {
            saving::commit(
                state,
                &job.session,
                Update::step("/title", relabelled(&job.session, |labels| labels.title = own_title)),
            )
        };
        job.with(commit).await?;
        job.synced().await?;
        job.emit(Output::Sentence(format!("Title: {title}")));
        Ok(Finished { text: title, ..Finished::default() })
    })
}

fn move_to_space(state: &mut State, run: &Run, name: String) -> Result<()> {
    let is_configured = run.services.config().spaces.contains_key(&name);
    ensure!(!is_configured, Error::invalid(format!("{name} is filled by its search or its command in config.toml")));
    let space = Some(one_line(&name, LONGEST_SPACE)).filter(|name| !name.eq_ignore_ascii_case("none"));
    relabel(state, run, "/space", |labels| labels.space = space.clone())?;
    let place = space.map_or("in no space".into(), |space| format!("now in the space {space}"));
    run.print(format!("This session is {place}."));
    Ok(())
}

async fn list_spaces(run: &Run) -> Result<()> {
    let mut sizes = BTreeMap::new();
    for space in run.wait(run.services.stored(true)).await??.into_iter().filter_map(|session| session.space) {
        *sizes.entry(space).or_default() += 1;
    }
    let own = run.read(|session| session.undoable.labels.space.clone());
    run.print(Output::Spaces { sizes, own, configured: status::configured_spaces(&run.services.config()) });
    Ok(())
}

fn set_title(state: &mut State, run: &Run, text: &str) -> Result<()> {
    let title = one_line(text, LONGEST_TITLE);
    relabel(state, run, "/title", |labels| labels.title = Some(title.clone()))?;
    run.print(format!("Title: {title}"));
    Ok(())
}
