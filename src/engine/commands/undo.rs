//! `/undo` and `/redo`, with the files that tools have edited.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::run::CommandRun;
use crate::engine::open_session::Update;
use crate::protocol::{During, Output, Problem, StepTaken};
use crate::session::{Change, FileEdit, FileWrite, Session, UndoStep};
use crate::tool::Workspace;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Undo,
    Redo,
}

impl Direction {
    fn either<T>(self, of_undo: T, of_redo: T) -> T {
        if self == Self::Undo { of_undo } else { of_redo }
    }
}

impl CommandRun {
    pub(super) async fn undo_or_redo(&self, direction: Direction, with_files: bool) -> Result<()> {
        let step = self.step_beside_jobs(direction)?;
        let depth_before = self.session().position().depth;
        let during = direction.either(During::Undo(step.label.clone()), During::Redo(step.label.clone()));
        let mut restored_files = Vec::new();
        if with_files && !step.edits.is_empty() {
            restored_files = self.unstoppable(self.take_step_with_files(&step, direction)).await.context(during)?;
        } else {
            let update = Update::of(vec![direction.either(Change::Undo, Change::Redo)]);
            self.core.commit(&self.session(), update).context(during)?;
        }
        self.core.join_all_waiting(&self.session());
        let taken = StepTaken {
            label: step.label,
            depth_before,
            restored_files,
            has_left_files: !with_files && !step.edits.is_empty(),
            position: self.session().position(),
        };
        self.print(if direction == Direction::Undo { Output::Undone(taken) } else { Output::Redone(taken) });
        Ok(())
    }

    /// The next step in that direction, unless taking it would change a frame that is at work.
    fn step_beside_jobs(&self, direction: Direction) -> Result<UndoStep> {
        let open = self.session();
        open.read(|session| {
            let step = direction.either(&session.undo, &session.redo).last();
            let step = step.ok_or(direction.either(Problem::NothingToUndo, Problem::NothingToRedo))?;
            ensure!(open.jobs.borrow().keys().all(|frame| session.spares(step, *frame)), Problem::Busy(open.name()));
            Ok(step.clone())
        })
    }

    /// Returns the files that have changed.
    async fn take_step_with_files(&self, step: &UndoStep, direction: Direction) -> Result<Vec<String>> {
        let session = self.session();
        let workspace = session.workspace();
        let record_count = || session.read(Session::record_count);
        let count_when_planned = record_count();
        let writes = writes_for(step, direction, &workspace)?;
        let transaction = self.core.prepare_files(&session, &workspace, workspace.as_changes(&writes)?).await?;
        // Another client may have used the time.
        ensure!(record_count() == count_when_planned, Problem::Busy(session.name()));
        let update = Update::of(vec![direction.either(Change::Undo, Change::Redo)]);
        let transaction = self.core.commit_with_files(&session, Some(update), transaction).await?;
        let count_when_recorded = record_count();
        let finished = transaction.finish().await;
        if finished.is_err() && record_count() == count_when_recorded {
            self.core.keep(&session, Update::of(vec![direction.either(Change::Redo, Change::Undo)]))?;
        }
        finished
    }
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
