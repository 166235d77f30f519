//! `/compare` and `/pick`.

use anyhow::{Context, Result, ensure};

use super::run::Run;
use super::{attach, large_message};
use crate::engine::desk::file_changes::Restore;
use crate::engine::desk::{copies, file_report};
use crate::engine::state::engine_state::State;
use crate::engine::state::job::JobKind;
use crate::engine::state::writer::Update;
use crate::engine::turn::{attempts, compare};
use crate::protocol::{Error, Problem};
use crate::session::{Change, Digression, FileRecord, Message, ModelName, NodeId, Part, Session};

const COMPARE_STEP: &str = "/compare";
/// Each is a stream of requests, and may be a copy of the project.
const MOST_ATTEMPTS: usize = 16;

pub async fn compare(
    run: &Run,
    typed_models: &[String],
    each: Option<usize>,
    check: Option<String>,
    text: String,
) -> Result<()> {
    let settings = run.settings();
    let usage = Error::invalid("there is nothing to compare").with_hint("Give models=[…], n=N, or both");
    ensure!(!typed_models.is_empty() || each.is_some(), usage);
    let mut named = typed_models.iter().map(|typed| run.services.model_name(typed)).collect::<Result<Vec<_>>>()?;
    named.extend(named.is_empty().then(|| settings.model.clone()));
    let is_in_range = each.is_none_or(|each| each > 0 && each.saturating_mul(named.len()) <= MOST_ATTEMPTS);
    ensure!(
        is_in_range,
        Error::invalid(format!("n must be at least 1, and make at most {MOST_ATTEMPTS} attempts in all"))
    );
    let models = Vec::from_iter(named.into_iter().flat_map(|model| std::iter::repeat_n(model, each.unwrap_or(1))));
    let has_tools = !settings.tools.toolsets.is_empty() || !settings.tools.servers.is_empty();
    let no_tools = Error::invalid("check= needs attempts that change files")
        .with_hint("/toolset load edit shell gives them tools");
    ensure!(has_tools || check.is_none(), no_tools);
    let only_reads = |name: &String| ["read", "web", "plan"].contains(&name.as_str());
    let needs_copies =
        check.is_some() || !settings.tools.servers.is_empty() || !settings.tools.toolsets.keys().all(only_reads);
    if needs_copies {
        copies::ensure_possible(&run.session())?;
    }
    let files = attach::read_mentions(run, &text, &run.settings_with(models.first())).await?;
    large_message::confirm_size(run, &text, &files, Some(&run.session()), &models).await?;
    let start = move |state: &mut State, run: &Run| {
        if has_tools {
            let first = run.read(Session::next_frame_id);
            run.change(
                state,
                COMPARE_STEP,
                run.read(|session| start_attempts(session, &models, &text, files, needs_copies)),
            )?;
            let frames = Vec::from_iter((first..).take(models.len()));
            return run
                .start(state, JobKind::Other, async move |job| attempts::run_attempts(&job, frames, check).await);
        }
        let mut changes = run.read(|session| session.prompt_with(session.top().id, &text, files));
        changes.push(Change::Choices(Vec::new()));
        run.change(state, COMPARE_STEP, changes)?;
        run.start(state, JobKind::Other, async move |job| compare::compare_models(&job, &models).await)
    };
    run.with(start).await
}

/// Each gets the attachments that wait.
fn start_attempts(
    session: &Session,
    models: &[ModelName],
    text: &str,
    files: Vec<Part>,
    is_private: bool,
) -> Vec<Change> {
    let is_replaced = |old: &Part| files.iter().any(|new| new.attachment() == old.attachment());
    let waiting = session.attached().map(|part| (**part).clone()).filter(|old| !is_replaced(old));
    let prompt = Message::prompt(text, waiting.chain(files.iter().cloned()).collect());
    let mut changes = session.attempts(models, &prompt, is_private);
    changes.extend(session.attached().next().map(|_| Change::Detach((0..session.attached().count()).collect())));
    changes
}

fn no_comparison() -> Error {
    Error::invalid("there is no comparison to pick from").with_hint("/compare makes one")
}

/// The last message of that answer, and its digression if it was an attempt.
fn chosen(session: &Session, number: usize) -> Result<(NodeId, Option<&Digression>)> {
    let choices = &session.undoable.choices;
    ensure!(!choices.is_empty(), no_comparison());
    let choice = number.checked_sub(1).and_then(|index| choices.get(index));
    let choice =
        choice.ok_or_else(|| Error::not_found(format!("the comparison has answers 1 to {}", choices.len())))?;
    let id = choice.ok_or_else(|| Error::invalid(format!("answer {number} failed, so it cannot be picked")))?;
    let frame = session.tree.node(id).frame;
    let is_its_attempt =
        |digression: &&Digression| digression.frame.first_id == frame && digression.parent == session.top().first_id;
    let attempt = session.digressions().into_iter().find(is_its_attempt);
    ensure!(
        attempt.is_some() || frame == session.top().id,
        Error::invalid("the last comparison was made in another frame")
    );
    Ok((id, attempt))
}

/// With whether it leaves behind what was said since the comparison.
fn branch_to(session: &Session, number: usize) -> Result<(Vec<Change>, bool)> {
    let (id, attempt) = chosen(session, number)?;
    let visibility = session.visibility();
    visibility.version(session.tree.node(id)).ok_or_else(no_comparison)?;
    let head = session.head().map(|head| session.tree.node(head).origin);
    let has_left_branch =
        !session.undoable.choices.contains(&head) && attempt.is_none_or(|attempt| attempt.from != session.head());
    let Some(attempt) = attempt else { return Ok((visibility.branch(Some(id)).finish(), has_left_branch)) };
    let mut chain = visibility.branch(attempt.from);
    for node in visibility.messages_of(attempt) {
        chain.link(session.top().id, node);
    }
    Ok((chain.finish(), has_left_branch))
}

pub async fn pick(run: &Run, number: usize, is_forced: bool) -> Result<()> {
    let session = run.session();
    run.with(|state, run| state[&run.session()].ensure_top_is_idle()).await?;
    let (of_attempt, since) = session.read(|session| {
        let Some(attempt) = chosen(session, number)?.1 else { return anyhow::Ok(Default::default()) };
        let compared = session.undo.iter().rposition(|step| step.label == COMPARE_STEP).unwrap_or(0);
        Ok((session.files_of(&attempt.frame, 0), session.files_of(session.top(), compared)))
    })?;
    let left_out = file_report::unrecorded(&FileRecord::all_unrecorded(&since), "undone")
        + &file_report::unrecorded(&FileRecord::all_unrecorded(&of_attempt), "applied");
    // The files of an earlier pick, and of the turns after it, go with their messages.
    let records = [FileRecord::all_reversed(&since), of_attempt].concat();
    let recorder = run.wait(copies::recorder_of(&run.asker(), session.top_frame())).await??;
    let way_out = "/digressions lists the attempts, and /reopen opens one";
    let restore = Restore::plan(recorder, records, Some(is_forced), way_out);
    let restore = restore.await.with_context(|| format!("cannot pick attempt {number}"))?;
    let frame = session.top_frame();
    let decide = move |state: &mut State, record: Option<FileRecord>| {
        ensure!(session.top_frame() == frame, Problem::Busy(session.name()));
        state[&session].ensure_top_is_idle()?;
        let (mut changes, has_left_branch) = session.read(|session| branch_to(session, number))?;
        changes.extend(record.map(|record| Change::Files(record.into())));
        Ok((Update::step("/pick", changes), has_left_branch))
    };
    let (has_left_branch, restored) = restore.apply(&run.asker(), Change::Undo, decide).await?;
    let left = if has_left_branch {
        " What was said since the comparison is left on its own branch; /undo returns there."
    } else {
        ""
    };
    let files = restored.report("Changed") + &left_out;
    run.print(format!("Going on from answer {number}.{left}{files}"));
    Ok(())
}
