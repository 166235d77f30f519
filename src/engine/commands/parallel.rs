//! Several things at once: other sessions.

use anyhow::{Result, ensure};

use super::run::Run;
use super::{attach, comparing, large_message, open};
use crate::command::Parallel;
use crate::engine::desk::loading;
use crate::engine::schedule::Phase;
use crate::engine::state::engine_state::State;
use crate::engine::state::view::{ClientRef, SessionRef};
use crate::protocol::Error;
use crate::session::{Message, Session};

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
        Parallel::Compare { models, attempts, check, text } => {
            comparing::compare(run, &models, attempts, check, text).await?
        }
        Parallel::Pick { number, force } => comparing::pick(run, number, force).await?,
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
