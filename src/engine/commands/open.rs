//! Opening, closing and moving between sessions.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use tokio::task::spawn_local;

use super::run::Run;
use crate::command::Desk;
use crate::engine::desk::{events, loading, quit, saving, sessions, status, unseen};
use crate::engine::state::engine_state::State;
use crate::engine::state::open_session::OpenSession;
use crate::engine::state::view::SessionRef;
use crate::engine::state::writer::Update;
use crate::engine::{agents, setup};
use crate::project;
use crate::protocol::{Answer, Error, ErrorKind, EventKind, Output, Problem, SessionDetails, Topic};
use crate::render;
use crate::store::Purpose;

const UNNAMED: &str = "chat";
/// How many of the stored sessions an unknown name is compared with.
const MOST_SUGGESTED: usize = 20;

pub async fn desk(run: &Run, command: Desk) -> Result<()> {
    let session = run.session();
    match command {
        Desk::List => list_sessions(run).await?,
        Desk::Id => run.print(session.stored_id()),
        Desk::Info => {
            let journal = run.with(|state, run| state[&run.session()].writer.path()).await;
            let journal = journal.map(|path| path.display().to_string());
            let context = setup::context_on_top(&run.services, &session);
            run.print(Output::Details(run.read(|stored| SessionDetails::of(stored, journal, context)).into()));
        }
        Desk::New { name, model, agent, worktree } => new_session(run, name, model, agent, worktree).await?,
        Desk::Goto(name) => match find_open(run, &name).await {
            Some(other) => run.with(move |state, run| return_to(state, run, &other)).await,
            None => resume(run, stored_id_here(run, &name).await?).await?,
        },
        Desk::Close(None) => close(run, session).await?,
        Desk::Close(Some(name)) => close(run, run.handle.call(move |state| state.open_session(&name)).await?).await?,
        Desk::Delete { name, force } => delete_session(run, name, force).await?,
    }
    Ok(())
}

pub async fn find_open(run: &Run, wanted: &str) -> Option<SessionRef> {
    let wanted = wanted.to_owned();
    run.handle.call(move |state| state.find_open(&wanted)).await
}

async fn list_sessions(run: &Run) -> Result<()> {
    run.print(Output::OpenSessions(run.with(|state, run| status::session_states(state, &run.client)).await));
    let mut others = run.wait(run.services.other_desks()).await?;
    others.retain(|desk| desk.project == run.services.project.paths.project_name());
    if !others.is_empty() {
        run.print(Output::OtherDesks(others));
    }
    Ok(())
}

async fn new_session(
    run: &Run,
    name: Option<String>,
    model: Option<String>,
    agent: Option<String>,
    has_worktree: bool,
) -> Result<()> {
    let services = &run.services;
    let checked_name = |state: &mut State| {
        let name = name.unwrap_or_else(|| sessions::free_name(state, UNNAMED, None));
        sessions::check_name(state, &name).map(|()| name)
    };
    let name = run.handle.call(checked_name).await?;
    let mut settings = agents::settings_of_new_session(services, agent.as_deref())?;
    if let Some(typed) = model {
        settings.model = services.model_name(&typed)?;
    }
    let mut header = sessions::new_header(services, &name, settings.model.clone());
    if has_worktree {
        ensure!(!services.options.no_save, Problem::NoSaveIsOn);
        let (folder, branch) = run.wait(services.project.create_worktree(&name, &header.id)).await??;
        header.worktree = Some(folder.clone());
        run.print(format!("Its worktree is {folder}, on the branch {branch}."));
    }
    // The desk's file keeps only the header of a session that has no journal.
    let needs_journal = has_worktree || settings.agent.is_some();
    let create = move |state: &mut State, run: &Run| {
        let session = sessions::create(state, header, Some(settings));
        if needs_journal {
            saving::commit(state, &session, Update::default())?;
        }
        sessions::add(state, &session);
        arrive(state, run, &session, "New session");
        run.warn_of_obstacles();
        Ok(())
    };
    run.with(create).await
}

pub fn return_to(state: &mut State, run: &Run, session: &SessionRef) {
    let missed = unseen::missed(&state[session]);
    arrive(state, run, session, "Now in");
    if state[session].job_in_view().is_none() {
        if run.client.abilities.is_person {
            run.tell(missed.unwrap_or_else(|| EventKind::LastExchange(session.last_exchanges(1))));
        }
        run.tell_each(state[session].queue_notice());
    }
}

pub fn arrive(state: &mut State, run: &Run, session: &SessionRef, lead_in: &str) {
    run.print(format!("{lead_in} {}.", render::status::position(&session.position())));
    run.go_to(state, session);
}

pub async fn resume(run: &Run, id: String) -> Result<()> {
    let open = move |state: &mut State, run: &Run| {
        let session = loading::open_stored(state, &id)?;
        let missed = unseen::missed(&state[&session]).filter(|_| run.client.abilities.is_person);
        run.go_to(state, &session);
        run.tell_each(unseen::greeting(&state[&session], missed));
        Ok(())
    };
    let Err(error) = run.with(open).await else { return Ok(()) };
    let error = run.wait(run.services.naming_holder(error)).await?;
    run.with(|state, run| offer_holding_desk(state, run, error)).await
}

/// Gives the error back unless it is about a session that a person can go on with at another desk.
fn offer_holding_desk(state: &State, run: &Run, error: anyhow::Error) -> Result<()> {
    let Some(Problem::HeldByDesk { id, desk, project: None }) = error.downcast_ref() else { return Err(error) };
    if !run.client.abilities.is_person || run.services.options.no_save {
        return Err(error);
    }
    let going = EventKind::GoingToDesk { desk: desk.clone(), session: id.clone() };
    let interrupts = run.services.desk_name().is_none() && state.sessions.values().any(OpenSession::is_at_work);
    let topic = Topic::JoinDesk { desk: desk.clone(), interrupts };
    let (asker, client) = (run.asker(), run.client.clone());
    spawn_local(async move {
        if asker.ask(topic).await != Some(Answer::Once) {
            return;
        }
        if let Some(topic) = quit::prepare_to_leave(&asker, &client).await
            && asker.ask(topic).await == Some(Answer::Deny)
        {
            return;
        }
        asker.handle.post(move |state| {
            state[&client].is_leaving = true;
            events::tell(state, &client, &asker.session, going);
            events::tell(state, &client, &asker.session, EventKind::Leaving);
        });
    });
    Ok(())
}

/// The id of this project's last stored session of that name.
pub async fn stored_id_here(run: &Run, name: &str) -> Result<String> {
    let stored = run.wait(run.services.stored(false)).await??;
    if let Some(found) = stored.iter().find(|session| session.name == name) {
        return Ok(found.id.clone());
    }
    let mut names: BTreeSet<String> = stored.into_iter().take(MOST_SUGGESTED).map(|session| session.name).collect();
    names.extend(run.handle.call(|state| state.desk.clone()).await.iter().map(|session| session.name().to_string()));
    bail!(Error::unknown("session", name, names).with_hint("/session new starts one"))
}

async fn close(run: &Run, session: SessionRef) -> Result<()> {
    let own = session.clone();
    if run.handle.call(move |state| state[&own].ensure_idle().map(|()| state[&own].is_used)).await? {
        let saved = saving::save(&run.handle, &session).await;
        saved
            .map_err(|failure| saving::text_not_saved(&session, failure))
            .with_context(|| format!("{} stays open", session.name()))?;
    }
    run.with(move |state, run| take_off_desk(state, run, &session, false)).await
}

fn take_off_desk(state: &mut State, run: &Run, session: &SessionRef, is_deleted: bool) -> Result<()> {
    // Another client may have started something during a wait.
    state[session].ensure_idle()?;
    state[session].close();
    sessions::remove(state, session, None);
    let now_in = state[&run.client].current.clone();
    if *session == run.session() {
        run.go_on_in(&now_in);
    }
    let verb = if is_deleted { "Deleted" } else { "Closed" };
    let worktree = session.read(|session| session.header.worktree.clone());
    let worktree = worktree.map_or(String::new(), |path| format!(" Its worktree stays in {path}."));
    let which = if state[&now_in].is_used { "" } else { "the empty session " };
    run.print(format!("{verb} {}.{worktree} Now in {which}{}.", session.name(), now_in.name()));
    Ok(())
}

async fn delete_session(run: &Run, name: Option<String>, is_forced: bool) -> Result<()> {
    let id = id_to_delete(run, name.clone()).await?;
    let name = name.unwrap_or_else(|| run.session().name().to_string());
    if let Some(open) = find_open(run, &id).await {
        run.handle.call(move |state| state[&open].ensure_idle()).await?;
    }
    if !is_forced {
        let Some(answer) = run.ask(Topic::Delete { name: name.clone(), id: id.clone() }).await? else {
            let message = format!("deleting {name} ({id}) needs a confirmation, and there is nobody to ask");
            bail!(Error::new(ErrorKind::Denied, message).with_hint("To go ahead, add force=yes"));
        };
        if answer == Answer::Deny {
            run.print("Nothing was deleted.");
            return Ok(());
        }
    }
    ensure!(!run.services.options.no_save, Problem::NoSaveIsOn);
    let open = find_open(run, &id).await;
    if let Some(open) = open.clone() {
        // A sync holds the journal's lock.
        saving::synced(&run.handle, &open).await.ok();
        run.with(move |state, run| take_off_desk(state, run, &open, true)).await?;
    }
    let erased = id.clone();
    let paths = run.services.project.paths.clone();
    run.services.with_library(move |library| project::delete_session(library, &paths, &erased)).await?;
    run.with(|state, run| events::broadcast(state, &run.session(), None, EventKind::Erased)).await;
    if open.is_none() {
        run.print(format!("Deleted {name} ({id})."));
    }
    Ok(())
}

async fn id_to_delete(run: &Run, name: Option<String>) -> Result<String> {
    let Some(name) = name else { return Ok(run.session().stored_id()) };
    match find_open(run, &name).await {
        Some(open) => Ok(open.stored_id()),
        None => run.with_library(move |library| library.find(&name, Purpose::Delete)).await,
    }
}
