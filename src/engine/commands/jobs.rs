//! `/jobs`: the commands that a model has left running in the background.

use std::rc::Rc;

use anyhow::Result;

use super::run::CommandRun;
use crate::protocol::{JobSummary, Output, Problem};
use crate::tool::ShellJob;

fn summary(job: &ShellJob) -> JobSummary {
    JobSummary { id: job.id, state: job.state(), access: job.access, line: job.line.clone() }
}

impl CommandRun {
    fn job(&self, id: usize) -> Result<Rc<ShellJob>, Problem> {
        self.session().shell.jobs().into_iter().find(|job| job.id == id).ok_or(Problem::NoSuchJob(id))
    }

    pub(super) fn list_jobs(&self) {
        self.print(Output::Jobs(self.session().shell.jobs().iter().map(|job| summary(job)).collect()));
    }

    pub(super) fn show_job(&self, id: usize) -> Result<()> {
        let job = self.job(id)?;
        self.print(Output::Job { job: summary(&job), output: job.latest_output() });
        Ok(())
    }

    pub(super) async fn stop_job(&self, id: usize) -> Result<()> {
        let job = self.job(id)?;
        job.ask_to_stop();
        job.wait_for_end().await;
        self.core.state_changed.notify_waiters();
        self.print(Output::Job { job: summary(&job), output: String::new() });
        Ok(())
    }
}
