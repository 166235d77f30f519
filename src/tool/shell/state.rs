//! What one session's commands share, until it is closed.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::sync::Notify;

use super::jobs::ShellJob;
use super::run::StartedCommand;
use crate::protocol::Notice;
use crate::session::FrameId;
use crate::tool::sandbox::SessionFolder;
use crate::tool::workspace::{ShellFolders, Workspace};

/// A model that forgets to stop its servers must not fill the machine.
const MOST_RUNNING_JOBS: usize = 16;

#[derive(Default)]
pub struct ShellState {
    folder: RefCell<Option<Rc<SessionFolder>>>,
    /// Each has its place in the list, from 1, as its id.
    jobs: RefCell<Vec<Rc<ShellJob>>>,
    skip_grace: Rc<Notify>,
}

impl ShellState {
    pub fn folder(&self) -> Result<Rc<SessionFolder>> {
        let mut folder = self.folder.borrow_mut();
        match &*folder {
            Some(made) => Ok(made.clone()),
            None => Ok(folder.insert(SessionFolder::new()?.into()).clone()),
        }
    }

    /// `None` before the first command.
    pub fn shown_folders(&self, workspace: &Workspace) -> Option<ShellFolders> {
        self.folder.borrow().as_ref().map(|folder| ShellFolders { output: folder.output(), tmp: folder.tmp(workspace) })
    }

    pub fn skip_grace(&self) -> Rc<Notify> {
        self.skip_grace.clone()
    }

    /// Kills the commands that are being given time to clean up.
    pub fn skip_grace_periods(&self) {
        self.skip_grace.notify_waiters();
    }

    pub fn jobs(&self) -> Vec<Rc<ShellJob>> {
        self.jobs.borrow().clone()
    }

    pub fn running_jobs(&self) -> usize {
        self.jobs.borrow().iter().filter(|job| job.is_running()).count()
    }

    pub fn ensure_room_for_job(&self) -> Result<()> {
        ensure!(self.running_jobs() < MOST_RUNNING_JOBS, "{MOST_RUNNING_JOBS} jobs are running; stop one first");
        Ok(())
    }

    pub fn add_job(
        &self,
        line: &str,
        started: StartedCommand,
        limit: Duration,
        notify: Box<dyn Fn(Notice)>,
    ) -> Rc<ShellJob> {
        let job = ShellJob::start(self.jobs.borrow().len() + 1, line, started, limit, notify);
        self.jobs.borrow_mut().push(job.clone());
        job
    }

    pub async fn stop_jobs_in_copy(&self, frame: FrameId) {
        let jobs = Vec::from_iter(self.jobs().into_iter().filter(|job| job.copy == Some(frame)));
        jobs.iter().for_each(|job| job.ask_to_stop());
        for job in jobs {
            job.wait_for_end().await;
        }
    }

    /// Stops the jobs. What it returns waits for them, and then removes the folder.
    pub fn close(&self) -> impl Future<Output = ()> + use<> {
        let jobs = self.jobs.take();
        let folder = self.folder.take();
        jobs.iter().for_each(|job| job.ask_to_stop());
        async move {
            for job in jobs {
                job.wait_for_end().await;
            }
            folder.inspect(|folder| folder.remove());
        }
    }
}
