//! `digress desk list` and `digress desk stop`, here or on a host.

use std::cmp::Reverse;
use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};

use super::launch::{Whereabouts, find_host};
use super::print;
use crate::command::input_history;
use crate::desk::address::{self, DeskAddress, Holder};
use crate::desk::host::{RelayAnswer, RelayTask};
use crate::desk::link::Link;
use crate::desk::local;
use crate::format::words;
use crate::os::paths::Paths;
use crate::protocol::{ListedDesk, SessionPresence, StoredSession};
use crate::render;
use crate::session::FIRST_NAME;
use crate::store::Library;
use crate::store::desk::StoredDesk;

/// How many desks an unknown name is compared with.
const MOST_SUGGESTED: usize = 20;

pub async fn run(task: RelayTask, as_json: bool, place: Whereabouts) -> Result<u8> {
    let answer = match &place.host {
        Some(host) => find_host(host, &place.paths)?.0.ask(task.clone(), true).await?.1,
        None => carry_out(task.clone(), &place.paths).await?.0,
    };
    print(&match (answer, task) {
        (RelayAnswer::Desks(desks), _) if as_json => render::json(&render::desks::as_json(&desks)),
        (RelayAnswer::Desks(desks), _) => render::desks::list(&desks),
        (_, RelayTask::Stop { desk, forgets: true }) => format!("Desk {desk} is forgotten. Its sessions are kept."),
        (RelayAnswer::Stopped { was_running: true }, RelayTask::Stop { desk, .. }) => format!("Stopped desk {desk}."),
        (RelayAnswer::Stopped { .. }, RelayTask::Stop { desk, .. }) => format!("Desk {desk} was not running."),
        _ => bail!("the host gave an answer of the wrong kind"),
    })?;
    Ok(0)
}

/// With the link to the desk, for a client that joins.
pub async fn carry_out(task: RelayTask, paths: &Paths) -> Result<(RelayAnswer, Option<Link>)> {
    Ok(match task {
        RelayTask::List => (RelayAnswer::Desks(list(paths).await?), None),
        RelayTask::Stop { desk, forgets } => {
            (RelayAnswer::Stopped { was_running: stop(paths, &desk, forgets).await? }, None)
        }
        RelayTask::Join { desk, options, wants_recall } => {
            address::check_name(&desk)?;
            let (link, _) = local::reach(paths, &desk, &options).await?;
            (
                RelayAnswer::Joined { recall: if wants_recall { input_history::load(paths) } else { Vec::new() } },
                Some(link),
            )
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
            Some(stored) if !desk.is_named && stored.name == FIRST_NAME && !stored.title.is_empty() => &stored.title,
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
        names.truncate(MOST_SUGGESTED);
        bail!(words::unknown("desk", name, names));
    }
    Ok(was_running)
}
