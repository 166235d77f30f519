//! The one way out: stop the work, save every session, and say what could not be saved.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::join_all;

use super::questions::Asker;
use super::{desk_file, events, queue, saving};
use crate::engine::schedule::Phase;
use crate::engine::services::Services;
use crate::engine::state::engine_state::{Handle, State};
use crate::engine::state::view::{ClientRef, SessionRef};
use crate::protocol::{Error, ErrorKind, Notice, SaveFailure, Topic};
use crate::render;
use crate::store::{journal, restore};

const TIME_FOR_HOOKS: Duration = Duration::from_secs(1);

/// Returns what to ask first, if anything: a person whose engine would end can stay, to make room for what is not saved.
pub async fn prepare_to_leave(asker: &Asker, client: &ClientRef) -> Option<Topic> {
    if !client.abilities.is_person || asker.services.desk_name().is_some() {
        return None;
    }
    stop_work(&asker.handle).await;
    let failures = Vec::from_iter(save_all(&asker.handle).await.into_iter().map(|(_, failure)| failure));
    (!failures.is_empty()).then_some(Topic::QuitUnsaved(failures))
}

/// Stops all work, keeping what has arrived, saves every session and ends the MCP servers.
/// It fails if a session is still not saved.
pub async fn shut_down(handle: &Handle, services: &Services) -> Result<()> {
    handle.post(|state| state.is_shutting_down = true);
    stop_work(handle).await;
    // A command that is at work ends whole, and may have started a turn.
    handle.until(|state| state.commands.values().all(|command| command.phase != Phase::Working)).await;
    stop_work(handle).await;
    join_all(handle.call(|state| state.loaded()).await.iter().map(|session| session.shell.close())).await;
    services.project.servers.end().await;
    // With the notices that nobody has heard.
    handle.post(|state| state.changes.desk_file |= state.services.desk_name().is_some());
    let failures = save_all(handle).await;
    handle.post(|state| state.desk_file.lock = None);
    tokio::time::timeout(TIME_FOR_HOOKS, handle.until(|state| state.running_hooks == 0)).await.ok();
    let reports: Vec<_> = failures.iter().map(|(session, failure)| rescue_and_report(session, failure)).collect();
    ensure!(reports.is_empty(), Error::new(ErrorKind::NotSaved, reports.join("\n")));
    Ok(())
}

fn rescue_and_report(session: &SessionRef, failure: &SaveFailure) -> String {
    let not_saved = render::status::not_saved(failure);
    match rescue(session) {
        Ok(path) => format!("{not_saved}. A copy is in {path}; `/session load {path}` opens it"),
        Err(cause) => format!("{not_saved}. No copy could be put in {cause}"),
    }
}

async fn stop_work(handle: &Handle) {
    handle.post(|state| {
        let sessions = state.loaded();
        for session in &sessions {
            queue::hold_lines(state, session);
        }
        let busy =
            Vec::from_iter(sessions.iter().filter(|session| state[*session].is_busy()).map(|session| session.name()));
        if !busy.is_empty() {
            events::notify_all(state, &state.last_current(), Notice::WorkInterrupted(busy));
        }
    });
    // At each look, since another client may have started one meanwhile.
    let cancel_all = |state: &State| {
        let jobs = state.sessions.values().flat_map(|open| open.jobs.values());
        jobs.map(|job| job.cancel.cancel()).count() == 0
    };
    handle.until(cancel_all).await;
}

/// Returns each session that could not be saved. One whose file has gone is written again.
async fn save_all(handle: &Handle) -> Vec<(SessionRef, SaveFailure)> {
    let used = |state: &mut State| {
        let used = state.sessions.values().filter(|open| open.is_used && !open.is_closed);
        Vec::from_iter(used.map(|open| (open.view().clone(), !open.writer.journal.is_up_to_date())))
    };
    let mut failures = Vec::new();
    for (session, was_behind) in handle.call(used).await {
        match saving::save(handle, &session).await {
            Err(failure) => failures.push((session, failure)),
            Ok(()) => handle.post(move |state| {
                saving::remove_reply_file_if_stored(state, &session);
                state.changes.desk_file |= was_behind;
            }),
        }
    }
    desk_file::stored(handle).await;
    failures
}

/// The last resort: the folder for temporary files is often on another disk. Returns the copy's path.
fn rescue(session: &SessionRef) -> Result<String, String> {
    let folder = std::env::temp_dir();
    let path = folder.join(format!("digress-{}.jsonl", journal::new_id()));
    let content = session.read(|session| restore::content(session, &[]));
    match restore::write_new(&path, &content) {
        Ok(_) => Ok(path.display().to_string()),
        Err(error) => Err(format!("{}: {error}", folder.display())),
    }
}
