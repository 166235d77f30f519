//! `/jobs`: the commands that a model has left running in the background.

use std::rc::Rc;

use anyhow::Result;

use super::run::Run;
use crate::protocol::{Error, JobSummary, Output};
use crate::tool::ShellJob;

fn summary(job: &ShellJob) -> JobSummary {
    JobSummary { id: job.id, state: job.state(), access: job.access, line: job.line.clone() }
}

fn job(run: &Run, id: usize) -> Result<Rc<ShellJob>, Error> {
    let job = run.session().shell.jobs().into_iter().find(|job| job.id == id);
    job.ok_or_else(|| Error::invalid(format!("there is no job {id}; /jobs lists them")))
}

pub fn list_jobs(run: &Run) {
    run.print(Output::Jobs(run.session().shell.jobs().iter().map(|job| summary(job)).collect()));
}

pub fn show_job(run: &Run, id: usize) -> Result<()> {
    let job = job(run, id)?;
    run.print(Output::Lines(format!("{}Job {id} {}.", job.latest_output(), job.state())));
    Ok(())
}

pub async fn stop_job(run: &Run, id: usize) -> Result<()> {
    let job = job(run, id)?;
    job.ask_to_stop();
    // The loop must hear of its end, even if this wait is interrupted.
    let (handle, session, stopped) = (run.handle.clone(), run.session(), job.clone());
    tokio::task::spawn_local(async move {
        stopped.wait_for_end().await;
        handle.post(move |state| state.note_change(&session));
    });
    run.wait(job.wait_for_end()).await?;
    run.print(Output::Lines(format!("Job {id} {}.", job.state())));
    Ok(())
}
