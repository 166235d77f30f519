//! `digress desk …`

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io;

use anyhow::{Context, Result, bail, ensure};
use tokio::io::AsyncWriteExt;

use super::arguments::Desks;
use super::launch::{Whereabouts, find_host};
use super::print;
use crate::desk::address::{self, DeskAddress, Holder};
use crate::desk::host::{ANSWER_MARK, RelayAnswer, RelayRequest, RelayTask};
use crate::desk::link::{self, Link};
use crate::desk::local::{self, Started};
use crate::engine::Server;
use crate::paths::{self, Paths};
use crate::protocol::{ListedDesk, SessionPresence, StoredSession};
use crate::store::Library;
use crate::store::desk::StoredDesk;
use crate::view::exit::{CtrlC, Exit};
use crate::{json_line, recall, render, words};

/// Most sessions have it, so a title tells more.
const USUAL_NAME: &str = "main";

pub async fn run(command: Desks, place: Whereabouts) -> Result<u8> {
    let (task, as_json) = match &command {
        Desks::Serve { name } => return serve(name, place).await,
        Desks::Relay => return relay().await,
        Desks::List { json } => (RelayTask::List, *json),
        Desks::Stop { name, forget } => (RelayTask::Stop { desk: name.clone(), forgets: *forget }, false),
    };
    let answer = match &place.host {
        Some(host) => find_host(host, &place.paths)?.0.ask(task, true).await?.1,
        None => carry_out(task, &place.paths).await?.0,
    };
    print(&match (answer, command) {
        (RelayAnswer::Desks(desks), _) if as_json => render::json(&render::desks::as_json(&desks)),
        (RelayAnswer::Desks(desks), _) => render::desks::list(&desks),
        (_, Desks::Stop { name, forget: true }) => format!("Desk {name} is forgotten. Its sessions are kept."),
        (RelayAnswer::Stopped { was_running: true }, Desks::Stop { name, .. }) => format!("Stopped desk {name}."),
        (RelayAnswer::Stopped { .. }, Desks::Stop { name, .. }) => format!("Desk {name} was not running."),
        _ => bail!("the host gave an answer of the wrong kind"),
    })?;
    Ok(0)
}

async fn carry_out(task: RelayTask, paths: &Paths) -> Result<(RelayAnswer, Option<Link>)> {
    Ok(match task {
        RelayTask::List => (RelayAnswer::Desks(list(paths).await?), None),
        RelayTask::Stop { desk, forgets } => {
            (RelayAnswer::Stopped { was_running: stop(paths, &desk, forgets).await? }, None)
        }
        RelayTask::Join { desk, options, wants_recall } => {
            address::check_name(&desk)?;
            let (link, _) = local::reach(paths, &desk, &options).await?;
            (RelayAnswer::Joined { recall: if wants_recall { recall::load(paths) } else { Vec::new() } }, Some(link))
        }
    })
}

/// The running ones come first, and then the last used.
async fn list(paths: &Paths) -> Result<Vec<ListedDesk>> {
    let library = Library::new(paths, true).sessions(true)?;
    let library: HashMap<&str, &StoredSession> = library.iter().map(|session| (&*session.id, session)).collect();
    let mut desks: Vec<ListedDesk> =
        StoredDesk::all(paths).iter().map(|desk| as_listed(desk, &library, paths)).collect();
    for running in local::running(paths).await.into_iter().filter(|desk| desk.project == paths.project_name()) {
        desks.retain(|stored| stored.name != running.name);
        let sessions = running.sessions;
        desks.push(ListedDesk { name: running.name, is_named: true, is_running: true, sessions, ..Default::default() });
    }
    desks.retain(|desk| desk.is_running || !desk.sessions.is_empty());
    desks.sort_by_key(|desk| (!desk.is_running, Reverse(desk.updated)));
    Ok(desks)
}

fn as_listed(desk: &StoredDesk, library: &HashMap<&str, &StoredSession>, paths: &Paths) -> ListedDesk {
    let mut sessions = Vec::new();
    let mut updated = 0;
    for header in &desk.sessions {
        let stored = library.get(&*header.id);
        let name = match stored {
            Some(stored) if !desk.is_named && stored.name == USUAL_NAME && !stored.title.is_empty() => &stored.title,
            Some(stored) => &stored.name,
            None if desk.used.contains(&header.id) => continue,
            None => &header.name,
        };
        updated = updated.max(stored.map_or(header.created, |stored| stored.updated));
        sessions.push(SessionPresence { id: header.id.clone(), name: name.clone(), ..SessionPresence::default() });
    }
    let holder = DeskAddress::of(paths, &desk.name).holder();
    ListedDesk {
        name: desk.name.clone(),
        is_named: desk.is_named,
        is_running: holder.is_some(),
        is_in_terminal: holder == Some(Holder::Terminal),
        updated,
        sessions,
    }
}

/// Returns whether it was running.
async fn stop(paths: &Paths, name: &str, forgets: bool) -> Result<bool> {
    let was_running = local::stop(paths, name).await?;
    let is_stored = if forgets {
        StoredDesk::forget(paths, name).with_context(|| format!("cannot forget desk {name}"))?
    } else {
        StoredDesk::of_name(paths, name)?.is_some()
    };
    if !was_running && !is_stored {
        let mut names: Vec<String> = list(paths).await?.into_iter().map(|desk| desk.name).collect();
        ensure!(!names.is_empty(), "this project has no desk, so none is called `{name}`");
        names.truncate(20);
        bail!(words::unknown("desk", name, names));
    }
    Ok(was_running)
}

async fn serve(name: &str, place: Whereabouts) -> Result<u8> {
    let mut exit = Exit::listen(CtrlC::Quits)?;
    let opened = Server::open(place.paths, place.options, name);
    let started = match &opened {
        Ok(Some(_)) => Started::Listening,
        Ok(None) => Started::NameTaken,
        Err(error) => Started::Failed(render::describe(error).to_string()),
    };
    // Whoever started it may have gone.
    json_line::write(io::stdout(), &started).ok();
    if let Some(server) = opened? {
        server.serve(exit.signalled()).await;
    }
    Ok(0)
}

/// What ssh runs on a host.
async fn relay() -> Result<u8> {
    let mut client = Link::new(tokio::io::stdin(), tokio::io::stdout());
    let request: RelayRequest = client.reader.expect().await?;
    let answered = async {
        let task = request.task()?;
        if let Some(typed) = &request.folder {
            let folder = paths::resolve(&std::env::current_dir()?, typed);
            std::env::set_current_dir(&folder).with_context(|| format!("cannot enter {}", folder.display()))?;
        }
        carry_out(task, &Paths::discover()?).await
    };
    let failed = |error| (RelayAnswer::Failed(render::describe(&error).to_string()), None);
    let (answer, desk) = answered.await.unwrap_or_else(failed);
    client.writer.send_lines(&[ANSWER_MARK.as_bytes(), &link::encode(&answer)].concat()).await?;
    let Some(mut desk) = desk else { return Ok(0) };
    let towards_desk = async {
        tokio::io::copy_buf(&mut client.reader.input, &mut desk.writer.0).await.ok();
        // The desk then ends the link, once it has read all.
        desk.writer.0.shutdown().await.ok();
        std::future::pending().await
    };
    tokio::select! {
        never = towards_desk => never,
        _ = tokio::io::copy(&mut desk.reader.input, &mut client.writer.0) => Ok(0),
    }
}
