//! The one way out: stop the work, save every session, and say what could not be saved.

use std::rc::Rc;

use anyhow::{Result, ensure};
use futures_util::future::join_all;

use super::client::Client;
use super::core::Core;
use super::open_session::OpenSession;
use crate::protocol::{Answer, Notice, Problem, SaveFailure, Topic};
use crate::store::{journal, restore};

const TIME_FOR_HOOKS: std::time::Duration = std::time::Duration::from_secs(1);

impl Core {
    /// A person whose engine would end can stay, to make room for what is not saved.
    pub(super) async fn may_quit(self: &Rc<Self>, client: &Client) -> bool {
        if !client.abilities.is_person || self.own_name().is_some() {
            return true;
        }
        self.stop_work().await;
        let failures: Vec<SaveFailure> = self.save_all().await.into_iter().map(|(_, failure)| failure).collect();
        if failures.is_empty() {
            return true;
        }
        self.ask(&client.current(), None, Topic::QuitUnsaved(failures)).await != Some(Answer::Deny)
    }

    /// Whether that client may start nothing new.
    pub(super) fn is_closed_to(&self, client: &Client) -> bool {
        self.is_shutting_down.get() || client.is_leaving.get()
    }

    /// Whether the macros and the waiting lines of that client are to stop.
    pub(super) fn ends_with(&self, client: &Client) -> bool {
        self.is_shutting_down.get() || client.is_leaving.get() && self.own_name().is_none()
    }

    /// Stops all work, keeping what has arrived, saves every session and ends the MCP servers.
    /// It fails if a session is still not saved.
    pub(super) async fn shut_down(self: &Rc<Self>) -> Result<()> {
        self.is_shutting_down.set(true);
        self.stop_work().await;
        self.until(|| self.unstoppable_commands.get() == 0).await;
        join_all(self.loaded_sessions().iter().map(|session| session.shell.close())).await;
        self.project.servers.end().await;
        // With the notices that nobody has heard.
        if self.own_name().is_some() {
            self.store_desk();
        }
        let failures = self.save_all().await;
        self.free_desk_id();
        tokio::time::timeout(TIME_FOR_HOOKS, self.until(|| self.running_hooks.get() == 0)).await.ok();
        let rescued: Vec<_> = failures.into_iter().map(|(session, failure)| (failure, rescue(&session))).collect();
        ensure!(rescued.is_empty(), Problem::NotSavedAtExit(rescued));
        Ok(())
    }

    async fn stop_work(&self) {
        let mut busy = self.loaded_sessions();
        for session in &busy {
            if let Some(lines) = session.typed_lines.borrow_mut().as_mut() {
                lines.run_no_more();
            }
        }
        busy.retain(|session| session.is_busy());
        if busy.is_empty() {
            return;
        }
        let names = busy.iter().map(|session| session.name()).collect();
        self.notify_all(&self.last_current(), Notice::WorkInterrupted(names));
        // Again after each wait, since another client may have started one meanwhile.
        while busy.iter().any(|session| session.is_busy()) {
            for session in &busy {
                for job in session.jobs.borrow().values() {
                    job.cancel.cancel();
                }
            }
            self.state_changed.notified().await;
        }
    }

    /// Returns each session that could not be saved. One whose file has gone is written again.
    async fn save_all(self: &Rc<Self>) -> Vec<(Rc<OpenSession>, SaveFailure)> {
        let mut sessions = self.loaded_sessions();
        for unsaved in self.unsaved.borrow().iter() {
            if !sessions.iter().any(|loaded| Rc::ptr_eq(loaded, unsaved)) {
                sessions.push(unsaved.clone());
            }
        }
        sessions.retain(|session| session.is_used.get() && !session.is_closed.get());
        let mut failures = Vec::new();
        for session in sessions {
            let was_behind = !session.journal.borrow().is_up_to_date();
            match self.save(&session).await {
                Err(failure) => failures.push((session, failure)),
                Ok(()) => {
                    session.remove_reply_file_if_stored();
                    if was_behind {
                        self.store_desk();
                    }
                }
            }
        }
        self.desk_stored().await;
        failures
    }
}

/// The last resort: the folder for temporary files is often on another disk. Returns the copy's path.
fn rescue(session: &OpenSession) -> Result<String, String> {
    let folder = std::env::temp_dir();
    let path = folder.join(format!("digress-{}.jsonl", journal::new_id()));
    let content = session.read(|session| restore::content(session, &[]));
    match restore::write_new(&path, &content) {
        Ok(_) => Ok(path.display().to_string()),
        Err(error) => Err(format!("{}: {error}", folder.display())),
    }
}
