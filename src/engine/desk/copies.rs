//! The private copies of frames. A copy is only a cache: the project and the frame's records can make it again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::questions::Asker;
use super::{events, file_changes, file_report};
use crate::engine::state::view::SessionRef;
use crate::protocol::{Error, EventKind, Progress};
use crate::session::{FileRecord, Frame, FrameId, Session, Unrecorded};
use crate::tool::checkpoint::{self, CopyProgress, Recorder, UnrecordedFiles};
use crate::tool::sandbox::Isolation;

const SHOW_PROGRESS_EVERY: Duration = Duration::from_millis(250);

/// Stops the copying when it is dropped, so also by Esc.
struct Copying<'a>(&'a Asker, Arc<CopyProgress>);

impl Copying<'_> {
    fn show(&self, progress: Option<Progress>) {
        let (session, turn) = (self.0.session.clone(), self.0.turn);
        self.0.handle.post(move |state| events::broadcast(state, &session, turn, EventKind::Progress(progress)));
    }
}

impl Drop for Copying<'_> {
    fn drop(&mut self) {
        self.1.stop();
        self.show(None);
    }
}

pub fn ensure_possible(session: &SessionRef) -> Result<()> {
    let error = Error::invalid("only the sandbox keeps a copy of the project private, and there is none")
        .with_hint("To try something in the project itself, /push, and discard its changes with /pop files=no");
    ensure!(matches!(session.project.isolation(), Isolation::Sandbox(_)), error);
    Ok(())
}

/// For the folder that this frame works in. If that is a copy which is missing, it is made.
pub async fn recorder_of(asker: &Asker, frame: FrameId) -> Result<Recorder> {
    let session = &asker.session;
    let private = |stored: &Session| {
        Vec::from_iter(stored.with_those_below(stored.frame(frame)).filter(|frame| frame.is_private).cloned())
    };
    let mut recorder = session.recorder(None)?;
    for frame in session.read(private).iter().rev() {
        let copy = session.recorder(Some(frame.first_id))?;
        if !copy.workspace.root.exists() {
            make(asker, &recorder, &copy, frame).await?;
        }
        file_changes::recover_and_tell(asker, &copy.workspace);
        recorder = copy;
    }
    Ok(recorder)
}

async fn make(asker: &Asker, original: &Recorder, copy: &Recorder, frame: &Frame) -> Result<()> {
    ensure_possible(&asker.session)?;
    let records = asker.session.read(|session| session.files_of(frame, 0));
    let copying = Copying(asker, Arc::default());
    let mut made = Box::pin(checkpoint::make_copy(original, copy, records, copying.1.clone()));
    loop {
        match tokio::time::timeout(SHOW_PROGRESS_EVERY, &mut made).await {
            Ok(made) => return made,
            Err(_) => copying.show(Some(Progress::Copying { percent: copying.1.percent() })),
        }
    }
}

/// Stops the copy's background commands. Returns what they, or the user, have changed there since the last record.
pub async fn stray_changes(asker: &Asker, copy: FrameId) -> Result<FileRecord> {
    asker.session.shell.stop_jobs_in_copy(copy).await;
    changes_since_record(asker, copy).await
}

pub async fn changes_since_record(asker: &Asker, copy: FrameId) -> Result<FileRecord> {
    let recorder = asker.session.recorder(Some(copy))?;
    if !recorder.workspace.root.exists() {
        return Ok(recorder.new_record());
    }
    file_changes::recover_and_tell(asker, &recorder.workspace);
    Ok(recorder.checkpoint().await?.1)
}

/// What has to be saved from a copy. `original` is the copy that it was made from, if not the session's folder.
pub async fn unrecorded_files(
    session: &SessionRef,
    copy: FrameId,
    original: Option<FrameId>,
    known: BTreeMap<String, Unrecorded>,
) -> Result<UnrecordedFiles> {
    let known = known.into_iter().filter(|(_, why)| why.is_of_path()).map(|(path, _)| path).collect();
    let original = session.recorder(original)?.workspace.root;
    checkpoint::unrecorded_files(&session.recorder(Some(copy))?, original, known).await
}

/// Returns what to say.
pub async fn remove(session: &SessionRef, copy: FrameId, kept: Result<UnrecordedFiles>) -> String {
    let remove = async {
        let (recorder, kept) = (session.recorder(Some(copy))?, kept?);
        if !recorder.workspace.root.exists() {
            return anyhow::Ok(String::new());
        }
        let mut names = Vec::from_iter(kept.iter().map(|(name, _)| name.clone()));
        names.dedup();
        let Some(folder) = checkpoint::remove_copy(&recorder, kept).await? else { return Ok(String::new()) };
        let names = file_report::names(&names);
        Ok(format!(" New files that no checkpoint covers are kept in {}: {names}.", folder.display()))
    };
    remove.await.unwrap_or_else(|error| format!(" Its copy of the project could not be removed: {error:#}."))
}
