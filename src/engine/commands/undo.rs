//! `/undo` and `/redo`, with the files that tools have edited.

use std::cell::Cell;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::run::CommandRun;
use crate::engine::open_session::Update;
use crate::protocol::{During, Output, Problem, StepTaken};
use crate::session::{Change, FileEdit, FileWrite, Session, UndoStep};
use crate::tool::Workspace;

impl CommandRun {
    pub(super) async fn undo(&self, with_files: bool) -> Result<()> {
        let step = self.step_beside_jobs(|session| session.undo.last())?.ok_or(Problem::NothingToUndo)?;
        let edits: Vec<FileEdit> = step.edits.iter().rev().filter(|_| with_files).map(|edit| edit.reversed()).collect();
        let depth_before = self.session().position().depth;
        let restored = self.take_step(Change::Undo, Change::Redo, &edits).await;
        let restored_files = restored.context(During::Undo(step.label.clone()))?;
        self.print(Output::Undone(StepTaken {
            label: step.label,
            depth_before,
            restored_files,
            has_left_files: !with_files && !step.edits.is_empty(),
            position: self.session().position(),
        }));
        Ok(())
    }

    pub(super) async fn redo(&self, with_files: bool) -> Result<()> {
        let step = self.step_beside_jobs(|session| session.redo.last())?.ok_or(Problem::NothingToRedo)?;
        let edits: Vec<FileEdit> = step.edits.iter().filter(|_| with_files).map(|edit| (**edit).clone()).collect();
        let depth_before = self.session().position().depth;
        let restored = self.take_step(Change::Redo, Change::Undo, &edits).await;
        let restored_files = restored.context(During::Redo(step.label.clone()))?;
        self.print(Output::Redone(StepTaken {
            label: step.label,
            depth_before,
            restored_files,
            has_left_files: !with_files && !step.edits.is_empty(),
            position: self.session().position(),
        }));
        Ok(())
    }

    /// The step that `choose` gives, unless taking it would change a frame that is at work.
    fn step_beside_jobs(&self, choose: fn(&Session) -> Option<&UndoStep>) -> Result<Option<UndoStep>> {
        let open = self.session();
        open.read(|session| {
            let Some(step) = choose(session) else { return Ok(None) };
            ensure!(open.jobs.borrow().keys().all(|frame| session.spares(step, *frame)), Problem::Busy(open.name()));
            Ok(Some(step.clone()))
        })
    }

    /// Makes `change` and the edits, or neither. Returns the files that have changed.
    async fn take_step(&self, change: Change, opposite: Change, edits: &[FileEdit]) -> Result<Vec<String>> {
        let session = self.session();
        if edits.is_empty() {
            self.core.commit(&session, Update::of(vec![change]))?;
            self.core.join_all_waiting(&session);
            return Ok(Vec::new());
        }
        let workspace = session.workspace();
        let writes = writes_for(edits, &workspace, change == Change::Undo)?;
        let record_count = || session.read(Session::record_count);
        let count_when_planned = record_count();
        let count_when_recorded = Cell::new(None);
        let record = async {
            // Another session's write may have come first, and another client may have used the time.
            ensure!(record_count() == count_when_planned, Problem::Busy(session.name()));
            self.core.commit(&session, Update::of(vec![change]))?;
            self.core.synced(&session).await?;
            count_when_recorded.set(Some(record_count()));
            Ok(())
        };
        if let Err(error) = workspace.write(&writes, record).await {
            if count_when_recorded.get() == Some(record_count()) {
                self.core.keep(&session, Update::of(vec![opposite]))?;
            }
            return Err(error);
        }
        self.core.join_all_waiting(&session);
        Ok(writes.into_iter().map(|write| write.path).collect())
    }
}

/// What the edits, in order, make of the files as they are now.
fn writes_for(edits: &[FileEdit], workspace: &Workspace, is_undo: bool) -> Result<Vec<FileWrite>> {
    let mut writes = BTreeMap::<&str, FileWrite>::new();
    let mut in_the_way = BTreeSet::new();
    for edit in edits {
        // A project that has moved is taken to be this one.
        let root = Path::new(&edit.root);
        ensure!(root == workspace.root || !root.exists(), Problem::FilesInOtherProject(edit.root.clone()));
        let write = match writes.entry(&edit.path) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let present = workspace.present(&edit.path)?;
                let root = edit.root.clone();
                new.insert(FileWrite {
                    root,
                    path: edit.path.clone(),
                    before: present.clone(),
                    after: present,
                    mode: None,
                })
            }
        };
        match edit.apply(write.after.as_deref()) {
            Ok(text) => write.after = text,
            Err(_) => drop(in_the_way.insert(edit.path.clone())),
        }
        write.mode = edit.mode.or(write.mode);
    }
    ensure!(in_the_way.is_empty(), Problem::FilesHaveChanged { paths: Vec::from_iter(in_the_way), is_undo });
    Ok(writes.into_values().filter(|write| write.before != write.after).collect())
}
