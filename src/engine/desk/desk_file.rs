//! Keeps the desk's file in step with its open sessions.

use tokio::task::spawn_local;

use super::events;
use crate::desk::address::{DeskAddress, Holder};
use crate::engine::services::DeskUse;
use crate::engine::state::engine_state::{DeskFile, Handle, State};
use crate::os::paths::Paths;
use crate::store::desk::StoredDesk;

/// Unless nobody has used the desk. One without a name becomes the desk that `-c` brings back.
pub fn store(state: &mut State) {
    let Some(desk) = desk_to_store(state) else { return };
    let paths = state.services.project.paths.clone();
    let file = &mut state.desk_file;
    // Another process in this project may have stored its desk since.
    if file.stored.as_ref() == Some(&desk) && (file.writes_under_way > 0 || desk.stamp(&paths) == file.stamp) {
        return;
    }
    file.stored = Some(desk.clone());
    file.writes_under_way += 1;
    let written = state.services.storage.run(move || desk.write(&paths).map(|()| desk.stamp(&paths)));
    let handle = state.handle.clone();
    spawn_local(async move {
        let written = written.await;
        handle.post(move |state| {
            state.desk_file.writes_under_way -= 1;
            match written {
                Ok(stamp) => state.desk_file.stamp = stamp,
                Err(error) => {
                    state.desk_file.stored = None;
                    let notice = format!("This desk may not be brought back: {error}");
                    events::notify_all(state, &state.last_current(), notice);
                }
            }
        });
    });
}

pub async fn stored(handle: &Handle) {
    handle.until(|state| state.desk_file.writes_under_way == 0).await;
}

fn desk_to_store(state: &mut State) -> Option<StoredDesk> {
    let services = state.services.clone();
    if !matches!(services.desk_use, DeskUse::ReadAndWrite | DeskUse::OwnProcess(_)) || services.options.no_save {
        return None;
    }
    // A channel is opened again by its key.
    let sessions =
        Vec::from_iter(state.desk.iter().filter(|session| state[*session].last_use_as_channel.is_none()).cloned());
    let used =
        Vec::from_iter(sessions.iter().filter(|session| state[*session].is_used).map(|session| session.stored_id()));
    if sessions.len() <= 1 && state.desk_file.stored.is_none() && used.is_empty() {
        return None;
    }
    Some(StoredDesk {
        current: state.last_current.as_ref()?.stored_id(),
        name: services.desk_name().map_or_else(|| claim_id(&mut state.desk_file, &services.project.paths), Into::into),
        is_named: services.desk_name().is_some(),
        sessions: sessions.iter().map(|open| open.read(|session| session.header.clone())).collect(),
        unseen: sessions
            .iter()
            .filter_map(|session| Some((session.stored_id(), state[session].unseen.clone()?)))
            .collect(),
        pending_notices: state.pending_notices.iter().map(|notice| notice.text.clone()).collect(),
        used,
    })
}

/// That of the desk which was brought back, unless another process has it.
fn claim_id(file: &mut DeskFile, paths: &Paths) -> String {
    let is_settled = file.lock.is_some() || file.stored.is_some();
    if let Some(id) = file.id.clone().filter(|_| is_settled) {
        return id;
    }
    let lock = |id: &str| DeskAddress::of(paths, id).lock(Holder::Terminal).ok().flatten();
    if let Some(earlier) = file.id.clone().filter(|id| !StoredDesk::is_named(paths, id)) {
        file.lock = lock(&earlier);
        if file.lock.is_some() {
            return earlier;
        }
    }
    let id = crate::store::desk::new_id();
    // A folder that takes no lock takes no desk's file either, and that is reported.
    file.lock = lock(&id);
    file.id.insert(id).clone()
}
