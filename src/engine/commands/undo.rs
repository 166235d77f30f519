//! `/undo` and `/redo`, with the files that tools have edited.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::run::Run;
use crate::engine::desk::{file_changes, queue, saving};
use crate::engine::state::engine_state::State;
use crate::engine::state::writer::Update;
use crate::protocol::{During, Output, Problem, StepTaken};
use crate::session::{Change, FileEdit, FileWrite, Session, UndoStep};
use crate::tool::Workspace;

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Undo,
    Redo,
}

impl Direction {
    fn either<T>(self, of_undo: T, of_redo: T) -> T {
        if self == Self::Undo { of_undo } else { of_redo }
    }
}

pub async fn undo_or_redo(run: &Run, direction: Direction, with_files: bool) -> Result<()> {
    let (step, count) = run.with(move |state, run| next_step(state, run, direction)).await?;
    let depth_before = run.session().position().depth;
    let during = direction.either(During::Undo(step.label.clone()), During::Redo(step.label.clone()));
    let name = run.session().name();
    let decide = move |session: &Session| {
        // Another client may have used the time.
        ensure!(session.record_count() == count, Problem::Busy(name));
        Ok(Update::of(vec![direction.either(Change::Undo, Change::Redo)]))
    };
    let mut restored_files = Vec::new();
    if with_files && !step.edits.is_empty() {
        restored_files = take_step_with_files(run, &step, direction, decide).await.context(during)?;
    } else {
        let take = move |state: &mut State, run: &Run| {
            next_step(state, run, direction)?;
            saving::commit(state, &run.session(), Update::of(vec![direction.either(Change::Undo, Change::Redo)]))
        };
        run.with(take).await.context(during)?;
    }
    run.with(|state, run| queue::join_all_waiting(state, &run.session())).await;
    let taken = StepTaken {
        label: step.label,
        depth_before,
        restored_files,
        has_left_files: !with_files && !step.edits.is_empty(),
        position: run.session().position(),
    };
    run.print(if direction == Direction::Undo { Output::Undone(taken) } else { Output::Redone(taken) });
    Ok(())
}

/// The next step in that direction, unless taking it would change a frame that is at work. With it, the count of records.
fn next_step(state: &State, run: &Run, direction: Direction) -> Result<(UndoStep, usize)> {
    let open = run.session();
    open.read(|session| {
        let step = direction.either(&session.undo, &session.redo).last();
        let step = step.ok_or(direction.either(Problem::NothingToUndo, Problem::NothingToRedo))?;
        ensure!(state[&open].jobs.keys().all(|frame| session.spares(step, *frame)), Problem::Busy(open.name()));
        Ok((step.clone(), session.record_count()))
    })
}

/// Returns the files that have changed.
async fn take_step_with_files(
    run: &Run,
    step: &UndoStep,
    direction: Direction,
    decide: impl FnOnce(&Session) -> Result<Update> + 'static,
) -> Result<Vec<String>> {
    let session = run.session();
    let workspace = session.workspace();
    let writes = writes_for(step, direction, &workspace)?;
    let transaction = file_changes::prepare(&run.asker(), &workspace, workspace.as_changes(&writes)?).await?;
    let transaction = file_changes::commit(&run.handle, &session, transaction, decide).await?;
    let count_when_recorded = session.read(Session::record_count);
    let finished = transaction.finish().await;
    if finished.is_err() && session.read(Session::record_count) == count_when_recorded {
        let back = Update::of(vec![direction.either(Change::Redo, Change::Undo)]);
        run.handle.call(move |state| saving::keep(state, &session, back)).await?;
    }
    finished
}

/// What the step's edits make of the files as they are now.
fn writes_for(step: &UndoStep, direction: Direction, workspace: &Workspace) -> Result<Vec<FileWrite>> {
    let edits: Vec<FileEdit> = match direction {
        Direction::Undo => step.edits.iter().rev().map(|edit| edit.reversed()).collect(),
        Direction::Redo => step.edits.iter().map(|edit| (**edit).clone()).collect(),
    };
    let mut writes = BTreeMap::<&str, FileWrite>::new();
    let mut conflicts = BTreeSet::new();
    for edit in &edits {
        // A project that has moved is taken to be this one.
        let root = Path::new(&edit.root);
        ensure!(root == workspace.root || !root.exists(), Problem::FilesInOtherProject(edit.root.clone()));
        let write = match writes.entry(&edit.path) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(workspace.unchanged(&workspace.root.join(&edit.path).to_string_lossy())?),
        };
        match edit.apply(write.after.as_deref()) {
            Ok(text) => write.after = text,
            Err(_) => drop(conflicts.insert(edit.path.clone())),
        }
        write.mode = write.mode.or(edit.mode);
    }
    let is_undo = direction == Direction::Undo;
    ensure!(conflicts.is_empty(), Problem::FilesHaveChanged { paths: Vec::from_iter(conflicts), is_undo });
    Ok(writes.into_values().collect())
}
