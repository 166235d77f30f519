//! A comparison with tools. Each attempt is a digression with a private copy of the project, and all run at once.

use std::time::Instant;

use anyhow::{Result, ensure};
use futures_util::future::join_all;

use super::delegate::AtWork;
use super::job::Job;
use super::{calls, conversation, delegate};
use crate::engine::desk::{copies, file_changes};
use crate::engine::services::is_interruption;
use crate::engine::state::engine_state::State;
use crate::engine::state::writer::Update;
use crate::format::words;
use crate::protocol::{Error, ErrorKind, EventKind, Finished, Heading, Output, Problem};
use crate::session::{Change, FileRecord, FrameId, NodeId, Outcome, one_line};
use crate::tool;

/// How much of a failed check's last line is shown.
const LONGEST_QUOTE: usize = 200;

struct AttemptEnd {
    /// `None` if it has failed.
    head: Option<NodeId>,
    row: [String; 6],
}

/// `frames` are the attempts', in order.
pub async fn run_attempts(job: &Job, frames: Vec<FrameId>, check: Option<String>) -> Result<Finished> {
    // One after another, so that each finds what space the others have left.
    for frame in &frames {
        if let Err(error) = async { job.unless_stopped(copies::recorder_of(&job.asker(), *frame)).await? }.await {
            for frame in &frames {
                copies::remove(&job.session, *frame, Ok(Vec::new())).await;
            }
            return Err(error);
        }
    }
    let start = move |state: &mut State, job: &Job| {
        Vec::from_iter((1..).zip(frames).map(|(number, frame)| attempt_in(state, job, number, frame)))
    };
    let attempts = (1..).zip(job.with(start).await);
    let ends =
        join_all(attempts.map(|(number, attempt)| Box::pin(run_attempt(job, number, attempt, check.as_deref())))).await;
    let choices = Vec::from_iter(ends.iter().map(|end| end.head));
    let has_any = choices.iter().any(Option::is_some);
    job.with(|state, job| job.keep(state, Update::of(vec![Change::Choices(choices)]))).await?;
    job.synced().await?;
    let heading =
        ["", "model", "changed", if check.is_some() { "check" } else { "" }, "time", "cost"].map(String::from);
    let table = words::columns([heading].into_iter().chain(ends.into_iter().map(|end| end.row)));
    job.emit(Output::Lines(table.clone()));
    if has_any {
        job.notify(
            "Nothing has changed yet. /pick N takes an attempt's answer and files, and /digressions lists them all.",
        );
    }
    ensure!(!job.cancel.is_cancelled(), Problem::Interrupted);
    job.budget.ensure_not_refused()?;
    ensure!(has_any, Error::new(ErrorKind::Provider, "no attempt has finished"));
    Ok(Finished { text: table, ..Finished::default() })
}

fn attempt_in(state: &mut State, job: &Job, number: usize, frame: FrameId) -> AtWork {
    let mut attempt = delegate::helper_in(state, job, job.session.clone(), frame);
    let name = format!("attempt {number} ({})", attempt.0.settings().model);
    delegate::show_start(&attempt.0, name.clone());
    attempt.0.files_frame = frame;
    attempt.0.attempt = Some(name);
    attempt
}

async fn run_attempt(parent: &Job, number: usize, attempt: AtWork, check: Option<&str>) -> AttemptEnd {
    let job = &attempt.0;
    let started = Instant::now();
    let answered = conversation::answer_head(job).await;
    let seconds = started.elapsed().as_secs_f64();
    parent.add_spent(&job.own.spent.get());
    let check = check.filter(|_| answered.is_ok() && !job.cancel.is_cancelled());
    let Wrapped { changed, checked, remarks } = wrap_up(job, check)
        .await
        .unwrap_or_else(|error| Wrapped { remarks: job.services.describe(&error).to_string(), ..Wrapped::default() });
    let model = job.settings().model.clone();
    job.emit(EventKind::Heading(Heading::Answer { number, model: model.clone() }));
    let stopped_by = match &answered {
        Ok(finished) => {
            job.emit(EventKind::Text(finished.text.clone()));
            finished.stop.incomplete_reason()
        }
        Err(error) if is_interruption(error) => Some("interrupted"),
        Err(error) => {
            job.notify(format!("Failed: {}", job.services.describe(error)));
            Some("failed")
        }
    };
    if !remarks.is_empty() {
        job.notify(remarks.trim_start());
    }
    let changed = stopped_by.map_or(changed.clone(), |reason| format!("{changed} ({reason})"));
    AttemptEnd {
        head: job.read_frame(|frame| frame.head).filter(|_| answered.is_ok()),
        row: [
            number.to_string(),
            model.to_string(),
            changed,
            checked.into(),
            format!("{seconds:.1} s"),
            words::cost(&job.own.spent.get()),
        ],
    }
}

#[derive(Default)]
struct Wrapped {
    changed: String,
    checked: &'static str,
    remarks: String,
}

/// Records the last of its changes, runs the check, and removes its copy. What the check changes is not recorded.
async fn wrap_up(job: &Job, check: Option<&str>) -> Result<Wrapped> {
    let asker = &job.asker();
    file_changes::keep(asker, job.frame, copies::stray_changes(asker, job.frame).await?).await?;
    let records = job.session.read(|session| session.files_of(session.frame(job.frame), 0));
    let diff = job.session.recorder(None)?.diff(records.clone(), 0).await?;
    let mut wrapped =
        Wrapped { changed: if diff.is_empty() { "nothing".into() } else { diff.total() }, ..Wrapped::default() };
    let original = job.session.read(|session| session.copy_of(session.frame(job.turn.place.id)));
    let kept = copies::unrecorded_files(&job.session, job.frame, original, FileRecord::all_unrecorded(&records)).await;
    if let Some(command) = check {
        delegate::show_step(job, "the check");
        let output = run_check(job, command)
            .await
            .unwrap_or_else(|error| tool::ToolOutput::new(Outcome::Error, format!("{error:#}")));
        wrapped.checked = if output.outcome == Outcome::Ok { "passed" } else { "failed" };
        if output.outcome != Outcome::Ok {
            // digress's own notes are in brackets.
            let last_line = output.text.lines().rfind(|line| !line.trim().is_empty() && !line.starts_with('['));
            wrapped.remarks = format!(
                "The check failed, ending with “{}”",
                one_line(last_line.unwrap_or(&output.text), LONGEST_QUOTE)
            );
        }
    }
    wrapped.remarks += &copies::remove(&job.session, job.frame, kept).await;
    Ok(wrapped)
}

async fn run_check(job: &Job, command: &str) -> Result<tool::ToolOutput> {
    let host = conversation::host_of(job).await?;
    tool::run_check(command, &calls::context_of(&host, &host.rules()?, &job.services.config()).await?).await
}
