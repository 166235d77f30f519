//! Several things at once: other sessions, and comparisons.

use anyhow::{Result, ensure};

use super::run::Run;
use super::{attach, large_message, open};
use crate::command::Parallel;
use crate::engine::desk::loading;
use crate::engine::schedule::Phase;
use crate::engine::state::engine_state::State;
use crate::engine::state::job::JobKind;
use crate::engine::state::view::{ClientRef, SessionRef};
use crate::engine::turn::compare;
use crate::protocol::{Error, Output};
use crate::session::{Change, Message, Session};

pub async fn parallel(run: &Run, command: Parallel) -> Result<()> {
    match command {
        Parallel::Tell { name, text } => {
            let other = other_session(run, &name).await?;
            let settings = other.read(|session| session.top().settings.clone());
            let files = attach::read_mentions(run, &text, &settings).await?;
            large_message::confirm_size(run, &text, &files, Some(&other), std::slice::from_ref(&settings.model))
                .await?;
            let to = other.clone();
            let is_queued = run.with(move |state, run| run.send(state, &to, text, files)).await?;
            run.progress.borrow_mut().is_elsewhere = true;
            run.notify(format!("{} {}.", if is_queued { "Queued for" } else { "Sent to" }, other.name()));
        }
        Parallel::Wait(name) => wait(run, name).await?,
        Parallel::Pull(name) => {
            let other = other_session(run, &name).await?;
            run.with(move |state, run| pull(state, run, &other)).await?;
        }
        Parallel::Compare { models, text } => compare(run, &models, text).await?,
        Parallel::Pick(number) => run.with(move |state, run| pick(state, run, number)).await?,
    }
    Ok(())
}

/// An open session, or else this project's stored one of that name.
async fn other_session(run: &Run, name: &str) -> Result<SessionRef> {
    if let Some(session) = open::find_open(run, name).await {
        return Ok(session);
    }
    let id = open::stored_id_here(run, name).await?;
    run.handle.call(move |state| loading::open_stored(state, &id)).await
}

async fn wait(run: &Run, name: Option<String>) -> Result<()> {
    let other = run.handle.call(|state| name.map(|name| state.open_session(&name)).transpose()).await?;
    run.deliver().await?;
    let client = run.client.clone();
    let is_over = move |state: &State| {
        other.as_ref().map_or_else(|| is_all_idle(state, &client), |other| !state[other].is_busy())
    };
    run.until(Phase::Waiting, is_over).await
}

fn pull(state: &mut State, run: &Run, other: &SessionRef) -> Result<()> {
    let session = run.session();
    let name = other.name();
    ensure!(*other != session, Error::invalid(format!("{name} is this session")).with_hint("Name another"));
    ensure!(
        !state[other].is_busy(),
        Error::busy(format!("{name} is still busy with a reply")).with_hint(format!("`/wait {name}` first"))
    );
    let messages = other.read(Session::last_outline);
    let is_answered = messages.last().is_some_and(Message::is_answer);
    ensure!(is_answered, Error::invalid(format!("{name} has no answered exchange to pull")));
    let mut chain = run.read(|session| session.tree.chain(session.head()));
    for message in messages {
        chain.say(session.top_frame(), message.without_usage());
    }
    run.change(state, "/pull", chain.finish())?;
    run.print(format!("Pulled the last exchange of {}.", other.name()));
    run.tell_each(session.tail(1));
    Ok(())
}

async fn compare(run: &Run, typed_models: &[String], text: String) -> Result<()> {
    let models = typed_models.iter().map(|typed| run.services.model_name(typed)).collect::<Result<Vec<_>>>()?;
    let files = attach::read_mentions(run, &text, &run.settings_with(models.first())).await?;
    large_message::confirm_size(run, &text, &files, Some(&run.session()), &models).await?;
    let start = move |state: &mut State, run: &Run| {
        let mut changes = run.read(|session| session.prompt_with(session.top().id, &text, files));
        changes.push(Change::Choices(Vec::new()));
        run.change(state, "/compare", changes)?;
        run.start(state, JobKind::Other, async move |job| compare::compare_models(&job, &models).await)
    };
    run.with(start).await
}

fn pick(state: &mut State, run: &Run, number: usize) -> Result<()> {
    let choices = run.read(|session| session.undoable.choices.clone());
    let no_comparison = || Error::invalid("there is no comparison to pick from").with_hint("/compare makes one");
    ensure!(!choices.is_empty(), no_comparison());
    let choice = number.checked_sub(1).and_then(|index| choices.get(index));
    let choice =
        choice.ok_or_else(|| Error::not_found(format!("the comparison has answers 1 to {}", choices.len())))?;
    let id = choice.ok_or_else(|| Error::invalid(format!("answer {number} failed, so it cannot be picked")))?;
    let is_of_this_frame = run.read(|session| session.tree.node(id).frame == session.top().id);
    ensure!(is_of_this_frame, Error::invalid("the last comparison was made in another frame"));
    let has_left_branch = !choices.contains(&run.read(Session::head));
    let changes = run.read(|session| {
        let visibility = session.visibility();
        visibility.version(session.tree.node(id)).map(|_| visibility.branch(Some(id)).finish())
    });
    run.change(state, "/pick", changes.ok_or_else(no_comparison)?)?;
    run.print(Output::Picked { number, has_left_branch });
    Ok(())
}

/// As far as the client hears of the work.
fn is_all_idle(state: &State, client: &ClientRef) -> bool {
    if client.abilities.keeps_to_own_turns {
        let mut queued = state.sessions.values().flat_map(|open| open.inbox.messages());
        return state[client].own_turns.is_empty() && queued.all(|(_, listener)| listener.client != *client);
    }
    state.titles_under_way == 0
        && state.running_hooks == 0
        && !state.desk.iter().any(|session| state[session].is_busy())
}
