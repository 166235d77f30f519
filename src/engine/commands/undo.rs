//! `/undo` and `/redo`, with the files that tools have changed, and `/diff`.

use anyhow::{Context, Result, ensure};

use super::run::Run;
use crate::engine::desk::file_changes::{self, Restore};
use crate::engine::desk::{copies, file_report, queue};
use crate::engine::state::engine_state::State;
use crate::engine::state::view::SessionRef;
use crate::engine::state::writer::Update;
use crate::protocol::{Error, Output, Problem, StepTaken};
use crate::session::{Change, FileNote, FileRecord, FileRecords, FrameId, Reverted, Session, UndoStep, Unrecorded};

const CONTEXT_LINES: usize = 3;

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

pub async fn undo_or_redo(run: &Run, direction: Direction, with_files: bool, is_forced: bool) -> Result<()> {
    let session = run.session();
    let step = run.with(move |state, run| next_step(state, &run.session(), direction)).await?;
    let (depth_before, copies_before) = (session.position().depth, session.read(copies_on_stack));
    let records = step.file_records();
    let label = step.label.clone();
    let take = async {
        let way_out = direction
            .either("/undo files=no takes back the history alone", "/redo files=no brings back the history alone");
        let applied =
            if with_files { direction.either(FileRecord::all_reversed(&records), records.clone()) } else { Vec::new() };
        let restore = plan(&session, applied, is_forced, way_out).await?;
        let own = session.clone();
        let decide = move |state: &mut State, _| {
            // Another client may have used the time.
            let now = next_step(state, &own, direction)?;
            ensure!((now.label, now.files) == (step.label, step.files), Problem::Busy(own.name()));
            Ok((Update::of(vec![direction.either(Change::Undo, Change::Redo)]), ()))
        };
        restore.apply(&run.asker(), direction.either(Change::Redo, Change::Undo), decide).await
    };
    let ((), restored) = take.await.with_context(|| format!("cannot {} {label}", direction.either("undo", "redo")))?;
    run.with(|state, run| queue::join_all_waiting(state, &run.session())).await;
    let mut files = restored.report("Restored");
    if with_files {
        let of_own_folder = Vec::from_iter(
            records.into_iter().filter(|record| record.copy.is_none_or(|copy| copies_before.contains(&copy))),
        );
        files +=
            &file_report::unrecorded(&FileRecord::all_unrecorded(&of_own_folder), direction.either("undone", "redone"));
    } else if !records.is_empty() {
        files += " The files stay as they are.";
    }
    files += &remove_copies_left(run, copies_before).await?;
    let taken = StepTaken { label, depth_before, files, position: session.position() };
    run.print(if direction == Direction::Undo { Output::Undone(taken) } else { Output::Redone(taken) });
    Ok(())
}

/// The next step in that direction, unless taking it would change a frame that is at work.
fn next_step(state: &State, open: &SessionRef, direction: Direction) -> Result<UndoStep> {
    open.read(|session| {
        let step = direction.either(&session.undo, &session.redo).last();
        let step =
            step.ok_or_else(|| Error::invalid(format!("there is nothing to {}", direction.either("undo", "redo"))))?;
        ensure!(state[open].jobs.keys().all(|frame| session.spares(step, *frame)), Problem::Busy(open.name()));
        Ok(step.clone())
    })
}

/// A step changes one folder. A private copy that has been removed needs no change, since it is made from the records.
async fn plan(session: &SessionRef, mut records: FileRecords, is_forced: bool, way_out: &str) -> Result<Restore> {
    records.retain(|record| session.recorder(record.copy).is_ok_and(|recorder| recorder.workspace.root.exists()));
    let Some(copy) = records.first().map(|record| record.copy) else { return Ok(Restore::NOTHING) };
    records.retain(|record| record.copy == copy);
    Restore::plan(session.recorder(copy)?, records, Some(is_forced), way_out).await
}

fn copies_on_stack(session: &Session) -> Vec<FrameId> {
    session.frames().filter(|frame| frame.is_private).map(|frame| frame.first_id).collect()
}

/// No record can take what was changed there by hand, so that is kept as files.
async fn remove_copies_left(run: &Run, before: Vec<FrameId>) -> Result<String> {
    let mut said = String::new();
    let now = run.read(copies_on_stack);
    for copy in before.into_iter().filter(|copy| !now.contains(copy)) {
        let mut stray = copies::stray_changes(&run.asker(), copy).await?;
        stray.unrecorded.extend(stray.deltas.into_iter().map(|delta| (delta.path, Unrecorded::Unreadable)));
        let kept = copies::unrecorded_files(&run.session(), copy, now.first().copied(), stray.unrecorded).await;
        said += &copies::remove(&run.session(), copy, kept).await;
    }
    Ok(said)
}

/// Takes back the files of the latest step that has changed any, as a step of its own.
pub async fn undo_files(run: &Run, is_forced: bool) -> Result<()> {
    let session = run.session();
    run.with(|state, run| state[&run.session()].ensure_top_is_idle()).await?;
    let place =
        session.read(Session::last_step_with_files).ok_or(Error::invalid("there is no change to files to undo"))?;
    let (label, mut records) =
        session.read(|session| (session.undo[place].label.clone(), session.undo[place].file_records()));
    let recorder = run.wait(copies::recorder_of(&run.asker(), session.top_frame())).await??;
    // The attempts of a comparison share one step.
    records.retain(|record| record.copy == recorder.new_record().copy);
    let take = async {
        let reversed = FileRecord::all_reversed(&records);
        let restore = Restore::plan(recorder.clone(), reversed, Some(is_forced), "/diff shows what was done").await?;
        let own = session.clone();
        let decide = move |state: &mut State, record: Option<FileRecord>| {
            state[&own].ensure_top_is_idle()?;
            let record =
                FileRecord { reverts: Some(Reverted::Step(place)), ..record.unwrap_or_else(|| recorder.new_record()) };
            let records = [record.into()];
            let mut changes =
                own.read(|session| session.note_files(FileNote::Restored, &FileRecord::changed_files(&records)));
            changes.extend(records.map(Change::Files));
            Ok((Update::step("/undo files=only", changes), ()))
        };
        restore.apply(&run.asker(), Change::Undo, decide).await
    };
    let ((), restored) = take.await.with_context(|| format!("cannot undo the files of {label}"))?;
    let done =
        if restored.changed.is_empty() { " No file needed restoring.".into() } else { restored.report("Restored") };
    let left = file_report::unrecorded(&FileRecord::all_unrecorded(&records), "undone");
    run.print(format!("Undid the files of {label}, and kept the conversation.{done}{left}"));
    Ok(())
}

pub async fn show_diff(run: &Run, is_last_turn: bool) -> Result<()> {
    let session = run.session();
    let is_idle = run.with(|state, run| state[&run.session()].ensure_top_is_idle().is_ok()).await;
    // A pop would merge what the user has changed in the copy too.
    if let Some(copy) = session.read(|session| session.copy_of(session.top())).filter(|_| is_idle && !is_last_turn) {
        let asker = run.asker();
        file_changes::keep(&asker, session.top_frame(), copies::changes_since_record(&asker, copy).await?).await?;
    }
    let records = session.read(|session| {
        if is_last_turn { session.files_of_last_turn(session.top()) } else { session.files_of(session.top(), 0) }
    });
    let left_out = file_report::unrecorded(&FileRecord::all_unrecorded(&records), "shown");
    if !left_out.is_empty() {
        run.notify(left_out.trim_start());
    }
    let diff = if records.is_empty() {
        None
    } else {
        Some(run.wait(session.recorder(None)?.diff(records, CONTEXT_LINES)).await??)
    };
    match diff.filter(|diff| !diff.is_empty()) {
        Some(diff) => run.print(Output::Diff(diff.whole())),
        None if !left_out.is_empty() => run.print("No other file has changed."),
        None if is_last_turn => run.print("The last turn changed no file."),
        None => run.print("No file differs from before these turns."),
    }
    Ok(())
}
