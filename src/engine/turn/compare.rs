//! One prompt, answered by several models at once.

use std::cell::Cell;
use std::time::Instant;

use anyhow::{Result, bail};
use futures_util::future::join_all;

use super::job::{Job, ReplyBranch};
use super::{conversation, model};
use crate::engine::state::writer::Update;
use crate::protocol::{Closing, Error, ErrorKind, EventKind, Finished, Heading, Problem, Progress};
use crate::session::{Change, ModelName, NodeId};
use crate::store::unfinished::ReplyUse;

struct ComparedAnswer {
    finished: Finished,
    /// `None` if it has no text to go on from.
    head: Option<NodeId>,
    closing: Box<Closing>,
}

pub async fn compare_models(job: &Job, models: &[ModelName]) -> Result<Finished> {
    let prompt = job.read_frame(|frame| frame.head);
    let answered = Cell::new(0);
    let show_progress = || {
        job.emit(EventKind::Progress(Some(Progress::Comparing { answered: answered.get(), total: models.len() })));
    };
    show_progress();
    let ask = async |(number, model): (usize, &ModelName)| {
        let answer = ask_one(job, model, prompt).await;
        show_answer(job, number, model, &answer);
        answered.update(|count| count + 1);
        show_progress();
        answer
    };
    let answers = join_all((1..).zip(models).map(ask)).await;
    job.emit(EventKind::Progress(None));
    let choices: Vec<Option<NodeId>> = answers.iter().map(|answer| answer.as_ref().ok()?.head).collect();
    let first = choices.iter().position(Option::is_some);
    let head = first.map_or(prompt, |index| choices[index]);
    job.with(move |state, job| job.keep(state, Update::of(vec![Change::Head(head), Change::Choices(choices)]))).await?;
    job.synced().await?;
    match first.map(|index| (index, &answers[index])) {
        Some((index, Ok(answer))) => {
            job.notify(format!("Going on from answer {}; /pick N chooses another.", index + 1));
            Ok(answer.finished.clone())
        }
        _ if job.cancel.is_cancelled() => bail!(Problem::Interrupted),
        _ => {
            job.budget.ensure_not_refused()?;
            bail!(Error::new(ErrorKind::Provider, "no model answered").with_hint("Your prompt is kept"))
        }
    }
}

async fn ask_one(job: &Job, name: &ModelName, prompt: Option<NodeId>) -> Result<ComparedAnswer> {
    let started = Instant::now();
    let mut branch = ReplyBranch::new(model::resolve_model(job, name).await?, prompt, ReplyUse::Choice);
    let finished = conversation::run_steps(job, &mut branch).await?;
    let head = branch.head.filter(|_| !finished.text.is_empty());
    Ok(ComparedAnswer { closing: conversation::closing(job, &branch, finished.stop, started), finished, head })
}

fn show_answer(job: &Job, number: usize, model: &ModelName, answer: &Result<ComparedAnswer>) {
    job.emit(EventKind::Heading(Heading::Answer { number, model: model.clone() }));
    match answer {
        Ok(answer) => {
            job.emit(EventKind::Text(answer.finished.text.clone()));
            job.emit(EventKind::Closing(answer.closing.clone()));
        }
        Err(error) => job.notify(format!("Failed: {}", job.services.describe(error))),
    }
}
